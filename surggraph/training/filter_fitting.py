"""Fits a `StageFilter`: its transitions from the workflow and the labels, and its exponents on held-out operations."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from surggraph.data.arrays import Array
from surggraph.data.recording import Recording
from surggraph.datasets import Task
from surggraph.nn.stage_filter import StageFilter

_EVIDENCE_PER_S = (0.03, 0.06, 0.12, 0.25, 0.5, 1, 3)
_OUTPUT_EXPONENTS = (0.1, 0.15, 0.2, 0.3, 0.5, 0.7, 1)
_CHANGE_COST_S = 3.0  # One change of the likeliest stage costs as much as being wrong for this long.
_UNEXPECTED_TRANSITION_COUNT = 0.01
_UNKNOWN = -100  # the default `ignore_index`


def fit_stage_filter(
    layer: nn.Module,
    task: Task,
    names: Sequence[str],
    all_labels: Sequence[Recording],
    samples: Sequence[tuple[Tensor, Recording]],
) -> None:
    """`samples` are a recognizer's probabilities [stages, T] of `names`, each with the true labels."""
    assert isinstance(layer, StageFilter)
    layer.transitions[:] = torch.from_numpy(_estimate_transitions(task, names, all_labels))
    probability = pad_sequence([x.T for x, _ in samples], batch_first=True).transpose(1, 2)
    y_true = pad_sequence([torch.from_numpy(_classify(labels, names)) for _, labels in samples], True, _UNKNOWN)
    is_known = y_true != _UNKNOWN

    def compute_beliefs(evidence_per_s: float) -> Tensor:
        layer.evidence_exponent.fill_(min(evidence_per_s / task.rate_hz, max(_EVIDENCE_PER_S)))
        return layer.compute_beliefs(probability)

    def compute_cost(evidence_per_s: float) -> float:
        predicted = compute_beliefs(evidence_per_s).argmax(1)
        error_count = ((predicted != y_true) & is_known).sum()
        change_count = ((predicted.diff() != 0) & is_known[:, 1:]).sum()
        return float(error_count + _CHANGE_COST_S * task.rate_hz * change_count)

    log_beliefs = compute_beliefs(min(reversed(_EVIDENCE_PER_S), key=compute_cost)).clamp(min=1e-30).log()
    exponent = min(_OUTPUT_EXPONENTS, key=lambda value: float(F.cross_entropy(value * log_beliefs, y_true)))
    layer.output_exponent.fill_(exponent)


def _classify(labels: Recording, names: Sequence[str]) -> Array:
    """Return [T]: the index of the stage that is on, or `len(names)` if none is."""
    states = labels.states[:, labels.graph.get_indices(names)]
    return np.where(states.on.any(1), states.values.argmax(1), np.where(states.known.all(1), len(names), _UNKNOWN))


def _estimate_transitions(task: Task, names: Sequence[str], all_labels: Sequence[Recording]) -> Array:
    """Count the transitions per step. The workflow's order counts as one more operation."""
    index = {name: row for row, name in enumerate(names)}
    counts = np.full((len(names) + 1, len(names) + 1), _UNEXPECTED_TRANSITION_COUNT)
    for earlier, later in task.model_graph.workflow.iterate_successions():
        if earlier in index and later in index:
            counts[index[earlier], index[later]] += 1
    counts[np.diag_indices_from(counts)] += 10 * task.rate_hz
    for labels in all_labels:
        classes = _classify(labels, names)
        is_known = classes != _UNKNOWN
        gaps, classes = np.diff(np.flatnonzero(is_known)), classes[is_known]
        np.add.at(counts, (classes[:-1], classes[1:]), 1)
        np.add.at(counts, (classes[:-1], classes[:-1]), gaps - 1)
    return counts / counts.sum(1, keepdims=True)
