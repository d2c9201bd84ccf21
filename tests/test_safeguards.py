"""Safety rules, splits and output files under default settings."""

import shutil

import numpy as np
import pandas as pd
import pytest

import surggraph as sg
from surggraph import viz
from surggraph.inference.rule_monitor import HIGH_RISK

GRAPH = {
    "concepts": {"event": ["cue", "cut", "check", "bleed"]},
    "rules": {"blind_cut": {"when": "cut", "requires": "check"}},
    "latch": ["check"],
}


def build_intervals(name, offset_s, labels=("cue", "cut", "check")):
    rows = [("cue", 20 + offset_s, 26 + offset_s), ("cut", 24 + offset_s, 32 + offset_s), ("check", 10, 60)]
    rows = [row for row in rows if row[0] in labels] + [("cue", 59, 60)]
    return pd.DataFrame(rows, columns=["label", "start_s", "end_s"]).assign(video=name)


def build_operations(count, prefix="patient7730", first_offset_s=0):
    return [build_intervals(f"{prefix}{index}", first_offset_s + index) for index in range(count)]


@pytest.fixture(scope="module")
def rule_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("rule") / "run"
    sg.train(GRAPH, build_operations(6), epochs=20, out=directory)
    return directory


def count_warnings(predictor, check_scores):
    times_s = np.arange(60)
    table = pd.DataFrame(
        {"time_s": times_s, "cue": (times_s >= 40) & (times_s < 46), "cut": (times_s >= 44) & (times_s < 52)}
    )
    if check_scores is not None:
        table["check"] = np.pad(check_scores, (0, 60 - len(check_scores)))
    offline = predictor.predict(table).warnings
    stream = predictor.stream(compiled=False)
    steps = [stream.step(row.pop("time_s"), scores=row) for row in table.to_dict("records")]
    assert [w.time_s for forecast in steps for w in forecast.warnings] == [w.time_s for w in offline]
    return len(offline)


@pytest.mark.parametrize("check_scores", [None, [0.0], [0.6] * 20, [0, 0.95], [0.9, 0.9, 0, 0.9]])
def test_doubtful_requirement_does_not_suppress_the_warning(rule_run, check_scores):
    assert count_warnings(sg.load_predictor(rule_run), check_scores) > 0


@pytest.mark.parametrize("check_scores", [[1.0], [0.9] * 3])
def test_met_requirement_suppresses_the_warning(rule_run, check_scores):
    predictor = sg.load_predictor(rule_run)
    table = pd.DataFrame({"time_s": range(60), "cue": 0, "cut": np.arange(60) > 40})
    warnings = predictor.predict(table.assign(check=np.pad(check_scores, (0, 60 - len(check_scores))))).warnings
    assert [warning for warning in warnings if warning.time_s >= len(check_scores)] == []


def test_threshold_uses_the_events_of_the_training_operations():
    operations = [*build_operations(3), build_intervals("uneventful", 5, labels=("cue", "check"))]
    split = sg.Split(("patient77300", "patient77301", "patient77302"), ("uneventful",))
    predictor = sg.train(GRAPH, operations, split=split, epochs=10, settings={"workflow": False})
    assert predictor.metadata.thresholds["blind_cut"] > HIGH_RISK  # which is the default without any event


def test_warning_curve_passes_through_the_scores_at_the_threshold_of_the_run(rule_run, tmp_path):
    predictor = sg.load_predictor(rule_run)
    [threshold] = predictor.metadata.thresholds.values()
    unchecked = build_intervals("unchecked", 9, labels=("cue", "cut"))
    unchecked.loc[len(unchecked)] = ["check", 58, 60, "unchecked"]
    sg.evaluate(predictor, [unchecked, build_intervals("checked", 12)]).save(tmp_path)
    evaluation = sg.load_evaluation(tmp_path)
    curve = evaluation.warning_curve.pivot(index="threshold", columns="metric", values="value")
    assert evaluation.value("warned %") == 100
    assert curve.loc[threshold].to_dict() == {metric: evaluation.value(metric) for metric in curve}
    assert curve["false alarms/h"].iloc[0] > curve["false alarms/h"].iloc[-1]
    viz.write_plots(evaluation, tmp_path)
    assert len(list(tmp_path.glob("warnings-*.svg"))) == 1


