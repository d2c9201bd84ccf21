"""The workflow as a flow chart."""

from itertools import combinations, pairwise

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

import surggraph as sg
from surggraph.viz import draw_graph, draw_workflow

HERNIA = {
    "name": "hernia",
    "concepts": {
        "phase": ["access", "mesh_repair", "suture_repair", "closure", "bleeding"],
        "step": ["trocars", "place_mesh", "tack", "glue", "W" * 60, "$x^$", "suction"],
        "instrument": ["tacker"],
    },
    "kinds": {"phase": {"exclusive": True, "order": ["access", "mesh_repair", "closure"]}},
    "workflow": {
        "access": {"steps": ["trocars"], "extra_steps": ["suction"], "duration": "2-5 min"},
        "mesh_repair": {"steps": ["place_mesh", "tack", "W" * 60, "$x^$"]},
        "suture_repair": {"instead_of": "mesh_repair"},
        "closure": {"optional": True},
        "bleeding": {"anytime": True, "repeatable": True},
        "tack": {"requires": ["place_mesh"], "involves": ["tacker"]},
        "glue": {"instead_of": "tack"},
    },
}


def read_cards(figure):
    """Return each stage's patch, its extent and the text that starts inside it. Fail if text leaves its card."""
    renderer, axes, cards = FigureCanvasAgg(figure).get_renderer(), figure.axes[0], {}
    text_extents = [(text.get_text(), text.get_window_extent(renderer)) for text in axes.texts]
    for patch in axes.patches:
        if patch.get_gid():
            extent = patch.get_window_extent(renderer)
            texts = [(text, box) for text, box in text_extents if extent.contains(box.x0, box.y1)]
            assert all(extent.contains(box.x1, box.y0) for _, box in texts)
            cards[patch.get_gid()] = (patch, extent, " ".join(text for text, _ in texts))
    return cards


def test_chart_shows_every_field_of_the_workflow():
    cards = read_cards(draw_workflow(HERNIA))
    texts = {name: text for name, (_, _, text) in cards.items()}
    assert texts.keys() == {*HERNIA["concepts"]["phase"], *HERNIA["concepts"]["step"]}
    assert texts["access"] == "1. access 2-5 min"
    assert texts["suture_repair"] == "2b. suture repair Instead of: mesh repair"
    assert texts["tack"] == "2a.2a tack Only after: place mesh Instrument: tacker"
    assert texts["bleeding"].endswith("may recur · at any time")
    assert [name for name, (patch, _, _) in cards.items() if patch.get_linestyle() == "--"] == ["closure"]
    assert cards["glue"][1].x0 == cards["tack"][1].x0 > cards["place_mesh"][1].x1


def test_cards_follow_the_order_without_overlap():
    graph = sg.load_graph("gastric_bypass")
    extents = {name: extent for name, (_, extent, _) in read_cards(draw_workflow(graph)).items()}
    assert extents.keys() == set(graph.concepts)
    assert not any(first.overlaps(second) for first, second in combinations(extents.values(), 2))
    assert all(extents[first].y0 > extents[second].y1 for first, second in pairwise(graph.kinds["phase"].order))


@pytest.mark.parametrize(("suffix", "signature"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_an_order_is_enough(suffix, signature, tmp_path):
    graph = {"concepts": {"step": ["close", "open"]}, "kinds": {"step": {"order": ["open", "close"]}}}
    cards = read_cards(draw_workflow(graph, tmp_path / f"chart.{suffix}"))
    assert [text for _, _, text in cards.values()] == ["1. open", "2. close"]
    assert (tmp_path / f"chart.{suffix}").read_bytes().startswith(signature)


def test_draw_workflow_rejects_a_graph_without_one(graph):
    with pytest.raises(sg.InputError, match="has no workflow"):
        draw_workflow(graph)


def test_draw_graph_numbers_ordered_stages():
    labels = [label.get_text() for label in draw_graph(HERNIA).axes[0].get_xticklabels()]
    assert {"1. access", "3. closure", "tacker"} <= set(labels)
