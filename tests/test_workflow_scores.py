"""Scores of the next step, remaining time, time to event and segmentation, on forecasts whose scores are known."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import surggraph as sg

PHASES = ["open", "repair", "close"]
GRAPH = {"concepts": {"phase": PHASES}, "kinds": {"phase": {"exclusive": True, "order": PHASES}}}


def create_labels(name, *segments):
    """`segments` are pairs of a phase, or None for a gap, and its seconds."""
    phases = np.repeat(*zip(*segments, strict=True))
    columns = {phase: (phases == phase).astype(int) for phase in PHASES}
    return pd.DataFrame({"video": name, "time_s": np.arange(len(phases)), **columns})


LABELS = [
    create_labels("a", ("open", 100), ("repair", 300), ("close", 200)),
    create_labels("b", ("open", 50), (None, 10), ("close", 40), ("repair", 100)),
    create_labels("c", ("open", 200), ("repair", 100), ("close", 100)),
]


@pytest.fixture
def score(tmp_path):
    def score(suffix, build_table, labels=LABELS, scored_count=2, **options):
        for table in labels[:scored_count]:
            build_table(table).to_csv(tmp_path / f"{table.video[0]}.{suffix}.csv", index=False)
        return sg.score(GRAPH, tmp_path, labels, **options)

    return score


def test_next_step_accuracy_is_a_mean_over_operations(score):
    evaluation = score("next", lambda labels: labels[["time_s"]].assign(repair=0.7, close=0.3))
    assert evaluation.value("next-step accuracy") == pytest.approx((100 / 400 + 40 / 100) / 2 * 100)
    # In c, repair follows open and close follows repair.
    assert evaluation.value("next-step accuracy", method="commonest successor") == pytest.approx((100 + 0) / 2)
    assert evaluation.by_operation.query("method == 'model'")["value"].tolist() == pytest.approx([25, 40])


def test_remaining_time_error_and_coverage(score):
    evaluation = score("remaining", lambda t: t[["time_s"]].assign(remaining_s=0, lower_s=0, upper_s=99))
    assert evaluation.value("remaining-time error") == pytest.approx((299.5 + 99.5) / 2 / 60)
    assert evaluation.value("interval coverage") == pytest.approx((100 / 600 + 100 / 200) / 2 * 100)
    naive_errors = [np.abs((400 - np.arange(n)).clip(0) - np.arange(n)[::-1]).mean() for n in (600, 200)]
    assert evaluation.value("remaining-time error", method="median length") == pytest.approx(np.mean(naive_errors) / 60)


def test_remaining_time_without_an_interval_has_no_coverage(score):
    scores = score("remaining", lambda labels: labels[["time_s"]].assign(Remaining_S=60)).scores
    assert set(scores.query("method == 'model'").metric) == {"remaining-time error"}


def test_naive_baseline_never_uses_the_scored_operation(score):
    evaluation = score("remaining", lambda labels: labels[["time_s"]].assign(remaining_s=0), LABELS[1:])
    errors = evaluation.by_operation.query("method == 'median length' and metric == 'remaining-time error'")
    assert errors["value"].iloc[0] == pytest.approx(201 / 60)
    assert "other scored operations" in repr(evaluation)


def test_incomplete_operation_has_no_remaining_time():
    complete, truncated, reference = sg.read(GRAPH, LABELS)
    graph = GRAPH | {"workflow": {phase: {"duration": "2 min"} for phase in PHASES}}
    recordings = sg.read(graph, LABELS)
    evaluation = sg.evaluate(sg.Predictor.from_graph(graph), [recordings[0], recordings[1].until(120), recordings[2]])
    assert set(evaluation.by_operation.query("task == 'remaining time'").operation) == {complete.name, reference.name}
    assert truncated.name in evaluation.by_operation.query("task == 'next step'").operation.tolist()


def test_time_to_event_errors_pool_steps_and_average_classes(score):
    evaluation = score("time_to_event", lambda t: t[["time_s"]].assign(horizon_s=120, open=120, repair=60, close=120))
    true_s = np.r_[np.arange(1, 101), np.arange(1, 101)]
    repair_error = np.abs(true_s - 60).mean() / 60
    close_error = (120 - np.r_[np.arange(1, 120), np.arange(1, 61)]).mean() / 60
    assert evaluation.value("inMAE", 120, labels="repair") == pytest.approx(repair_error)
    assert evaluation.value("outMAE", labels="phase") == pytest.approx((0 + 1 + 0) / 3)
    assert evaluation.value("wMAE", labels="phase") == pytest.approx(((repair_error + close_error) / 2 + 1 / 3) / 2)
    assert evaluation.value("outMAE", labels="phase", method="always h") == 0


def test_class_that_forecasts_lack_counts_as_an_error(score):
    evaluation = score("events", lambda labels: labels[["time_s", "open", "repair"]].assign(horizon_s=0))
    assert evaluation.value("frame accuracy", 0, labels="phase") == pytest.approx((400 / 600 + 150 / 190) / 2 * 100)
    assert evaluation.value("recall", labels="close") == 0
    assert evaluation.get_confusion_matrix().loc["close"].to_dict() == {"open": 40, "repair": 200, "close": 0}


def test_absent_class_is_left_out_unless_it_is_predicted(score):
    labels = [create_labels("a", ("open", 10), ("repair", 10)), create_labels("b", ("open", 30), ("close", 10))]
    swapped = {"a": labels[0], "b": create_labels("b", ("open", 20), ("repair", 10), ("close", 10))}
    evaluation = score("events", lambda table: swapped[table.video[0]].assign(horizon_s=0), labels)
    jaccard = [evaluation.value("Jaccard", labels=name) for name in (*PHASES, "phase")]
    assert jaccard == pytest.approx([250 / 3, 50, 100, (250 / 3 + 150) / 3])
    assert evaluation.value("recall", labels="repair") == 100
    assert evaluation.value("pooled Jaccard", labels="open") == pytest.approx(75)
    assert evaluation.value("F1@50") == pytest.approx(200 * 4 / 9)
    assert (evaluation.value("changes"), evaluation.value("changes", method="true labels")) == (1.5, 1)


def test_recognizer_output_is_read_in_the_formats_of_labels(write):
    path = write("recognized/a.csv", "label,start_s,end_s\nopen,0,160\nrepair,160,400\nclose,400,600\n")
    with pytest.raises(sg.InputError, match="--recognition"):
        sg.score(GRAPH, path.parent, LABELS[0])
    evaluation = sg.score(GRAPH, path.parent, LABELS[0], recognition=True)
    assert evaluation.value("frame accuracy", 0, labels="phase") == pytest.approx(90)
    assert "persistence" not in evaluation.scores.method.tolist()


def test_score_of_saved_forecasts_equals_evaluate(tmp_path):
    predictor = sg.train(GRAPH, LABELS[2], model="workflow", epochs=1)
    for forecast in predictor.predict_all(LABELS[:2]):
        forecast.save(tmp_path)
    (tmp_path / "a.custom.csv").write_text("time_s,blood_ml\n0,1\n")
    evaluation, scored = sg.evaluate(predictor, LABELS, trees=True), sg.score(GRAPH, tmp_path, LABELS)
    without_trees = evaluation.scores.query("method != 'trees'").reset_index(drop=True)
    pd.testing.assert_frame_equal(scored.scores, without_trees, atol=1e-3)
    assert "a.custom.csv" in repr(scored)
    assert evaluation.value("wMAE", labels="phase", method="trees") < evaluation.value(
        "wMAE", labels="phase", method="always h"
    )
    assert evaluation.by_operation.query("method == 'trees' and task == 'next step'")["value"].iloc[0] > 60


def test_format1_run_is_scored_on_its_onsets():
    models = Path(__file__).parent / "stored/format1/models"
    evaluation = sg.evaluate(models / "default/run", models / "inputs")
    errors = [evaluation.value(metric, 300, labels="anatomy") for metric in ("inMAE", "outMAE", "wMAE")]
    assert errors == pytest.approx([0.11, 4.88, 2.50], abs=0.006)


def test_tmrnet_phases_have_the_known_scores(data):
    graph = sg.load_graph("cholecystectomy")
    tables = []
    for video in range(41, 61):
        phases = np.loadtxt(data / f"tmrnet/video{video}-phase.txt", dtype=int)[:, 1]
        table = pd.DataFrame(np.eye(7)[phases], columns=graph.of_kind("phase"))
        tables.append(table.assign(time_s=range(len(table)), video=video))
    evaluation = sg.score(graph, tables, data / "cholec80/phase_annotations", recognition=True)
    assert (round(evaluation.value("frame accuracy"), 1), evaluation.value("changes")) == (86.0, 50)


def test_naive_baselines_on_multibypass_have_the_known_scores(data, tmp_path):
    recordings = sg.read("gastric_bypass", sorted(data.glob("multibypass140/labels/*/labels_by70")))
    for recording in (recording for recording in recordings if int(recording.name[3:]) > 35):
        times = pd.DataFrame({"time_s": recording.times_s})
        times.assign(remaining_s=0).to_csv(tmp_path / f"{recording.name}.remaining.csv", index=False)
        times.assign(adhesiolysis=1).to_csv(tmp_path / f"{recording.name}.next.csv", index=False)
    evaluation = sg.score("gastric_bypass", tmp_path, recordings)
    assert evaluation.value("next-step accuracy", method="commonest successor") == pytest.approx(54.9, abs=0.06)
    assert evaluation.value("remaining-time error", method="median length") == pytest.approx(23.81, abs=0.006)
