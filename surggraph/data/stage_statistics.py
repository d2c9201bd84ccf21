"""How often each stage occurs and how long it takes: the graph's values, updated by the training operations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from surggraph.data.arrays import Array
from surggraph.data.segments import Segments
from surggraph.graph.workflow import Workflow

_REQUIRED_PROBABILITY = 0.85
_REQUIRED_PHASE_PROBABILITY = 0.95
_OPTIONAL_PHASE_PROBABILITY = 0.6
_OPTIONAL_STEP_PROBABILITY = 0.2
_REPEAT_PROBABILITIES = {False: 0.1, True: 0.4}
_PRIOR_OPERATION_COUNT = 2
"""The graph counts as this many operations, so its influence fades as real ones are added."""
_DEFAULT_DURATION_S = 120.0


class StageStatistics(NamedTuple):
    """Each field is [stages]."""

    probability: Array
    """That the stage occurs, if its phase does."""
    phase_probability: Array
    repeat_probability: Array
    """That a visit to the stage is followed by another."""
    total_s: Array
    """The mean total time in an operation in which it occurs."""
    visit_s: Array
    """The typical length of the visit that a random moment of the stage falls in."""


def get_prior_probability(workflow: Workflow, name: str) -> float:
    """Return the probability that a stage occurs, if its phase does, from the graph alone."""
    original = workflow[name].instead_of or name
    if name not in workflow.ranks:
        return _OPTIONAL_STEP_PROBABILITY
    optional_probability = _OPTIONAL_STEP_PROBABILITY if name in workflow.parents else _OPTIONAL_PHASE_PROBABILITY
    probability = optional_probability if workflow[original].optional else _REQUIRED_PROBABILITY
    return probability / (1 + len(workflow.alternatives.get(original, ())))


def get_prior_duration_s(workflow: Workflow, name: str) -> float:
    """Return a stage's own duration, the sum of its steps', or its share of its phase's. NaN if there is none."""

    def sum_steps(phase: str) -> tuple[float, float]:
        """Return the expected seconds in the steps that have a duration, and the expected count of the others."""
        total_s = other_count = 0.0
        for step in workflow[phase].steps:
            probability, duration = get_prior_probability(workflow, step), workflow[step].parsed_duration
            total_s += probability * duration.typical_s if duration else 0
            other_count += 0 if duration else probability
        return total_s, other_count

    if duration := workflow[name].parsed_duration:
        return duration.typical_s
    phase = workflow.parents.get(name)
    if phase and (phase_duration := workflow[phase].parsed_duration):
        total_s, other_count = sum_steps(phase)
        return max(phase_duration.typical_s - total_s, 0.1 * phase_duration.typical_s) / max(other_count, 1)
    return sum_steps(name)[0] or np.nan


def estimate_stage_statistics(
    workflow: Workflow, names: Sequence[str], operations: Sequence[Segments]
) -> StageStatistics:
    """Return posterior means for the stages `names` of one kind. Without `operations`, they are the graph's."""
    stage_count, weight = len(names), _PRIOR_OPERATION_COUNT
    phases = [workflow.parents.get(name) for name in names]
    is_same_phase = np.array([[a == b for b in phases] for a in phases])
    has_phase = np.array([phase is not None for phase in phases])
    counts, phase_counts, trial_counts, visit_counts, sum_s, sum_log_visit_s = np.zeros((6, stage_count))
    for segments in operations:
        total_s = segments.sum_durations(stage_count)
        has_occurred = total_s > 0
        is_decided = has_occurred | segments.is_complete  # A stage may still come after the end of a slice.
        counts += has_occurred
        trial_counts += is_decided
        phase_counts += is_decided & (~has_phase | (is_same_phase @ has_occurred))
        visit_counts += np.bincount(segments.stage, minlength=stage_count)
        sum_s += total_s
        log_visits = segments.durations_s * np.log(segments.durations_s)
        sum_log_visit_s += np.bincount(segments.stage, log_visits, stage_count) / total_s.clip(min=1e-9)

    probability = np.array([get_prior_probability(workflow, name) for name in names])
    is_optional_phase = np.array([bool(phase and workflow[phase].optional) for phase in phases])
    phase_probability = np.where(is_optional_phase, _OPTIONAL_PHASE_PROBABILITY, _REQUIRED_PHASE_PROBABILITY)
    repeat_probability = np.array([_REPEAT_PROBABILITIES[workflow[name].repeatable] for name in names])
    prior_s = np.array([get_prior_duration_s(workflow, name) for name in names])
    has_duration = ~np.isnan(prior_s)
    if counts.any():
        default_s = float(sum_s.sum() / counts.sum() / 2)
    else:
        default_s = float(np.median(prior_s[has_duration])) if has_duration.any() else _DEFAULT_DURATION_S
    prior_s, duration_weight = np.where(has_duration, prior_s, default_s), np.where(has_duration, 1, 0.1)
    return StageStatistics(
        probability=((counts + weight * probability) / (phase_counts + weight)).clip(max=0.97),
        phase_probability=np.where(has_phase, (phase_counts + weight * phase_probability) / (trial_counts + weight), 1),
        repeat_probability=(visit_counts - counts + weight * repeat_probability) / (visit_counts + weight),
        total_s=(sum_s + duration_weight * prior_s) / (counts + duration_weight),
        visit_s=np.exp((sum_log_visit_s + duration_weight * np.log(prior_s)) / (counts + duration_weight)),
    )
