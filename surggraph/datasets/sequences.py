"""Training samples: windows of operations, with their targets and the memory of the steps before them."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import batched
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch.utils.data import Dataset

from surggraph.data.arrays import Array, MaskedArray
from surggraph.data.pairing import LabeledRecording
from surggraph.data.recording import Recording
from surggraph.datasets.batch import Batch, State, Target, stack_padded
from surggraph.datasets.encoding import EncodedRecording, slice_and_pad
from surggraph.datasets.task import Task

_STATIC_WINDOW_PROBABILITY = 0.15
_BATCHES_IN_MEMORY = 2000
_MAX_UPDATE_STEPS = 512
_SCAN_CHUNK_SIZE = 4096


class Targets(Protocol):
    """A head's targets for one operation, such as a `MaskedArray`. A slice of steps gives [steps, rows, ...]."""

    def __getitem__(self, steps: slice, /) -> MaskedArray: ...


type TargetBuilder = Callable[[EncodedRecording, Recording], Targets]
type StateUpdate = Callable[[Batch, State], State]


class Window(NamedTuple):
    operation: int
    start: int
    weight: float = 1.0
    """Corrects for the probability with which the window was sampled."""
    state: Mapping[str, Array] = {}


class Operation:
    """One operation's encoded inputs, labels and targets."""

    def __init__(self, task: Task, recording: LabeledRecording, target_builders: Mapping[str, TargetBuilder]) -> None:
        self.inputs, self.labels = EncodedRecording(task, recording.inputs), recording.labels
        self.observed_mask = recording.inputs.observed_mask
        self.targets = {name: build(self.inputs, self.labels) for name, build in target_builders.items()}
        self.target_mask = np.zeros(len(self), bool)
        for start in range(0, len(self), _SCAN_CHUNK_SIZE):
            steps = slice(start, min(start + _SCAN_CHUNK_SIZE, len(self)))
            for targets in self.targets.values():
                known = targets[steps].known
                self.target_mask[steps] |= known.reshape(len(known), -1).any(1) & self.observed_mask[steps]

    def __len__(self) -> int:
        return len(self.inputs)

    def find_changes(self) -> Array:
        """Return [T]: the steps at which a label or an input differs from the previous step."""
        if self.inputs.boxes or self.inputs.recording.features:
            return np.ones(len(self), bool)
        is_change = np.zeros(len(self), bool)
        for is_on in (self.labels.states.on, self.inputs.states.on):
            is_change[1:] |= (is_on[1:] != is_on[:-1]).any(1)
        return is_change