def test_undecidable_violations_are_not_reported_as_zero(rule_run):
    table = pd.DataFrame({"video": "new", "time_s": range(60), "cue": 0, "cut": np.arange(60) > 40})
    assert sg.summarize(sg.read(GRAPH, table)).videos["blind_cut (s)"].isna().all()
    assert np.isnan(sg.evaluate(rule_run, table).value("events"))


def test_violations_are_unknown_if_one_operation_lacks_the_trigger(rule_run):
    table = pd.DataFrame({"time_s": range(60), "cue": np.arange(60) > 40, "check": 0})
    complete, without_trigger = table.assign(video="first", cut=0), table.assign(video="second", cut=np.nan)
    assert sg.evaluate(rule_run, complete).value("events") == 0
    assert np.isnan(sg.evaluate(rule_run, pd.concat([complete, without_trigger])).value("events"))


def test_run_vocabulary_turns_an_unlisted_requirement_off(rule_run):
    assert sg.evaluate(rule_run, build_intervals("new", 9, ["cue", "cut"])).value("events") == 1


@pytest.mark.parametrize(("labels", "message"), [(["cue", "check"], "can never warn"), (["cue", "cut"], "lack check")])
def test_training_names_a_rule_that_it_cannot_monitor(labels, message, caplog):
    sg.train(GRAPH, [build_intervals(index, index, labels) for index in range(3)], epochs=1)
    assert any("blind_cut" in line and message in line for line in caplog.messages)


def test_end_of_a_complete_operation_is_an_event(rule_run):
    onsets = sg.load_predictor(rule_run).predict(build_intervals("new", 3)).onsets
    assert onsets.of("cut", 300)[40:].mean() < 0.5


def test_stream_merges_aliases_like_predict():
    graph = GRAPH | {"aliases": {"table": {"left": "cue", "right": "cue"}}}
    predictor, scores = sg.train(graph, build_operations(3), epochs=1), {"left": 1, "right": 0}
    live = predictor.stream(compiled=False).step(0, scores=scores).events.probability
    np.testing.assert_allclose(
        live, predictor.predict(pd.DataFrame([scores | {"time_s": 0}])).events.probability, atol=1e-6
    )


def test_horizon_that_was_not_forecast_is_rejected(rule_run):
    predictor, table = sg.load_predictor(rule_run), build_intervals("new", 3)
    with pytest.raises(sg.InputError, match="horizons are 0, 4, 8, 12"):
        predictor.predict(table).events.of("cut", 6)
    with pytest.raises(sg.InputError, match="horizons"):
        predictor.explain(table, "cut", 10, 60)


def test_label_with_empty_cells_in_place_of_zeros_is_rejected():
    tables = [r.to_frame().assign(video=r.name) for r in sg.read(GRAPH, build_operations(3))]
    with pytest.raises(sg.InputError, match="never off: cut"):
        sg.train(GRAPH, [table.assign(cut=table.cut.replace(0, np.nan)) for table in tables])


@pytest.mark.parametrize("table", [build_intervals("renamed", 2), build_intervals("patient77302", 15)])
def test_evaluate_rejects_training_operations_by_content_or_name(rule_run, table):
    with pytest.raises(sg.InputError, match="--allow-training"):
        sg.evaluate(rule_run, table)
    assert "operations" in sg.evaluate(rule_run, table, allow_training=True).data


def test_evaluate_requires_the_kind_of_inputs_that_the_run_was_trained_on():
    labels = build_operations(3)
    predictor = sg.train(GRAPH, labels, inputs=labels, epochs=1)
    with pytest.raises(sg.InputError, match="--inputs"):
        sg.evaluate(predictor, build_intervals("new", 9))


