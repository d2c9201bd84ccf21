"""The array types of a recording."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

NEVER = np.iinfo(np.int32).max
"""The time to an event that does not occur before the operation ends."""


@dataclass(frozen=True)
class MaskedArray:
    """Values with a boolean mask. Where `known` is false, the value is stored as 0 and has no meaning."""

    values: Array
    known: Array

    @classmethod
    def from_nan(cls, values: Array) -> MaskedArray:
        known = ~np.isnan(values)
        return cls(np.where(known, values, np.float32(0)), known)

    def to_nan(self) -> Array:
        return np.where(self.known, self.values, np.nan)

    def __getitem__(self, key: Any) -> MaskedArray:
        return MaskedArray(self.values[key], self.known[key])

    def select_columns(self, indices: Sequence[int] | Array) -> MaskedArray:
        """Select ascending `indices` from [T, N]. A contiguous range is returned as a view."""
        is_contiguous = len(indices) and indices[-1] - indices[0] == len(indices) - 1
        return self[:, slice(indices[0], indices[-1] + 1) if is_contiguous else indices]

    @property
    def on(self) -> Array:
        return self.values > 0.5

    @property
    def off(self) -> Array:
        return self.known & ~self.on

    def ahead(self, steps: int) -> MaskedArray:
        """Shift by `steps`, so that row t holds row t + steps. Rows past the end are unknown."""
        padding = [(0, min(steps, len(self.values)))] + [(0, 0)] * (self.values.ndim - 1)
        return MaskedArray(np.pad(self.values[steps:], padding), np.pad(self.known[steps:], padding))

    def forward_fill(self) -> Array:
        """Return the last known value at each step of [T, N], and 0 before the first."""
        last_known_step = np.maximum.accumulate(np.where(self.known, np.arange(len(self.known))[:, None], 0))
        return np.take_along_axis(self.values, last_known_step, 0)


@dataclass(frozen=True)
class Boxes:
    """One row per detection, sorted by step. `xywh` is the centre and size as fractions of the frame."""

    step: Array
    concept: Array  # indices into `graph.names`
    track: Array
    xywh: Array
    score: Array
    features: Array | None = None

    @classmethod
    def create_empty(cls) -> Boxes:
        empty = np.zeros(0, int)
        return cls(empty, empty, empty, np.zeros((0, 4), np.float32), np.zeros(0, np.float32))

    @classmethod
    def concatenate(cls, tables: Sequence[Boxes]) -> Boxes:
        """Join the rows of `tables`. Features are kept only if every table has them."""
        columns = {}
        for field in fields(cls):
            arrays = [getattr(table, field.name) for table in tables]
            if all(array is not None for array in arrays):
                columns[field.name] = np.concatenate(arrays)
        return cls(**columns)

    def __len__(self) -> int:
        return len(self.step)

    def __getitem__(self, rows: Any) -> Boxes:
        return Boxes(**{name: column[rows] for name, column in vars(self).items() if column is not None})

    @property
    def object_id(self) -> Array:
        """A number from 0 for each pair of concept and track."""
        return np.unique(self.track * (self.concept.max(initial=0) + 1) + self.concept, return_inverse=True)[1]

    def look_up_track(self, offsets: Array) -> MaskedArray:
        """Return [rows, offsets, 4]: the box of each row's track at its step plus each of `offsets`."""
        key_stride = self.step.max(initial=0) + np.abs(offsets).max(initial=0) + 1
        keys = self.object_id * key_stride + self.step
        order = np.argsort(keys)
        expected_keys = keys[:, None] + offsets
        matches = order[np.searchsorted(keys[order], expected_keys).clip(max=len(self) - 1)]
        known = (keys[matches] == expected_keys)[..., None].repeat(4, -1)
        return MaskedArray(self.xywh[matches] * known, known)

    def pair_by_step(self, other: Boxes) -> tuple[Array, Array]:
        """Return the rows of `self` and of `other` for all pairs of boxes at the same step."""
        starts, stops = (np.searchsorted(other.step, self.step, side) for side in ("left", "right"))
        rows = np.repeat(np.arange(len(self)), stops - starts)
        rank_in_step = np.arange(len(rows)) - np.searchsorted(rows, rows)
        return rows, starts[rows] + rank_in_step

    def look_up_nearest_track(self, target: Boxes, offsets: Array) -> MaskedArray:
        """Like `look_up_track`, but follow the nearest box of the same concept in `target`, whose tracks may differ."""
        if target is self:
            return self.look_up_track(offsets)
        rows, target_rows = self.pair_by_step(target)
        is_same_concept = self.concept[rows] == target.concept[target_rows]
        rows, target_rows = rows[is_same_concept], target_rows[is_same_concept]
        by_distance = np.argsort(np.abs(self.xywh[rows] - target.xywh[target_rows]).sum(1), kind="stable")
        matched_rows, nearest = np.unique(rows[by_distance], return_index=True)
        matches = target.look_up_track(offsets)[target_rows[by_distance[nearest]]]
        shape = (len(self), len(offsets), 4)
        values, known = np.zeros(shape, np.float32), np.zeros(shape, bool)
        values[matched_rows], known[matched_rows] = matches.values, matches.known
        return MaskedArray(values, known)


def check_overlap(first: Array, second: Array) -> Array:
    """Return whether the boxes [..., 4] intersect or touch."""
    return (2 * np.abs(first[..., :2] - second[..., :2]) <= first[..., 2:] + second[..., 2:]).all(-1)


@dataclass(frozen=True)
class Features:
    """Frame features. Step t has `rows[index[t]]`, or none where the index is -1. `rows` may be memory-mapped."""

    rows: Array
    index: Array

    def __getitem__(self, steps: slice | Array) -> MaskedArray:
        index = self.index[steps]
        values = np.zeros((len(index), *self.rows.shape[1:]), np.float32)
        values[index >= 0] = self.rows[index[index >= 0]]
        return MaskedArray(values, index >= 0)


def compute_time_to_onset(states: MaskedArray, is_complete: bool) -> MaskedArray:
    """Return, for states [T, N], the number of steps until each label next turns on.

    If `is_complete`, the last step ends the operation, and a label that has not started by then gets `NEVER`.
    Where a gap or the end of an incomplete recording censors the time, `known` is false, and the value is the number
    of steps that are known to pass without an onset.
    """
    step_count = len(states.known)
    steps = np.arange(step_count, dtype=np.int32)[:, None]
    is_onset = np.zeros((step_count + 1, states.known.shape[1]), bool)
    is_onset[1:-1] = states.on[1:] & states.off[:-1]
    stop_step = np.full(states.known.shape, step_count, np.int32)
    stop_step[:-1] = np.where(is_onset[1:-1] | ~states.known[1:], steps[1:], step_count)
    stop_step = np.minimum.accumulate(stop_step[::-1])[::-1]
    is_observed = np.take_along_axis(is_onset, stop_step, 0)
    time_to_onset = stop_step - steps - ~is_observed
    if is_complete:
        time_to_onset[stop_step == step_count] = NEVER
        is_observed |= stop_step == step_count
    return MaskedArray(np.where(states.known, time_to_onset, 0), is_observed & states.known)
