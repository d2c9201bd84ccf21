"""Decodes video streams in presentation order, on one continuous clock."""

import logging
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from surggraph.data.arrays import Array
from surggraph.errors import InputError

if TYPE_CHECKING:
    import av

log = logging.getLogger(__name__)

_DEFAULT_FPS = 25
_DISCONTINUITY_S = 10  # FFmpeg's threshold for a jump in the timestamps of a transport stream
_MAX_DAMAGED_FRACTION = 0.2
_MAX_HOLD_S = 3.0
TOLERANCE_S = 0.0015  # Matroska rounds timestamps to a millisecond.


class _Scaler(threading.local):
    """One per thread, because it keeps its filter coefficients between frames and is not thread-safe."""

    def __init__(self) -> None:
        self.reformatter: Any = None

    def convert(self, image: av.VideoFrame, width: int, height: int, interpolation: str) -> Array:
        if self.reformatter is None:
            from av.video.reformatter import VideoReformatter

            self.reformatter = VideoReformatter()
        return self.reformatter.reformat(
            image, width, height, "rgb24", interpolation=interpolation, threads=1
        ).to_ndarray()


_SCALER = _Scaler()


class Frame:
    """A decoded image. Conversion to RGB is the expensive part, so it waits until a size is requested."""

    def __init__(self, image: av.VideoFrame) -> None:
        self.image = image
        self.quarter_turns = round(image.rotation / 90) % 4

    @classmethod
    def from_rgb(cls, rgb: Array) -> Frame:
        import av

        if rgb.ndim != 3 or rgb.shape[2] != 3 or rgb.dtype != np.uint8:
            raise InputError(f"a frame must be RGB uint8, shaped [height, width, 3], not {rgb.dtype} {rgb.shape}.")
        return cls(av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), format="rgb24"))

    @property
    def size(self) -> tuple[int, int]:
        """Width and height, after rotation."""
        width, height = self.image.width, self.image.height
        return (height, width) if self.quarter_turns % 2 else (width, height)

    def to_rgb(self, size: tuple[int, int] | None = None, interpolation: str = "BICUBIC") -> Array:
        """Return [height, width, 3], rotated upright and resized to `size` without cropping."""
        width, height = (size or self.size)[:: -1 if self.quarter_turns % 2 else 1]
        resized = _SCALER.convert(self.image, width, height, interpolation)
        return (np.rot90(resized, self.quarter_turns) if self.quarter_turns else resized).copy()


@contextmanager
def open_video(
    address: str, protocols: str = "file", container_format: str | None = None, timeout_s: float | None = None
) -> Iterator[Any]:
    """Yield the first video stream at `address`. By default, a file may not refer to anything on a network."""
    import av

    # Generated timestamps follow the decoding order, which is wrong for B-frames in AVI.
    options = {"protocol_whitelist": protocols, "fflags": "-genpts"}
    try:
        with av.open(address, format=container_format, container_options=options, timeout=timeout_s) as container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise InputError(f"{address}: it holds no video. Is the file complete? Copy it again.")
            stream = container.streams.video[0]
            stream.codec_context.thread_type = "AUTO"
            yield stream
    except FileNotFoundError:
        raise InputError(f"{address}: no such file or device.") from None
    except av.FFmpegError as error:
        raise InputError(
            f"{address}: cannot decode it ({error.strerror}). Is the file complete? Copy it again."
        ) from None


def get_frame_rate(stream: Any) -> float:
    return float(stream.guessed_rate or _DEFAULT_FPS)


def allows_discontinuities(stream: Any) -> bool:
    """Return whether the container may restart its timestamps, as MPEG-TS does where recordings were joined."""
    import av

    return bool(stream.container.format.flags & av.format.Flags.ts_discont.value)


class StreamClock:
    """Maps a stream's timestamps to seconds since its first frame. A joined recording continues the previous one."""

    def __init__(self, stream: Any) -> None:
        self.numerator, self.denominator = stream.time_base.numerator, stream.time_base.denominator
        self.period_s = 1 / get_frame_rate(stream)
        self.max_gap_s = _DISCONTINUITY_S if allows_discontinuities(stream) else np.inf
        self.time_s = -self.period_s
        self.offset_s: float | None = None

    def advance(self, timestamp: int | None) -> float:
        expected_s = self.time_s + self.period_s
        if timestamp is None:
            self.time_s = expected_s
            return self.time_s
        stream_s = timestamp * self.numerator / self.denominator
        if self.offset_s is None or not -0.5 < stream_s + self.offset_s - self.time_s < self.max_gap_s:
            self.offset_s = expected_s - stream_s
        self.time_s = max(self.time_s, stream_s + self.offset_s)
        return self.time_s


def get_step_times(time_s: float, next_time_s: float | None, rate_hz: float, fps: float) -> list[float]:
    """Return the multiples of 1 / `rate_hz` for which the frame at `time_s` is the last one at or before them.

    `next_time_s` is None for the last frame. The steps in a long gap belong to no frame.
    """
    first_step = max(0, math.ceil((time_s - TOLERANCE_S) * rate_hz))
    if next_time_s is None:
        return [first_step / rate_hz] if first_step / rate_hz <= time_s + TOLERANCE_S else []
    times_s = []
    for step in range(first_step, math.ceil((next_time_s - TOLERANCE_S) * rate_hz)):
        if step / rate_hz > time_s + max(_MAX_HOLD_S, 2 / fps):
            break
        times_s.append(step / rate_hz)
    return times_s


def read_packets(stream: Any) -> Iterator[Any]:
    """Yield the stream's packets, and an empty one at the end. Then raise `InputError` if the file is truncated."""
    import av

    container, video_index = stream.container, stream.index
    end_ticks: dict[int, int] = {}  # of every stream, because the declared duration includes the audio
    for packet in container.demux():
        index = packet.stream.index
        if (timestamp := packet.dts if packet.pts is None else packet.pts) is not None:
            end_ticks[index] = max(end_ticks.get(index, 0), timestamp + (packet.duration or 0))
        if index == video_index:
            yield packet

    end_s = max((float(ticks * container.streams[index].time_base) for index, ticks in end_ticks.items()), default=0)
    declared_s = 0 if allows_discontinuities(stream) else (container.duration or 0) / av.time_base
    if end_s + 1 + 2 / get_frame_rate(stream) < declared_s:
        raise InputError(f"{container.name}: it is truncated, at {end_s:.1f} of {declared_s:.1f} s. Copy it again.")


def decode_frames(stream: Any) -> Iterator[tuple[float, Frame]]:
    """Yield every frame with its time in seconds since the first. Damaged packets are skipped and counted."""
    import av

    name, clock = stream.container.name, StreamClock(stream)
    frame_count = damaged_count = 0
    for packet in read_packets(stream):
        try:
            images = packet.decode()
        except av.InvalidDataError:
            damaged_count += frame_count > 0  # A recording that starts mid-stream is undecodable up to a keyframe.
            continue
        for image in images:
            frame_count += 1
            yield clock.advance(image.best_effort_timestamp), Frame(image)

    if not frame_count:
        raise InputError(f"{name}: none of its frames can be decoded. Is the file complete? Copy it again.")
    if damaged_count > _MAX_DAMAGED_FRACTION * frame_count:
        raise InputError(f"{name}: {damaged_count:,} of its frames are damaged. Copy it again.")
    if damaged_count:
        log.warning("%s: %d damaged frames were skipped.", name, damaged_count)
