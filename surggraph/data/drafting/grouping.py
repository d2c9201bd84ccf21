"""Finds the sets of labels that divide an operation into stages, such as its phases and its steps."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from surggraph.data.drafting.evidence import Evidence
from surggraph.data.drafting.names import DEFAULT_KIND

_OBJECT_KINDS = ("instrument", "tool", "verb", "target", "anatomy")
_STAGE_KINDS = ("phase", "step", "substep")
_MAX_OVERLAP_FRACTION = 0.1
"""Of the shorter label's time. Up to here, an overlap counts as imprecise boundaries."""
_MAX_STAGE_FRACTION = 0.9
"""A label that is on for more of the time marks the operation, not a stage of it."""
_MIN_COVERAGE = 0.4
"""Of the operations, by each stage's longest visit. Instruments come and go too often to reach it."""
_MIN_DECLARED_FRACTION = 0.8
_MAX_SEARCH_NODES = 200


def find_stage_kinds(
    evidence: Evidence, kinds: Mapping[str, str], members: Collection[str]
) -> dict[str, Sequence[str]]:
    """Return the stages of each kind, from the coarsest kind to the finest.

    Args:
        kinds: the kind of each concept so far. Those with the default kind are grouped by their times alone.
        members: the members of relations, which are not stages.
    """
    pools: dict[str, list[str]] = {DEFAULT_KIND: []}
    for name, kind in kinds.items():
        if name not in members and kind not in _OBJECT_KINDS:
            pools.setdefault(kind, []).append(name)
    candidates = [name for name in pools.pop(DEFAULT_KIND) if evidence.get_totals([name]).any()]
    stage_kinds: dict[str, Sequence[str]] = {}
    for kind, names in pools.items():
        stages, totals_s = _select_stages(evidence, names), evidence.get_totals(names)
        if len(stages) > 1 and evidence.get_totals(stages).sum() >= _MIN_DECLARED_FRACTION * totals_s.sum():
            stage_kinds[kind] = [name for name, s in zip(names, totals_s, strict=True) if name in stages or not s]

    candidates = [name for name in candidates if evidence.compute_coverage([name]) <= _MAX_STAGE_FRACTION]
    for kind in (kind for kind in _STAGE_KINDS if kind not in kinds.values()):
        stages = _select_stages(evidence, candidates)
        covered_s = evidence.longest_visit_s[:, evidence.get_indices(stages)].sum()
        if len(stages) < 2 or covered_s < _MIN_COVERAGE * evidence.length_s:
            break
        stage_kinds[kind], candidates = stages, [name for name in candidates if name not in stages]
    return dict(sorted(stage_kinds.items(), key=lambda item: np.count_nonzero(evidence.get_totals(item[1]))))


def _select_stages(evidence: Evidence, names: Sequence[str]) -> list[str]:
    """Return the labels that do not overlap and whose longest visits cover the most time.

    This is a maximum-weight independent set. The weights are superlinear, so that a phase wins over its steps.
    """
    from scipy.optimize import Bounds, LinearConstraint, milp
    from scipy.sparse import coo_array

    names = [name for name in names if evidence.get_totals([name]).any()]
    totals_s = evidence.get_totals(names)
    is_conflict = evidence.get_overlaps(names, names) > _MAX_OVERLAP_FRACTION * np.minimum.outer(totals_s, totals_s)
    pairs = np.argwhere(np.triu(is_conflict, 1))
    if not len(pairs):
        return names
    longest_s = evidence.longest_visit_s[:, evidence.get_indices(names)].sum(0)
    weights = (longest_s / longest_s.max()) ** 1.05
    rows = np.arange(len(pairs)).repeat(2)
    constraint = LinearConstraint(
        coo_array((np.ones(len(rows)), (rows, pairs.ravel())), (len(pairs), len(names))), ub=1
    )
    options = {"node_limit": _MAX_SEARCH_NODES, "mip_rel_gap": 0}
    solution = milp(-weights, constraints=constraint, integrality=1, bounds=Bounds(0, 1), options=options).x
    return [] if solution is None else [name for name, value in zip(names, solution, strict=True) if value > 0.5]
