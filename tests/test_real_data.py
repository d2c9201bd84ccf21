"""Runs when SURGGRAPH_DATA names the directory that docs/benchmarks.md describes."""

import importlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import surggraph as sg

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES / "benchmarks")
    return importlib.import_module


def test_cholect45_and_cholect50_agree(data):
    fifty = {recording.name: recording for recording in sg.read("cholect50", data / "cholect50")}
    forty_five = sg.read("cholect50", data / "cholect45")
    assert (len(fifty), len(forty_five)) == (15, 10)
    for recording in forty_five:
        pd.testing.assert_frame_equal(recording.to_frame(), fifty[recording.name].to_frame())


def test_cvs_counts(data):
    operations = sg.read("cvs", data / "cholec80-cvs")
    achieved = [int(recording.to_frame().cvs.sum()) for recording in operations]
    assert (sum(map(len, operations)), sum(achieved), np.count_nonzero(achieved)) == (83_400, 519, 16)


def test_other_counts(data):
    assert len(sg.read("cholecystectomy", data / "cholec80")) == 60
    assert len(sg.read("pituitary", data / "pitvis")) in (19, 20)
    assert len(sg.read("cholect50", data / "clipping")) == 34
    assert (
        sum(recording.states.known.any(1).sum() for recording in sg.read("cholect50", data / "cholect50-frames"))
        == 1128
    )


def test_triplets_reproduce_persistence_and_beat_it(data):
    train_set = [
        recording
        for recording in sg.read("cholect50", data / "cholect50")
        if recording.name in ("VID01", "VID04", "VID05", "VID08")
    ]
    evaluation = sg.evaluate(
        sg.train("cholect50", train_set, horizons_s=[4, 12], epochs=5, settings={"workflow": False}),
        data / "recognizer/true",
    )
    cells = [(metric, horizon_s) for metric in ("mAP", "onset mAP") for horizon_s in (4, 12)]
    naive = [evaluation.value(*cell, labels="relation", method="persistence") for cell in cells]
    assert naive == pytest.approx([43.2, 20.5, 0.6, 1.2], abs=0.05)
    assert evaluation.value("mAP", 4, labels="relation") > 43.2 + 5


def test_sospine_reproduces_staying_still_and_beats_it(data, benchmark):
    motion = benchmark("motion")
    scores = motion.score_held_out(motion.read_sospine(data), {"epochs": 2, "settings": {"refit": False}}, False)
    errors = scores[scores.metric == "final error"].set_index("method")["value"]
    assert errors["model"] < errors["persistence"] == pytest.approx(0.0938, abs=1e-4)


def test_detections_agree_with_ultralytics(data):
    pytest.importorskip("lap")
    graph, vision = EXAMPLES / "chole_detections.yaml", sg.Vision(detector=data / "detector/yolo11n-chole.pt")
    (actual,) = sg.read_video(graph, data / "clips/clip-b.mp4", vision=vision, rate_hz=5)
    reference = sg.read(graph, data / "detector", rate_hz=5, options=sg.ReadOptions(fps=25))[1].boxes_to_frame()
    both = reference[reference.score > 0.4].reset_index().merge(actual.boxes_to_frame(), "left", ["time_s", "label"])
    gaps = ((both.cx_x - both.cx_y).abs() + (both.cy_x - both.cy_y).abs()).groupby(both["index"]).min()
    assert len(gaps) > 50
    assert (gaps < 0.03).mean() > 0.9
