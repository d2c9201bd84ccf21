"""A first graph for labels that have none yet."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from surggraph.data.drafting.document import Commented, remove_comments, render_yaml
from surggraph.data.drafting.evidence import Evidence
from surggraph.data.drafting.grouping import find_stage_kinds
from surggraph.data.drafting.names import DEFAULT_KIND, DraftNames, draft_names
from surggraph.data.drafting.stages import draft_workflow
from surggraph.data.readers import ReadOptions, read_sources
from surggraph.data.reading import SourceCollection, Sources, list_sources
from surggraph.data.recording import Recording
from surggraph.data.sources import SourceData
from surggraph.errors import InputError
from surggraph.graph import KnowledgeGraph, load_graph
from surggraph.graph.workflow_checks import MAX_STAGES_PER_KIND


def draft_graph(
    sources: Sources, name: str = "draft", options: ReadOptions | None = None, *, rate_hz: float | None = None
) -> KnowledgeGraph:
    """Draft a graph and its workflow from the labels in `sources`. The arguments are those of `read`.

    Labels with boxes become instruments, and labels such as 'a,b,c' or 'a|b|c' become relations. Labels that follow
    each other become phases and steps, with their order, hierarchy, instruments and durations.
    """
    return load_graph(remove_comments(_draft_document(sources, name, options or ReadOptions(), rate_hz)))


def draft_yaml(
    sources: Sources, name: str = "draft", options: ReadOptions | None = None, *, rate_hz: float | None = None
) -> str:
    """Return `draft_graph`'s graph as a knowledge file, with the support for each proposal in comments."""
    return render_yaml(_draft_document(sources, name, options or ReadOptions(), rate_hz))


def _draft_document(sources: Sources, name: str, options: ReadOptions, rate_hz: float | None) -> dict[str, Any]:
    items = list_sources(sources)
    files = [item for item in items if not isinstance(item, Recording)]
    all_sources: list[SourceData] = read_sources(files, options) if files else []
    all_sources += [source for item in items if isinstance(item, Recording) for source in item.to_sources()]
    names = draft_names(all_sources, options)
    graph = load_graph(names.to_document())
    collection = SourceCollection(graph, all_sources, options)
    if rate_hz is None:
        rate_hz = 1
        with suppress(InputError):  # Irregular times still show an order.
            rate_hz = collection.infer_rate()
    recordings = [recording for recording in collection.join_all(rate_hz) if len(recording)]

    def can_read(kind: str) -> bool:
        with suppress(InputError):
            graph = load_graph(names.to_document() | {"kinds": {kind: {"exclusive": True}}})
            return bool(SourceCollection(graph, all_sources, options).join_all(rate_hz))
        return False

    description = (
        f"Drafted from {len(recordings)} labelled operation{'s' * (len(recordings) != 1)}. Review every entry."
    )
    document = {"format": graph.to_dict()["format"], "name": name, "description": description}
    if len(graph.concepts) > MAX_STAGES_PER_KIND:
        remark = f"A workflow is drafted for at most {MAX_STAGES_PER_KIND:,} concepts."
        return document | {"description": f"{description} {remark}"} | names.to_document()
    evidence = Evidence.from_recordings(list(graph.concepts), recordings)
    stage_kinds = find_stage_kinds(evidence, names.kinds, names.members)
    _assign_kinds(names, stage_kinds)
    kinds, workflow = draft_workflow(evidence, stage_kinds, names.kinds)
    for kind, stages in stage_kinds.items():
        # An interval between two steps looks like an overlap, which reading with an exclusive kind resolves.
        overlap = evidence.find_largest_overlap(stages)
        is_exclusive = overlap is None or can_read(kind)
        support = f"one of them is on {evidence.compute_coverage(stages):.0%} of the time, and never two"
        if overlap and not is_exclusive:
            support = "{} and {} overlap for {:.3g} s in all; correct the labels, and set this to true".format(*overlap)
        kinds[kind] = {"exclusive": Commented(is_exclusive, support)} | kinds[kind]
    document |= names.to_document() | {"kinds": kinds, "workflow": workflow}
    load_graph(remove_comments(document))
    return {key: value for key, value in document.items() if value}


def _assign_kinds(names: DraftNames, stage_kinds: dict[str, Sequence[str]]) -> None:
    """A label that overlaps the stages of its kind, such as 'out of body' among phases, becomes an event."""
    names.kinds |= {name: DEFAULT_KIND for name, kind in names.kinds.items() if kind in stage_kinds}
    names.kinds |= {name: kind for kind, stages in stage_kinds.items() for name in stages}
