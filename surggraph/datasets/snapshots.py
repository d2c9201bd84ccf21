"""Training samples of one step each, for models whose output is a function of their parameter-free memory."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import batched

import numpy as np
import torch

from surggraph.data.pairing import LabeledRecording
from surggraph.datasets.batch import Batch, State, Target
from surggraph.datasets.sequences import SequenceDataset, StateUpdate, TargetBuilder
from surggraph.datasets.task import Task

_MAX_SAMPLE_COUNT = 16_000
_MAX_LABEL_SAMPLES = 2_000_000
_MAX_SAMPLES_PER_OPERATION = 400
_MIN_STRIDE_S = 3
_OPERATIONS_PER_PASS = 64


class SnapshotDataset(SequenceDataset):
    """Holds evenly spaced steps of all operations in memory, so that its cost does not grow with their rate.

    Attributes:
        batch: all samples. Each operation has the same total weight.
        state: the memory before each of them.
    """

    def __init__(
        self,
        task: Task,
        recordings: Sequence[LabeledRecording],
        target_builders: Mapping[str, TargetBuilder],
        update_state: StateUpdate,
    ) -> None:
        super().__init__(task, recordings, target_builders, window_size=1)
        lengths = np.array([len(operation) for operation in self.operations])
        max_count = min(_MAX_SAMPLE_COUNT, _MAX_LABEL_SAMPLES // len(task.nodes))
        self.stride = int(max(lengths.sum() // max_count, lengths.max(initial=0) // _MAX_SAMPLES_PER_OPERATION)) + 1
        self.stride = max(self.stride, int(_MIN_STRIDE_S * task.rate_hz))
        samples: list[tuple[Batch, State]] = []
        for indices in batched(lengths.argsort().tolist(), _OPERATIONS_PER_PASS, strict=False):
            samples += self._take_snapshots(indices, update_state)
        if samples:
            self.batch = Batch.concatenate([batch for batch, _ in samples])
            self.state = {name: torch.cat([state[name] for _, state in samples]) for name in samples[0][1]}

    def _take_snapshots(self, indices: Sequence[int], update_state: StateUpdate) -> Iterator[tuple[Batch, State]]:
        """Advance the memory of the operations `indices` together, and yield the samples of each."""
        operations, stride = [self.operations[index] for index in indices], self.stride
        max_length = max(map(len, operations))
        inputs = Batch.from_arrays([operation.inputs.get_window(0, max_length) for operation in operations])
        state = {name: torch.zeros_like(x) for name, x in update_state(inputs.get_steps(0, 1), {}).items()}
        states = [state]
        for start in range(0, max_length - stride, stride):
            states.append(update_state(inputs.get_steps(start, start + stride), states[-1]))
        for row, (index, operation) in enumerate(zip(indices, operations, strict=True)):
            steps = np.flatnonzero(operation.target_mask[::stride]) * stride
            weight = np.float32(self.target_step_count / len(self.operations) / max(1, len(steps)) / stride)
            targets = {}
            for name, all_targets in operation.targets.items():
                target = all_targets[0 : len(operation)][steps]
                arrays = target.values.astype(np.float32), weight * target.known
                targets[name] = Target(*(torch.from_numpy(array)[:, :, None] for array in arrays))
            batch = inputs.map(lambda x, row=row, steps=steps: x[row, :, steps].transpose(0, 1)[:, :, None])  # type: ignore[misc]
            batch = replace(batch, targets=targets, operation_index=torch.full((len(steps),), index))
            indices_in_states = (steps // stride).tolist()
            yield batch, {name: torch.stack([s[name][row] for s in states])[indices_in_states] for name in state}

    @property
    def samples_per_epoch(self) -> int:
        return self.batch.batch_size

    def select(self, rows: torch.Tensor) -> tuple[Batch, State]:
        return self.batch.map(lambda x: x[rows]), {name: x[rows] for name, x in self.state.items()}

    def iterate_batches(
        self, update_state: StateUpdate, sample_count: int, batch_size: int, rng: np.random.Generator, **_: object
    ) -> Iterator[tuple[Batch, State]]:
        rows = np.resize(rng.permutation(self.samples_per_epoch), sample_count)
        return map(self.select, torch.from_numpy(rows).split(batch_size))
