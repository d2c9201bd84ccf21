"""Ridge regression from frame features to labels, cross-fitted over operations."""

import numpy as np
import torch
from torch import Tensor, nn

from surggraph.data.arrays import Array
from surggraph.datasets import SequenceDataset
from surggraph.heads.label import count_labels, select_event_labels
from surggraph.models.network import sample_frames

_MAX_FOLD_COUNT = 5
_PENALTY_FACTORS = (1, 1 / 3, 1 / 10, 3)


def fit_probes(dataset: SequenceDataset, normalizer: nn.Module) -> tuple[Tensor, Tensor, int]:
    """Return the weights [F, event_labels], those [folds, F, event_labels] without each fold, and the frame count.

    Operation i is in fold i modulo the fold count. A probe is much better on its own training frames than on new ones,
    so training uses the probe that did not see the operation, and the network learns how reliable it is on a new one.
    """
    prevalence = count_labels(dataset)[0].astype(np.float32)
    features, targets = [], []
    for operation, (steps, rows) in zip(dataset.operations, sample_frames(dataset), strict=True):
        states = select_event_labels(dataset.task, operation.labels)[steps]
        is_labelled = states.known.any(1)
        features.append(normalizer(torch.from_numpy(rows[is_labelled])).numpy())
        targets.append(((states.values - prevalence) * states.known)[is_labelled])
    fold_count = min(_MAX_FOLD_COUNT, len(features))
    folds = [
        (np.concatenate(features[i::fold_count]), np.concatenate(targets[i::fold_count])) for i in range(fold_count)
    ]
    # Sufficient statistics give all the fits from one pass over the features.
    moments = [_compute_moments(x, y) for x, y in folds]
    total = np.sum(moments, 0)
    training_moments = [total - own if fold_count > 1 else total for own in moments]
    all_targets = np.concatenate([y for _, y in folds])

    def fit_folds(penalty_factor: float) -> tuple[Array, Array]:
        fold_weights = np.stack([_solve_ridge(fold, penalty_factor) for fold in training_moments])
        return fold_weights, np.concatenate([x @ w for (x, _), w in zip(folds, fold_weights, strict=True)])

    fits = {factor: fit_folds(factor) for factor in (_PENALTY_FACTORS if fold_count > 1 else (1,))}
    best_factor = max(fits, key=lambda factor: _sum_cosines(fits[factor][1], all_targets))
    weights, (fold_weights, scores) = _solve_ridge(total, best_factor), fits[best_factor]
    scale = np.sqrt(np.square(scores).sum(0) / max(1, len(scores))) + 0.01 * np.sqrt(prevalence)
    return torch.from_numpy(weights / scale).float(), torch.from_numpy(fold_weights / scale).float(), len(scores)


def _sum_cosines(scores: Array, targets: Array) -> float:
    """Rate held-out scores [frames, labels]. They are rescaled afterwards, so the measure ignores their scale."""
    norms = np.linalg.norm(scores, axis=0) * np.linalg.norm(targets, axis=0)
    return float(((scores * targets).sum(0) / (norms + 1e-9)).sum())


def _compute_moments(x: Array, y: Array) -> Array:
    """Return the sums of the products of [1, x] with [1, x, y]."""
    x = np.pad(x, ((0, 0), (1, 0)), constant_values=1)
    return (x.T @ np.hstack([x, y])).astype(float)


def _solve_ridge(moments: Array, penalty_factor: float) -> Array:
    """The penalty falls only with the square root of the count, because adjacent frames are nearly equal."""
    count, size = max(moments[0, 0], 1), len(moments) - 1
    covariance = (moments[1:, 1:] - np.outer(moments[1:, 0], moments[0, 1:]) / count) / count
    penalty = penalty_factor * size / 8 / count**0.5
    return np.linalg.solve(covariance[:, :size] + penalty * np.eye(size), covariance[:, size:])
