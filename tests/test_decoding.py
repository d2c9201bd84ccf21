"""Videos are read whole and in order."""

import io
import stat
from fractions import Fraction

import av
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import surggraph as sg
from surggraph.vision.decoding import Frame
from surggraph.vision.video import VideoFile

GRAPH = {"concepts": {"instrument": ["hook"]}}


def encode_video(container_format, timestamps, title="", **options):
    """Return a 10 fps H.264 video in which frame i has the brightness 4 i."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", format=container_format) as container:
        container.metadata["title"] = title
        stream = container.add_stream("libx264", 10, {"qp": "4", "g": "20"} | options, width=64, height=32)
        for index, timestamp in enumerate(timestamps):
            frame = av.VideoFrame.from_ndarray(np.full((32, 64, 3), 4 * index, np.uint8), format="rgb24")
            frame.pts, frame.time_base = timestamp, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return buffer.getvalue()


def get_indices(path, rate_hz=10):
    sequential = [(time_s, frame.to_rgb().mean()) for time_s, frame in VideoFile(path).sample_frames(rate_hz)]
    assert [(t, image.mean()) for t, image in VideoFile(path).sample_images(rate_hz, Frame.to_rgb, 2)] == sequential
    return [round(brightness / 4) for _, brightness in sequential]


class BrightnessDetector:
    key, names, size = "brightness", ("hook",), None

    def __call__(self, frames):
        return [
            sg.Detections(np.zeros(1, int), np.array([[f.mean() / 255, 0.5, 0.1, 0.1]]), np.ones(1)) for f in frames
        ]


def test_avi_with_b_frames_and_legacy_metadata(write):
    content = encode_video("avi", range(40), "cafe", bf="3", b_strategy="0").replace(b"cafe", b"caf\xe9")
    assert get_indices(write("a.avi", content)) == list(range(40))


@pytest.mark.parametrize("second_start", [0, 6000])
def test_joined_transport_streams_continue_on_one_clock(write, second_start):
    content = encode_video("mpegts", range(30)) + encode_video("mpegts", range(second_start, second_start + 30))
    assert get_indices(write("a.ts", content)) == list(range(30)) * 2


def test_recording_that_starts_mid_stream_begins_at_its_first_keyframe(write):
    content = encode_video("mpegts", range(60), sc_threshold="0")
    assert get_indices(write("a.ts", content[188 * 10 :])) == list(range(20, 60))


def test_damaged_packet_is_skipped_and_reported(write, caplog):
    content = bytearray(encode_video("mp4", range(60), bf="0", sc_threshold="0"))
    with av.open(io.BytesIO(content)) as container:
        offset = [packet.pos for packet in container.demux(video=0)][39]
    content[offset : offset + 8] = b"\xff" * 8
    assert get_indices(write("a.mp4", bytes(content)), 1) == [0, 10, 20, 30, 40, 50]
    assert caplog.text.count("1 damaged frames") == 2  # by each of the two decoders


def test_long_gap_is_unknown(write):
    path = write("a.mp4", encode_video("mp4", [*range(10), *range(100, 110)]))
    (recording,) = sg.read_video(GRAPH, path, rate_hz=1, detector=BrightnessDetector())
    assert recording.times_s[~recording.observed_mask].tolist() == [4, 5, 6, 7, 8, 9]


def test_frame_numbers_are_rejected_if_the_video_dropped_frames(write):
    path = write("a.mp4", encode_video("mp4", [*range(20), *range(35, 55)]))
    labels = pd.DataFrame({"video": "a", "frame": range(40), "hook": [0, 1] * 20})
    with pytest.raises(sg.InputError, match=r"a\.mp4: .*dropped frames"):
        sg.train(GRAPH, labels, inputs=path, detector=BrightnessDetector(), options=sg.ReadOptions(fps=10))


def test_16_bit_images_are_scaled_and_numbers_from_one_start_at_zero(tmp_path):
    for number in (1, 2):
        Image.fromarray(np.full((32, 32), 16384 * number, np.uint16)).save(tmp_path / f"{number}.png")
    (recording,) = sg.read_video(GRAPH, tmp_path, vision=sg.Vision(frames_fps=1), detector=BrightnessDetector())
    assert recording.boxes_to_frame()[["time_s", "cx"]].to_numpy() == pytest.approx(
        np.array([[0, 0.25], [1, 0.5]]), abs=0.01
    )


def test_images_keep_their_numbers_if_the_labels_count_from_one_too(tmp_path):
    for index in range(3):
        (tmp_path / f"case{index}").mkdir()
        for number in range(1, 9):
            Image.new("RGB", (32, 32), (number,) * 3).save(tmp_path / f"case{index}/{number}.png")
    labels = [pd.DataFrame({"video": f"case{i}", "time_s": range(1, 9), "hook": np.arange(8) > i}) for i in range(3)]
    predictor = sg.train(GRAPH, labels, inputs=tmp_path, detector=BrightnessDetector(), horizons_s=[0], epochs=1)
    assert predictor.predict(tmp_path / "case0").times_s.tolist() == list(range(1, 9))


def test_notes_beside_videos_are_not_labels(write, tmp_path):
    for index in range(3):
        write(f"site{index % 2}/case{index}.mp4", encode_video("mp4", range(20 + index)))
    write("site0/notes.txt", "Recorded in May.\n")
    write("site0/case0.json", '{"camera": "left"}')
    predictor = sg.train(GRAPH, tmp_path, detector=BrightnessDetector(), epochs=1)
    assert len(predictor.read(tmp_path)) == 3


def test_cache_files_are_private_in_a_shared_directory(write, tmp_path, monkeypatch):
    cache_directory = tmp_path / "cache"
    cache_directory.mkdir(0o755)
    monkeypatch.setenv("SURGGRAPH_CACHE", str(cache_directory))
    sg.read_video(GRAPH, write("a.mp4", encode_video("mp4", range(5))), detector=BrightnessDetector())
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in cache_directory.rglob("*")} == {0}
