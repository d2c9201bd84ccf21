"""Safety rules evaluated on labels. A result that the labels cannot decide is unknown."""

import numpy as np

from surggraph.data.arrays import MaskedArray
from surggraph.graph import KnowledgeGraph, Rule


def find_met_requirements(graph: KnowledgeGraph, rule: Rule, states: MaskedArray) -> MaskedArray:
    """Return [T, requires]: whether each was on at an earlier step. It is unknown until the label is first known."""
    requirements = states[:, graph.get_indices(rule.requires)]
    was_on = np.zeros(requirements.known.shape, np.float32)
    was_on[1:] = np.logical_or.accumulate(requirements.on)[:-1]
    return MaskedArray(was_on, np.logical_or.accumulate(requirements.known))


def find_triggers(graph: KnowledgeGraph, rule: Rule, states: MaskedArray) -> MaskedArray:
    """Return [T]: whether any of `rule.when` is on. Labels that have never been known are left out."""
    triggers = states[:, graph.get_indices(rule.when)]
    was_known = np.logical_or.accumulate(triggers.known)
    is_on = np.asarray(triggers.on.any(1))
    is_off = was_known.any(1) & (triggers.known == was_known).all(1)
    return MaskedArray(is_on.astype(np.float32), is_on | is_off)


def find_violations(graph: KnowledgeGraph, rule: Rule, states: MaskedArray) -> MaskedArray:
    """Return [T]: whether the rule is violated."""
    trigger = find_triggers(graph, rule, states)
    if not rule.requires:
        return trigger
    is_met = find_met_requirements(graph, rule, states)
    is_violated = trigger.on & is_met.off.any(1)
    return MaskedArray(is_violated.astype(np.float32), is_violated | trigger.off | is_met.on.all(1))
