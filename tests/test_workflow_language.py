"""The `workflow` key of knowledge files."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import surggraph as sg
from surggraph.graph.durations import Duration, format_duration, parse_duration

HEADER = """\
concepts:
  phase: [access, repair]
  step: [incise, expose, suture, glue, suction]
  instrument: [scalpel]
kinds:
  phase: {exclusive: true, order: [access, repair]}
  step: {exclusive: true}
workflow:
  access: {steps: [incise, expose], duration: 2-8 min}
"""
VALID = """\
  repair: {steps: [suture], extra_steps: [suction]}
  incise: {involves: [scalpel], duration: 1 min (0.5-3)}
  glue: {instead_of: suture, requires: [expose]}
"""


def test_steps_take_their_order_from_their_phases(write):
    workflow = sg.load_graph(write("g.yaml", HEADER + VALID)).workflow
    assert workflow.sequences[1] == (("incise",), ("expose",), ("suture", "glue"))
    assert workflow.parents["glue"] == "repair"
    assert workflow["access"].parsed_duration == (240, (120, 480))


@pytest.mark.parametrize("name", ["gastric_bypass", "cataract", "cholecystectomy", "pituitary"])
def test_workflow_survives_yaml(name, write):
    graph = sg.load_graph(name)
    assert graph.stages
    assert sg.load_graph(write("g.yaml", graph.to_yaml())).stages == graph.stages


def test_workflow_reaches_the_hypergraph(write):
    graph = sg.load_graph(write("g.yaml", HEADER + VALID))
    index = graph.to_pyg().hyperedge_index
    hyperedges = [{graph.names[node] for node in index[0, index[1] == edge]} for edge in index[1].unique()]
    for members in ({"expose", "glue"}, {"incise", "scalpel"}, {"access", "incise", "expose"}):
        assert members in hyperedges
    assert graph.to_networkx().has_edge("expose", "suture")


@pytest.mark.parametrize(
    ("entries", "line", "message"),
    [
        ("  incise: {requires: [expose]}\n  expose: {requires: [incise]}\n", "1[01]", "cycle"),
        ("  repair: {steps: [suture]}\n  incise: {requires: [suture]}\n", 11, "comes after it"),
        ("  suction: {duration: 1 min}\n", 10, "unreachable"),
        ("  repair: {steps: [expose]}\n", 10, "step of 'access' too"),
        ("  repair: {steps: [sutrue]}\n", 10, "Did you mean 'suture'"),
        ("  repair: {duration: 5}\n", 10, "unit"),
        ("  repair: {duration: 9-3 min}\n", 10, "low to high"),
        ("  repair: {steps: [suture]}\n  glue: {instead_of: suture, requires: [suture]}\n", 11, "alternatives"),
    ],
)
def test_invalid_workflow_is_reported_with_its_line(write, entries, line, message):
    with pytest.raises(sg.InputError, match=rf"g\.yaml:{line}: .*{message}"):
        sg.load_graph(write("g.yaml", HEADER + entries))


@given(st.lists(st.integers(1, 9000), min_size=3, max_size=3).map(sorted))
def test_formatted_duration_parses_to_about_the_same(seconds):
    low_s, typical_s, high_s = seconds
    parsed = parse_duration(format_duration(Duration(typical_s, (low_s, high_s))))
    assert parsed.typical_s == pytest.approx(typical_s, rel=0.05)
    assert parsed.range_s == pytest.approx((low_s, high_s), rel=0.05, abs=6)


@given(st.text("0123456789.,-() minsh", max_size=20))
def test_any_text_is_a_positive_duration_or_a_value_error(text):
    try:
        duration = parse_duration(text)
    except ValueError as error:
        assert "must" in str(error) or "unit" in str(error)
    else:
        assert duration.typical_s > 0


def test_simulated_stage_shows_only_the_instruments_that_it_involves():
    graph = sg.load_graph("cataract")
    table = sg.simulate(graph, 1, boxes=False)[0].to_frame()
    instruments = table.columns.intersection(graph.of_kind("instrument"))
    shown = {stage: set(instruments[table.loc[table[stage] > 0, instruments].any()]) for stage in graph.stages}
    assert shown["incision"] == {"keratome"}
    assert all(names <= set(graph.stages[stage].involves) for stage, names in shown.items())
