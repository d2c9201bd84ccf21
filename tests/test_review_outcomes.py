"""What the review page and the plots say about warnings and unknown labels."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import surggraph as sg
from surggraph.data.forecast import Alert
from surggraph.metrics import count_alarms
from surggraph.viz import plot_events, write_review
from surggraph.viz.warning_outcomes import list_warning_outcomes

GRAPH = sg.load_graph({"concepts": {"tool": ["clipper", "hook"]}, "rules": {"no_clips": {"when": "clipper"}}})
STEPS = st.sets(st.integers(0, 299), max_size=6)


def build_case(warning_steps, breach_steps, unknown_steps=()):
    clipper = np.zeros(300)
    clipper[list(breach_steps)], clipper[list(unknown_steps)] = 1, np.nan
    truth = sg.read(GRAPH, pd.DataFrame({"time_s": range(300), "clipper": clipper, "hook": 0}))[0]
    alerts = tuple(Alert(float(step), "no_clips", 0.9, "") for step in sorted(warning_steps))
    return sg.Forecast("case", GRAPH, truth.times_s, warnings=alerts), truth


@given(STEPS, STEPS)
def test_outcomes_agree_with_the_scores(warning_steps, breach_steps):
    forecast, truth = build_case(warning_steps, breach_steps)
    outcomes = [entry.outcome for entry in list_warning_outcomes(forecast, truth)]
    counts = count_alarms(truth.times_s, np.array(sorted(warning_steps)), truth.violations()["no_clips"])
    assert outcomes.count("falseAlarm") == counts.false_alarm_count
    assert outcomes.count("miss") == counts.event_count - len(counts.lead_times_s)


def test_outcome_is_late_during_a_breach_and_unknown_without_labels():
    forecast, truth = build_case([10, 22, 100, 200], range(20, 25), range(110, 115))
    for labels, expected in [
        (truth, ["hit", "late", "unknown", "falseAlarm"]),
        (truth.until(210), ["hit", "late", "unknown", "unknown"]),
        (None, ["unknown"] * 4),
    ]:
        assert [entry.outcome for entry in list_warning_outcomes(forecast, labels)] == expected


def test_write_review_rejects_detections_as_truth(operations, tmp_path):
    recording = operations[0]
    provenance = replace(recording.provenance, video=SimpleNamespace(path="case.mp4"))
    detections = replace(recording, stated=None, provenance=provenance)
    with pytest.raises(sg.InputError, match="Pass it as inputs="):
        write_review(sg.Forecast("case", recording.graph, recording.times_s), tmp_path / "a.html", truth=detections)


def test_plot_events_shows_next_steps_and_unknown_labels():
    table = pd.DataFrame({"time_s": range(30), "incision": [1] * 10 + [np.nan] * 10 + [0] * 10})
    labels = sg.read("cataract", table.assign(rhexis=1 - table.incision))[0]
    forecast = sg.Predictor.from_graph("cataract").predict(labels)
    axes = plot_events(forecast, labels).axes[0]
    names = [label.get_text() for label in axes.get_yticklabels()]
    row = names.index("rhexis")
    assert axes.lines[row].get_ydata() + row == pytest.approx(0.85 * forecast.next.of("rhexis"), abs=1e-5)
    hatched_area = axes.collections[2 * row + 1].get_paths()[0]
    assert [hatched_area.contains_point((time_s, 0.4 - row)) for time_s in (5, 15, 25)] == [False, True, False]
