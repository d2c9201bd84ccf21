import pandas as pd
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import surggraph as sg
from surggraph.data.drafting import draft_yaml


def build_intervals(*operations):
    """An operation is lines of text. Each character is 10 s of a label, or of none for '.'."""
    rows = [
        (f"case{number}", symbol, 10 * index, 10 * index + 10)
        for number, lines in enumerate(operations)
        for line in lines.split()
        for index, symbol in enumerate(line)
        if symbol != "."
    ]
    return pd.DataFrame(rows, columns=["video", "label", "start_s", "end_s"])


def test_draft_finds_order_and_optional_repeatable_and_anytime_stages():
    table = build_intervals("dxdcbae", "dcxcbcbae", "dcbxbe", "dcbcbaxe", "dcbaexe")
    graph = sg.draft_graph(table)
    assert graph.kinds["phase"].exclusive
    assert graph.kinds["phase"].order == tuple("dcbae")
    flags = {
        flag: {n for n, s in graph.stages.items() if getattr(s, flag)} for flag in ("optional", "repeatable", "anytime")
    }
    assert flags == {"optional": {"a"}, "repeatable": {"b", "c"}, "anytime": {"x"}}
    assert graph.stages["b"].duration == "20 s (10-20)"
    assert sg.summarize(sg.read(graph, table)).deviations.empty
    assert "optional: true  # in 4 of 5 operations" in draft_yaml(table)
    assert "- c  # after d in 5 of 5 operations" in draft_yaml(table)


def test_draft_finds_hierarchy_and_instruments():
    graph = sg.draft_graph(build_intervals("aaaabbbb ppqqrrss ......h.", "aaaabbbb pqqqrrrs .......h"))
    assert (graph.of_kind("phase"), graph.of_kind("step"), graph.of_kind("event")) == (
        ("a", "b"),
        tuple("pqrs"),
        ("h",),
    )
    assert (graph.stages["a"].steps, graph.stages["b"].steps) == (("p", "q"), ("r", "s"))
    assert {name for name, stage in graph.stages.items() if stage.involves} == {"b", "s"}


@pytest.mark.parametrize(("second_start_s", "is_exclusive"), [(100.2, True), (98, False)])
def test_kind_is_exclusive_only_if_the_labels_can_then_be_read(second_start_s, is_exclusive):
    rows = [("a", 0, 100.2), ("b", second_start_s, 200.2), ("a", 200.2, 200.6), ("c", 200.6, 300)]
    table = pd.DataFrame(rows, columns=["label", "start_s", "end_s"])
    graph = sg.draft_graph(table)
    assert (graph.kinds["phase"].exclusive, graph.kinds["phase"].order) == (is_exclusive, ("a", "b", "c"))
    assert len(sg.read(graph, table)[0]) == 300


SPELLINGS = ["off", "1", "Video", "-x", "?", "a: b #c", "CalotTriangle", "null", "hook,cut,liver", "é'\"", "members"]


@settings(max_examples=25)
@given(
    st.lists(st.lists(st.text("abcde.", min_size=1, max_size=8), min_size=1, max_size=3), min_size=1, max_size=4),
    st.permutations(SPELLINGS),
)
def test_draft_is_valid_and_reads_its_labels(operations, spellings):
    symbols = [str.maketrans("abcde", row) for row in ("abcde", "fghij", "kkaaf")]
    table = build_intervals(
        *(" ".join(map(str.translate, lines, symbols, strict=False)) + " a" for lines in operations)
    )
    table["label"] = table.label.map(dict(zip("abcdefghijk", spellings, strict=True)))
    graph = sg.load_graph(yaml.safe_load(draft_yaml(table)))
    assert graph == sg.draft_graph(table)
    assert len(sg.read(graph, table)[0].given) == table.label.nunique()


def test_draft_recovers_the_published_workflows(data):
    graph = sg.draft_graph(sorted((data / "pitvis").glob("*_0[1-6].csv")))
    (stages,) = graph.exclusive_kinds.values()
    assert set(stages) <= set(sg.load_graph("pituitary").of_kind("step"))
    assert graph.workflow.ranks["sellotomy"] + 1 == graph.workflow.ranks["durotomy"]
    assert "ring_curette" in graph.stages["tumour_excision"].involves


def test_class_ids_get_their_columns_kind_and_summary_names_the_assumptions(write, cli):
    path = write("case.csv", "frame,step\n" + "".join(f"{25 * index},{index // 5 + 1}\n" for index in range(10)))
    cli("draft", path, "--fps", 25, "--out", path.with_suffix(".yaml"))
    assert sg.load_graph(path.with_suffix(".yaml")).kinds["step"].order == ("step_1", "step_2")
    heading = cli("summary", path.with_suffix(".yaml"), path, "--fps", 25).split("\n\n")[0]
    assert "Read as: " in heading and "25 fps" in heading
