import contextlib
import json
import pickle
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import surggraph as sg
from surggraph.graph import json_schema, schema

ROOT = Path(__file__).parents[1]


def problems(write, text):
    with pytest.raises(sg.InputError) as error:
        sg.load_graph(write("g.yaml", text))
    return str(error.value)


def test_minimal_knowledge_file_loads(graph):
    assert graph.names == ("needle_driver", "grasper", "grasp", "suture", "durotomy", "close_dura", "hold_dura")
    assert graph.relations["hold_dura"].members["instrument"] == ("grasper", "needle_driver")
    assert graph.moving == ("needle_driver", "grasper")
    assert pickle.loads(pickle.dumps(graph)) == graph
    with pytest.raises(TypeError):
        graph.concepts["new"] = None


@pytest.mark.parametrize("name", sg.builtin_graphs())
def test_builtin_graphs_round_trip_fit_the_schema_and_state_their_origin(name, write):
    graph = sg.load_graph(name)
    assert sg.load_graph(write("copy.yaml", graph.to_yaml())) == graph
    jsonschema.validate(yaml.safe_load((ROOT / "knowledge" / f"{name}.yaml").read_text("utf-8")), json_schema())
    assert "No clinician has reviewed" in " ".join(graph.sources)


def test_builtin_sizes():
    triplets, pituitary = sg.load_graph("cholect50"), sg.load_graph("pituitary")
    assert [len(triplets.of_kind(kind)) for kind in ("instrument", "verb", "target", "relation")] == [6, 10, 15, 100]
    assert [len(pituitary.of_kind(kind)) for kind in ("anatomy", "step", "instrument")] == [15, 14, 19]


def test_published_schema_is_current():
    assert json.loads((ROOT / "docs/knowledge.schema.json").read_text("utf-8")) == json_schema()


def test_all_problems_are_reported_with_line_and_suggestion(write):
    message = problems(
        write, "concepts:\n  anatomy: [cystic_duct]\nrelatoins: {}\nrelations:\n  cut: {target: cystic_dcut}\n"
    )
    assert "g.yaml:3: unknown key 'relatoins'. Did you mean 'relations'?" in message
    assert "g.yaml:5: no concept 'cystic_dcut'. Did you mean 'cystic_duct'?" in message


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("concepts:\n  a: [x]\n  a: [y]\n", "g.yaml:3: duplicate key 'a'"),
        ("concepts: {a: [x]}\nrelations: {x: {r: x}}", "defined twice"),
        ("concepts: {a: [SpecimenBag, specimen_bag]}", "already spells"),
        ("concepts: {a: ['=cmd()']}", "cannot be a name"),
        ("concepts: !!python/object:os.system {}", "only data"),
        ("concepts: {a: [x}", "not valid YAML"),
        ("include: g.yaml", "include cycle"),
        ("format: 99\nconcepts: {a: [x]}", "upgrade surggraph"),
        ("name: empty", "no concepts"),
        ("concepts: {a: [x]}\nrules: {r: {when: y}}", "no label 'y'"),
        pytest.param(BOMB, "aliases are expanded", id="aliases"),
        pytest.param("a: " + "[" * 500 + "]" * 500, "nested more than", id="nesting"),
    ],
)
def test_bad_files_name_their_cause(write, text, cause):
    assert cause in problems(write, text)


def test_words_that_yaml_would_convert_stay_names(write):
    assert sg.load_graph(write("g.yaml", "concepts: {light: [on, off, 07]}")).names == ("on", "off", "07")


def test_includes_are_relative_and_can_select_labels(write):
    write("parts/base.yaml", "include: [{graph: cholect50, only: clipper_clip_cystic_duct}, cvs]")
    graph = sg.load_graph(write("g.yaml", "include: [parts/base.yaml, cvs]\nconcepts: {instrument: [stapler]}"))
    assert graph.of_kind("instrument") == ("clipper", "stapler")
    assert set(graph.relations) == {"clipper_clip_cystic_duct", "cvs"}


KEYS = st.sampled_from([*sorted(schema.KEYS), "a", "b", "all", "cvs"])
VALUES = st.recursive(
    KEYS | st.none() | st.integers() | st.booleans() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)


@given(st.dictionaries(KEYS, VALUES, max_size=3), st.text("{}[]:,-&*!#'\"\n a", max_size=4))
def test_any_file_loads_or_raises_input_error(tmp_path_factory, content, ending):
    path = tmp_path_factory.getbasetemp() / "fuzzed.yaml"
    path.write_text(yaml.safe_dump({"concepts": {"kind": ["a", "b"]}} | content) + ending, "utf-8")
    with contextlib.suppress(sg.InputError):
        graph = sg.load_graph(path)
        assert sg.load_graph(graph.to_dict()) == graph


def test_name_of_a_label_and_a_kind_selects_both():
    graph = sg.load_graph("pituitary")
    assert set(graph.expand(["instrument"])) == set(graph.of_kind("instrument"))
    (recording,) = sg.simulate(graph, 1, seconds=100)
    assert "suction" in recording.only(["instrument"]).box_classes


def test_knowledge_file_prefers_a_label_to_the_kind_of_the_same_name():
    graph = sg.load_graph({"concepts": {"tool": ["tool", "hook"], "sign": ["bleeding"]}, "latch": ["tool", "sign"]})
    assert graph.latch == ("tool", "bleeding")
    assert sg.load_graph({"include": [{"graph": "pituitary", "only": ["instrument"]}]}).names == ("instrument",)
