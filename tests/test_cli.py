import json

import pandas as pd
import pytest


def test_train_predict_evaluate(graph_file, tables, tmp_path, cli):
    cli("train", graph_file, tables, "--out", tmp_path / "run", "--horizons", 0, 2.4, "--epochs", 1)
    cli("predict", tmp_path / "run", tables, "--out", tmp_path)
    events, motion = (pd.read_csv(tmp_path / f"simulated-0-01.{kind}.csv") for kind in ("events", "motion"))
    assert list(events)[:3] == ["time_s", "horizon_s", "needle_driver"]
    assert events.iloc[:4, :2].values.tolist() == [[0, 0], [0, 2], [1, 0], [1, 2]]
    assert len(events) == 300
    assert list(motion)[:8] == ["time_s", "horizon_s", "label", "track", "cx", "cy", "w", "h"]
    assert "--allow-training" in cli("evaluate", tmp_path / "run", tables, fails=True)
    printed = cli("evaluate", tmp_path / "run", tables, "--out", tmp_path / "scores", "--allow-training")
    assert all(word in printed for word in ("simulated", "persistence", "constant velocity", "return to mean"))
    assert json.loads((tmp_path / "scores/evaluation.json").read_text())["per_class"]
    assert "already exists" in cli("train", graph_file, tables, "--out", tmp_path / "run", fails=True)


def test_motion_table_without_detections_has_only_a_header(run, write, tmp_path, cli):
    boxes = write("case.boxes.csv", "time_s,label,cx,cy,w,h\n0,durotomy,.5,.5,.1,.1\n")
    cli("predict", run, boxes, write("case.states.csv", "time_s,grasper\n0,0\n"), "--out", tmp_path / "out")
    assert len((tmp_path / "out/case.motion.csv").read_text().splitlines()) == 1


def test_graph_commands(graph_file, tables, tmp_path, cli):
    assert "pituitary" in cli("graphs")
    assert "rule clipping_without_cvs" in cli("describe", "cholecystectomy")
    assert "5 operations, 12.5 minutes" in cli("summary", graph_file, tables)
    cli("draw", graph_file, "--out", tmp_path / "graph.svg")
    assert "close_dura" in (tmp_path / "graph.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["validate", "cholecystectomi"], "Did you mean 'cholecystectomy'"),
        (["train", "cvs", "nowhere", "--out", "run"], "nowhere: no such file"),
        (["predict", "nowhere", "case.csv", "--out", "out"], "not a run directory"),
        (["extract", "."], "no videos"),
    ],
)
def test_input_errors_print_one_line(cli, words, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (line,) = cli(*words, fails=True).splitlines()
    assert cause in line
