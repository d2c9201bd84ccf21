"""Simulated operations for any graph. They are for demonstrations and tests, and say nothing about real surgery."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from surggraph.data.arrays import Array
from surggraph.data.pairing import SIMULATED
from surggraph.data.reading import read
from surggraph.data.recording import Recording
from surggraph.graph import GraphLike, KnowledgeGraph, load_graph

_ACTION_COUNT = 14
_APPROACH_S = 5  # An instrument comes into view this long before it acts.

type _Roles = list[tuple[str, ...]]
"""The labels in each role of an action. Its target comes from the last."""


@dataclass(frozen=True)
class _Action:
    stage: str | None
    label: str | None
    instrument: str | None
    target: str | None
    seconds: float


def simulate(
    graph: GraphLike, operations: int = 8, *, seconds: int = 400, seed: int = 0, boxes: bool = True
) -> list[Recording]:
    """Return `operations` recordings of `seconds` at 1 Hz, in which instruments enter, move to a target and act on it.

    All operations vary one script, which depends only on the graph. With `boxes`, they have detections too.
    """
    graph = load_graph(graph)
    script_rng = np.random.default_rng(0)  # The procedure is the same for every seed.
    script = _create_script(graph, script_rng)
    target_centers = {action.target: script_rng.uniform(0.2, 0.8, 2) for action in script if action.target}
    tables = []
    for index in range(operations):
        states, detections = _simulate_operation(
            graph, script, target_centers, seconds, np.random.default_rng([seed, index])
        )
        video = f"{SIMULATED}-{seed}-{index + 1:02d}"
        tables += [states.assign(video=video), *([detections.assign(video=video)] if boxes and len(detections) else [])]
    kinds = ([table for table in tables if ("label" in table) == is_boxes] for is_boxes in (False, True))
    return read(graph, [pd.concat(kind) for kind in kinds if kind], rate_hz=1)


def _create_script(graph: KnowledgeGraph, rng: np.random.Generator) -> list[_Action]:
    stages = next((kind.order for kind in graph.kinds.values() if kind.order and kind.exclusive), ()) or (None,)
    exclusive = {name for kind in graph.kinds.values() if kind.exclusive for name in graph.of_kind(kind.name)}
    labelled_relations = [r for r in graph.relations.values() if r.derive is None]
    action_relations = [
        r for r in labelled_relations if r.kind == "relation" and not exclusive.intersection(r.member_names)
    ]
    triggers = {name for rule in graph.rules.values() for name in rule.when}

    def choose_name(names: list[str]) -> str | None:
        return str(rng.choice(names)) if names else None

    def create_action(stage: str | None, roles: _Roles, label: str | None) -> _Action:
        members = [name for names in roles for name in names]
        targets = [name for name in roles[-1] if name in graph.concepts and name not in (*graph.moving, *exclusive)]
        instrument = label if label in graph.moving else choose_name([name for name in members if name in graph.moving])
        return _Action(stage, label, instrument, choose_name(targets), rng.uniform(0.6, 1.6))

    script = []
    for stage in stages:
        context = _find_context(graph, stage) if stage else []
        involved = {name for names in context for name in names}
        candidates = [r for r in action_relations if len(involved.intersection(r.member_names)) >= 2]
        candidates = candidates or [r for r in action_relations if not stage or r.name not in triggers]
        chosen = [r for r in candidates if r.name in triggers]
        for index in range(max(_ACTION_COUNT // len(stages), len(chosen))):
            if candidates:
                relation = chosen[index] if index < len(chosen) and stage else candidates[rng.integers(len(candidates))]
                script.append(create_action(stage, list(relation.members.values()), relation.name))
            else:
                free = [name for name in graph.concepts if name not in exclusive]
                script.append(create_action(stage, context or [graph.names], None if context else choose_name(free)))
    return script


def _find_context(graph: KnowledgeGraph, stage: str) -> _Roles:
    """Return the members of the first relation that `stage` is in, or else what it `involves`."""
    for relation in graph.relations.values():
        if relation.derive is None and stage in relation.member_names:
            return list(relation.members.values())
    involved = graph.workflow[stage].involves
    return [involved] if involved else []


def _simulate_operation(
    graph: KnowledgeGraph,
    script: list[_Action],
    target_centers: dict[str, Array],
    seconds: int,
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    named = (name for action in script for name in (action.stage, action.label, action.instrument) if name)
    states = {name: np.zeros(seconds) for name in named}
    actions = [action for action in script for _ in range(rng.choice(3, p=[0.1, 0.75, 0.15]))] or script
    lengths = np.array([action.seconds for action in actions]) * rng.lognormal(0, 0.2, len(actions))
    ends = (lengths.cumsum() / lengths.sum() * seconds).round().astype(int)
    camera = rng.normal(0, 0.04, 2) + rng.normal(0, 0.002, (seconds, 2)).cumsum(0)
    rows = [
        (t, name, *(center + camera[t]), 0.14, 0.14) for name, center in target_centers.items() for t in range(seconds)
    ]
    for action, start, end in zip(actions, [0, *ends[:-1]], ends, strict=True):
        for name, delay in ((action.stage, 0), (action.instrument, 0), (action.label, _APPROACH_S)):
            if name:
                states[name][start + delay : end] = 1
        position = np.array([rng.choice([0.05, 0.95]), rng.uniform(0.3, 0.9)])
        for t in range(start, end) if action.instrument else ():
            rows.append((t, action.instrument, *position, 0.1, 0.1))
            stroke = 0.07 * np.array([np.cos(0.45 * (t - start)), np.sin(0.45 * (t - start))])
            position = position + 0.3 * (target_centers.get(action.target or "", 0.5) + camera[t] + stroke - position)
            position += rng.normal(0, 0.004, 2)
    # The members of an all-of relation, such as the CVS criteria, are met one by one, and not always.
    for relation in graph.relations.values():
        for name in relation.member_names if relation.derive == "all" else ():
            met_at = rng.uniform(0.1, 0.27) * seconds if rng.random() < 0.8 else seconds
            states.setdefault(name, (np.arange(seconds) >= met_at).astype(float))
    detections = pd.DataFrame(rows, columns=["time_s", "label", "cx", "cy", "w", "h"])
    return pd.DataFrame({"time_s": np.arange(seconds), **states}), detections
