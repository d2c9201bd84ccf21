"""One operation over time, aligned to a graph."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from surggraph.data.arrays import Array, Boxes, Features, MaskedArray
from surggraph.data.derive import get_label_deriver
from surggraph.data.operation_names import get_operation_key
from surggraph.data.rules import find_violations
from surggraph.data.sources import BoxSource, Coverage, FeatureSource, Provenance, SourceData, StateSource
from surggraph.errors import InputError
from surggraph.graph import KnowledgeGraph

_CHUNK_CELLS = 2_000_000  # bounds the temporary arrays of label derivation


@dataclass(frozen=True, eq=False)
class StatedLabels:
    """The states that sources give, before other labels are derived from them."""

    names: tuple[str, ...]
    values: Array  # [T, names], NaN where unknown
    interval_labels: tuple[str, ...] = ()
    """The labels of the interval tables. Those that `names` lacks are off wherever `interval_mask` is true."""
    interval_mask: Array | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Recording:
    """An operation's labels or scores, boxes and frame features at T regular steps. `read` creates recordings."""

    name: str
    graph: KnowledgeGraph
    rate_hz: float
    times_s: Array
    provenance: Provenance
    stated: StatedLabels | None = None
    boxes: Boxes | None = None
    """At most one box per step, concept and track."""
    box_classes: tuple[str, ...] = ()
    box_mask: Array = field(default_factory=lambda: np.zeros((0, 0), bool))
    """[T, box_classes]: where a missing box means that the object is absent, as opposed to unannotated."""
    features: Features | None = None
    is_complete: bool = True
    """Whether the last step is the end of the operation."""
    source_rate_hz: float | None = None
    """The rate at which the sources were sampled, if they have one."""
    initial_latch: Array | None = None
    """In a live stream, the values [graph.latch] that the latched labels reached before the first step."""

    def __len__(self) -> int:
        return len(self.times_s)

    def __repr__(self) -> str:
        return f"Recording({self.name!r}, {len(self)} steps at {self.rate_hz:g} Hz, {' + '.join(self.modalities)})"

    @property
    def source_path(self) -> str:
        """The first source, for error messages."""
        return self.provenance.paths[0]

    def is_of(self, other: Recording) -> bool:
        """Return whether both recordings are named after the same operation."""
        return get_operation_key(self.name) == get_operation_key(other.name)

    @property
    def modalities(self) -> tuple[str, ...]:
        """Which of 'states', 'boxes' and 'features' the sources gave."""
        content = {"states": self.stated, "boxes": self.boxes, "features": self.features}
        return tuple(name for name, value in content.items() if value is not None)

    @cached_property
    def given(self) -> tuple[str, ...]:
        """The labels that the sources give states for, in graph order. All others are derived or unknown."""
        return self.graph.sort_labels(self.stated.names + self.stated.interval_labels) if self.stated else ()

    @cached_property
    def states(self) -> MaskedArray:
        """[T, N] over `graph.names`, with derived and latched labels."""
        return self._derived[0]

    @cached_property
    def unlatched_states(self) -> MaskedArray:
        """[T, graph.latch]: the latched labels as they were observed at each step."""
        return self._derived[1]

    @cached_property
    def _derived(self) -> tuple[MaskedArray, MaskedArray]:
        graph, latch_columns = self.graph, self.graph.get_indices(self.graph.latch)
        shape = (len(self), len(graph.names))
        if self.stated is None and self.boxes is None and self.initial_latch is None:
            unknown = MaskedArray(np.broadcast_to(np.float32(0), shape), np.broadcast_to(False, shape))
            return unknown, unknown[:, latch_columns]
        chunk_size = max(1, _CHUNK_CELLS // shape[1])
        states = MaskedArray(np.empty(shape, np.float32), np.empty(shape, bool))
        for start in range(0, len(self), chunk_size):
            steps = slice(start, start + chunk_size)
            chunk = MaskedArray.from_nan((self if len(self) <= chunk_size else self[steps])._derive_labels())
            states.values[steps], states.known[steps] = chunk.values, chunk.known
        unlatched = states[:, latch_columns]
        if latch_columns:
            initial_latch = np.nan if self.initial_latch is None else self.initial_latch
            latched = MaskedArray.from_nan(np.fmax.accumulate(np.fmax(unlatched.to_nan(), initial_latch)))
            states.values[:, latch_columns], states.known[:, latch_columns] = latched.values, latched.known
        return states, unlatched

    def _derive_labels(self) -> Array:
        stated = self.stated or StatedLabels((), np.zeros((len(self), 0), np.float32))
        implied_labels = tuple(sorted(set(stated.interval_labels).difference(stated.names)))
        deriver = get_label_deriver(self.graph, stated.names, implied_labels, self.box_classes)
        return deriver.derive(stated.values, stated.interval_mask, self.boxes, self.box_mask)

    @cached_property
    def observed_mask(self) -> Array:
        """[T]: the steps that at least one source covers."""
        mask = np.array(self.states.known.any(1))
        if self.features is not None:
            mask |= self.features.index >= 0
        if self.boxes is not None:
            mask |= self.box_mask.any(1)
        return mask

    def __getitem__(self, steps: slice) -> Recording:
        """Return a contiguous range of steps. The result is complete only if it includes the last step."""
        start, stop, stride = steps.indices(len(self))
        if stride != 1:
            raise InputError("a recording can be sliced only into contiguous steps. Use read(rate_hz=...) to resample.")
        stated, boxes, features = self.stated, self.boxes, self.features
        if stated is not None:
            interval_mask = None if stated.interval_mask is None else stated.interval_mask[steps]
            stated = replace(stated, values=stated.values[steps], interval_mask=interval_mask)
        if boxes is not None:
            boxes = boxes[slice(*boxes.step.searchsorted([start, stop]))]
            boxes = replace(boxes, step=boxes.step - start)
        return replace(
            self,
            times_s=self.times_s[steps],
            stated=stated,
            boxes=boxes,
            box_mask=self.box_mask[steps],
            features=features and Features(features.rows, features.index[steps]),
            is_complete=self.is_complete and stop == len(self),
        )

    def until(self, time_s: float) -> Recording:
        """Return the steps up to and including `time_s`."""
        return self[: int(self.times_s.searchsorted(time_s, "right"))]

    def only(self, names: Iterable[str]) -> Recording:
        """Keep the states and boxes of the named labels and kinds. Frame features stay."""
        kept_names, stated, boxes = set(self.graph.expand(names)), None, None
        if given := tuple(name for name in self.given if name in kept_names):
            stated = StatedLabels(given, self._derive_labels()[:, self.graph.get_indices(given)])
        is_kept_class = np.array([name in kept_names for name in self.box_classes], bool)
        if self.boxes is not None and is_kept_class.any():
            boxes = self.boxes[np.isin(self.boxes.concept, self.graph.get_indices(kept_names))]
        box_classes = tuple(name for name in self.box_classes if name in kept_names)
        box_mask = self.box_mask[:, is_kept_class]
        return replace(self, stated=stated, boxes=boxes, box_classes=box_classes, box_mask=box_mask)

    def add_vocabulary(self, interval_labels: Iterable[str], box_classes: Iterable[str]) -> Recording:
        """Treat these labels as off if the recording has intervals, and these classes as absent if it has boxes."""
        recording, stated = self, self.stated
        if stated is not None and stated.interval_mask is not None:
            labels = self.graph.sort_labels([*stated.interval_labels, *set(interval_labels).difference(stated.names)])
            if labels != stated.interval_labels:
                recording = replace(recording, stated=replace(stated, interval_labels=labels))
        if self.boxes is not None:
            classes = self.graph.sort_labels([*self.box_classes, *box_classes])
            if classes != self.box_classes:
                box_mask = self.box_mask.any(1, keepdims=True).repeat(len(classes), 1)
                box_mask[:, [classes.index(name) for name in self.box_classes]] = self.box_mask
                recording = replace(recording, box_classes=classes, box_mask=box_mask)
        return recording

    def to_sources(self) -> list[SourceData]:
        """Convert to sources, which can be joined with others or sampled at another rate."""

        def describe(labels: tuple[str, ...], mask: Array | slice = slice(None), **flags: bool) -> dict:
            coverage = Coverage.from_samples(self.name, labels, self.times_s, self.rate_hz, **flags)
            rate_hz = min(self.rate_hz, self.source_rate_hz or self.rate_hz)
            coverage = replace(coverage, is_complete=self.is_complete, rate_hz=rate_hz)
            return {"coverage": coverage, "provenance": self.provenance, "times_s": self.times_s[mask]}

        sources: list[SourceData] = []
        if stated := self.stated:
            is_interval = np.isin(stated.names, stated.interval_labels)
            names = np.array(stated.names, object)
            sources.append(StateSource(**describe(tuple(names[~is_interval])), values=stated.values[:, ~is_interval]))
            if (mask := stated.interval_mask) is not None:
                description = describe(tuple(names[is_interval]), mask, is_exhaustive=True)
                sources.append(StateSource(**description, values=stated.values[np.ix_(mask, is_interval)]))
        if self.boxes is not None:
            for index, name in enumerate(self.box_classes):
                boxes, mask = self.boxes[self.boxes.concept == self.graph.index[name]], self.box_mask[:, index]
                boxes = replace(boxes, step=mask.cumsum()[boxes.step] - 1, concept=np.zeros_like(boxes.concept))
                sources.append(BoxSource(**describe((name,), mask), boxes=boxes))
        if self.features is not None:
            mask = self.features.index >= 0
            sources.append(
                FeatureSource(**describe((), mask), rows=self.features.rows, row_index=self.features.index[mask])
            )
        return sources or [SourceData(**describe(()))]

    def to_frame(self) -> pd.DataFrame:
        """Return the states table, without the labels that are never known. NaN is unknown."""
        is_known = self.states.known.any(0)
        frame = pd.DataFrame(self.states[:, is_known].to_nan(), columns=np.array(self.graph.names)[is_known])
        frame.insert(0, "time_s", self.times_s)
        return frame

    def boxes_to_frame(self) -> pd.DataFrame:
        """Return the box table."""
        if self.boxes is None:
            raise InputError(f"{self.source_path}: {self.name} has no boxes.")
        boxes = self.boxes
        columns = {"time_s": self.times_s[boxes.step], "label": np.array(self.graph.names)[boxes.concept]}
        columns |= dict(zip(("cx", "cy", "w", "h"), boxes.xywh.T, strict=True))
        return pd.DataFrame(columns | {"score": boxes.score, "track": boxes.track})

    def violations(self) -> dict[str, MaskedArray]:
        """Return, for each safety rule, [T]: whether these labels violate it."""
        return {name: find_violations(self.graph, rule, self.states) for name, rule in self.graph.rules.items()}
