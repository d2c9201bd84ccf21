"""The trajectory paper's whole recipe: train a detector on sparse frames, run it on other videos, and train the
forecaster on its output, with no further labels. Needs the `yolo` extra (ultralytics, AGPL-3.0).
"""

import argparse
import os
from pathlib import Path

import surggraph as sg
from surggraph.viz import write_overlay

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("frames", type=Path, help="the data.yaml of frames with YOLO labels")
parser.add_argument("videos", type=Path, help="a directory of at least four videos, of other operations")
parser.add_argument("--graph", default=Path(__file__).with_name("chole_detections.yaml"))
parser.add_argument("--out", type=Path, default=Path("runs/recipe"))
parser.add_argument("--detector-epochs", type=int, default=100)
parser.add_argument("--size", type=int, default=224)
parser.add_argument("--rate", type=float, default=5)
arguments = parser.parse_args()

# Ultralytics reads these when it is imported. Without them it uses the network.
os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")
from ultralytics import YOLO  # noqa: E402

detector = YOLO("yolo11n.yaml")  # from scratch
detector.train(
    data=arguments.frames,
    epochs=arguments.detector_epochs,
    imgsz=arguments.size,
    project=arguments.out.absolute(),
    name="detector",
    amp=False,
    plots=False,
)

*train_set, test = sorted(arguments.videos.glob("*.mp4"))
vision = sg.Vision(detector=detector.trainer.best)
predictor = sg.train(
    arguments.graph, train_set, vision=vision, rate_hz=arguments.rate, out=arguments.out / "forecaster"
)
print(sg.evaluate(predictor, test))
write_overlay(test, predictor.predict(test), arguments.out / "overlay.mp4", predictor.read(test)[0])
