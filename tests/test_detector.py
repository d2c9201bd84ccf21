import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import surggraph as sg
from surggraph.vision import yolo
from surggraph.vision.detection import Tracker

MAKE = """
import sys, torch
from ultralytics.nn.tasks import DetectionModel
model = DetectionModel("yolo11n.yaml", nc=1, verbose=False)
model.names = {0: "grasper"}
torch.save({"model": model, "train_args": {"imgsz": 64}}, sys.argv[1])
"""
DETECT = """
import os, sys, torch
import surggraph as sg
from PIL import Image

def forbid(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname") or (
        event == "subprocess.Popen" and {"pip", "uv", "install"} & set(str(arguments[1]).replace("'", " ").split())
    ):
        os._exit(9)

def settings():
    environment = {k: v for k, v in os.environ.items() if k.startswith(("OMP", "YOLO", "ULTRA", "CUBLAS"))}
    return torch.get_num_threads(), torch.save, torch.load, Image.open, environment

sys.addaudithook(forbid)
before = settings()
vision = sg.Vision(detector=sys.argv[3], confidence=1e-6)
(inputs,) = sg.read_video(sys.argv[1], sys.argv[2], vision=vision, rate_hz=0.02)
assert settings() == before
assert len(inputs.boxes) and inputs.box_classes == ("grasper",)
"""


def frame(*centres):
    return sg.Detections(
        np.zeros(len(centres), int),
        np.array([[x, 0.5, 0.1, 0.1] for x in centres]).reshape(-1, 4),
        np.ones(len(centres)),
    )


def test_track_ids_of_one_class_survive_a_gap():
    tracks = Tracker()
    numbers = [
        tracks.update(frame(*centres)).tolist() for centres in [(0.2, 0.8), (0.75, 0.25), (), (0.7,), (0.3, 0.7)]
    ]
    assert numbers == [[0, 1], [1, 0], [], [1], [0, 1]]


def test_detection_is_offline_and_restores_global_state(graph_file, videos, tmp_path):
    if not yolo.find_spec("ultralytics"):
        pytest.skip("needs the yolo extra")
    own = os.environ | {"YOLO_CONFIG_DIR": str(tmp_path)}
    offline = own | {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false"}
    subprocess.run([sys.executable, "-c", MAKE, tmp_path / "d.pt"], check=True, env=offline)
    command = [sys.executable, "-c", DETECT, graph_file, next(videos.iterdir()), tmp_path / "d.pt"]
    assert subprocess.run(command, env=own).returncode == 0


def test_missing_extra_names_the_install_command(write, monkeypatch):
    monkeypatch.setattr(yolo, "find_spec", lambda name: None)
    with pytest.raises(sg.InputError, match='extra "yolo"'):
        yolo.YoloDetector(write("d.pt", ""))


def test_greyscale_weights_with_a_stride_of_64(graph, videos, tmp_path):
    if not yolo.find_spec("ultralytics"):
        pytest.skip("needs the yolo extra")
    with yolo._restore_global_state():
        from ultralytics.nn.tasks import DetectionModel

        model = DetectionModel("yolov8n-p6.yaml", ch=1, nc=1, verbose=False)
    model.names = {0: "grasper"}
    torch.save({"model": model, "train_args": {"imgsz": [64, 96]}}, tmp_path / "grey.pt")
    detector = yolo.YoloDetector(tmp_path / "grey.pt", confidence=1e-6)
    detector.runner.uses_onnx = False  # torch in place of the slower ONNX export
    (detections,) = detector([np.zeros((72, 96, 3), np.uint8)])
    assert (detector.size, len(detections.label) > 0) == (96, True)
