"""Every model, head, backbone and detector path runs on a GPU, and agrees with the CPU. Skipped without one."""

from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch_geometric.nn import HypergraphConv

import surggraph as sg
from surggraph.models import MODELS
from surggraph.vision import yolo
from surggraph.vision.runtime import NetworkRunner, open_session

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

GPU = "cuda"
WORKFLOW_TABLES = {"next", "remaining", "time_to_event"}


@pytest.fixture
def use_empty_cache(tmp_path_factory, monkeypatch):
    """The devices share cache entries, so a comparison must empty the cache in between."""
    return lambda: monkeypatch.setenv("SURGGRAPH_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="module")
def inputs(graph, operations):
    """States, boxes and frame features together."""
    rng = np.random.default_rng(0)
    features = [sg.from_features(graph, r.name, rng.normal(size=(len(r), 6)), r.times_s) for r in operations]
    return sg.read(graph, [*operations, *features])


@pytest.fixture
def compare_devices(tmp_path, use_empty_cache):
    """Trains on the GPU, asserts that the run forecasts the same on both devices, and returns its tables."""

    def compare(graph, labels, test_input, tolerance=2e-3, classes=None, **options):
        classes, run_directory = classes or {}, tmp_path / "run"
        torch.cuda.reset_peak_memory_stats()
        allocated_bytes = torch.cuda.memory_allocated()
        sg.train(graph, labels, device=GPU, out=run_directory, epochs=2, **classes, **options)
        assert torch.cuda.max_memory_allocated() > allocated_bytes
        tables = {}
        for device in ("cpu", GPU):
            use_empty_cache()
            predictor = sg.load_predictor(run_directory, device=device, **classes)
            assert predictor.network.device.type == device
            tables[device] = predictor.predict(test_input).tables()
        assert tables["cpu"].keys() == tables[GPU].keys()
        for name, table in tables["cpu"].items():
            pd.testing.assert_frame_equal(table, tables[GPU][name], atol=tolerance, rtol=10 * tolerance, obj=name)
        return tables[GPU]

    return compare


@pytest.mark.parametrize("model", MODELS)
def test_model_agrees_with_the_cpu(compare_devices, graph, inputs, model):
    assert compare_devices(graph, inputs[:4], inputs[4], model=model)


@pytest.mark.parametrize("settings", [{"graph": "none"}, {"mixed_precision": True, "muon": True}, {"resample": True}])
def test_training_setting_agrees_with_the_cpu(compare_devices, graph, inputs, settings):
    assert {"events", "onsets", "motion"} <= compare_devices(graph, inputs[:4], inputs[4], settings=settings).keys()


@pytest.mark.parametrize("has_recognizer", [False, True])
def test_workflow_heads_agree_with_the_cpu(compare_devices, has_recognizer):
    labels = [r.only(["phase", "instrument"]) for r in sg.simulate("cholecystectomy", 5, seconds=200, boxes=False)]
    inputs = [r.to_frame().assign(video=r.name)[["video", "time_s", *r.given]] for r in labels]
    if has_recognizer:
        inputs = [table.assign(**0.1 + 0.8 * table.iloc[:, 2:]) for table in inputs]
    tables = compare_devices("cholecystectomy", labels[:4], inputs[4], inputs=inputs if has_recognizer else None)
    assert tables.keys() >= WORKFLOW_TABLES


class WindowModel(nn.Module):
    window_size = 4

    def __init__(self):
        super().__init__()
        self.encode, self.conv = nn.LazyLinear(16), HypergraphConv(16, 16)

    def forward(self, batch):
        x = self.encode(batch.x.flatten(1)).relu()
        return x + self.conv(x, batch.hyperedge_index).relu()


def test_custom_model_agrees_with_the_cpu(compare_devices, graph, operations):
    assert compare_devices(graph, operations[:4], operations[4], classes={"model": WindowModel})


def test_stream_evaluation_and_export_run_on_the_gpu(run, operations, tmp_path):
    on_cpu, on_gpu, test = sg.load_predictor(run, device="cpu"), sg.load_predictor(run, device=GPU), operations[4]
    stream, boxes = on_gpu.stream(), test.boxes_to_frame()
    for time_s, scores in test.to_frame().set_index("time_s")[list(test.given)][:9].iterrows():
        live = stream.step(time_s, scores=dict(scores), boxes=list(boxes[boxes.time_s == time_s].values[:, 1:]))
    np.testing.assert_allclose(live.events.probability[0], on_cpu.predict(test).events.probability[8], atol=2e-3)
    scores = [sg.evaluate(predictor, test).value("mAP", 4, labels="relation") for predictor in (on_cpu, on_gpu)]
    assert scores[1] == pytest.approx(scores[0], abs=0.5)
    on_gpu.export(tmp_path / "step.onnx")
    assert "events" in [output.name for output in open_session(tmp_path / "step.onnx", 1).get_outputs()]


@pytest.mark.parametrize(
    ("backbone", "size"),
    [
        ("vit_small_patch16_224.dino", 224),
        ("vit_small_patch14_dinov2.lvd142m", 224),
        ("resnet18", 96),
        ("convnext_atto", 96),
        ("swin_tiny_patch4_window7_224", 224),
    ],
)
def test_backbone_agrees_with_the_cpu(graph, videos, tmp_path, use_empty_cache, backbone, size):
    import timm

    save_file(timm.create_model(backbone, num_classes=0).state_dict(), tmp_path / "weights.safetensors")
    vision, features = sg.Vision(backbone, tmp_path / "weights.safetensors", size), []
    for device in ("cpu", GPU):
        use_empty_cache()
        (recording,) = sg.read_video(graph, min(videos.iterdir()), rate_hz=0.1, vision=vision, device=device)
        features.append(recording.features[:].values)
    assert features[1].dtype == np.float32
    assert 0 < np.linalg.norm(features[1] - features[0]) < 0.005 * np.linalg.norm(features[0])


def test_network_that_overflows_float16_runs_in_float32():
    class Amplifier(nn.Module):
        def forward(self, pixels):
            return (pixels.float() @ torch.full((3, 1), 1000.0, device=pixels.device),)

    (output,) = NetworkRunner(Amplifier, "amplifier", GPU, float16=True)(np.full((2, 4, 4, 3), 200, np.uint8))
    assert output.unique().tolist() == [600_000]


@pytest.mark.parametrize("options", [{}, {"finetune": True}, {"int8": True}])
def test_video_run_agrees_with_the_cpu(compare_devices, graph, operations, videos, tiny_vit, options):
    labels = [recording.only(graph.relations) for recording in operations[:4]]
    video, vision = videos / f"{operations[4].name}.mp4", replace(tiny_vit, **options)
    assert "events" in compare_devices(graph, labels, video, 0.01, inputs=videos, vision=vision)


class CentreDetector:
    key, names, size = "centre", ("grasper",), None

    def __call__(self, frames):
        boxes = [np.array([[0.3 + frame.mean() / 1000, 0.5, 0.3, 0.2]]) for frame in frames]
        return [sg.Detections(np.zeros(1, int), xywh, np.ones(1)) for xywh in boxes]


def test_features_inside_boxes_agree_with_the_cpu_offline_and_live(compare_devices, graph, videos, tiny_vit, tmp_path):
    *training_videos, video = sorted(videos.iterdir())
    classes = {"detector": CentreDetector()}
    assert "motion" in compare_devices(graph, training_videos, video, 0.01, classes, vision=tiny_vit)
    streams = [sg.load_predictor(tmp_path / "run", device=device, **classes).stream() for device in ("cpu", GPU)]
    frame = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)
    np.testing.assert_allclose(*(stream.step(0, frame=frame).motion.xywh for stream in streams), atol=0.01)


