"""The video files into which a recorder split one operation, as one video."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from surggraph.data.arrays import Array
from surggraph.data.operation_names import get_operation_key
from surggraph.data.readers.parts import Part, PartFinder, compute_start_times, describe_start_times
from surggraph.data.readers.videos import read_video_header
from surggraph.errors import InputError
from surggraph.vision.concurrency import map_in_threads
from surggraph.vision.decoding import TOLERANCE_S, Frame
from surggraph.vision.video import VideoFile, VideoSource


@dataclass(frozen=True)
class VideoParts(VideoFile):
    """`path` is the first part's. A gap between two parts has no frames."""

    parts: tuple[Part, ...]
    files: tuple[VideoFile, ...]
    starts_s: tuple[float, ...]

    @property
    def name(self) -> str:
        return self.parts[0].operation

    @property
    def assumption(self) -> str:
        return describe_start_times(self.parts)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(repr((self.starts_s, [file.digest for file in self.files])).encode()).hexdigest()

    def estimate_frame_count(self, rate_hz: float) -> int:
        return sum(file.estimate_frame_count(rate_hz) for file in self.files)

    def sample_frames(self, rate_hz: float) -> Iterator[tuple[float, Frame]]:
        """A part may start between two steps, so the steps choose among all of its frames."""
        for file, start_s, next_start_s in zip(self.files, self.starts_s, (*self.starts_s[1:], math.inf), strict=True):
            for time_s, frame in file.sample_frames(file.fps):
                shown_s = start_s + time_s, min(start_s + time_s + 1 / file.fps, next_start_s)
                for step in range(*(math.ceil((bound_s - TOLERANCE_S) * rate_hz) for bound_s in shown_s)):
                    yield step / rate_hz, frame

    def sample_images(
        self, rate_hz: float, resize: Callable[[Frame], Array], thread_count: int, start: int = 0
    ) -> Iterator[tuple[float, Array]]:
        frames = islice(self.sample_frames(rate_hz), start, None)
        return map_in_threads(lambda sample: (sample[0], resize(sample[1])), frames, thread_count)

    def check_frame_numbers(self, fps: float, rate_hz: float, table_path: str) -> None:
        for file in self.files:
            file.check_frame_numbers(fps, rate_hz, table_path)


def join_video_parts(videos: Iterable[VideoSource]) -> list[VideoSource]:
    """Replace the parts of each operation with one `VideoParts`."""
    finder, joined_videos = PartFinder(), list[VideoSource]()
    operations: dict[str, list[tuple[Part, VideoFile]]] = defaultdict(list)
    for video in videos:
        part = finder.find(video.name, video.path)
        if part is None:
            joined_videos.append(video)
        elif isinstance(video, VideoFile):
            operations[get_operation_key(part.operation)].append((part, video))
        else:
            raise InputError(f"{video.path}: it is a part of {part.operation}. Number all its images in one directory.")
    for members in operations.values():
        parts, files = zip(*sorted(members, key=lambda member: member[0].number), strict=True)
        durations_s = [header and header.duration_s for header in (read_video_header(file.path) for file in files)]
        starts_s = compute_start_times(parts, durations_s, [file.path for file in files])
        joined_videos.append(VideoParts(files[0].path, parts, files, tuple(starts_s)))
    return joined_videos
