"""What one file says about one operation, at the file's own times. Every reader returns these types."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from surggraph.data.arrays import Array, Boxes
from surggraph.data.resampling import find_latest_samples, find_new_samples, get_tolerance_s, infer_rate

_DATA_SET_TITLES = (
    "Cataract-101 Cholec80 Cholec80-CVS CholecT45 CholecT50 CholecTrack20 Endoscapes M2CAI16 MultiBypass140 OphNet "
    "PitVis PSI-AVA SAR-RARP50 SOCAL SOSpine"
)
PUBLIC_DATA_SETS = {title.lower(): title for title in _DATA_SET_TITLES.split()}
_MIN_SAMPLES_FOR_RATE = 9


@dataclass(frozen=True, kw_only=True)
class Coverage:
    """The labels and times that a source describes. Everything outside them is unknown.

    A reader computes it before any label is ignored, so an operation's length does not depend on the labels kept.
    """

    operation: str
    labels: tuple[str, ...]
    start_s: float
    last_s: float
    """The latest time that is covered."""
    rate_hz: float | None
    """The sampling rate, or None for intervals and for too few or irregular samples."""
    is_exhaustive: bool = False
    """Whether the source lists all occurrences, so that elsewhere in the operation a label is off or absent."""
    annotated_range_s: tuple[float, float] = (-np.inf, np.inf)
    """The times to which `is_exhaustive` is limited: one part of a recording, for example."""
    is_complete: bool = True
    """Whether `last_s` is the end of the operation."""

    @classmethod
    def from_samples(
        cls, operation: str, labels: tuple[str, ...], times_s: Array, rate_hz: float | None = None, **flags: Any
    ) -> Self:
        """Return the coverage of samples at the ascending `times_s`. Without `rate_hz`, the rate is inferred."""
        if rate_hz is None and len(times_s) >= _MIN_SAMPLES_FOR_RATE:
            rate_hz = infer_rate(np.diff(times_s))
        start_s, last_s = float(times_s.min(initial=np.inf)), float(times_s.max(initial=-np.inf))
        return cls(operation=operation, labels=labels, start_s=start_s, last_s=last_s, rate_hz=rate_hz, **flags)

    def mask_annotated(self, times_s: Array) -> Array:
        start_s, stop_s = self.annotated_range_s
        return (times_s >= start_s) & (times_s <= stop_s)


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """Where data came from, and what was not used."""

    paths: tuple[str, ...]
    formats: tuple[str, ...] = ("table",)
    """Reader names. They select the graph's per-source aliases."""
    format_titles: tuple[str, ...] = ()
    """The formats that were recognised, as users know them."""
    assumptions: tuple[str, ...] = ()
    """What the files do not state, and how it was decided. The sentences name no file, so operations share them."""
    unmatched_labels: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    """Files, columns and rows that were not used, for the summary."""
    frames_fps: float | None = None
    """The frame rate that was assumed, if the source counts frames."""
    video: Any = None
    """The `vision.VideoProvenance` of features or detections that were computed from a video."""

    def merge(self, other: Provenance) -> Provenance:
        merged: dict[str, Any] = {name: getattr(self, name) or getattr(other, name) for name in ("frames_fps", "video")}
        for name in ("paths", "formats", "format_titles", "assumptions", "unmatched_labels", "notes"):
            merged[name] = tuple(dict.fromkeys(getattr(self, name) + getattr(other, name)))
        return Provenance(**merged)

    def add_notes(self, *notes: str) -> Provenance:
        return replace(self, notes=self.notes + notes)

    def add_assumptions(self, *assumptions: str) -> Provenance:
        return replace(self, assumptions=self.assumptions + assumptions)


@dataclass(frozen=True, kw_only=True, eq=False)
class SourceData:
    coverage: Coverage
    provenance: Provenance
    times_s: Array
    label_locations: Mapping[str, str] = field(default_factory=dict)
    """The file and line where each label first appears."""
    label_kinds: Mapping[str, str] = field(default_factory=dict)
    """The kind of each label, such as 'phase', where the file gives one."""
    optional_labels: tuple[str, ...] = ()
    """Labels that count only if the graph has them: reserved column names, and classes that never occur."""

    @property
    def path(self) -> str:
        return self.provenance.paths[0]

    @property
    def labels(self) -> tuple[str, ...]:
        return self.coverage.labels

    def rename_labels(self, new_names: Mapping[str, str]) -> Self:
        """Rename the labels, merge those that get the same name, and drop those that `new_names` lacks."""
        labels = tuple(dict.fromkeys(new_names[name] for name in self.labels if name in new_names))
        index = {name: position for position, name in enumerate(labels)}
        new_indices = np.array([index[new_names[name]] if name in new_names else -1 for name in self.labels], int)
        changes = self._remap_labels(new_indices)
        return replace(self, coverage=replace(self.coverage, labels=labels), **changes)

    def _remap_labels(self, new_indices: Array) -> dict[str, Any]:
        return {}

    def shift(self, offset_s: float, duration_s: float = np.inf) -> Self:
        """Move the source to a clock on which it starts at `offset_s`. It is unknown before, and past `duration_s`."""
        start_s, stop_s = np.clip(self.coverage.annotated_range_s, 0, duration_s) + offset_s
        coverage = replace(
            self.coverage,
            start_s=max(0, self.coverage.start_s + offset_s),
            last_s=self.coverage.last_s + offset_s,
            annotated_range_s=(float(start_s), float(stop_s)),
        )
        return replace(self, coverage=coverage, times_s=self.times_s + offset_s)


