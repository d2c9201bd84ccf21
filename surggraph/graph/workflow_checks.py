"""Finds cycles, unreachable stages and contradictions in a workflow."""

from collections.abc import Collection, Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from surggraph.graph.knowledge import KnowledgeGraph
from surggraph.graph.workflow import Stage

MAX_STAGES_PER_KIND = 1000

type Problem = tuple[str, str, str]
"""The stage, the key of its entry, and the message."""


def find_workflow_problems(graph: KnowledgeGraph, names: Collection[str]) -> Iterator[Problem]:
    """Check the stages `names`. Included stages are checked only for cycles, so that a file may reorder them."""
    if cycles := [*_find_cycle(graph, "steps"), *_find_cycle(graph, "requires"), *_find_cycle(graph, "instead_of")]:
        yield from cycles
        return
    yield from (problem for problem in _check_hierarchy(graph) if problem[0] in names)
    for name in names:
        yield from _check_position(graph, graph.stages[name])
        yield from _check_requirements(graph, graph.stages[name])


def _find_cycle(graph: KnowledgeGraph, key: str) -> Iterator[Problem]:
    def get_targets(stage: Stage) -> tuple[str, ...]:
        if key == "instead_of":
            return (stage.instead_of,) if stage.instead_of else ()
        return stage.steps + stage.extra_steps if key == "steps" else stage.requires

    try:
        TopologicalSorter({name: get_targets(stage) for name, stage in graph.stages.items()}).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        yield cycle[0], key, f"'{key}' forms a cycle: {' -> '.join(cycle)}. Remove one of these links."


def _check_hierarchy(graph: KnowledgeGraph) -> Iterator[Problem]:
    """The phases of one kind have steps of one other kind, and a step has its position in one phase."""
    parents: dict[str, str] = {}
    step_kinds: dict[str, str] = {}
    for name, stage in graph.stages.items():
        kind = graph.concepts[name].kind
        for step in stage.steps + stage.extra_steps:
            key, step_kind = "steps" if step in stage.steps else "extra_steps", graph.concepts[step].kind
            if step_kind == kind:
                yield name, key, f"{step!r} has the kind {kind!r}, like {name!r}. Give steps a kind of their own."
            elif step_kinds.setdefault(kind, step_kind) != step_kind:
                problem = f"{step!r} has the kind {step_kind!r}, but other steps have {step_kinds[kind]!r}."
                yield name, key, f"{problem} List instruments and anatomy under 'involves'."
        for step in stage.steps:
            if parents.setdefault(step, name) != name:
                yield name, "steps", f"{step!r} is a step of {parents[step]!r} too. Move one to 'extra_steps'."
        ranked_steps = [step for step in stage.steps if step in graph.workflow.ranks]
        for first, second in pairwise(ranked_steps):
            if graph.workflow.ranks[first] > graph.workflow.ranks[second]:
                problem = f"{first!r} comes before {second!r} here, but after it in the kind's 'order'."
                yield name, "steps", f"{problem} Make them agree, or remove that 'order'."


def _check_position(graph: KnowledgeGraph, stage: Stage) -> Iterator[Problem]:
    name, kind, workflow = stage.name, graph.concepts[stage.name].kind, graph.workflow
    if (original := stage.instead_of) is not None:
        if graph.concepts[original].kind != kind or workflow[original].instead_of:
            yield name, "instead_of", f"{original!r} must be a {kind} that is no alternative itself. Name that one."
        elif original in stage.requires or name in workflow[original].requires:
            yield name, "instead_of", f"{name!r} and {original!r} are alternatives, so neither can require the other."
    is_ordered = any(other in workflow.ranks for other in graph.of_kind(kind))
    is_listed = name in workflow.ranks or any(name in s.steps + s.extra_steps for s in graph.stages.values())
    if is_ordered and not is_listed and not (stage.anytime or stage.optional):
        remedy = f"Add it to the 'order' of {kind!r} or to a phase's 'steps', or give it 'anytime: true'."
        yield name, "", f"{name!r} is unreachable: it has no position in the workflow. {remedy}"


def _check_requirements(graph: KnowledgeGraph, stage: Stage) -> Iterator[Problem]:
    workflow = graph.workflow
    for required in stage.requires:
        # A step and a phase are compared through the step's phase.
        for name, other in [(stage.name, required), *_lift_to_phase(graph, stage.name, required)]:
            is_comparable = {name, other} <= workflow.ranks.keys() and graph.labels[name].kind == graph.labels[
                other
            ].kind
            is_flexible = stage.anytime or workflow[required].anytime
            if is_comparable and not is_flexible and workflow.ranks[other] > workflow.ranks[name]:
                problem = f"{stage.name!r} is unreachable: it requires {required!r}, which comes after it."
                yield stage.name, "requires", f"{problem} Correct the order or the requirement."


def _lift_to_phase(graph: KnowledgeGraph, first: str, second: str) -> list[tuple[str, str]]:
    parents = graph.workflow.parents
    return [(parents.get(first, first), second), (first, parents.get(second, second))]