class SequenceDataset(Dataset[tuple[Batch, State]]):
    """Maps a `Window` to a batch of one, with a target at every step, and the network's state at its start.

    Args:
        recordings: operations without any target are left out.
        target_builders: for each head, the function that computes its targets from the inputs and the labels.
        window_size: the steps in a window.
    """

    def __init__(
        self,
        task: Task,
        recordings: Sequence[LabeledRecording],
        target_builders: Mapping[str, TargetBuilder],
        window_size: int,
    ) -> None:
        self.task, self.window_size = task, window_size
        operations = {recording: Operation(task, recording, target_builders) for recording in dict.fromkeys(recordings)}
        self.operations = [operations[r] for r in recordings if operations[r].target_mask.any()]
        self._target_counts = [np.r_[0, operation.target_mask.cumsum()] for operation in self.operations]
        self._change_counts = [np.r_[0, operation.find_changes().cumsum()] for operation in self.operations]

    @property
    def target_step_count(self) -> int:
        return sum(int(counts[-1]) for counts in self._target_counts)

    @property
    def samples_per_epoch(self) -> int:
        """In an epoch, each window is drawn with a probability equal to its priority."""
        return math.ceil(self.list_windows()[1].sum())

    def iterate_batches(
        self,
        update_state: StateUpdate,
        sample_count: int,
        batch_size: int,
        rng: np.random.Generator,
        *,
        favor_rare_labels: bool = False,
        shard: tuple[int, int] = (0, 1),
    ) -> Iterator[tuple[Batch, State]]:
        """Yield random training batches. `shard` is (rank, process count), and selects one process's part of each."""
        windows = self.sample_windows(sample_count, rng, favor_rare_labels)[shard[0] :: shard[1]]
        batch_size //= shard[1]
        for pool in batched(windows, _BATCHES_IN_MEMORY * batch_size, strict=False):
            yield from map(self.collate, batched(self.attach_states(pool, update_state), batch_size, strict=True))

    def __getitem__(self, window: Window) -> tuple[Batch, State]:
        return self.collate([window])

    def collate(self, windows: Sequence[Window]) -> tuple[Batch, State]:
        size, operations = self.window_size, [self.operations[window.operation] for window in windows]
        inputs, targets = [], {}
        for operation, window in zip(operations, windows, strict=True):
            inputs.append(operation.inputs.get_window(window.start, size))
        for name in operations[0].targets:
            arrays = [self._get_target(window, name) for window in windows]
            targets[name] = Target(**stack_padded(arrays))
        operation_index = torch.tensor([window.operation for window in windows])
        batch = replace(Batch.from_arrays(inputs), targets=targets, operation_index=operation_index)
        return batch, stack_padded([window.state for window in windows])

    def _get_target(self, window: Window, name: str) -> dict[str, Array]:
        operation = self.operations[window.operation]
        steps = slice(window.start, min(window.start + self.window_size, len(operation)))
        target = operation.targets[name][steps]
        step_weight = np.float32(window.weight) * operation.observed_mask[steps]
        weight = target.known * step_weight.reshape(-1, *[1] * (target.known.ndim - 1))
        arrays = {"values": target.values.astype(np.float32, copy=False), "weight": weight}
        return {key: slice_and_pad(array, 0, self.window_size).swapaxes(0, 1) for key, array in arrays.items()}

    def list_windows(self, rng: np.random.Generator | None = None) -> tuple[list[Window], Array]:
        """Tile the operations with windows that have a target, at random offsets if there is an `rng`.

        Returns the windows and their priorities. Most windows of an operation only repeat its last change, so those
        in which nothing changes up to the longest horizon have a low one.
        """
        size, windows, priorities = self.window_size, [], []
        lookahead = size + max(self.task.event_steps, default=0)
        for index, operation in enumerate(self.operations):
            offset = int(rng.integers(size)) if rng and len(operation) > 2 * size else 0
            starts = np.arange(offset, len(operation), size)
            starts = np.r_[0, starts] if offset > size // 2 else starts
            targets, changes = self._target_counts[index], self._change_counts[index]
            starts = starts[targets[(starts + size).clip(max=len(operation))] > targets[starts]]
            has_change = changes[(starts + lookahead).clip(max=len(operation))] > changes[starts]
            windows += [Window(index, start) for start in starts.tolist()]
            priorities.append(np.where(has_change, 1, _STATIC_WINDOW_PROBABILITY))
        return windows, np.concatenate(priorities)

    def sample_windows(self, count: int, rng: np.random.Generator, favor_rare_labels: bool = False) -> list[Window]:
        """Draw `count` windows in random order, by priority, with weights that keep the loss unbiased.

        With `favor_rare_labels`, draw by 1 / √prevalence of each window's rarest label instead, without correction.
        """
        windows, priorities = self.list_windows(rng)
        if not windows:
            windows, priorities = self.list_windows()
        if favor_rare_labels:
            priorities = self._compute_rarities(windows)
        weights = np.ones(len(windows)) if favor_rare_labels else priorities.mean() / priorities
        # Systematic sampling draws each window as evenly as its priority allows.
        order = rng.permutation(len(windows))
        cumulative = priorities[order].cumsum()
        drawn = order[cumulative.searchsorted((rng.random() + np.arange(count)) / count * cumulative[-1])]
        return [windows[index]._replace(weight=weights[index]) for index in rng.permutation(drawn).tolist()]

    def _compute_rarities(self, windows: Sequence[Window]) -> Array:
        is_on = [operation.labels.states.on for operation in self.operations]
        prevalence = (np.sum([on.sum(0) for on in is_on], 0) + 0.5) / sum(map(len, is_on))
        lookahead = self.window_size + max(self.task.event_steps, default=0)
        rarest = [prevalence[is_on[w.operation][w.start : w.start + lookahead].any(0)].min(initial=1) for w in windows]
        return np.array(rarest) ** -0.5

    def attach_states(self, windows: Sequence[Window], update_state: StateUpdate) -> list[Window]:
        """Return `windows` with the network's memory at their starts, from one pass over each operation."""
        pending_starts = defaultdict(list)  # For each operation, in descending order.
        for operation, start in sorted({window[:2] for window in windows}, reverse=True):
            pending_starts[operation].append(start)
        states, cursors = {}, [Window(operation, 0) for operation in pending_starts]
        while cursors:
            # An update costs mostly its call, so operations whose inputs have the same shape share one.
            by_shape = defaultdict(list)
            for cursor in cursors:
                starts = pending_starts[cursor.operation]
                if cursor.start == starts[-1]:
                    states[cursor.operation, starts.pop()] = cursor.state
                if starts:
                    step_count = min(starts[-1] - cursor.start, _MAX_UPDATE_STEPS)
                    by_shape[step_count, self.operations[cursor.operation].inputs.slot_count].append(cursor)
            cursors = []
            for (step_count, _), group in by_shape.items():
                for part in batched(group, _MAX_UPDATE_STEPS // step_count, strict=False):
                    cursors += self._advance_windows(part, step_count, update_state)
        return [window._replace(state=states[window[:2]]) for window in windows]

    def _advance_windows(self, windows: Sequence[Window], step_count: int, update_state: StateUpdate) -> list[Window]:
        """Return `windows` moved forward by `step_count`, with the memory at their new starts."""
        inputs = [self.operations[window.operation].inputs.get_window(window.start, step_count) for window in windows]
        state = update_state(Batch.from_arrays(inputs), stack_padded([window.state for window in windows]))
        arrays = {name: tensor.numpy() for name, tensor in state.items()}
        return [
            Window(window.operation, window.start + step_count, state={k: v[row].copy() for k, v in arrays.items()})
            for row, window in enumerate(windows)
        ]
