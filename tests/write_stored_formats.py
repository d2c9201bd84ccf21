"""Write the fixtures of today's stored formats, from simulated data: python tests/write_stored_formats.py

Run it only before the release that introduces them. After that, the files show what later releases must still read.
"""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

import surggraph as sg
from surggraph.viz import render_video

DIRECTORY = Path(__file__).parent / "stored/format2"
GRAPH = """\
format: 2
name: stored
concepts:
  phase: [access, repair]
  step: [exposure, suturing, gluing]
  instrument: [grasper]
  anatomy: [dura]
kinds:
  phase: {exclusive: true, order: [access, repair]}
  step: {exclusive: true}
relations:
  hold_dura: {instrument: grasper, target: dura}
workflow:
  access: {steps: [exposure], duration: 5-15 s}
  repair: {steps: [suturing], duration: 20 s (10-30)}
  suturing: {requires: [exposure], involves: [grasper], repeatable: true}
  gluing: {instead_of: suturing}
rules:
  early_hold: {when: hold_dura, requires: exposure}
"""
SETTINGS = {"width": 4, "depth": 1, "window": 2, "lane_width": 4, "refit": False}


class ConstantDetector:
    key, names, size = "stored detector", ("grasper",), None

    def __call__(self, frames):
        return [sg.Detections(np.array([0]), np.array([[0.5, 0.5, 0.1, 0.1]]), np.array([0.9])) for _ in frames]


def simulate_operations(graph):
    """Return the simulator's boxes of four operations, with stages of random lengths."""
    rng, tables = np.random.default_rng(0), []
    for index, recording in enumerate(sg.simulate(graph, 4, seconds=30)):
        repair_s, hold_s = rng.integers(5, 15), rng.integers(16, 24)
        rows = [(name, 0, repair_s) for name in ("access", "exposure")]
        rows += [(name, repair_s, 30) for name in ("repair", "gluing" if index == 1 else "suturing")]
        rows += [("hold_dura", hold_s, hold_s + 4)]
        intervals = pd.DataFrame(rows, columns=["label", "start_s", "end_s"])
        tables += [table.assign(video=recording.name) for table in (intervals, recording.boxes_to_frame())]
    return sg.read(graph, tables)


def write_fixtures(directory):
    directory.mkdir()
    (directory / "graph.yaml").write_text(GRAPH, newline="\n")
    graph = sg.load_graph(directory / "graph.yaml")
    *train_set, test = simulate_operations(graph)
    sg.convert(graph, test, directory / "inputs")

    # Separate inputs add the stage filter's weights, and boxes add the motion head's.
    step_labels = [recording.only(["step"]) for recording in train_set]
    runs = {
        "default": {"labels": train_set, "inputs": simulate_operations(graph)[:3], "settings": SETTINGS},
        "workflow": {"labels": step_labels, "model": "workflow"},
    }
    for name, options in runs.items():
        sg.train(graph, out=directory / name / "run", horizons_s=[0, 2], epochs=1, device="cpu", **options)
        predictor = sg.load_predictor(directory / name / "run")
        predictor.predict(directory / "inputs").save(directory / name / "forecasts")
    predictor.export(directory / "step.onnx")
    (directory / "evaluation.json").write_text(sg.evaluate(predictor, test.only(["step"])).to_json())

    os.environ["SURGGRAPH_CACHE"] = str(directory / "cache")
    render_video(test[:3], directory / "case.mp4")
    sg.read_video(graph, directory / "case.mp4", rate_hz=1, detector=ConstantDetector(), device="cpu")
    for lock_path in list(directory.rglob("*.lock")):
        lock_path.unlink()


if __name__ == "__main__":
    shutil.rmtree(DIRECTORY, ignore_errors=True)
    write_fixtures(DIRECTORY)
