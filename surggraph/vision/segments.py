"""Decodes the segments between keyframes in parallel, and skips the frames that no step depends on.

One demuxer reads the file in order, without seeking, and the packets' timestamps say which frames the steps need.
That presumes that each packet is one frame and that decoding can start at each keyframe. Both are checked on the
decoders' output. `IrregularStreamError` tells the caller to decode the remaining steps sequentially.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from surggraph.data.arrays import Array
from surggraph.vision.concurrency import map_in_threads
from surggraph.vision.decoding import Frame, StreamClock, get_frame_rate, get_step_times, open_video, read_packets

_CODECS = {"h264", "hevc", "mpeg2video", "mpeg4", "mjpeg", "vp9"}
# In HEVC, a higher temporal layer may refer to a frame that is marked as non-reference.
_CODECS_WITH_DISPOSABLE_FRAMES = {"h264", "mpeg2video"}
_MIN_SEGMENT_PACKETS = 64  # Each segment decodes one keyframe more than it needs.
_MAX_SEGMENT_BYTES = 256 * 2**20  # of its packets, and of its resized images


class IrregularStreamError(Exception):
    """Decoding by segments might not give the frames of sequential decoding, or would need too much memory."""


@dataclass
class _Gop:
    """A group of pictures: a keyframe and the packets up to the next one, in decoding order."""

    packets: list[Any]
    frame_times: dict[int, float]
    """The time in seconds of each frame, by timestamp, in presentation order."""
    step_times: dict[int, list[float]] = field(default_factory=dict)
    """The frames to decode, by timestamp, with the times of the steps that take each."""
    next: _Gop | None = None

    @property
    def keyframe(self) -> Any:
        return self.packets[0]


class _DecodedSegment(NamedTuple):
    samples: list[tuple[float, Array]]
    first_keyframe: Array
    next_keyframe: Array | None


def sample_segments(
    address: str, rate_hz: float, resize: Callable[[Frame], Array], thread_count: int, start: int = 0
) -> Iterator[tuple[float, Array]]:
    """Yield the time and the resized frame of each step from index `start`."""
    with open_video(address) as stream, ExitStack() as decoders:
        codec = stream.codec_context
        if codec.name not in _CODECS or not codec.width:
            raise IrregularStreamError(f"its codec is {codec.name}")
        image_bytes = resize(Frame.from_rgb(np.zeros((codec.height, codec.width, 3), np.uint8))).nbytes
        gops = _assign_steps(_read_gops(stream), rate_hz, get_frame_rate(stream), start)
        local = threading.local()

        def decode_segment(segment: list[_Gop]) -> _DecodedSegment:
            if not hasattr(local, "decoder"):
                # A stream's own context has the container's rotation and color space, which a new one would lack.
                local.decoder = _SegmentDecoder(decoders.enter_context(open_video(address)).codec_context, resize)
            return local.decoder.decode_segment(segment)

        expected_keyframe = None
        with closing(map_in_threads(decode_segment, _group_gops(gops, image_bytes), thread_count)) as results:
            for result in results:
                if expected_keyframe is not None and not np.array_equal(result.first_keyframe, expected_keyframe):
                    raise IrregularStreamError("a keyframe depends on earlier packets")
                expected_keyframe = result.next_keyframe
                yield from result.samples


def _read_gops(stream: Any) -> Iterator[_Gop]:
    clock, last_timestamp = StreamClock(stream), -np.inf
    for packets in _split_at_keyframes(read_packets(stream)):
        timestamps = sorted(packet.pts for packet in packets if not packet.is_discard)  # An edit list discards frames.
        if not timestamps or any(a >= b for a, b in pairwise([last_timestamp, *timestamps])):
            raise IrregularStreamError("its timestamps repeat or restart")
        last_timestamp = timestamps[-1]
        yield _Gop(packets, {timestamp: clock.advance(timestamp) for timestamp in timestamps})


def _split_at_keyframes(packets: Iterable[Any]) -> Iterator[list[Any]]:
    group: list[Any] = []
    byte_count = 0
    for packet in packets:
        if not packet.size:
            continue
        if packet.pts is None or packet.is_corrupt or packet.has_sidedata("new_extradata"):
            raise IrregularStreamError("a packet has no timestamp, is damaged or changes the codec's parameters")
        if packet.is_keyframe and group:
            yield group
            group, byte_count = [], 0
        group.append(packet)
        byte_count += packet.size
        if byte_count > _MAX_SEGMENT_BYTES:
            raise IrregularStreamError("its keyframes are too far apart")
    if not group:
        raise IrregularStreamError("it has no packets")
    yield group


def _assign_steps(gops: Iterator[_Gop], rate_hz: float, fps: float, start: int) -> Iterator[_Gop]:
    """Fill in `step_times` and `next`. The first and last frames are decoded too, because they set the time range."""
    step_count = 0
    for gop, next_gop in pairwise(chain(gops, [None])):
        assert gop is not None
        gop.next = next_gop
        next_times_s = [*gop.frame_times.values(), min(next_gop.frame_times.values()) if next_gop else None][1:]
        for (timestamp, time_s), next_time_s in zip(gop.frame_times.items(), next_times_s, strict=True):
            times_s = get_step_times(time_s, next_time_s, rate_hz, fps)
            pending_times_s = times_s[max(0, start - step_count) :]
            if pending_times_s or time_s == 0 or next_time_s is None:
                gop.step_times[timestamp] = pending_times_s
            step_count += len(times_s)
        if 0 in gop.frame_times.values() and min(gop.frame_times) < gop.keyframe.pts:
            raise IrregularStreamError("it starts with frames that precede its first keyframe")
        yield gop


def _group_gops(gops: Iterator[_Gop], image_bytes: int) -> Iterator[list[_Gop]]:
    """Yield segments of consecutive GOPs, each only after the next GOP has its steps, for its leading frames."""
    segment: list[_Gop] = []
    packet_count = byte_count = 0
    for gop in gops:
        gop_bytes = len(gop.step_times) * image_bytes
        if gop_bytes > _MAX_SEGMENT_BYTES:
            raise IrregularStreamError("the frames between two keyframes need too much memory")
        if packet_count >= _MIN_SEGMENT_PACKETS or byte_count + gop_bytes > _MAX_SEGMENT_BYTES:
            yield segment
            segment, packet_count, byte_count = [], 0, 0
        segment.append(gop)
        packet_count, byte_count = packet_count + len(gop.packets), byte_count + gop_bytes
    yield segment


class _SegmentDecoder:
    """One thread's decoder. It reports every error, where the sequential decoder conceals it from earlier frames."""

    def __init__(self, codec: Any, resize: Callable[[Frame], Array]) -> None:
        codec.thread_count, codec.options = 1, {"err_detect": "explode"}
        self.codec, self.resize = codec, resize

    def decode_segment(self, segment: list[_Gop]) -> _DecodedSegment:
        import av

        try:
            first_keyframe = self._decode_keyframe(segment[0])
            samples = [sample for gop in segment for sample in self._decode_gop(gop)]
            next_keyframe = self._decode_keyframe(segment[-1].next) if segment[-1].next else None
        except av.FFmpegError as error:
            raise IrregularStreamError(f"a packet cannot be decoded ({error.strerror})") from None
        return _DecodedSegment(samples, first_keyframe, next_keyframe)

    def _decode_keyframe(self, gop: _Gop) -> Array:
        images = list(self._decode_packets([(gop.keyframe, "DEFAULT")]))
        if not images and not gop.keyframe.is_discard:
            raise IrregularStreamError("a keyframe cannot be decoded alone")
        return self.resize(Frame(images[0])) if images else np.zeros(0)

    def _decode_gop(self, gop: _Gop) -> Iterator[tuple[float, Array]]:
        """Yield the steps from this keyframe to the next, in presentation order."""
        packets = gop.packets
        step_times = {pts: times_s for pts, times_s in gop.step_times.items() if pts >= gop.keyframe.pts}
        if gop.next:
            # In an open GOP, leading frames follow their keyframe in decoding order and refer to the previous GOP.
            leading = {pts: times_s for pts, times_s in gop.next.step_times.items() if pts < gop.next.keyframe.pts}
            step_times |= leading
            packets = packets + gop.next.packets[: _count_through_last(gop.next.packets, leading)]
        for image in self._decode_packets(zip(packets, self._choose_skip_modes(packets, step_times), strict=True)):
            if image.pts == gop.keyframe.pts and not image.key_frame:
                raise IrregularStreamError("a frame is wrongly marked as a keyframe")
            if times_s := step_times.pop(image.pts, None):
                resized = self.resize(Frame(image))
                yield from ((time_s, resized) for time_s in times_s)
        if step_times:
            raise IrregularStreamError("a packet gave no frame")

    def _choose_skip_modes(self, packets: list[Any], timestamps: dict[int, list[float]]) -> list[str]:
        """Return FFmpeg's `skip_frame` for each packet. Skipped packets are still parsed, for their parameter sets."""
        if self.codec.has_b_frames and all(a.pts < b.pts for a, b in pairwise(packets)):
            return ["DEFAULT"] * len(packets)  # The timestamps may be in decoding order, which only the output shows.
        unneeded_mode = "NONREF" if self.codec.name in _CODECS_WITH_DISPOSABLE_FRAMES else "DEFAULT"
        count = _count_through_last(packets, timestamps)
        modes = ["DEFAULT" if packet.pts in timestamps else unneeded_mode for packet in packets[:count]]
        return modes + ["ALL"] * (len(packets) - count)

    def _decode_packets(self, packets: Iterable[tuple[Any, str]]) -> Iterator[Any]:
        last_timestamp = -np.inf
        for packet, skip_mode in chain(packets, [(None, "DEFAULT")]):
            self.codec.skip_frame = skip_mode
            for image in self.codec.decode(packet):
                # The two fields of an interlaced frame may be separate packets.
                if image.is_corrupt or image.interlaced_frame or image.pts is None or image.pts <= last_timestamp:
                    raise IrregularStreamError("a frame is damaged, interlaced or out of order")
                last_timestamp = image.pts
                yield image
        self.codec.flush_buffers()


def _count_through_last(packets: list[Any], timestamps: dict[int, list[float]]) -> int:
    """Return the length of the shortest prefix of `packets` that has all of `timestamps`."""
    return max((index + 1 for index, packet in enumerate(packets) if packet.pts in timestamps), default=0)
