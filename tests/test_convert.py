import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import surggraph as sg
from surggraph.data.writers import convert

GRAPH = {
    "concepts": {"phase": ["a", "b <&>"], "instrument": ["hook", "grasper"], "event": ["bleeding"]},
    "kinds": {"phase": {"exclusive": True}},
    "latch": ["bleeding"],
}
OPTIONS = sg.ReadOptions(frame_size=(1000, 500))


def build_tables(rows, rate_hz=1):
    """Each row has the phase, whether there is bleeding, and the tracks of the hook that are in view."""
    times_s = np.arange(len(rows)) / rate_hz
    states = pd.DataFrame([{"a": a, "b <&>": not a, "bleeding": bleeding} for a, bleeding, _ in rows], dtype=float)
    boxes = [
        (time_s, "hook", 0.2 + time_s / 50, 0.3 + track / 5, 0.1, 0.2, 0.75, track)
        for time_s, (*_, tracks) in zip(times_s, rows, strict=True)
        for track in tracks
    ]
    box_table = pd.DataFrame(boxes, columns=["time_s", "label", "cx", "cy", "w", "h", "score", "track"])
    return [table.assign(video="case 7") for table in (states.assign(time_s=times_s), box_table)]


def assert_recordings_equal(actual, expected):
    assert actual.name == expected.name
    pd.testing.assert_frame_equal(actual.to_frame(), expected.to_frame(), check_dtype=False)
    np.testing.assert_array_equal(actual.unlatched_states.to_nan(), expected.unlatched_states.to_nan())
    if expected.boxes is not None:
        pd.testing.assert_frame_equal(actual.boxes_to_frame(), expected.boxes_to_frame(), atol=1e-4)
        np.testing.assert_array_equal(actual.box_mask, expected.box_mask)


ROWS = st.lists(st.tuples(st.booleans(), st.booleans(), st.sets(st.integers(0, 1))), min_size=1, max_size=8)


@pytest.mark.parametrize("to", ["tables", "cvat", "label-studio"])
@settings(max_examples=8)
@given(rows=ROWS, rates=st.sampled_from([(1, 25), (2, 30000 / 1001), (25, 25)]))
def test_export_then_import_changes_nothing(tmp_path_factory, to, rows, rates):
    (rate_hz, fps), directory = rates, tmp_path_factory.mktemp("converted")
    (recording,) = sg.read(GRAPH, build_tables([(True, True, {0, 1}), (False, False, {0}), *rows], rate_hz))
    convert(GRAPH, recording, directory, to=to, video_fps=fps, options=OPTIONS)
    options = sg.ReadOptions(fps=fps if to == "cvat" else None)
    (copy,) = sg.read(GRAPH, directory, rate_hz=None if to == "tables" else rate_hz, options=options)
    assert_recordings_equal(copy, recording)


def test_tables_keep_unknown_steps_absent_classes_and_features(tmp_path):
    states, boxes = build_tables([(True, False, {0}), (False, True, ()), (False, False, {0}), (False, False, ())])
    states.loc[1, "bleeding"] = np.nan
    grasper = pd.DataFrame({"time_s": [0], "label": "grasper", "video": "case 7"}).reindex(columns=boxes.columns)
    features = sg.from_features(GRAPH, "case 7", np.eye(3), [0, 1, 2])
    (recording,) = sg.read(GRAPH, [states, boxes.assign(annotated=1), grasper, features], rate_hz=1)
    assert recording.box_mask.tolist() == [[True, True], [False, True], [True, True], [False, True]]
    convert(GRAPH, recording, tmp_path)
    (copy,) = sg.read(GRAPH, tmp_path)
    assert_recordings_equal(copy, recording)
    np.testing.assert_array_equal(copy.features[:].values, recording.features[:].values)


def test_intervals_keep_their_exact_times(cli, write, tmp_path):
    graph = write("graph.yaml", sg.load_graph(GRAPH).to_yaml())
    labels = write("case.csv", "label;start_ms;end_ms\nA;1480;4000\nbleeding;2000;2040\n")
    cli("convert", graph, labels, "--out", tmp_path / "tables")
    assert (
        tmp_path / "tables/case.intervals.csv"
    ).read_text() == "label,start_s,end_s\na,1.48,4.0\nbleeding,2.0,2.04\n"
    assert "--overwrite" in cli("convert", graph, labels, "--out", tmp_path / "tables", fails=True)
    assert "--video-fps" in cli("convert", graph, labels, "--out", tmp_path / "tasks", "--to", "cvat", fails=True)

    cli("convert", graph, labels, "--out", tmp_path / "tasks", "--to", "label-studio", "--video-fps", 25)
    (task,) = json.loads((tmp_path / "tasks/tasks.json").read_text())
    ranges = [result["value"]["ranges"] for result in task["predictions"][0]["result"]]
    assert ranges == [[{"start": 38, "end": 100}], [{"start": 51, "end": 51}]]


def test_cvat_file_ends_tracks_with_outside_and_has_tags_in_images(tmp_path):
    tables = build_tables([(True, False, {0}), (True, False, {0}), (False, False, ())])
    path, _ = convert(GRAPH, tables, tmp_path, to="cvat", video_fps=2, options=OPTIONS)
    root = ElementTree.parse(path).getroot()
    boxes = [(box.get("frame"), box.get("outside"), box.get("xtl")) for box in root.iterfind("track/box")]
    assert boxes == [("0", "0", "150.00"), ("2", "0", "170.00"), ("3", "1", "170.00")]
    assert [tag.get("label") for tag in root.iterfind("image/tag")] == ["a", "a", "a", "a", "b <&>"]


def test_scores_of_an_exclusive_kind_become_one_label(tmp_path):
    scores = pd.DataFrame({"time_s": [0, 1, 2], "a": [0.4, 0.7, 0.1], "b <&>": [0.3, 0.8, 0.1]})
    path, _ = convert(GRAPH, scores, tmp_path, to="label-studio", video_fps=1)
    assert sg.read(GRAPH, path)[0].states.values[:, :2].tolist() == [[1, 0], [0, 1], [0, 0]]


def test_forecast_is_written_at_its_target_time_from_memory_and_from_files(predictor, operations, tmp_path):
    forecast = predictor.predict(operations[4][:30])
    forecast.save(tmp_path / "forecasts")
    for name, source in (("memory", forecast), ("files", tmp_path / "forecasts")):
        convert(predictor.graph, source, tmp_path / name, horizon_s=4)
        (copy,) = sg.read(predictor.graph, tmp_path / name)
        assert copy.times_s.tolist() == list(range(4, 30))
        np.testing.assert_allclose(copy.to_frame().grasper, forecast.events.of("grasper", 4)[:-4], atol=1e-5)
        assert len(copy.boxes)
    with pytest.raises(sg.InputError, match="The horizons are"):
        convert(predictor.graph, forecast, tmp_path / "other", horizon_s=99)


def test_next_step_table_is_not_taken_for_states(write, tmp_path):
    with pytest.raises(sg.InputError, match="next step"):
        convert(GRAPH, write("forecasts/case.next.csv", "time_s,a\n0,1\n").parent, tmp_path / "out")
