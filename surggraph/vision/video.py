"""Video files and directories of numbered images, sampled by timestamp."""

import hashlib
import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from surggraph.data.arrays import Array
from surggraph.data.operation_names import VIDEO_SUFFIXES, get_operation_name
from surggraph.data.readers import is_data_file
from surggraph.data.readers.directories import list_directory, walk_directory
from surggraph.data.resampling import find_new_samples
from surggraph.errors import InputError
from surggraph.files import hash_file
from surggraph.outputs import MANIFEST_NAME
from surggraph.vision.concurrency import map_in_threads
from surggraph.vision.decoding import (
    TOLERANCE_S,
    Frame,
    StreamClock,
    allows_discontinuities,
    decode_frames,
    get_frame_rate,
    get_step_times,
    open_video,
)
from surggraph.vision.segments import IrregularStreamError, sample_segments

log = logging.getLogger(__name__)

_VIDEO_NAME = f".*({'|'.join(map(re.escape, VIDEO_SUFFIXES))})"
_IMAGE_NAME = r"(.*?)[_ -]*(?:frame|img|image)?[_ -]*(\d+)\.(?:png|jpe?g|bmp|tiff?)"
# Part of the cache key of the inputs that format-1 entries may hold a wrong decoding of.
_DECODER_REVISION = " revision 2"


@dataclass(frozen=True)
class VideoFile:
    path: Path

    @property
    def name(self) -> str:
        return get_operation_name(self.path)

    @cached_property
    def digest(self) -> str:
        with open_video(str(self.path.absolute())) as stream:
            is_revised = allows_discontinuities(stream) or stream.container.format.name == "avi"
        return hash_file(self.path) + _DECODER_REVISION * is_revised

    @cached_property
    def _header(self) -> tuple[float, float]:
        with open_video(str(self.path.absolute())) as stream:
            return get_frame_rate(stream), (stream.container.duration or 0) / 1e6

    @property
    def fps(self) -> float:
        return self._header[0]

    def estimate_frame_count(self, rate_hz: float) -> int:
        return int(np.ceil(self._header[1] * rate_hz))

    def sample_frames(self, rate_hz: float) -> Iterator[tuple[float, Frame]]:
        """Yield, for each multiple of 1 / `rate_hz`, the last frame at or before it. A long gap yields nothing."""
        with open_video(str(self.path.absolute())) as stream:
            frames: Iterator[tuple[Any, Any]] = chain(decode_frames(stream), [(None, None)])
            for (time_s, frame), (next_time_s, _) in pairwise(frames):
                for step_s in get_step_times(time_s, next_time_s, rate_hz, self.fps):
                    yield step_s, frame

    def sample_images(
        self, rate_hz: float, resize: Callable[[Frame], Array], thread_count: int, start: int = 0
    ) -> Iterator[tuple[float, Array]]:
        """Yield `resize(frame)` for the frames of `sample_frames` from index `start`, decoded in parallel."""
        try:
            for sample in sample_segments(str(self.path.absolute()), rate_hz, resize, thread_count, start):
                yield sample
                start += 1
            return
        except IrregularStreamError as error:
            log.debug("%s is decoded sequentially: %s.", self.path, error)
        frames = islice(self.sample_frames(rate_hz), start, None)
        yield from map_in_threads(lambda sample: (sample[0], resize(sample[1])), frames, thread_count)

    def check_frame_numbers(self, fps: float, rate_hz: float, table_path: str) -> None:
        """Raise `InputError` if a table counts this video's frames at `fps`, but frame n is not at n / `fps`."""
        if abs(fps / self.fps - 1) > 0.1:  # The table counts sampled frames.
            return
        with open_video(str(self.path.absolute())) as stream:
            clock = StreamClock(stream)
            times_s = np.array([clock.advance(packet.dts) for packet in stream.container.demux(stream) if packet.size])
        drift_s = np.abs(times_s - np.arange(len(times_s)) / fps).max(initial=0)
        if drift_s > max(2.5 / fps, 0.5 / rate_hz):
            raise InputError(
                f"{self.path}: frame numbers at {fps:g} fps are up to {drift_s:.2f} s off its timestamps, because it "
                f"has dropped frames or another rate. {table_path} counts frames. Give its times in seconds, or "
                "correct --fps."
            )