@dataclass(frozen=True, kw_only=True, eq=False)
class StateSource(SourceData):
    values: Array  # [times, labels], NaN where unknown

    @classmethod
    def from_columns(
        cls, operation: str, path: str, times_s: Array, rate_hz: float, kinds: Mapping[str, Mapping[str, Array]]
    ) -> Self:
        """Create a source from one array [times] per label, grouped by kind. `times_s` may be in any order."""
        order = np.argsort(times_s)
        columns = {label: column for kind_columns in kinds.values() for label, column in kind_columns.items()}
        return cls(
            coverage=Coverage.from_samples(operation, tuple(columns), times_s[order], rate_hz),
            provenance=Provenance(paths=(path,)),
            label_kinds={label: kind for kind, kind_columns in kinds.items() for label in kind_columns},
            times_s=times_s[order],
            values=np.stack(list(columns.values()), 1, dtype=np.float32)[order],
        )

    def _remap_labels(self, new_indices: Array) -> dict[str, Any]:
        return {"values": merge_columns(self.values, new_indices)}

    def sample(self, times_s: Array, rate_hz: float) -> Array:
        """Return [steps, labels], NaN where unknown. A sample holds until the next one is due."""
        samples = find_latest_samples(self.times_s, times_s, min(rate_hz, self.coverage.rate_hz or rate_hz))
        if np.array_equal(samples, np.arange(len(self.times_s))):
            return self.values
        values = np.full((len(times_s), len(self.labels)), np.nan, np.float32)
        values[samples >= 0] = self.values[samples[samples >= 0]]
        return values


def merge_columns(values: Array, new_indices: Array) -> Array:
    """Move column i of `values` to `new_indices[i]`, or drop it at -1. Merged columns take their maximum."""
    if np.array_equal(new_indices, np.arange(values.shape[1])):
        return values
    indices, first_columns = np.unique(new_indices, return_index=True)
    merged = values.take(first_columns[indices >= 0], 1)
    for column in np.setdiff1d(np.flatnonzero(new_indices >= 0), first_columns):
        merged[:, new_indices[column]] = np.fmax(merged[:, new_indices[column]], values[:, column])
    return merged


@dataclass(frozen=True, kw_only=True, eq=False)
class IntervalSource(SourceData):
    """`times_s` are the start times. An interval excludes its end, which is infinite if it ends with the operation."""

    ends_s: Array
    label_index: Array

    def shift(self, offset_s: float, duration_s: float = np.inf) -> Self:
        ends_s = np.where(np.isinf(self.ends_s), duration_s, self.ends_s)
        return replace(super().shift(offset_s, duration_s), ends_s=ends_s + offset_s)

    def _remap_labels(self, new_indices: Array) -> dict[str, Any]:
        label_index = new_indices[self.label_index]
        is_kept = label_index >= 0
        return {"label_index": label_index[is_kept], "times_s": self.times_s[is_kept], "ends_s": self.ends_s[is_kept]}

    def find_step_ranges(self, times_s: Array, rate_hz: float) -> tuple[Array, Array, Array]:
        """Return each interval's first step and stop step, and whether it lies between two steps.

        Such an interval gets the next step, so that it is not lost and no forecast sees it early.
        """
        starts, stops = np.searchsorted(times_s + get_tolerance_s(rate_hz), [self.times_s, self.ends_s])
        is_inside = (self.ends_s > times_s.min(initial=np.inf) - 1 / rate_hz) & (
            self.times_s < times_s.max(initial=-np.inf) + 1 / rate_hz
        )
        is_short = (starts == stops) & is_inside
        starts[is_short] = starts[is_short].clip(max=len(times_s) - 1)
        stops[is_short] = starts[is_short] + 1
        return starts, stops, is_short

    def sample(self, times_s: Array, rate_hz: float) -> Array:
        """Return [steps, labels]: 1 inside the intervals, and NaN elsewhere."""
        values = np.full((len(times_s), len(self.labels)), np.nan, np.float32)
        starts, stops, _ = self.find_step_ranges(times_s, rate_hz)
        covered_until = np.zeros(len(self.labels), int)  # keeps the time linear when intervals overlap
        for row in np.argsort(starts):
            label = self.label_index[row]
            values[max(starts[row], covered_until[label]) : stops[row], label] = 1
            covered_until[label] = max(covered_until[label], stops[row])
        return values


@dataclass(frozen=True, kw_only=True, eq=False)
class BoxSource(SourceData):
    """`times_s` are the frames that the source lists, with or without boxes."""

    boxes: Boxes  # `step` indexes `times_s`, and `concept` indexes `labels`

    def _remap_labels(self, new_indices: Array) -> dict[str, Any]:
        boxes = replace(self.boxes, concept=new_indices[self.boxes.concept])
        return {"boxes": boxes[boxes.concept >= 0]}

    def sample(self, times_s: Array, rate_hz: float) -> tuple[Boxes, Array]:
        """Return the boxes with `step` as an index into `times_s`, and a mask of the steps with a listed frame."""
        samples = find_new_samples(self.times_s, times_s, max(rate_hz, self.coverage.rate_hz or 0))
        step_of_sample = np.full(len(self.times_s), -1)
        step_of_sample[samples[samples >= 0]] = np.flatnonzero(samples >= 0)
        boxes = replace(self.boxes, step=step_of_sample[self.boxes.step])
        return boxes[boxes.step >= 0], samples >= 0


@dataclass(frozen=True, kw_only=True, eq=False)
class FeatureSource(SourceData):
    rows: Array  # may be memory-mapped
    row_index: Array  # the row of each of `times_s`
