import functools
import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, confusion_matrix, jaccard_score, precision_recall_fscore_support

import surggraph as sg
from surggraph import metrics
from surggraph.data.arrays import MaskedArray, compute_time_to_onset

CASES = st.lists(st.tuples(st.booleans(), st.integers(0, 5)), min_size=1, max_size=30).map(np.array)


@given(CASES)
def test_average_precision_equals_scikit_learn_with_ties(cases):
    truth, scores = cases.T
    expected = average_precision_score(truth, scores) if truth.any() else np.nan
    assert metrics.compute_average_precision(truth, scores) == pytest.approx(expected, nan_ok=True)


@given(CASES, CASES)
def test_bootstrap_weight_repeats_its_operation(first, second):
    weighted = metrics.compute_pooled_average_precision([first.T, second.T], np.array([[2.0, 1.0]]))[0]
    assert weighted == pytest.approx(metrics.compute_average_precision(*np.r_[first, first, second].T), nan_ok=True)


@given(st.lists(st.sampled_from([0, 1, np.nan]), min_size=1, max_size=12))
def test_time_to_onset_equals_counting(values):
    wait = compute_time_to_onset(MaskedArray.from_nan(np.array(values, np.float32)[:, None]), False)
    for now in range(len(values)):
        starts = [t for t in range(now + 1, len(values)) if values[t - 1 : t + 1] == [0, 1]]
        is_seen = bool(starts) and not np.isnan(values[now : starts[0]]).any()
        assert wait.known[now, 0] == is_seen
        assert not is_seen or wait.values[now, 0] == starts[0] - now


def test_directions_have_y_down_and_staying_still_has_none():
    moves = np.array([[1, 0.9], [0.1, 1], [-1, 0], [0.5, -1], [0, 0]])
    assert metrics.classify_directions(moves).tolist() == [0, 1, 2, 3, -1]
    assert metrics.check_directions(moves, moves).tolist() == [True] * 4 + [False]


def test_anticipation_errors():
    errors = metrics.compute_anticipation_errors(np.array([0, 0.2, 3, 9]), np.array([4, 1.2, 1, 2]), 5)
    assert errors == pytest.approx({"inMAE": 1.5, "outMAE": 3, "wMAE": 2.25, "eMAE": 1})


def test_alarms():
    times_s = np.arange(3600.0)
    happening = MaskedArray(np.isin(times_s, [100, 101, 110, 900]).astype(float), np.ones(3600, bool))
    counts = metrics.count_alarms(times_s, np.array([92.0, 500]), happening)
    assert (counts.event_count, counts.lead_times_s.tolist(), counts.false_alarm_count, counts.hours) == (2, [8], 1, 1)


def test_triplet_and_component_scores_equal_ivtmetrics(tmp_path):
    import ivtmetrics

    rng, names, referee, labels = (
        np.random.default_rng(0),
        list(sg.load_graph("cholect50").relations),
        ivtmetrics.Recognition(),
        [],
    )
    for video in ("a", "b"):
        truth = np.maximum(np.eye(100), rng.random((100, 100)) < 0.01)  # Every class occurs.
        scores = (0.7 * rng.random((100, 100)) + 0.3 * truth).round(4)
        referee.update(truth, scores)
        referee.video_end()
        labels.append(pd.DataFrame(truth, columns=names).assign(time_s=range(100), video=video))
        table = pd.DataFrame(scores, columns=names).assign(time_s=range(100), horizon_s=0)
        table.to_csv(tmp_path / f"{video}.events.csv", index=False)
    evaluation = sg.score("cholect50", tmp_path, labels)
    parts = {"i": "instrument", "v": "verb", "t": "target", "iv": "instrument-verb", "it": "instrument-target"}
    for reference, actual in [("ivt", "relation"), *((key, f"relation: {part}") for key, part in parts.items())]:
        assert evaluation.value("mAP", labels=actual) == pytest.approx(100 * referee.compute_video_AP(reference)["mAP"])
    pooled = referee.compute_global_AP("ivt")["mAP"]
    assert evaluation.value("pooled mAP", labels="relation") == pytest.approx(100 * pooled)
    without_null = sg.score("cholect50", tmp_path, labels, leave_out=["null_verb"]).value("mAP", labels="relation")
    assert without_null == pytest.approx(100 * referee.compute_video_AP("ivt", ignore_null=True)["mAP"])


CLASS_PAIRS = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 3), st.integers(1, 6)), min_size=1, max_size=12).map(
    lambda runs: np.repeat(np.array(runs)[:, :2], np.array(runs)[:, 2], 0).T
)


def list_segments(classes):
    """Return each run of equal classes as its class and its set of steps."""
    runs = itertools.groupby(range(len(classes)), classes.__getitem__)
    return [(segment_class, set(steps)) for segment_class, steps in runs]


@given(CLASS_PAIRS)
def test_class_scores_equal_scikit_learn(pair):
    confusion = metrics.compute_confusion_matrix(*pair, 4)
    np.testing.assert_array_equal(confusion, confusion_matrix(*pair, labels=range(4)))
    scores = metrics.compute_class_scores(confusion.diagonal(), confusion.sum(1), confusion.sum(0))
    expected = precision_recall_fscore_support(*pair, labels=range(4), zero_division=np.nan)[:3]
    np.testing.assert_allclose([scores[name] for name in ("precision", "recall", "F1")], expected)
    assert np.nanmean(scores["Jaccard"]) == pytest.approx(jaccard_score(*pair, labels=np.unique(pair), average="macro"))


@given(CLASS_PAIRS)
def test_edit_score_equals_recursive_levenshtein_distance(pair):
    @functools.cache
    def compute_distance(first, second):
        if not first or not second:
            return len(first + second)
        substitution = compute_distance(first[1:], second[1:]) + (first[0] != second[0])
        return min(substitution, compute_distance(first[1:], second) + 1, compute_distance(first, second[1:]) + 1)

    orders = [tuple(segment_class for segment_class, _ in list_segments(classes)) for classes in pair]
    assert metrics.compute_edit_score(*pair) == pytest.approx(1 - compute_distance(*orders) / max(map(len, orders)))


@given(CLASS_PAIRS, st.sampled_from([0.1, 0.25, 0.5]))
def test_segment_matches_equal_matching_sets_of_steps(pair, min_iou):
    true_segments, predicted_segments, matched = *map(list_segments, pair), set()
    for predicted_class, steps in predicted_segments:
        ious = [(c == predicted_class) * len(steps & other) / len(steps | other) for c, other in true_segments]
        matched |= {np.argmax(ious)} if max(ious) >= min_iou else set()
    assert metrics.count_segment_matches(*pair, min_iou) == (len(matched), len(true_segments), len(predicted_segments))
