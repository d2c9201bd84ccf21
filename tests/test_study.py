"""Groups, seeds, learning curves, ablations, comparisons, and their tables and plots."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import surggraph as sg
from surggraph import viz
from surggraph.evaluation import describe_metric, folds
from surggraph.evaluation.markup import escape_latex, escape_markdown

PHASES = ["open", "repair", "close"]
GRAPH = {"concepts": {"phase": PHASES}, "kinds": {"phase": {"exclusive": True, "order": PHASES}}}
ERROR = "remaining-time error"
CENTRES = {f"case{number}": "=North & Co" if number < 3 else "South" for number in range(6)}


def create_labels(number):
    phases = np.repeat(PHASES, [10 + number, 20 + 3 * number, 10])
    table = pd.DataFrame({phase: (phases == phase).astype(int) for phase in PHASES})
    return table.assign(video=f"case{number}", time_s=range(len(table)))


LABELS = [create_labels(number) for number in range(6)]
DESIGN = {"model": "workflow", "epochs": 1, "groups": CENTRES}


def write_forecasts(directory, errors_min, labels=LABELS):
    """Write remaining times that are too long by `errors_min`, and the true phases."""
    directory.mkdir()
    for table, error_min in zip(labels, errors_min, strict=True):
        remaining = table[["time_s"]].assign(remaining_s=table.time_s.max() - table.time_s + 60 * error_min)
        remaining.to_csv(directory / f"{table.video[0]}.remaining.csv", index=False)
        events = pd.concat([table.assign(horizon_s=horizon_s) for horizon_s in (0, 4)])
        events.to_csv(directory / f"{table.video[0]}.events.csv", index=False)
    return directory


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("study")


@pytest.fixture(scope="module")
def study(study_directory):
    return sg.cross_validate(GRAPH, LABELS, seeds=[0, 1], training_sizes=[1], out=study_directory, **DESIGN)


@pytest.fixture(scope="module")
def forecast_directories(tmp_path_factory):
    directory, errors_min = tmp_path_factory.mktemp("forecasts"), np.array([1, 9, 3, 20, 5, 10])
    return write_forecasts(directory / "a_1", errors_min), write_forecasts(directory / "b", errors_min + 0.5)


@pytest.fixture(scope="module")
def comparison(forecast_directories):
    return sg.compare(forecast_directories, LABELS, graph=GRAPH, groups=CENTRES)


def test_two_groups_give_two_folds_that_validate_on_the_training_side(study):
    splits = [run["split"] for run in study.setup["runs"][:2]]
    for split in splits:
        assert len(split["validation"]) == 1
        training_centres = {CENTRES[name] for name in split["train"] + split["validation"]}
        assert training_centres.isdisjoint(CENTRES[name] for name in split["test"])
    assert sorted(splits[0]["test"] + splits[1]["test"]) == list(CENTRES)


def test_leave_one_group_out_has_a_fold_for_each_group():
    groups = {f"case{number}": f"surgeon{number // 2}" for number in range(14)}
    assert [len(split.test) for split in sg.make_folds(list(groups), "groups", groups)] == [2] * 7
    with pytest.raises(sg.InputError, match="two or more"):
        sg.make_folds(["case0", "case1"], "groups", groups)


def test_scores_are_the_mean_over_seeds_and_over_groups(study):
    by_seed, by_group = (
        table.query("metric == @ERROR and method == 'model'") for table in (study.by_seed, study.by_group)
    )
    assert by_seed.seed.tolist() == [0, 1]
    assert by_group.group.tolist() == ["=North & Co", "South"]
    assert [by_seed["value"].mean(), by_group["value"].mean()] == pytest.approx([study.value(ERROR)] * 2)
    row = study.scores.query("metric == @ERROR and method == 'model'").iloc[0]
    assert row.seed_sd == pytest.approx(by_seed["value"].std())
    assert row.low < row["value"] < row.high


def test_learning_curve_trains_on_subsets_and_ends_at_the_full_score(study):
    curve = study.learning_curve.query("metric == @ERROR and method == 'model'")
    assert curve.training_operations.tolist() == [1, 3]
    assert curve["value"].iloc[1] == study.value(ERROR) != curve["value"].iloc[0]
    sizes = [len(run["split"]["train"] + run["split"]["validation"]) for run in study.setup["runs"]]
    assert sizes == [3] * 4 + [1] * 4


def test_study_resumes_without_training_or_forecasting_again(study, study_directory, monkeypatch):
    monkeypatch.setattr(folds, "forecast_samples", None)
    resumed = sg.cross_validate(GRAPH, LABELS, seeds=[0, 1], training_sizes=[1], out=study_directory, **DESIGN)
    pd.testing.assert_frame_equal(resumed.learning_curve, study.learning_curve, atol=1e-5, check_dtype=False)
    with pytest.raises(TypeError):  # Other scoring options do not reuse the stored scores.
        sg.cross_validate(GRAPH, LABELS, leave_out=["open"], out=study_directory, **DESIGN)


def test_ablation_extends_a_study_with_both_controls(study, study_directory):
    ablation = sg.cross_validate(GRAPH, LABELS, ablation=True, out=study_directory, **DESIGN)
    controls = {run["method"]: run["settings"]["graph"] for run in ablation.setup["runs"]}
    assert controls == {"model": "given", "no graph": "none", "shuffled graph": "shuffled"}
    difference = ablation.differences.query("metric == @ERROR and method == 'model' and baseline == 'no graph'")
    assert difference["value"].item() == pytest.approx(ablation.value(ERROR) - ablation.value(ERROR, method="no graph"))
    assert ablation.scores.query("metric == @ERROR").method.tolist() == [*controls, "median length"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"training_sizes": [4]}, "from 1 to 3"),
        ({"ablation": True, "settings": {"graph": "none"}}, "Leave out that setting"),
        ({"seeds": [0, -1]}, "0 or more"),
        ({"folds": [sg.Split(["case0"], test=["case1"]), sg.Split(["case2"], test=["case1"])]}, "several folds"),
    ],
)
def test_cross_validate_rejects_invalid_designs(options, message):
    with pytest.raises(sg.InputError, match=message):
        sg.cross_validate(GRAPH, LABELS, **DESIGN, **options)


def test_differences_are_paired(comparison):
    difference = comparison.differences.query("metric == @ERROR and baseline == 'b'").iloc[0]
    assert difference[["value", "low", "high"]].tolist() == pytest.approx([-0.5] * 3)
    score = comparison.scores.query("metric == @ERROR and method == 'a_1'").iloc[0]
    assert score.high - score.low > 5


def test_saved_evaluations_pair_operations_in_any_order(forecast_directories, tmp_path):
    table = pd.concat(
        pd.read_csv(forecast_directories[1] / f"{name}.remaining.csv").assign(video=name) for name in CENTRES
    )
    table[::-1].to_csv(tmp_path / "remaining.csv", index=False)
    sg.score(GRAPH, tmp_path / "remaining.csv", LABELS).save(tmp_path / "b")
    comparison = sg.compare({"a": sg.score(GRAPH, forecast_directories[0], LABELS), "b": tmp_path / "b"})
    difference = comparison.differences.query("metric == @ERROR and baseline == 'b'").iloc[0]
    assert [difference.low, difference.high] == pytest.approx([-0.5] * 2, abs=1e-5)


def test_compare_rejects_other_operations_times_and_options(forecast_directories, tmp_path):
    first = forecast_directories[0]
    with pytest.raises(sg.InputError, match=r"different operations.* case5"):
        sg.compare([first, write_forecasts(tmp_path / "fewer", [1] * 5, LABELS[:5])], LABELS, graph=GRAPH)
    with pytest.raises(sg.InputError, match="same times"):
        sg.compare(
            [first, write_forecasts(tmp_path / "late", [1] * 6, [t[20:].reset_index(drop=True) for t in LABELS])],
            LABELS,
            graph=GRAPH,
        )
    with pytest.raises(sg.InputError, match="different leave_out"):
        sg.compare([sg.score(GRAPH, first, LABELS, leave_out=names) for names in ([], ["open"])])
    with pytest.raises(sg.InputError, match="Score it again"):
        sg.compare([Path(__file__).parent / "stored/format1/evaluation", sg.score(GRAPH, first, LABELS)])


def test_compare_drops_means_over_different_classes(forecast_directories, tmp_path):
    partial = write_forecasts(tmp_path / "partial", [1] * 6, [table.drop(columns="close") for table in LABELS])
    comparison = sg.compare([forecast_directories[0], partial], LABELS, graph=GRAPH)
    assert "events" not in comparison.scores.task.tolist()
    assert comparison.value("frame accuracy", 0) == 100 > comparison.value("frame accuracy", 0, method="partial")


def test_saved_study_opens_whole(study, tmp_path):
    study.save(tmp_path)
    loaded = sg.load_evaluation(tmp_path)
    assert repr(loaded) == repr(study)
    assert loaded.setup == json.loads(json.dumps(study.setup))
    assert loaded.setup["versions"]["surggraph"]
    pd.testing.assert_frame_equal(loaded.get_differences("by_group"), study.get_differences("by_group"), atol=1e-5)
    assert pd.read_csv(tmp_path / "by_group.csv").group[0] == "'=North & Co"


def test_paper_tables_hold_the_scores_and_escape_names(comparison):
    assert "| operation | a_1 | 8.00 |" in comparison.to_markdown(metrics=[ERROR], intervals=False)
    assert r"operation & =North \& Co & a\_1 & 4.33 \\" in comparison.to_latex(
        "by_group", metrics=[ERROR], intervals=False
    )
    assert r"minus b & $-$0.50 {[}$-$0.50, $-$0.50{]}" in comparison.to_latex("differences")
    assert escape_markdown("_a_b_ | <i>\n[x](y)") == r"\_a_b\_ \| \<i\> [x]\(y)"
    assert escape_latex(r"\input{x} 5% a-1") == r"\textbackslash{}input\{x\} 5\% a-1"


def test_every_metric_is_described(study, comparison):
    tables = (study.scores, study.per_class, comparison.scores, comparison.per_class)
    assert [metric for metric in pd.concat(tables).metric.unique() if not describe_metric(metric).description] == []


def test_plots_show_the_scores_as_vectors(study, comparison, tmp_path):
    curve = viz.plot_learning_curve(study, ERROR).axes[0].lines[0]
    assert curve.get_xydata()[-1].tolist() == [3, study.value(ERROR)]
    line = viz.plot_scores(comparison, "frame accuracy").axes[0].lines[0]
    assert line.get_xydata().tolist() == [[h, comparison.value("frame accuracy", h)] for h in (0, 4)]
    viz.plot_confusion(comparison, tmp_path / "confusion.svg")
    assert "<image" not in (tmp_path / "confusion.svg").read_text()
    with pytest.raises(sg.InputError, match="training_sizes"):
        viz.plot_learning_curve(comparison, ERROR)


def test_workflow_plots_show_the_true_values(study, study_directory):
    truth = sg.read(GRAPH, LABELS[0])[0]
    forecast = sg.load_predictor(study_directory / "fold1").predict(truth)
    assert viz.plot_remaining_time(forecast, truth).axes[0].lines[1].get_xydata()[0].tolist() == [0, 39 / 60]
    true_bars = viz.plot_ribbons(forecast, truth, output="next").axes[0].collections[:2]
    spans_s = [60 * bars.get_paths()[0].get_extents().intervalx for bars in true_bars]
    np.testing.assert_allclose(spans_s, [[0, 10], [10, 30]])


def test_compare_command_writes_tables_and_plots(cli, forecast_directories, write, tmp_path):
    graph, labels = write("graph.yaml", json.dumps(GRAPH)), write("labels.csv", pd.concat(LABELS).to_csv(index=False))
    output = cli("compare", *forecast_directories, "--graph", graph, "--labels", labels, "--out", tmp_path / "out")
    assert "-0.50 [-0.50, -0.50]" in output
    assert {"tables.tex", "differences.csv", "confusion-phase.svg"} <= {
        path.name for path in (tmp_path / "out").iterdir()
    }
    assert "commonest successor" in cli("evaluate", graph, labels)
