"""Stored files open and give the same results. Release 0.1.0 wrote format1/, and write_stored_formats.py format2/."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import surggraph as sg
from surggraph.vision.runtime import open_session

FORMAT1 = Path(__file__).parent / "stored/format1"
MODELS = FORMAT1 / "models"
FORMAT2 = FORMAT1.with_name("format2")


class UncallableDetector:
    key, names, size = "stored detector", ("grasper",), None

    def __call__(self, frames):
        raise AssertionError("the cache entry was not used")


def assert_tables_equal(forecast, expected_paths):
    assert expected_paths
    for kind, path in expected_paths.items():
        pd.testing.assert_frame_equal(forecast.tables()[kind], pd.read_csv(path), atol=1e-4, check_dtype=False)


def test_format1_run_with_npy_features_gives_its_forecast():
    forecast = sg.load_predictor(FORMAT1 / "run").predict(FORMAT1 / "inputs", options=sg.ReadOptions(fps=1))
    assert_tables_equal(forecast, {kind: FORMAT1 / f"case.{kind}.csv" for kind in ("events", "motion")})


@pytest.mark.parametrize("name", sorted(path.parent.name for path in MODELS.glob("*/run")))
def test_format1_run_gives_its_forecast_before_and_after_saving(name, tmp_path):
    predictor = sg.load_predictor(MODELS / name / "run")
    predictor.save(tmp_path / "run")
    for loaded in (predictor, sg.load_predictor(tmp_path / "run")):
        assert_tables_equal(
            loaded.predict(MODELS / "inputs"), {path.stem: path for path in (MODELS / name).glob("*.csv")}
        )
    assert "simulated-0-01" not in (tmp_path / "run/run.json").read_text()


def test_format1_run_recognises_its_training_operations():
    labels = pd.read_csv(FORMAT1 / "labels.csv")
    renamed = labels.assign(video=labels.video.str.replace("simulated-0", "copy"))
    assert sg.evaluate(MODELS / "graph-none/run", renamed).operations == ("copy-04",)
    assert sg.evaluate(MODELS / "graph-none/run", labels[labels.time_s > 5]).operations == ("simulated-0-04",)


def test_format1_run_can_be_continued():
    run_directory = MODELS / "graph-none/run"
    graph = sg.load_graph(run_directory / "graph.yaml")
    predictor = sg.train(graph, sg.simulate(graph, 3, seconds=60, seed=5, boxes=False), init=run_directory, epochs=1)
    assert predictor.predict(MODELS / "inputs").events.horizons_s.tolist() == [0, 2]


def test_format1_cache_entry_is_reused(tmp_path, monkeypatch):
    monkeypatch.setenv("SURGGRAPH_CACHE", str(shutil.copytree(FORMAT1 / "cache", tmp_path / "cache")))
    graph = MODELS / "default/run/graph.yaml"
    (recording,) = sg.read_video(graph, FORMAT1 / "case.mp4", detector=UncallableDetector())
    assert len(recording.boxes) == 6


def test_exported_step_keeps_the_format1_interface_and_values(tmp_path):
    sg.load_predictor(MODELS / "graph-shuffled/run").export(tmp_path / "step.onnx")
    outputs, descriptions = [], []
    for path in (FORMAT1 / "step.onnx", tmp_path / "step.onnx"):
        session = open_session(path, 1)
        feed = {x.name: np.zeros(x.shape, bool if "bool" in x.type else np.float32) for x in session.get_inputs()}
        feed["states"][:, 0], feed["known"][:] = 1, True
        outputs.append(session.run(["events", "onsets"], feed))
        descriptions.append(json.loads(session.get_modelmeta().custom_metadata_map["surggraph"]))
    for stored, exported in zip(*outputs, strict=True):
        np.testing.assert_allclose(stored, exported, atol=1e-5)
    assert {key: descriptions[1][key] for key in descriptions[0]} == descriptions[0]


def test_format1_evaluation_opens_and_saves_without_loss(tmp_path):
    sg.load_evaluation(FORMAT1 / "evaluation").save(tmp_path)
    stored, saved = (json.loads((path / "evaluation.json").read_text()) for path in (FORMAT1 / "evaluation", tmp_path))
    assert {key: saved[key] for key in stored} == stored


def test_format2_knowledge_file_keeps_its_workflow():
    graph = sg.load_graph(FORMAT2 / "graph.yaml")
    assert graph == sg.load_graph(FORMAT2 / "default/run/graph.yaml")
    assert graph.stages["suturing"].requires == ("exposure",)
    assert graph.stages["gluing"].instead_of == "suturing"


@pytest.mark.parametrize("name", ["default", "workflow"])
def test_format2_run_gives_its_forecast_and_owns_its_output_directory(name, tmp_path):
    forecast = sg.load_predictor(FORMAT2 / name / "run").predict(FORMAT2 / "inputs")
    paths = {path.name.split(".")[-2]: path for path in (FORMAT2 / name / "forecasts").glob("*.csv")}
    assert {"next", "remaining", "time_to_event"} <= paths.keys()
    assert not np.isnan(forecast.next.values).any()
    forecast.save(shutil.copytree(FORMAT2 / name / "forecasts", tmp_path / "forecasts"))
    for kind, path in paths.items():
        # A median that falls between two modes magnifies rounding errors.
        tolerance = {"time_to_event": 1, "remaining": 0.1}.get(kind, 1e-3)
        actual, expected = pd.read_csv(tmp_path / "forecasts" / path.name), pd.read_csv(path)
        label_columns = [name for name in expected if name in forecast.graph.labels]  # Stored 1.0 reads as an integer.
        pd.testing.assert_frame_equal(actual, expected.astype(dict.fromkeys(label_columns, float)), atol=tolerance)


def test_format2_cache_entry_is_reused(tmp_path, monkeypatch):
    monkeypatch.setenv("SURGGRAPH_CACHE", str(shutil.copytree(FORMAT2 / "cache", tmp_path / "cache")))
    (recording,) = sg.read_video(FORMAT2 / "graph.yaml", FORMAT2 / "case.mp4", rate_hz=1, detector=UncallableDetector())
    assert len(recording.boxes) == 3


def test_format2_exported_step_agrees_with_its_run():
    predictor, session = sg.load_predictor(FORMAT2 / "workflow/run"), open_session(FORMAT2 / "step.onnx", 1)
    description = json.loads(session.get_modelmeta().custom_metadata_map["surggraph"])
    (recording,) = predictor.read(FORMAT2 / "inputs")
    forecast, states = (
        predictor.forecast(recording),
        recording.states[:, predictor.graph.get_indices(description["states"])],
    )
    feed = {x.name: np.zeros(x.shape, np.float32) for x in session.get_inputs() if x.name.startswith("state_")}
    output_names = [output.name for output in session.get_outputs()]
    for step in range(len(recording)):
        inputs = {"states": states.values[step, None, :, None], "known": states.known[step, None, :, None]}
        outputs = dict(zip(output_names, session.run(None, feed | inputs), strict=True))
        feed = {name: outputs[f"next_{name}"] for name in feed}
        np.testing.assert_allclose(outputs["next"][0, :, 0], forecast.next.values[step], atol=1e-4)
    assert (description["run_id"], tuple(description["next"])) == (predictor.run_id, forecast.next.names)


def test_format2_evaluation_opens_without_loss_and_can_be_compared():
    evaluation = sg.load_evaluation(FORMAT2 / "evaluation.json")
    stored, saved = json.loads((FORMAT2 / "evaluation.json").read_text()), json.loads(evaluation.to_json())
    assert {key: saved[key] for key in stored} == stored
    assert sg.compare({"first": evaluation, "second": evaluation}).models == ("first", "second")
