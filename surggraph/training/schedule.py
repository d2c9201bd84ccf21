"""The length of training, the learning rate and weight decay over it, and early stopping."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from surggraph.datasets import SequenceDataset
from surggraph.settings import TrainingConfig
from surggraph.training.checkpoints import EpochMetrics

_TARGET_EPOCH_COUNT = 5


@dataclass(frozen=True)
class Schedule:
    config: TrainingConfig
    batch_size: int
    epoch_count: int
    updates_per_epoch: int
    last_epoch: int | None = None
    """If set, training stops after this epoch, part of the way through the schedule."""

    @classmethod
    def from_dataset(cls, dataset: SequenceDataset, config: TrainingConfig, process_count: int) -> Schedule:
        window_count = dataset.samples_per_epoch
        batch_size = math.ceil(min(config.batch, max(2, window_count // 4)) / process_count) * process_count
        updates_per_epoch = math.ceil(window_count / batch_size)
        # Rare onsets are learned only after several epochs, so a large dataset gets up to twice the updates.
        update_count = min(max(config.updates, _TARGET_EPOCH_COUNT * updates_per_epoch), 2 * config.updates)
        epoch_count = config.epochs or min(max(round(update_count / updates_per_epoch), 1), config.max_epochs)
        if config.epochs is None and epoch_count > 1:
            updates_per_epoch = min(updates_per_epoch, math.ceil(2 * config.updates / epoch_count))
        return cls(config, batch_size, epoch_count, updates_per_epoch)

    def halve(self) -> Schedule:
        """Return a whole schedule with half of the updates."""
        epoch_count = math.ceil(self.epoch_count / 2)
        return replace(self, epoch_count=epoch_count, updates_per_epoch=math.ceil(self.update_count / 2 / epoch_count))

    @property
    def update_count(self) -> int:
        return self.epoch_count * self.updates_per_epoch

    def get_learning_rate_factor(self, update: int) -> float:
        """`update` counts from 0."""
        progress, warmup = (update + 0.5) / self.update_count, self.config.warmup
        if progress < warmup:
            return progress / warmup
        return (1 - progress) / (1 - warmup) if self.config.decay else 1.0

    def get_weight_decay(self, update: int) -> float:
        """The default decays over the first half of training, so that validation selects the amount that is right."""
        if self.config.weight_decay is not None:
            return self.config.weight_decay
        progress = (update + 1) / self.update_count
        return min(150 / self.updates_per_epoch, 4) * max(0, 1 - 2 * progress) ** 2 + 0.05

    def get_averaging_weight(self, averaged_count: int) -> float:
        """Return the weight of the newest parameters. Early on it is larger, so that the initial ones are forgotten."""
        return 1 / max(1, min((averaged_count + 1) / 4, self.config.averaging * self.update_count))

    def count_epochs_since_best(self, history: Sequence[EpochMetrics]) -> int:
        losses = [epoch.get("validation", 0) for epoch in reversed(history)]
        limit = min(losses) + self.config.tolerance * abs(min(losses))
        return next(age for age, loss in enumerate(losses) if loss <= limit)

    def is_finished(self, history: Sequence[EpochMetrics]) -> bool:
        """There is no early stopping in the first half, where the weight decay may be what limits the fit."""
        if self.last_epoch is not None:
            return len(history) >= self.last_epoch
        if len(history) <= self.epoch_count / 2:
            return False
        has_stalled = self.count_epochs_since_best(history) >= max(self.config.patience * self.epoch_count, 3)
        return has_stalled or len(history) >= self.epoch_count
