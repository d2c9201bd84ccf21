"""The groups of classes over which scores are averaged."""

from collections import defaultdict
from collections.abc import Sequence

from surggraph.graph import KnowledgeGraph

type Classes = dict[str, list[int]]
"""Maps a class to the indices of the labels whose maximum it is."""


def group_by_kind(graph: KnowledgeGraph, names: Sequence[str]) -> dict[str, Classes]:
    groups: dict[str, Classes] = defaultdict(dict)
    for index, name in enumerate(names):
        groups[graph.labels[name].kind][name] = [index]
    return dict(groups)


def group_by_component(graph: KnowledgeGraph, names: Sequence[str]) -> dict[str, Classes]:
    """Return the components of the CholecT50 protocol: each role, and the first role paired with each other one.

    They exist for a kind whose relations all have one member in each of the same three or more roles.
    """
    groups: dict[str, Classes] = defaultdict(dict)
    for kind, classes in group_by_kind(graph, names).items():
        if len(classes) < 2 or not all(name in graph.relations for name in classes):
            continue
        all_members = [graph.relations[name].members for name in classes]
        roles = list(all_members[0])
        is_uniform = all(
            set(members) == set(roles) and set(map(len, members.values())) == {1} for members in all_members
        )
        if len(roles) < 3 or not is_uniform:
            continue
        for component in [[role] for role in roles] + [[roles[0], role] for role in roles[1:]]:
            for members, indices in zip(all_members, classes.values(), strict=True):
                class_name = "_".join(members[role][0] for role in component)
                groups[f"{kind}: {'-'.join(component)}"].setdefault(class_name, []).extend(indices)
    return dict(groups)
