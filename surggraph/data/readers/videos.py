"""Reads from the video beside a label file what that file does not state."""

from pathlib import Path
from typing import NamedTuple

from surggraph.data.operation_names import VIDEO_SUFFIXES


class VideoHeader(NamedTuple):
    fps: float
    duration_s: float


def find_video_header(label_path: Path, name: str) -> VideoHeader | None:
    """Look for the video `name` in the label file's directory, and in a `videos` directory in or beside it."""
    directory = label_path.absolute().parent
    for candidate_directory in (directory, directory / "videos", directory.parent / "videos"):
        for suffix in (*VIDEO_SUFFIXES, *map(str.upper, VIDEO_SUFFIXES)):
            if label_path.is_file() and (path := candidate_directory / f"{name}{suffix}").is_file():
                return read_video_header(path)
    return None


def read_video_header(path: Path) -> VideoHeader | None:
    """Return None unless the file is a video with a frame rate and a duration."""
    import av

    try:
        # Given a file object and no protocols, FFmpeg cannot follow a playlist to other files.
        with path.open("rb") as file, av.open(file, "r", container_options={"protocol_whitelist": "none"}) as container:
            stream = container.streams.video[0]
            # The container may last longer, with its audio.
            duration_s = (stream.duration or 0) * (stream.time_base or 0) or (container.duration or 0) / av.time_base
            fps = stream.guessed_rate
            return VideoHeader(float(fps), float(duration_s)) if fps and duration_s else None
    except av.FFmpegError, IndexError:
        return None