@pytest.mark.skipif(not find_spec("ultralytics"), reason="needs the yolo extra")
@pytest.mark.parametrize(("architecture", "channel_count"), [("yolo11n", 3), ("yolov8n-p6", 1), ("yolo26n", 3)])
def test_yolo_agrees_with_the_cpu(graph, videos, tmp_path, architecture, channel_count):
    with yolo._restore_global_state():
        from ultralytics.nn.tasks import DetectionModel

        model = DetectionModel(f"{architecture}.yaml", ch=channel_count, nc=1, verbose=False)
    model.names = {0: "grasper"}
    torch.save({"model": model, "train_args": {"imgsz": 64}}, tmp_path / "yolo.pt")
    frames = np.random.default_rng(0).integers(0, 256, (3, 64, 64, 3), np.uint8)
    # An untrained detector's scores tie, so its raw output is compared, in which the order of boxes is sorted out.
    outputs = [yolo.YoloDetector(tmp_path / "yolo.pt", device=device).runner(frames)[0] for device in ("cpu", GPU)]
    torch.testing.assert_close(*(output.cpu().flatten(1).sort().values for output in outputs), atol=0.05, rtol=0.01)
    vision = sg.Vision(detector=tmp_path / "yolo.pt", confidence=1e-6)
    (recording,) = sg.read_video(graph, min(videos.iterdir()), rate_hz=0.1, vision=vision, device=GPU)
    assert len(recording.boxes) >= len(recording) == 15


def test_extraction_in_several_processes_fills_the_cache_for_the_cpu(
    graph, videos, tiny_vit, use_empty_cache, monkeypatch
):
    use_empty_cache()
    assert len(sg.extract(videos, vision=tiny_vit, jobs=2, device=GPU)) == 5
    monkeypatch.delattr(NetworkRunner, "__call__")
    assert len(sg.read_video(graph, videos, rate_hz=1, vision=tiny_vit, device="cpu")) == 5


def test_absent_gpu_is_rejected(videos):
    with pytest.raises(sg.InputError, match="last GPU here"):
        sg.extract(videos, device=f"cuda:{torch.cuda.device_count()}")
