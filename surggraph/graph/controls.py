"""Control graphs for ablations: the same labels without their structure, or with a random one."""

import random
from collections import defaultdict
from dataclasses import replace
from typing import Literal

from surggraph.graph.knowledge import Concept, FrozenMap, Kind, KnowledgeGraph

type Control = Literal["given", "none", "shuffled"]


def apply_control(graph: KnowledgeGraph, control: Control, seed: int) -> KnowledgeGraph:
    """Return the graph that a model may use. `names` and `latch`, which define the labels, never change."""
    if control == "given":
        return graph
    return _remove_structure(graph) if control == "none" else _shuffle_structure(graph, random.Random(seed))


def _remove_structure(graph: KnowledgeGraph) -> KnowledgeGraph:
    concepts = FrozenMap({name: Concept(name, "label") for name in graph.names})
    kinds = FrozenMap({"label": Kind("label")})
    return replace(graph, concepts=concepts, relations=FrozenMap({}), kinds=kinds, stages=FrozenMap({}))


def _shuffle_structure(graph: KnowledgeGraph, rng: random.Random) -> KnowledgeGraph:
    """Keep the sizes of all kinds, relations and orders, and assign their members at random."""
    members_by_role: dict[str, list[str]] = defaultdict(list)
    for relation in graph.relations.values():
        for role, names in relation.members.items():
            members_by_role[role] += [name for name in names if name in graph.concepts]
    for candidates in members_by_role.values():
        rng.shuffle(candidates)
    relations = {}
    for name, relation in graph.relations.items():
        members = {
            role: tuple(members_by_role[role].pop() if member in graph.concepts else member for member in names)
            for role, names in relation.members.items()
        }
        relations[name] = replace(relation, members=FrozenMap(members))

    kind_names = rng.sample([concept.kind for concept in graph.concepts.values()], len(graph.concepts))
    concepts = {c.name: replace(c, kind=kind) for c, kind in zip(graph.concepts.values(), kind_names, strict=True)}
    # Stages swap their positions and properties within their kind.
    new_name = {
        name: other
        for names in graph.workflow_kinds.values()
        for name, other in zip(names, rng.sample(names, len(names)), strict=True)
    }
    stages = [stage.map_names(lambda name: new_name.get(name, name)) for stage in graph.stages.values()]
    kinds = {
        name: replace(kind, exclusive=False, order=tuple(new_name.get(name, name) for name in kind.order))
        for name, kind in graph.kinds.items()
    }
    return replace(
        graph,
        concepts=FrozenMap(concepts),
        relations=FrozenMap(relations),
        kinds=FrozenMap(kinds),
        stages=FrozenMap({stage.name: stage for stage in stages}),
    )
