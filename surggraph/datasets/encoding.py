"""Converts windows of a recording to the arrays of a `Batch`."""

from collections.abc import Iterator

import numpy as np
import torch

from surggraph.data.arrays import Array, Boxes
from surggraph.data.recording import Recording
from surggraph.datasets.batch import Batch
from surggraph.datasets.task import Task
from surggraph.datasets.track_slots import TrackSlotAllocator

CHUNK_SIZE = 64
"""The steps per forward pass over a whole recording. Chunks keep time linear and memory bounded."""


def slice_and_pad(array: Array, start: int, step_count: int) -> Array:
    """Return `step_count` rows from `start` on, with zeros past the end."""
    rows = array[start : start + step_count]
    if len(rows) == step_count:
        return rows
    return np.concatenate([rows, np.zeros((step_count - len(rows), *array.shape[1:]), array.dtype)])


class EncodedRecording:
    """The inputs of one recording for one task.

    A stream passes each step as a recording, with its `allocator` and the number of steps so far as `first_step`.
    """

    def __init__(
        self, task: Task, recording: Recording, allocator: TrackSlotAllocator | None = None, first_step: int = 0
    ) -> None:
        self.task, self.recording = task, recording
        self.states = task.apply_control(recording).states.select_columns(task.input_columns)
        self.boxes, self.slot_count = Boxes.create_empty(), 1
        self.slot, self._track_rows = np.zeros(0, int), np.zeros((0, 7), np.float32)
        if task.box_classes and recording.boxes:
            self._assign_slots(recording.boxes, allocator or TrackSlotAllocator(), first_step)
        if allocator:
            self.slot_count = max(1, allocator.slot_count)

    def _assign_slots(self, boxes: Boxes, allocator: TrackSlotAllocator, first_step: int) -> None:
        self.boxes = boxes = boxes[self.task.class_ids[boxes.concept] > 0]
        objects = list(zip(boxes.concept.tolist(), boxes.track.tolist(), strict=True))
        steps, first_rows = np.unique(boxes.step, return_index=True)
        assignments = []
        for step, start, stop in zip(steps.tolist(), first_rows, [*first_rows[1:], len(boxes)], strict=False):
            assignments += allocator.assign(first_step + step, objects[start:stop])
        self.slot, identity = np.array(assignments, int).reshape(-1, 2).T
        self.slot_count = max(1, allocator.slot_count)
        columns = [boxes.xywh, boxes.score, self.task.class_ids[boxes.concept], identity]
        self._track_rows = np.column_stack(columns).astype(np.float32)

    def __len__(self) -> int:
        return len(self.recording)

    def get_box_rows(self, start: int, step_count: int) -> slice:
        return slice(*self.boxes.step.searchsorted([start, start + step_count]))

    def scatter_to_slots(self, per_box: Array, start: int, step_count: int) -> Array:
        """Map one row per box to [L, T, ...]."""
        slots = np.zeros((self.slot_count, step_count, *per_box.shape[1:]), per_box.dtype)
        rows = self.get_box_rows(start, step_count)
        slots[self.slot[rows], self.boxes.step[rows] - start] = per_box[rows]
        return slots

    def get_window(self, start: int, step_count: int) -> dict[str, Array]:
        """Return the input fields of `Batch`, without the batch axis. Steps past the end are unknown."""
        task, arrays = self.task, {}
        if task.input_labels:
            arrays["states"] = slice_and_pad(self.states.values, start, step_count).T
            arrays["state_mask"] = slice_and_pad(self.states.known, start, step_count).T
        if task.box_classes:
            arrays["tracks"] = self.scatter_to_slots(self._track_rows, start, step_count)
        if task.box_feature_size:
            features = self.boxes.features
            if features is None:
                features = np.broadcast_to(np.float32(0), (len(self.boxes), task.box_feature_size))
            arrays["track_features"] = self.scatter_to_slots(features, start, step_count)
        if task.feature_shape:
            frames, mask = np.zeros((0, *task.feature_shape), np.float32), np.zeros(0, bool)
            if self.recording.features:
                window = self.recording.features[start : start + step_count]
                frames, mask = window.values, window.known
            arrays["frames"] = slice_and_pad(frames, 0, step_count)[None]
            arrays["frame_mask"] = slice_and_pad(mask, 0, step_count)[None]
        return arrays

    def iterate_chunks(self, device: torch.device | None = None, size: int = CHUNK_SIZE) -> Iterator[tuple[int, Batch]]:
        """Yield the first step and the batch of each chunk. An empty recording gives one unknown step."""
        for start in range(0, max(len(self), 1), size):
            step_count = max(1, min(size, len(self) - start))
            yield start, Batch.from_arrays([self.get_window(start, step_count)], device)
