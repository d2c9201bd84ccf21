"""What a source covers, and how sources are joined."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import surggraph as sg

GRAPH = sg.load_graph(
    {
        "concepts": {"tool": ["hook", "clip", "bag"], "phase": ["open", "close"]},
        "kinds": {"phase": {"exclusive": True}},
        "relations": {"clip_bag": {"tool": "clip", "target": "bag"}},
    }
)
HEADER = "label,start_s,end_s\n"


def read_frames(sources, **options):
    return {r.name: r.to_frame() for r in sg.read(GRAPH, sources, options=sg.ReadOptions(**options))}


def assert_same_frames(first, second):
    assert first.keys() == second.keys()
    for name, frame in first.items():
        pd.testing.assert_frame_equal(frame, second[name])


@st.composite
def interval_tables(draw):
    """Intervals of up to two operations. Those of one label do not overlap, and some are shorter than a step."""
    rows = []
    for video in ("a", "b"):
        for label in ("hook", "clip", "open"):
            edges = sorted(draw(st.sets(st.integers(0, 20), max_size=6)))
            lengths = [draw(st.sampled_from([0.3, 1, 2])) for _ in edges]
            rows += [(video, label, 3 * edge + 0.5, 3 * edge + 0.5 + n) for edge, n in zip(edges, lengths, strict=True)]
    return pd.DataFrame([("a", "bag", 0, 5), *rows], columns=["video", "label", "start_s", "end_s"])


@given(interval_tables(), st.randoms())
def test_splitting_an_interval_table_and_reordering_the_parts_changes_nothing(table, random):
    is_first = np.array([random.random() < 0.5 for _ in range(len(table))])
    parts = [part for part in (table[is_first], table[~is_first]) if len(part)]
    assert_same_frames(read_frames(table), read_frames(parts))
    assert_same_frames(read_frames(table), read_frames(parts[::-1]))


@given(interval_tables())
def test_ignoring_a_label_changes_no_other_label(table):
    expected = {name: frame.drop(columns="hook", errors="ignore") for name, frame in read_frames(table).items()}
    assert_same_frames(expected, read_frames(table, ignore=["hook"]))


@given(
    st.lists(st.sampled_from([0, 0.5, 1, None]), min_size=4, max_size=40), st.integers(1, 39), st.sampled_from([1, 25])
)
def test_splitting_a_states_table_by_time_or_column_changes_nothing(values, row_count, rate_hz):
    table = pd.DataFrame({"time_s": np.arange(len(values)) / rate_hz, "hook": values, "bag": 1})
    row_count = min(row_count, len(table) - 1)
    assert_same_frames(read_frames(table), read_frames([table[row_count:], table[:row_count]]))
    assert_same_frames(read_frames(table), read_frames([table.drop(columns="hook"), table.drop(columns="bag")]))


@given(st.integers(1, 29))
def test_splitting_a_box_table_changes_nothing(row_count):
    rows = [(index // 2, ("hook", "clip")[index % 2], index / 40, 0.5, 0.1, 0.1) for index in range(30)]
    table = pd.DataFrame(rows, columns=["time_s", "label", "cx", "cy", "w", "h"])
    (whole,), (joined,) = sg.read(GRAPH, table), sg.read(GRAPH, [table[row_count:], table[:row_count]])
    pd.testing.assert_frame_equal(whole.boxes_to_frame(), joined.boxes_to_frame())


def test_directory_and_file_list_give_the_same_recordings(write, tmp_path):
    paths = [
        write("labels/case1.tools.csv", HEADER + "hook,2,4\n"),
        write("labels/case1.stages.csv", HEADER + "open,0,6\n"),
        write("labels/later/case2.csv", HEADER + "open,0,3\n"),
        write("labels/protocol.pdf", ""),
    ]
    frames = read_frames(tmp_path / "labels")
    assert_same_frames(frames, read_frames(paths[::-1]))
    assert frames["case1"].hook.tolist() == [0, 0, 1, 1, 0, 0]
    assert frames["case2"].hook.tolist() == [0, 0, 0]
    assert "protocol.pdf" in str(sg.summarize(sg.read(GRAPH, tmp_path / "labels")))


def test_relation_turns_on_a_concept_that_only_another_operation_lists(write):
    frames = read_frames([write("a.csv", HEADER + "clip,0,2\n"), write("b.csv", HEADER + "clip_bag,1,2\n")])
    assert frames["b"]["clip"].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("time_s,hook\n0,1\n1,1\n", "time_s,hook\n0,1\n1,0\n"),
        (HEADER + "hook,0,2\n", HEADER + "hook,0,1\n"),
        (HEADER + "hook,0,2\n", "time_s,hook\n0,0\n1,0\n"),
    ],
)
def test_disagreeing_tables_are_rejected_unless_the_first_wins(write, first, second):
    paths = [write("case1.ann.csv", first), write("case1.bob.csv", second)]
    with pytest.raises(sg.InputError, match=r"case1\.ann\.csv and .*case1\.bob\.csv disagree about hook"):
        read_frames(paths)
    assert read_frames(paths, on_conflict="first")["case1"].hook.tolist() == [1, 1]


def test_disagreeing_box_tables_are_rejected(write):
    paths = [
        write(f"case1.{name}.csv", f"time_s,label,cx,cy,w,h\n0,hook,{x},.5,.1,.1\n")
        for name, x in (("a", 0.2), ("b", 0.6))
    ]
    with pytest.raises(sg.InputError, match="disagree about hook"):
        sg.read(GRAPH, paths)


def test_equal_file_names_in_different_directories_are_not_merged(write):
    with pytest.raises(sg.InputError, match=r"north.*south"):
        read_frames([write("north/1.csv", HEADER + "hook,0,2\n"), write("south/1.csv", HEADER + "hook,5,7\n")])


def test_short_interval_takes_the_next_step_from_its_exclusive_kind(write):
    frame = read_frames(write("a.csv", HEADER + "open,0,1.2\nclose,1.2,1.7\nopen,1.7,4\n"))["a"]
    assert (frame.open.tolist(), frame.close.tolist()) == ([1, 1, 0, 1], [0, 0, 1, 0])


def test_sample_holds_until_the_next_is_due_and_no_longer():
    table = pd.DataFrame({"time_s": np.delete(np.arange(12), 5), "hook": 1})
    (recording,) = sg.read(GRAPH, table, rate_hz=4)
    assert recording.times_s[~recording.observed_mask].tolist() == [5, 5.25, 5.5, 5.75]


@pytest.mark.parametrize("extra_time_s", [100.1, 100.5, 100.9])
def test_jitter_and_an_extra_row_lose_no_step(extra_time_s):
    times_s = np.r_[np.arange(1, 301) + np.random.default_rng(1).uniform(-0.05, 0.05, 300), extra_time_s]
    (recording,) = sg.read(GRAPH, pd.DataFrame({"time_s": times_s, "hook": 1}))
    assert recording.to_frame().hook.tolist() == [1] * 300


def test_slice_stays_a_slice_when_it_is_read_again():
    (recording,) = sg.read(GRAPH, pd.DataFrame({"time_s": range(20), "hook": [0, 1] * 10}))
    (resampled,) = sg.read(GRAPH, recording.until(9), rate_hz=2)
    assert recording.is_complete
    assert (resampled.is_complete, resampled.times_s[-1]) == (False, 9)


def test_recording_is_realigned_to_a_reordered_graph():
    boxes = pd.DataFrame([(0, "a", 0.5, 0.5, 0.1, 0.1)], columns=["time_s", "label", "cx", "cy", "w", "h"])
    recordings = sg.read({"concepts": {"tool": ["a", "b"]}}, [pd.DataFrame({"time_s": [0], "a": 1, "b": 0}), boxes])
    (recording,) = sg.read({"concepts": {"tool": ["b", "a"]}}, recordings)
    assert (recording.states.values.tolist(), recording.boxes.concept.tolist()) == ([[0, 1]], [1])


def test_intervals_do_not_extend_over_longer_features(write):
    features = sg.from_features(GRAPH, "a", np.ones((6, 2)), range(6))
    frame = read_frames([write("a.csv", HEADER + "hook,1,3\n"), features])["a"]
    np.testing.assert_equal(frame.hook.to_numpy(), [0, 1, 1, np.nan, np.nan, np.nan])


def test_relation_with_two_exclusive_members_implies_neither(write):
    graph = GRAPH.to_dict() | {"relations": {"any_phase": {"phase": ["open", "close"]}}}
    assert list(sg.read(graph, write("a.csv", HEADER + "any_phase,0,3\n"))[0].to_frame()) == ["time_s", "any_phase"]


@pytest.mark.parametrize(
    ("label_count", "operation_count", "end_s"), [(2, 1, 3_600_000), (5000, 1, 100_000), (1000, 20, 100_000)]
)
def test_small_table_that_expands_past_the_limits_is_rejected(label_count, operation_count, end_s):
    graph = {"concepts": {"event": [f"e{index}" for index in range(label_count)]}}
    with pytest.raises(sg.InputError, match="limit"):
        sg.read(graph, pd.DataFrame({"video": range(operation_count), "label": "e0", "start_s": 0, "end_s": end_s}))
