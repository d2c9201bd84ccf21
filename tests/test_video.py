import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from fractions import Fraction
from itertools import product

import av
import numpy as np
import pytest
import torch
from PIL import Image

import surggraph as sg
from surggraph.inference.live import follow_source
from surggraph.training.precision import Bfloat16Wrapper
from surggraph.vision.backbone import TrainableBlocks, pool_boxes
from surggraph.vision.decoding import Frame
from surggraph.vision.video import VideoFile, find_video_sources


def write_video(path, times_s, rotation=0):
    """Frame n has the brightness 8 n, and a white top left corner."""
    with av.open(str(path), "w", options={"movflags": "faststart"} if path.suffix == ".mp4" else {}) as container:
        stream = container.add_stream("libx264", 30, {"crf": "0"}, width=64, height=32)
        stream.codec_context.time_base = Fraction(1, 30_000)
        stream.set_display_rotation(rotation)
        for number, time_s in enumerate(times_s):
            picture = np.full((32, 64, 3), 8 * number % 256, np.uint8)
            picture[:8, :8] = 255
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            frame.pts, frame.time_base = round(time_s * 30_000), Fraction(1, 30_000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return VideoFile(path)


def numbers(video, rate_hz):
    return [round(image[16, 16, 0] / 8) for _, image in video.sample_images(rate_hz, Frame.to_rgb, 2)]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_each_step_takes_the_last_frame_at_or_before_it(tmp_path, suffix):
    times_s = 5 + np.array([0, 0.1, 0.9, 1.1, 2, 2.1, 4.5, 4.6])
    assert numbers(write_video(tmp_path / f"variable{suffix}", times_s), 1) == [0, 2, 4, 5, 5]
    assert numbers(write_video(tmp_path / f"ntsc{suffix}", np.arange(32) * 1.001 / 30), 0.999) == [0, 30]


def test_rotation_is_applied(tmp_path):
    _, frame = next(write_video(tmp_path / "turned.mp4", [0, 1], rotation=90).sample_frames(1))
    assert frame.to_rgb().shape == (64, 32, 3)
    assert frame.to_rgb()[-2, 1, 0] > 200


def test_damaged_videos_are_named(tmp_path):
    path = write_video(tmp_path / "case.mp4", np.arange(300) / 10).path
    for size in (path.stat().st_size * 3 // 4, 40):
        path.write_bytes(path.read_bytes()[:size])
        with pytest.raises(sg.InputError, match=r"case\.mp4: .*Copy it again"):
            numbers(VideoFile(path), 1)


def test_frame_directories_sort_numerically_and_keep_gaps(tmp_path):
    for name in ("10.png", "2.jpg", "0.png", "4.png"):
        Image.new("RGB", (32, 32), (8 * int(name.split(".")[0]),) * 3).save(tmp_path / name)
    (directory,) = find_video_sources(tmp_path, fps=2)
    assert ([t for t, _ in directory.sample_frames(1)], numbers(directory, 1)) == ([0, 1, 2, 5], [0, 2, 4, 10])


def test_patches_are_pooled_by_the_area_covered():
    patches = torch.arange(4.0).reshape(1, 2, 2, 1)
    boxes = np.array([[0.75, 0.25, 0.2, 0.2], [0.5, 0.75, 1, 0.5]])
    np.testing.assert_allclose(pool_boxes(patches, np.zeros(2, int), boxes)[:, 0], [1, 2.5])


@pytest.fixture(scope="module")
def video_run(graph, operations, videos, tiny_vit, tmp_path_factory):
    directory = tmp_path_factory.mktemp("video") / "run"
    labels = [recording.to_frame().assign(video=recording.name) for recording in operations[:4]]
    sg.train(graph, labels, inputs=videos, vision=tiny_vit, out=directory, epochs=4)
    return directory


def test_events_from_video_with_overlay_and_review(video_run, operations, videos, tables, tmp_path, cli):
    name = operations[4].name
    evaluation = sg.evaluate(video_run, tables / f"{name}.states.csv", inputs=videos)
    scores = [evaluation.value("mAP", 0, labels="instrument", method=method) for method in ("model", "chance")]
    assert scores[0] > scores[1] + 10
    cli("predict", video_run, videos / f"{name}.mp4", "--out", tmp_path, "--overlay", "--review")
    assert sum(1 for _ in VideoFile(tmp_path / f"{name}.overlay.mp4").sample_frames(1)) == 150
    assert str(videos) not in (tmp_path / f"{name}.html").read_text("utf-8").replace(f"..{videos}", "")


def test_live_frames_equal_the_video(video_run, videos):
    predictor, path = sg.load_predictor(video_run), next(videos.iterdir())
    stream = predictor.stream(compiled=False)
    live = [
        stream.step(time_s, frame=frame).events.probability[0] for time_s, frame in VideoFile(path).sample_frames(1)
    ]
    np.testing.assert_allclose(live, predictor.predict(path).events.probability, atol=1e-3)


def test_run_rejects_inputs_from_another_extractor(video_run, run, graph, videos, tables, tiny_vit):
    path = next(videos.iterdir())
    for directory, source in (
        (video_run, sg.from_features(graph, "own", np.ones((9, 128)), np.arange(9))),
        (video_run, next(tables.glob("*.states.csv"))),
        (run, path),
    ):
        with pytest.raises(sg.InputError, match="run"):
            sg.load_predictor(directory).predict(source)


def test_frame_directories_take_the_label_rate_only_if_lengths_agree(graph, tiny_vit, tmp_path):
    labels = sg.simulate(graph, 3, seconds=20, boxes=False)
    for recording, number in product(labels, range(20)):
        (tmp_path / recording.name).mkdir(exist_ok=True)
        Image.new("RGB", (32, 32), (number,) * 3).save(tmp_path / recording.name / f"{number}.png")
    predictor = sg.train(graph, labels, inputs=tmp_path, vision=tiny_vit, epochs=1)
    assert predictor.predict(tmp_path / labels[0].name).times_s.tolist() == list(range(20))
    with pytest.raises(sg.InputError, match="--fps"):
        sg.train(graph, [recording.until(9) for recording in labels], inputs=tmp_path, vision=tiny_vit)


def test_labels_longer_than_their_video_are_rejected(graph, videos, tiny_vit):
    with pytest.raises(sg.InputError, match=r"\.mp4 lasts 149 s, but the labels"):
        sg.train(graph, sg.simulate(graph, 3, seconds=200), inputs=videos, vision=tiny_vit)


def test_fine_tuning_changes_the_last_blocks(graph, operations, videos, tiny_vit, tmp_path):
    vision, labels = replace(tiny_vit, finetune=True), [recording.only(graph.relations) for recording in operations[:3]]
    trained = sg.train(
        graph, labels, inputs=videos, vision=vision, model="hgt", horizons_s=[1], epochs=1, out=tmp_path / "r"
    )
    before, after = (
        trained.extractor.build_trainable_blocks().pretrained[0],
        trained.network.backbone_blocks.pretrained[0],
    )
    assert not torch.equal(before.attn.qkv.weight, after.attn.qkv.weight)
    forecasts = [
        p.predict(next(videos.iterdir())).events.probability for p in (trained, sg.load_predictor(tmp_path / "r"))
    ]
    np.testing.assert_allclose(*forecasts, atol=1e-5)


class Brightest:
    """A detector of one's own: one grasper, where the picture is brightest."""

    key, names, size = "brightest", ("Grasper",), None

    def __call__(self, frames):
        spots = [np.unravel_index(frame.sum(2).argmax(), frame.shape[:2]) for frame in frames]
        return [sg.Detections(np.array([0]), np.array([[x / 128, y / 96, 0.1, 0.1]]), np.ones(1)) for y, x in spots]


def test_motion_from_video_with_features_inside_boxes(graph, videos, tiny_vit):
    predictor = sg.train(graph, videos, detector=Brightest(), vision=tiny_vit, epochs=1)
    path = next(videos.iterdir())
    (inputs,), stream = predictor.read(path), predictor.stream(compiled=False)
    assert inputs.boxes.features.any(1).all()
    live = [stream.step(time_s, frame=frame).motion.xywh[0] for time_s, frame in VideoFile(path).sample_frames(1)]
    np.testing.assert_allclose(live, predictor.predict(path).motion.xywh, atol=1e-3)


def test_follow_source_skips_to_the_latest_frame_and_reports_it(graph, operations, tiny_vit, tmp_path):
    labels = sg.read(
        graph,
        [
            recording.to_frame().assign(video=recording.name, time_s=recording.times_s / 50)
            for recording in operations[:3]
        ],
    )
    for recording in labels:
        write_video(tmp_path / f"{recording.name}.mp4", recording.times_s)
    predictor, lines = sg.train(graph, labels, inputs=tmp_path, vision=tiny_vit, epochs=1), []
    for line in follow_source(predictor, str(tmp_path / f"{labels[0].name}.mp4")):
        lines.append(json.loads(json.dumps(line)))
        time.sleep(0.2)  # a slow reader
    assert sum(line["skipped"] + 1 for line in lines) == 150 > 2 * len(lines)
    assert set(lines[0]["events"]["4"]) == set(predictor.task.event_labels)


def test_fine_tuning_with_layer_scale_runs_in_bfloat16():
    """DINOv2's blocks have LayerScale. Their activations are recomputed in the backward pass."""
    import timm

    blocks = TrainableBlocks(timm.create_model("test_vit", img_size=32, init_values=1e-5))
    Bfloat16Wrapper(blocks, torch.device("cpu"))(torch.randn(2, 5, 64)).sum().backward()
    assert blocks.pretrained[0].ls1.gamma.grad.isfinite().all()


def test_onnx_runtime_telemetry_is_off_before_the_import():
    script = """
import os, sys
from surggraph.vision.runtime import open_session
def exit_on_import(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        os._exit(0 if os.environ.get("ORT_DISABLE_TELEMETRY") == "1" else 1)
sys.addaudithook(exit_on_import)
open_session(b"", 1)
"""
    assert (
        subprocess.run([sys.executable, "-c", script], env=os.environ | {"ORT_DISABLE_TELEMETRY": ""}).returncode == 0
    )
