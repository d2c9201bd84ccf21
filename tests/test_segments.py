"""Parallel decoding gives exactly the frames of sequential decoding."""

import io
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import surggraph as sg
from surggraph.vision import segments
from surggraph.vision.decoding import Frame
from surggraph.vision.segments import IrregularStreamError, sample_segments
from surggraph.vision.video import VideoFile

TEXTURE = np.random.default_rng(0).integers(0, 256, (12, 80, 3), np.uint8).repeat(4, 0).repeat(4, 1)
X265 = "log-level=none:pools=none:keyint=20:min-keyint=20:scenecut=0"


@pytest.fixture(autouse=True, scope="module")
def use_short_segments():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(segments, "_MIN_SEGMENT_PACKETS", 15)
        yield


def encode(container_format="mp4", codec="libx264", timestamps=range(90), rotation=0, **options):
    """Return a 25 fps video of a moving texture, in which a wrong reference frame changes the pixels."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", format=container_format) as container:
        stream = container.add_stream(codec, 25, {"g": "20"} | options, width=64, height=48)
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream.set_display_rotation(rotation)
        for index, timestamp in enumerate(timestamps):
            frame = av.VideoFrame.from_ndarray(TEXTURE[:, index : index + 64].copy(), format="rgb24")
            frame.pts, frame.time_base = timestamp, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return buffer.getvalue()


def remux(content, edit_packet, container_format="mp4"):
    """Copy the packets for which `edit_packet(index, packet)`, which may change them, is not False."""
    buffer = io.BytesIO()
    with av.open(io.BytesIO(content)) as source, av.open(buffer, "w", format=container_format) as container:
        stream = container.add_stream_from_template(source.streams.video[0])
        for index, packet in enumerate(source.demux(video=0)):
            if packet.size and edit_packet(index, packet) is not False:
                packet.stream = stream
                container.mux(packet)
    return buffer.getvalue()


def damage(content, packet_index, relative_offset):
    with av.open(io.BytesIO(content)) as container:
        packet = list(container.demux(video=0))[packet_index]
    offset = packet.pos + int(relative_offset * packet.size)
    return content[:offset] + b"\xff" * 6 + content[offset + 6 :]


def start_before_zero(index, packet):
    packet.pts, packet.dts = packet.pts - 7 * packet.duration, packet.dts - 7 * packet.duration


def assert_samples_equal(samples, path, rate_hz, start=0):
    expected = [(time_s, frame.to_rgb()) for time_s, frame in VideoFile(path).sample_frames(rate_hz)][start:]
    samples = list(samples)
    assert [time_s for time_s, _ in samples] == [time_s for time_s, _ in expected]
    np.testing.assert_array_equal([image for _, image in samples], [image for _, image in expected])


B_FRAMES = {"bf": "3", "b_strategy": "0", "sc_threshold": "0"}
REGULAR_VIDEOS = {
    "h264": lambda: encode(**B_FRAMES),
    "h264 without B-frames": lambda: encode(bf="0"),
    "h264 open GOP": lambda: encode(**B_FRAMES, **{"x264-params": "open-gop=1:b-pyramid=none"}),
    "rotated": lambda: encode(rotation=90),
    "variable rate": lambda: encode(
        "matroska", timestamps=np.cumsum([1, 1, 4, 1, 9, 2] * 12 + [120] + [1] * 20).tolist()
    ),
    "transport stream": lambda: encode("mpegts", **B_FRAMES),
    "transport stream with a jump": lambda: encode("mpegts", timestamps=[*range(50), *range(9000, 9040)]),
    "edit list": lambda: remux(encode(**B_FRAMES), start_before_zero),
    "hevc open GOP": lambda: encode(codec="libx265", preset="ultrafast", **{"x265-params": X265}),
    "hevc temporal layers": lambda: encode(
        codec="libx265", preset="ultrafast", **{"x265-params": X265 + ":temporal-layers=3"}
    ),
    "mpeg2 open GOP": lambda: encode("mpegts", "mpeg2video", bf="2"),
    "mpeg4": lambda: encode("avi", "mpeg4"),
    "mjpeg": lambda: encode("avi", "mjpeg"),
    "vp9": lambda: encode("webm", "libvpx-vp9", deadline="realtime"),
}
IRREGULAR_VIDEOS = {
    "AVI with B-frames": lambda: encode("avi", **B_FRAMES),
    "B-pyramid in an open GOP": lambda: encode(**B_FRAMES, **{"x264-params": "open-gop=1"}),
    "program stream": lambda: encode("mpeg", "mpeg2video", bf="2"),
    "joined": lambda: encode("mpegts") + encode("mpegts"),
    "starts mid-stream": lambda: encode("mpegts", **B_FRAMES)[188 * 20 :],
    "starts in an open GOP": lambda: remux(encode("mpegts", "mpeg2video", bf="2"), lambda i, _: i >= 19, "mpegts"),
    "intra refresh": lambda: encode(bf="0", **{"intra-refresh": "1"}),
    "interlaced": lambda: encode(flags="+ildct"),
    "all marked as keyframes": lambda: remux(encode(bf="0"), lambda _, packet: setattr(packet, "is_keyframe", True)),
    "timestamps in decoding order": lambda: remux(encode(**B_FRAMES), lambda _, p: setattr(p, "pts", p.dts + 1024)),
    "lost packets": lambda: remux(encode(**B_FRAMES), lambda index, _: index not in (25, 40)),
    "damaged header": lambda: damage(encode(**B_FRAMES), 45, 0),
    "damaged keyframe": lambda: damage(encode(**B_FRAMES), 60, 0),
    "another codec": lambda: encode("matroska", "ffv1"),
}


@pytest.mark.parametrize("name", REGULAR_VIDEOS)
def test_regular_video_is_decoded_by_segments(write, name):
    path = write("video", REGULAR_VIDEOS[name]())
    for rate_hz, start in ((25, 0), (1, 0), (2.7, 3), (60, 31)):
        assert_samples_equal(sample_segments(str(path), rate_hz, Frame.to_rgb, 3, start), path, rate_hz, start)


@pytest.mark.parametrize("name", IRREGULAR_VIDEOS)
def test_irregular_video_gives_the_sequential_frames(write, name):
    path = write("video", IRREGULAR_VIDEOS[name]())
    for rate_hz, start in ((25, 0), (1, 0), (2.7, 3)):
        assert_samples_equal(VideoFile(path).sample_images(rate_hz, Frame.to_rgb, 3, start), path, rate_hz, start)


@settings(max_examples=15)
@given(
    gaps=st.lists(st.sampled_from([1, 1, 1, 2, 7, 90]), min_size=1, max_size=70),
    gop_size=st.integers(1, 30),
    b_frame_count=st.integers(0, 5),
    rate_hz=st.floats(0.3, 30),
)
def test_any_timestamps_and_gop_structure(tmp_path_factory, gaps, gop_size, b_frame_count, rate_hz):
    path = tmp_path_factory.mktemp("video") / "video"
    path.write_bytes(
        encode(timestamps=np.cumsum(gaps).tolist(), g=str(gop_size), bf=str(b_frame_count), b_strategy="0")
    )
    assert_samples_equal(VideoFile(path).sample_images(rate_hz, Frame.to_rgb, 2), path, rate_hz)


def test_frames_that_no_step_needs_are_not_decoded(write, monkeypatch):
    timestamps, decode_packets = [], segments._SegmentDecoder._decode_packets

    def record_frames(self, packets):
        for image in decode_packets(self, packets):
            timestamps.append(image.pts)
            yield image

    monkeypatch.setattr(segments._SegmentDecoder, "_decode_packets", record_frames)
    assert len(list(sample_segments(str(write("video", encode(**B_FRAMES))), 1, Frame.to_rgb, 1))) == 4
    assert len(set(timestamps)) < 90 / 2


def test_gop_above_the_memory_limit_is_left_to_the_sequential_decoder(write, monkeypatch):
    monkeypatch.setattr(segments, "_MAX_SEGMENT_BYTES", 10 * 64 * 48 * 3)
    with pytest.raises(IrregularStreamError, match="memory"):
        list(sample_segments(str(write("video", encode(**B_FRAMES))), 25, Frame.to_rgb, 1))


def test_truncated_video_is_rejected(write):
    content = encode("matroska", timestamps=range(200))
    with pytest.raises(sg.InputError, match="truncated"):
        list(VideoFile(write("video", content[: len(content) // 2])).sample_images(1, Frame.to_rgb, 2))


def test_real_clip(data):
    path = data / "clips/clip-d.mp4"
    assert_samples_equal(sample_segments(str(path), 0.3, Frame.to_rgb, 2), path, 0.3)
