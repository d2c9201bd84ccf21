import pandas as pd
import pytest

import surggraph as sg
from surggraph.viz.timeline import plot_timeline


def build_graph(**workflow):
    return {
        "concepts": {"phase": list("abcde"), "instrument": ["hook"]},
        "kinds": {"phase": {"exclusive": True, "order": list("abcd")}},
        "workflow": workflow,
    }


def build_states(text, columns="abcde"):
    """Each character is 10 s: a stage, '.' for none or '?' for unknown."""
    rows = [[None if symbol == "?" else symbol == name for name in columns] for symbol in text for _ in range(10)]
    return pd.DataFrame(rows, columns=list(columns), dtype=float).assign(time_s=range(len(rows)))


def find(graph, *tables):
    deviations = sg.summarize(sg.read(graph, tables)).deviations
    return list(deviations[["time_s", "problem", "label"]].itertuples(index=False, name=None))


@pytest.mark.parametrize(
    ("text", "workflow", "expected"),
    [
        ("abcd", {}, []),
        ("ab.bcd", {}, []),
        ("acbd", {}, [(20, "order", "b")]),
        ("abcbcd", {}, [(30, "order", "b")]),
        ("abcbcd", {"b": {"repeatable": True}}, []),
        ("acbd", {"b": {"repeatable": True}}, [(20, "order", "b")]),
        ("adbc", {"d": {"anytime": True}}, []),
        ("acd", {}, [(10, "skipped", "b")]),
        ("abc", {}, [(29, "skipped", "d")]),
        ("acd", {"b": {"optional": True}}, []),
        ("a?cd", {}, []),
        ("?bcd", {}, []),
        ("aecd", {"e": {"instead_of": "b"}}, []),
        ("abecd", {"e": {"instead_of": "b"}}, [(20, "alternative", "e")]),
        ("acd", {"b": {"optional": True}, "c": {"requires": "b"}}, [(10, "precondition", "c")]),
        ("abcd", {"c": {"requires": "hook"}}, []),
        ("abbbcd", {"b": {"duration": "5-15 s"}}, [(25, "duration", "b")]),
        ("abcd", {"b": {"duration": "15-25 s"}}, [(19, "duration", "b")]),
        ("ab?cd", {"b": {"duration": "15-25 s"}}, []),
        ("abcd", {"b": {"duration": "5 min"}}, []),
    ],
)
def test_deviations_have_time_problem_and_label(text, workflow, expected):
    assert find(build_graph(**workflow), build_states(text)) == expected


def test_slice_has_no_deviations_that_its_missing_parts_may_explain():
    (recording,) = sg.read(build_graph(c={"duration": "8-12 s", "requires": "a"}), build_states("abcd"))
    assert sg.summarize([recording[:23]]).deviations.empty
    assert sg.summarize([recording[12:]]).deviations.empty


def test_stage_that_no_interval_lists_is_skipped():
    table = pd.DataFrame({"label": list("acd"), "start_s": [0, 12, 20], "end_s": [10, 20, 30]})
    assert find(build_graph(), table) == [(12, "skipped", "b")]


def test_steps_follow_their_phase():
    graph = build_graph(a={"steps": ["p", "q"]}, b={"steps": ["r"], "optional": True}, c={"extra_steps": ["p"]})
    graph["concepts"]["step"] = list("pqr")
    assert find(graph, build_states("aacd"), build_states("pqp.", "pqr")) == []
    assert find(graph, build_states("aacd"), build_states("pq.p", "pqr")) == [(30, "order", "p")]
    assert find(graph, build_states("abcd"), build_states("p...", "pqr")) == [
        (39, "skipped", "q"),
        (39, "skipped", "r"),
    ]


def test_summary_prints_and_writes_deviations_and_timelines(cli, write, tmp_path):
    graph = write("graph.yaml", sg.load_graph(build_graph()).to_yaml())
    labels = write("=case.csv", build_states("acb?d").to_csv(index=False))
    output = cli("summary", graph, labels, "--out", tmp_path / "out")
    assert "=case at 0:00:20, order: b starts after c" in output
    assert "".join(symbol * 10 for symbol in "acb?d") in output
    assert pd.read_csv(tmp_path / "out/deviations.csv").video.tolist() == ["'=case"]
    assert (tmp_path / "out/=case.timeline.png").exists()
    other_labels = write("other.csv", labels.read_text())
    assert "another run's output" in cli("summary", graph, other_labels, "--out", tmp_path / "out", fails=True)


def test_timeline_distinguishes_on_off_and_unknown():
    (axes,) = plot_timeline(sg.read(build_graph(), build_states("ab?"))[0]).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["a", "b"]
    on, off, unknown = (tuple(color) for color in axes.images[0].get_array()[0, [5, 15, 25]])
    assert off == (1, 1, 1) and len({on, off, unknown}) == 3