@dataclass(frozen=True)
class FrameDirectory:
    """Numbered images. Image n is at n / `fps` seconds, and a gap in the numbers stays a gap."""

    path: Path
    name: str
    files: dict[int, Path]
    given_fps: float | None

    @property
    def lacks_fps(self) -> bool:
        return self.given_fps is None and not re.fullmatch(r"VID\d+", self.name)  # CholecT45 and T50 are at 1 fps.

    @property
    def fps(self) -> float:
        if self.lacks_fps:
            raise InputError(f"{self.path}: its images are numbered. Say how many numbers make a second with --fps.")
        return self.given_fps or 1.0

    @property
    def starts_at_one(self) -> bool:
        return min(self.files) == 1

    def renumber_from_zero(self) -> FrameDirectory:
        return replace(self, files={number - min(self.files): path for number, path in self.files.items()})

    @cached_property
    def digest(self) -> str:
        content = (self.fps, [(number, hash_file(path)) for number, path in self.files.items()])
        is_revised = _load_image(self.files[min(self.files)]).dtype != np.uint8
        return hashlib.sha256(repr(content).encode()).hexdigest() + _DECODER_REVISION * is_revised

    def _sample_paths(self, rate_hz: float) -> list[tuple[float, Path]]:
        times_s, paths = np.array(list(self.files)) / self.fps, list(self.files.values())
        if (np.diff(times_s) * rate_hz > 0.99).all():  # No step has two images, so each keeps its own time.
            return list(zip(times_s.tolist(), paths, strict=True))
        steps_s = np.unique(np.ceil((times_s - TOLERANCE_S) * rate_hz)) / rate_hz
        steps_s = np.abs(steps_s[steps_s <= times_s[-1] + TOLERANCE_S])  # ceil gives -0.0 for frame 0
        indices = find_new_samples(times_s, steps_s, rate_hz)
        return [(time_s, paths[index]) for time_s, index in zip(steps_s, indices, strict=True) if index >= 0]

    def estimate_frame_count(self, rate_hz: float) -> int:
        return len(self._sample_paths(rate_hz))

    def sample_frames(self, rate_hz: float) -> Iterator[tuple[float, Frame]]:
        return ((time_s, _load_frame(path)) for time_s, path in self._sample_paths(rate_hz))

    def sample_images(
        self, rate_hz: float, resize: Callable[[Frame], Array], thread_count: int, start: int = 0
    ) -> Iterator[tuple[float, Array]]:
        samples = self._sample_paths(rate_hz)[start:]
        return map_in_threads(lambda sample: (sample[0], resize(_load_frame(sample[1]))), samples, thread_count)


def _load_frame(path: Path) -> Frame:
    pixels = _load_image(path)
    if pixels.dtype != np.uint8:
        pixels = (pixels.clip(0, 65535) // 257).astype(np.uint8)[..., None].repeat(3, -1)
    return Frame.from_rgb(pixels)


def _load_image(path: Path) -> Array:
    """Return RGB uint8 [height, width, 3], or [height, width] for 16-bit greyscale, which Pillow would clip."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as image:
            if image.mode == "F":
                raise InputError(f"{path}: floating-point images have no defined range. Save it with 8 or 16 bits.")
            upright = ImageOps.exif_transpose(image)
            return np.asarray(upright if upright.mode.startswith("I") else upright.convert("RGB"))
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: cannot decode it ({error}). Copy it again, or remove it.") from None


type VideoSource = VideoFile | FrameDirectory


def find_video_sources(path: Path, fps: float | None = None) -> list[VideoSource]:
    """Return the videos or else the frame directories in `path`, or in its `videos`, `data` or `frames` directory."""
    for directory in (path / "videos", path / "data", path / "frames", path):
        if videos := _find_video_files(directory):
            return [VideoFile(video) for video in videos]
        candidates = [candidate for candidate in (directory, *list_directory(directory)) if candidate.is_dir()]
        if frame_directories := [frames for candidate in candidates for frames in _group_images(candidate, fps)]:
            return list(frame_directories)
    return []


def _find_video_files(path: Path) -> list[Path]:
    videos = [entry for entry in list_directory(path, _VIDEO_NAME) if entry.is_file()]
    has_only_tables = not videos and any(is_data_file(entry.name) for entry in list_directory(path))
    if not path.is_dir() or has_only_tables:
        return videos
    for directory, names in walk_directory(path):
        if directory != path and not (directory / MANIFEST_NAME).exists():
            videos += [directory / name for name in sorted(names) if re.fullmatch(_VIDEO_NAME, name, re.IGNORECASE)]
    return videos


def _group_images(directory: Path, fps: float | None) -> list[FrameDirectory]:
    """Return one operation named after the directory or, if the image names have several prefixes, one for each."""
    groups: dict[str, dict[int, Path]] = defaultdict(dict)
    for path in list_directory(directory, _IMAGE_NAME):
        prefix, number = re.findall(f"^{_IMAGE_NAME}$", path.name, re.IGNORECASE)[0]
        if (duplicate := groups[prefix].setdefault(int(number), path)) != path:
            raise InputError(f"{duplicate} and {path.name} have the same frame number. Keep one.")
    directory_name = directory.absolute().parent.name if directory.name == "frames" else directory.resolve().name
    return [
        FrameDirectory(directory, prefix if len(groups) > 1 else directory_name, dict(sorted(files.items())), fps)
        for prefix, files in groups.items()
    ]
