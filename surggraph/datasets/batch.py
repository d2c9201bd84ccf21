"""The input of every network."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from surggraph.data.arrays import Array

type State = dict[str, Tensor]
"""A network's memory between calls. Each tensor is [B, ...]. A missing entry equals zeros: a new operation."""

INPUT_FIELDS = ("states", "state_mask", "tracks", "track_features", "frames", "frame_mask")


class Target(NamedTuple):
    """A head's training target. Both tensors start with the axes [B, rows, T]."""

    values: Tensor
    weight: Tensor
    """0 where the target is unknown, and otherwise the importance weight of the sample."""


@dataclass(frozen=True)
class Batch:
    """B sequences of T steps. Every tensor has its time on axis 2. An input that the task lacks is None."""

    states: Tensor | None = None
    """[B, input_labels, T]: states or scores, 0 where unknown."""
    state_mask: Tensor | None = None
    tracks: Tensor | None = None
    """[B, L, T, 7]: the box, score, class and identity of the object in each track slot."""
    track_features: Tensor | None = None
    """[B, L, T, P]: the patch features inside each box."""
    frames: Tensor | None = None
    """[B, 1, T, F]: frame features."""
    frame_mask: Tensor | None = None
    """[B, 1, T]"""

    targets: Mapping[str, Target] = field(default_factory=dict)
    """In training, the target of each head."""
    operation_index: Tensor | None = None
    """In training, [B]: the index of each sequence's operation in the dataset."""
    progress: float = 1.0
    """In training, the fraction of updates that are done."""

    @classmethod
    def from_arrays(cls, samples: Sequence[Mapping[str, Array]], device: torch.device | None = None) -> Batch:
        """Stack results of `EncodedRecording.get_window`."""
        return cls(**{name: tensor.to(device) for name, tensor in stack_padded(samples).items()})  # type: ignore[arg-type]

    @classmethod
    def concatenate(cls, batches: Sequence[Batch]) -> Batch:
        """Join training batches of equal shapes."""
        inputs = {name: torch.cat([batch.inputs[name] for batch in batches]) for name in batches[0].inputs}
        targets = {
            name: Target(*map(torch.cat, zip(*(batch.targets[name] for batch in batches), strict=True)))
            for name in batches[0].targets
        }
        operation_index = torch.cat([batch.operation_index for batch in batches if batch.operation_index is not None])
        return cls(targets=targets, operation_index=operation_index).replace_inputs(**inputs)

    @property
    def inputs(self) -> dict[str, Tensor]:
        """The input tensors that are present, by field name."""
        return {name: tensor for name in INPUT_FIELDS if (tensor := getattr(self, name)) is not None}

    @property
    def batch_size(self) -> int:
        return next(iter(self.inputs.values())).shape[0]

    @property
    def num_steps(self) -> int:
        return next(iter(self.inputs.values())).shape[2]

    def get_steps(self, start: int, stop: int) -> Batch:
        """Return the inputs of a range of steps."""
        return Batch().replace_inputs(**{name: x[:, :, start:stop] for name, x in self.inputs.items()})

    def replace_inputs(self, **tensors: Tensor | None) -> Batch:
        return replace(self, **tensors)  # type: ignore[arg-type]

    def map(self, function: Callable[[Tensor], Tensor]) -> Batch:
        """Apply `function` to every tensor."""
        targets = {name: Target(*map(function, target)) for name, target in self.targets.items()}
        batch = replace(self, targets=targets).replace_inputs(**{name: function(x) for name, x in self.inputs.items()})
        return batch if self.operation_index is None else replace(batch, operation_index=function(self.operation_index))

    def to(self, device: torch.device) -> Batch:
        return self.map(lambda tensor: tensor.to(device))


def stack_padded(samples: Sequence[Mapping[str, Array]]) -> dict[str, Tensor]:
    """Stack arrays by name. Missing arrays and missing rows of their first axis, such as track slots, are zeros."""
    stacked = {}
    for name, example in {name: array for sample in samples for name, array in sample.items()}.items():
        row_count = max(len(sample[name]) for sample in samples if name in sample)
        stacked[name] = np.zeros((len(samples), row_count, *example.shape[1:]), example.dtype)
        for rows, sample in zip(stacked[name], samples, strict=True):
            if name in sample:
                rows[: len(sample[name])] = sample[name]
    return {name: torch.from_numpy(array) for name, array in stacked.items()}