def test_run_directory_has_no_operation_names(rule_run):
    assert not any(b"patient7730" in path.read_bytes() for path in rule_run.iterdir())


def test_copies_are_in_the_same_fold(tmp_path):
    labels = [*build_operations(8), build_intervals("copy", 0)]
    sg.cross_validate(GRAPH, labels, folds=2, epochs=1, out=tmp_path)
    tested = [sg.evaluate(tmp_path / f"fold{number}", labels).operations for number in (1, 2)]
    assert sorted(map(len, tested)) == [4, 5]
    with pytest.raises(sg.InputError, match="copies"):
        sg.train(GRAPH, labels, split=sg.Split(("patient77300", "patient77301"), ("copy",)))


def test_cross_validation_does_not_score_the_operations_of_init(rule_run):
    labels = build_operations(2) + build_operations(6, "new", 10)
    evaluation = sg.cross_validate(GRAPH, labels, init=rule_run, folds=2, epochs=1)
    assert sorted(evaluation.operations) == [f"new{index}" for index in range(6)]


def test_cached_folds_are_not_reused_after_the_labels_change(tmp_path):
    tables = [r.to_frame().assign(video=r.name) for r in sg.read(GRAPH, build_operations(6))]
    sg.cross_validate(GRAPH, tables, folds=2, epochs=1, out=tmp_path)
    for table in tables:
        table.loc[0, "cue"] = np.nan
    with pytest.raises(sg.InputError, match="other data"):
        sg.cross_validate(GRAPH, tables, folds=2, epochs=1, out=tmp_path)


def test_continued_run_learns_new_labels(rule_run):
    labels = [pd.concat([t, t[t.label == "cut"].assign(label="bleed")]) for t in build_operations(4, "new", 10)]
    forecast = sg.train(GRAPH, labels[:3], init=rule_run, epochs=20).predict(labels[3])
    assert forecast.events.of("bleed", 0)[[5, 40]] == pytest.approx([0, 1], abs=0.35)


def test_outputs_never_replace_inputs(rule_run, tmp_path, cli):
    path = tmp_path / "new.events.csv"
    build_intervals("new", 9).to_csv(path, index=False)
    content = path.read_text()
    assert "replace this input" in cli("predict", rule_run, path, "--out", tmp_path, "--overwrite", fails=True)
    assert path.read_text() == content
    assert ".onnx" in cli("export", rule_run, "--out", rule_run / "weights.safetensors", fails=True)


def test_output_directory_holds_one_run(rule_run, tmp_path):
    table = build_intervals("new", 9)
    other_run = sg.train({"concepts": GRAPH["concepts"]}, build_operations(3), epochs=1)
    for _ in range(2):
        sg.load_predictor(rule_run).predict(table).save(tmp_path)
    with pytest.raises(sg.InputError, match="another run"):
        other_run.predict(table.assign(video="second")).save(tmp_path)
    other_run.predict(table.assign(video="second")).save(tmp_path, overwrite=True)
    assert {path.name.partition(".")[0] for path in tmp_path.glob("*.csv")} == {"second"}


def test_continued_run_cannot_replace_its_init(rule_run, tmp_path):
    directory = shutil.copytree(rule_run, tmp_path / "run")
    with pytest.raises(sg.InputError, match="replace the run"):
        sg.train(GRAPH, build_operations(3), init=directory, out=directory, existing="replace")


def test_review_labels_must_match_an_input(rule_run, tmp_path, cli):
    for name in ("new", "other"):
        build_intervals(name, 9).to_csv(tmp_path / f"{name}.csv", index=False)
    arguments = [tmp_path / "new.csv", "--labels", tmp_path / "other.csv", "--out", tmp_path / "out", "--review"]
    assert "--labels has other" in cli("predict", rule_run, *arguments, fails=True)
