"""What forecasts offer beyond a best guess: constraints, onsets, distributions, warnings and reasons."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import surggraph as sg
from surggraph.data.splits import split_train_validation
from surggraph.heads.label import fit_platt_scaling
from surggraph.inference.rule_monitor import Alarm


@pytest.fixture(scope="module")
def clipping():
    graph = sg.load_graph("cholecystectomy")
    graph = graph.subgraph([*sg.load_graph("clipping_cvs").names, "phase", "dividing_duct_and_artery"])
    operations = sg.simulate(graph, 16, seconds=240, boxes=False)
    return sg.train(graph, operations[:8], epochs=12, settings={"false_alarms_per_hour": 20}), operations[8:]


def test_forecasts_respect_the_graph(clipping):
    predictor, operations = clipping
    table = predictor.predict(operations[0]).events.to_frame()
    assert (table.clipper_clip_cystic_duct <= table.clipper).all()
    assert table[list(predictor.graph.of_kind("phase"))].sum(axis=1).max() <= 1 + 1e-5


def test_constraints_reconcile_a_relation_with_its_members(clipping):
    predictor, _ = clipping
    names = ["clipper_clip_cystic_duct", "clipper", "cystic_duct"]
    indices = [predictor.task.event_labels.index(name) for name in names]
    probability = torch.zeros(1, len(predictor.task.event_labels), 1, 1)
    probability[0, indices, 0, 0] = torch.tensor([0.16, 0.01, 0.5])
    agreed = predictor.network.heads["events"].constraints(probability)[0, indices, 0, 0]
    assert agreed.tolist() == pytest.approx([0.08, 0.08, 0.5])


def test_calibration_recovers_a_known_distortion():
    rng = np.random.default_rng(0)
    logits = rng.normal(-1, 2, 100_000)
    truth = rng.random(100_000) < 1 / (1 + np.exp(-(0.5 * logits - 1)))
    assert fit_platt_scaling(logits, truth, np.ones(len(logits))) == pytest.approx((0.5, -1), abs=0.03)


def test_time_to_a_periodic_event_is_learned():
    time_s = np.arange(400)
    tables = [pd.DataFrame({"video": n, "time_s": time_s, "rinse": (time_s + 7 * n) % 40 < 5}) for n in (1, 2, 3, 0)]
    time_s = time_s[:-1]  # Slices are censored, so the sequence has no end.
    test, *train_set = (recording.until(398) for recording in sg.read({"concepts": {"event": ["rinse"]}}, tables))
    onsets = sg.train(test.graph, train_set, epochs=20).predict(test).onsets
    assert (np.diff(onsets.probability, axis=1) >= 0).all()
    assert np.abs(onsets.expected_wait_s()[:, 0] - (40 - time_s % 40))[40:].mean() < 6


def test_motion_is_a_distribution(predictor, operations):
    motion = predictor.predict(operations[4]).motion
    futures = motion.sample(400)
    moves = futures[:, :, -1] - motion.boxes.xywh[:, None, :2]
    np.testing.assert_allclose(motion.directions()[:, 0], (moves[..., 0] > abs(moves[..., 1])).mean(1), atol=0.12)
    names = split_train_validation([recording.name for recording in operations[:4]]).validation
    validation = [recording for recording in operations if recording.name in names]
    assert sg.evaluate(predictor, validation, allow_training=True).value(
        "in 90% region", labels="all"
    ) == pytest.approx(90, abs=5)


def test_motion_region_does_not_depend_on_one_unusual_validation_operation():
    names, rng, tables = [f"case{index}" for index in range(6)], np.random.default_rng(0), []
    (validation_name,) = split_train_validation(names).validation
    for name in names:
        step_count, deviation = (20, 0.1) if name == validation_name else (200, 0.01)
        cx, cy = rng.normal(0.5, deviation, (2, step_count))
        columns = {"time_s": range(step_count), "label": "hook", "cx": cx, "cy": cy, "w": 0.1, "h": 0.1}
        tables.append(pd.DataFrame(columns).assign(video=name))
    recordings = sg.read({"concepts": {"instrument": ["hook"]}}, pd.concat(tables))
    predictor = sg.train(recordings[0].graph, recordings, epochs=2, settings={"lane_width": 8, "width": 4})
    coverage = sg.evaluate(predictor, recordings, allow_training=True).value("in 90% region", labels="all")
    assert coverage == pytest.approx(90, abs=4)


def test_rule_warns_once_before_a_violation_and_not_after_the_cvs(clipping):
    predictor, operations = clipping
    breaches = 0
    for recording, forecast in zip(operations, predictor.predict_all(operations), strict=True):
        table, broken = recording.to_frame(), recording.violations()["clipping_without_cvs"].on
        assert not any(table.cvs[int(warning.time_s)] for warning in forecast.warnings)
        if broken.any():
            breaches += 1
            (warning,) = [w for w in forecast.warnings if 0 <= broken.argmax() - w.time_s <= 30]
            missing = [name for name in recording.graph.of_kind("criterion") if not table[name][int(warning.time_s)]]
            assert warning.message.partition("cvs not achieved")[2] == f"; missing: {', '.join(missing)}" * bool(
                missing
            )
    assert breaches


def test_path_into_a_protected_structure_warns():
    graph = {
        "concepts": {"instrument": ["drill"], "anatomy": ["carotid"]},
        "relations": {"at_carotid": {"derive": "overlap", "members": {"instrument": "drill", "target": "carotid"}}},
        "rules": {"keep_clear": {"when": "at_carotid"}},
    }
    rows = [
        (video, t, *box, 0.5, 0.05, 0.05)
        for video in range(4)
        for t in range(240)
        for box in (("drill", 0.01 * ((t + video) % 80)), ("carotid", 0.75))
    ]
    *train_set, test = sg.read(graph, pd.DataFrame(rows, columns=["video", "time_s", "label", "cx", "cy", "w", "h"]))
    evaluation = sg.evaluate(sg.train(graph, train_set, epochs=15), test)
    assert evaluation.value("warned %") == 100
    assert evaluation.value("median lead s") > 0


def test_explanation_finds_the_cause():
    cues = pd.DataFrame(np.random.default_rng(0).random((600, 2)) < 0.3, columns=["cause", "bystander"])
    table = cues.assign(
        effect=cues.cause.shift(2, fill_value=False), time_s=np.arange(600) % 200, video=np.arange(600) // 200
    )
    operations = sg.read({"concepts": {"event": ["cause", "bystander", "effect"]}}, table)
    predictor = sg.train(operations[0].graph, operations, horizons_s=[2], epochs=15)
    reasons = predictor.explain(operations[0], "effect", cues.cause[:200][::-1].idxmax(), 2)
    assert reasons.input[0] == "cause"
    assert reasons.effect[0] > 0.3


def test_exported_step_matches_and_runs_without_torch(clipping, tmp_path):
    predictor, _ = clipping
    predictor.export(tmp_path / "step.onnx")
    script = Path(__file__).parents[1] / "examples/onnx_step.py"
    blocked = f"import runpy, sys; sys.modules['torch'] = None; runpy.run_path({json.dumps(str(script))})"
    printed = subprocess.check_output([sys.executable, "-c", blocked, tmp_path / "step.onnx", "clipper"], text=True)
    table = pd.DataFrame({name: [name == "clipper"] * 10 for name in predictor.task.input_labels}).rename_axis("time_s")
    events = predictor.predict(table).events
    for *_, probability, name in map(str.split, printed.splitlines()):
        assert float(probability) == pytest.approx(events.of(name, 12)[-1], abs=1e-3)
    assert len(printed.splitlines()) == 5


def test_alarm_fires_again_when_probability_exceeds_high_threshold():
    times_s, probability = np.arange(400.0), np.zeros(400)
    probability[10:200], probability[100:180] = 0.2, 0.9  # low for long, then likely
    probability[300:380], probability[305:380] = 0.2, 0.9  # likely soon after the warning
    assert Alarm(0.1).update(times_s, probability).tolist() == [10, 100, 300]
    assert Alarm(0.7).update(times_s, probability).tolist() == [100, 305]
    live = Alarm(0.1)
    assert [t for t in range(400) if len(live.update(times_s[[t]], probability[[t]]))] == [10, 100, 300]


def test_unseen_label_gets_the_persistence_prior():
    rng = np.random.default_rng(0)
    on = (rng.random((80, 3)) < 0.3).repeat(10, 0)
    table = pd.DataFrame(on, columns=["hook", "grasper", "stapler"]).assign(time_s=np.arange(800) % 200)
    table = table.assign(video=np.arange(800) // 200, stapler=table.stapler & (table.index >= 600))
    *train_set, test = sg.read({"concepts": {"instrument": ["hook", "grasper", "stapler"]}}, table)
    probability = sg.train(test.graph, train_set, epochs=4).predict(test).events.of("stapler", 4)
    assert 0.55 < probability[on[600:, 2]].mean() < 0.85  # of such steps, 72% are followed by another
    assert probability[~on[600:, 2]].mean() < 0.1
