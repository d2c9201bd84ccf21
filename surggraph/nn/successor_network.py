"""A small network that corrects the workflow's probabilities of the next stage."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surggraph.nn.workflow_prior import REASONS, STAGE_FEATURE_COUNT, KindForecast

SUCCESSOR_FEATURE_COUNT = STAGE_FEATURE_COUNT + 2 + len(REASONS)
_WIDTH, _DROPOUT = 64, 0.3
_POSITION_SCALE, _HISTORY_SCALE, _SHARED_SCALE = 2.0, 0.4, 0.3
_EPOCH_COUNT, _MAX_UPDATE_COUNT, _BATCH_SIZE = 30, 1000, 128
_LEARNING_RATE, _WEIGHT_DECAY = 0.01, 2.0


class SuccessorInputs(NamedTuple):
    """M samples of a kind with K stages."""

    position: Tensor
    """[M, 2K]: the latest stage and the anchor, one-hot."""
    history: Tensor
    """[M, history_size]"""
    stage_features: Tensor
    """[M, K, SUCCESSOR_FEATURE_COUNT]"""
    log_prior: Tensor
    """[M, K]"""

    @classmethod
    def from_forecast(cls, kind: KindForecast, history: Tensor) -> SuccessorInputs:
        progress = kind.progress
        flags = torch.stack([progress.is_done, progress.previous], -1)
        stage_features = torch.cat([kind.stage_features, flags, torch.log(kind.reasons + 1e-3) / 3 + 2], -1)
        # A stage never follows itself.
        log_prior = torch.log(kind.reasons.sum(-1) + 1e-4) - 1000 * progress.latest
        return cls(torch.cat([progress.latest, progress.anchor], 1), history, stage_features, log_prior)


class SuccessorNetwork(nn.Module):
    """Outputs the logits [M, K] of the next stage: log p_k + v_k · h + f_k · W h.

    p is the workflow's probability, and h is a hidden layer over the position and the history. Each stage has its own
    v_k, and all share the weights W on their features f_k.

    Only `fit` changes the parameters, because they need other samples and more weight decay than the encoder's.
    """

    history_mean: Tensor

    def __init__(self, stage_count: int, history_size: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(2 * stage_count + history_size, _WIDTH)
        self.to_logits = nn.Linear(_WIDTH, stage_count)
        self.to_feature_weights = nn.Linear(_WIDTH, SUCCESSOR_FEATURE_COUNT)
        self.register_buffer("history_mean", torch.zeros(history_size))
        self.requires_grad_(False)

    def forward(self, inputs: SuccessorInputs) -> Tensor:
        history = F.dropout(inputs.history - self.history_mean, _DROPOUT, self.training)
        x = torch.cat([_POSITION_SCALE * inputs.position, _HISTORY_SCALE * history], 1)
        hidden = F.dropout(F.silu(self.hidden(x)), _DROPOUT, self.training)
        shared_logits = (inputs.stage_features @ self.to_feature_weights(hidden)[..., None])[..., 0]
        return inputs.log_prior + self.to_logits(hidden) + _SHARED_SCALE * shared_logits

    def fit(self, inputs: SuccessorInputs, successors: Tensor, visits: Tensor) -> None:
        """Train on the indices `successors` [M].

        `visits` [M] numbers the visits to a stage from 0. All samples of a visit have the same successor, so each
        visit is drawn equally often, whatever its duration.
        """
        sample_counts = visits.bincount()
        update_count = min(math.ceil(_EPOCH_COUNT * len(sample_counts) / _BATCH_SIZE), _MAX_UPDATE_COUNT)
        drawn_rows = torch.multinomial(1 / sample_counts[visits], update_count * _BATCH_SIZE, replacement=True)
        # Start from the prior, because weights copied from another run may belong to other stages.
        for parameter in (*self.to_logits.parameters(), *self.to_feature_weights.parameters()):
            nn.init.zeros_(parameter)
        self.history_mean[:] = inputs.history.mean(0)
        self.train().requires_grad_(True)
        optimizer = torch.optim.AdamW(self.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True)
        scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, update_count)
        for rows in drawn_rows.split(_BATCH_SIZE):
            logits = self(SuccessorInputs(*(field[rows] for field in inputs)))
            F.cross_entropy(logits, successors[rows]).backward()
            optimizer.step()
            optimizer.zero_grad()
            scheduler.step()
        self.eval().requires_grad_(False)
