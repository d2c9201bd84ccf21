"""Joins the sources of one operation into a `Recording`. This is the only place where coverage is interpreted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations

import numpy as np

from surggraph.data.arrays import Array, Boxes, Features
from surggraph.data.conflicts import SampledBoxes, SampledStates, check_box_conflict, check_state_conflict
from surggraph.data.recording import Recording, StatedLabels
from surggraph.data.resampling import (
    MAX_STEPS,
    build_step_times,
    find_latest_samples,
    find_new_samples,
    get_tolerance_s,
)
from surggraph.data.sources import BoxSource, FeatureSource, IntervalSource, Provenance, SourceData, StateSource
from surggraph.errors import InputError
from surggraph.graph import KnowledgeGraph

MAX_DURATION_S = 48 * 3600
MAX_CELLS = 200_000_000
"""The limit on steps × graph labels in one operation."""
MAX_BOXES_PER_STEP = 300


def get_source_rate(sources: Sequence[SourceData]) -> float | None:
    """Return the slowest rate of the box sources, because motion needs it, or else of all sources."""
    rated_sources = [source for source in sources if source.coverage.rate_hz]
    box_sources = [source for source in rated_sources if isinstance(source, BoxSource)]
    return min((source.coverage.rate_hz or 0 for source in box_sources or rated_sources), default=None)


def get_last_time(sources: Sequence[SourceData], rate_hz: float) -> float:
    """Return the latest time that a step may have. An interval excludes its end."""
    margins_s = (2 * get_tolerance_s(rate_hz) * isinstance(source, IntervalSource) for source in sources)
    return max((s.coverage.last_s - margin_s for s, margin_s in zip(sources, margins_s, strict=True)), default=-np.inf)


def count_steps(graph: KnowledgeGraph, sources: Sequence[SourceData], rate_hz: float) -> int:
    """Estimate the operation's step count, and raise `InputError` past the limits, before anything is allocated."""
    last_source = max(sources, key=lambda source: source.coverage.last_s)
    duration_s = max(0, last_source.coverage.last_s - min(source.coverage.start_s for source in sources))
    if duration_s > MAX_DURATION_S:
        raise InputError(
            f"{last_source.path}: {last_source.coverage.operation} lasts {duration_s / 3600:,.0f} hours, over the "
            f"limit of {MAX_DURATION_S // 3600}. Times must be seconds from the start of the operation; name a column "
            "of milliseconds time_ms, start_ms or end_ms."
        )
    max_steps = min(MAX_STEPS, MAX_CELLS // len(graph.names))
    if duration_s * rate_hz > max_steps:
        raise InputError(
            f"{last_source.path}: {duration_s:,.0f} s at {rate_hz:g} Hz is over the limit of {max_steps:,} steps for "
            f"a graph with {len(graph.names):,} labels. Choose a lower --rate."
        )
    return int(duration_s * rate_hz) + 1


def join_sources(
    graph: KnowledgeGraph,
    sources: Sequence[SourceData],
    rate_hz: float,
    *,
    times_s: Array | None = None,
    operation_last_s: float = -np.inf,
    first_wins: bool = False,
) -> Recording:
    """Sample the sources of one operation at common steps.

    Args:
        sources: with the graph's label names.
        times_s: the steps. By default they span all sources.
        operation_last_s: a time up to which the operation is known to last. Exhaustive sources extend to it.
        first_wins: where two sources disagree, use the earlier one instead of raising `InputError`.
    """
    count_steps(graph, sources, rate_hz)
    # Intervals and box tables last as long as the operation's annotations, but not as long as its video.
    annotations = [s for s in sources if not isinstance(s, FeatureSource) and not s.provenance.video]
    exhaustive_last_s = max(get_last_time(annotations, rate_hz), operation_last_s)
    last_s = sources_last_s = get_last_time(sources, rate_hz)
    if any(source.coverage.is_exhaustive for source in sources):
        last_s = max(last_s, exhaustive_last_s)
    if times_s is None:
        times_s = _build_times(sources, last_s, rate_hz)
    sampler = _Sampler(graph, times_s, rate_hz, exhaustive_last_s, first_wins)

    # Apart from the first-wins rule, the result must not depend on the order of the sources.
    by_path = sorted(sources, key=lambda source: source.path)
    provenance = reduce(Provenance.merge, (source.provenance for source in by_path))
    stated = sampler.join_states([s for s in sources if isinstance(s, StateSource | IntervalSource)])
    boxes, box_classes, box_mask = sampler.join_boxes([s for s in sources if isinstance(s, BoxSource)])
    features = sampler.join_features([s for s in sources if isinstance(s, FeatureSource)])
    final_sources = [source for source in sources if source.coverage.last_s >= sources_last_s - 1 / rate_hz]
    reaches_end = len(times_s) > 0 and times_s[-1] >= last_s - 2 / rate_hz
    return Recording(
        name=min((source.coverage.operation for source in sources), key=lambda name: (name.isdecimal(), name)),
        graph=graph,
        rate_hz=rate_hz,
        times_s=times_s,
        provenance=provenance.add_notes(*sampler.notes),
        stated=stated,
        boxes=boxes,
        box_classes=box_classes,
        box_mask=box_mask,
        features=features,
        is_complete=bool(reaches_end) and any(source.coverage.is_complete for source in final_sources),
        source_rate_hz=get_source_rate(sources),
    )


def _build_times(sources: Sequence[SourceData], last_s: float, rate_hz: float) -> Array:
    start_s = min(source.coverage.start_s for source in sources)
    if start_s > last_s:
        return np.zeros(0)
    sampled_sources = [s for s in sources if not isinstance(s, IntervalSource) and len(s.times_s)]
    sampled_sources.sort(key=lambda source: (-len(source.times_s), source.times_s[0], source.path))
    return build_step_times(start_s, last_s, rate_hz, [source.times_s for source in sampled_sources])


@dataclass
class _Sampler:
    graph: KnowledgeGraph
    times_s: Array
    rate_hz: float
    exhaustive_last_s: float
    first_wins: bool

    def __post_init__(self) -> None:
        self.notes: list[str] = []

    def _mask_exhaustive(self, source: SourceData) -> Array:
        """Return the steps at which what an exhaustive source does not list is off or absent."""
        tolerance_s = get_tolerance_s(self.rate_hz)
        is_in_operation = self.times_s <= self.exhaustive_last_s + tolerance_s
        return is_in_operation & source.coverage.mask_annotated(self.times_s + tolerance_s)

    def join_states(self, sources: Sequence[StateSource | IntervalSource]) -> StatedLabels | None:
        if not sources:
            return None
        sampled = [self._sample_states(source) for source in sources]
        if not self.first_wins:
            for first, second in combinations(sampled, 2):
                check_state_conflict(first, second, self.times_s)
        names = self.graph.sort_labels(name for source in sources for name in source.labels)
        if len(sources) == 1 and sources[0].labels == names and not sources[0].coverage.is_exhaustive:
            return StatedLabels(names, sampled[0].values)
        column_of = {name: column for column, name in enumerate(names)}
        values = np.full((len(self.times_s), len(names)), np.nan, np.float32)
        for source, source_values, mask in sampled:
            columns = [column_of[name] for name in source.labels]
            if self.first_wins and source.coverage.is_exhaustive:
                source_values = np.where(mask[:, None], np.nan_to_num(source_values), source_values)
            for column, column_values in zip(columns, source_values.T, strict=True):
                np.copyto(values[:, column], column_values, where=np.isnan(values[:, column]))
        exhaustive = [states for states in sampled if states.source.coverage.is_exhaustive]
        if not exhaustive:
            return StatedLabels(names, values)
        # An implied 'off' fills only what no source states.
        for source, _, mask in exhaustive:
            is_covered = mask[:, None] & np.isin(names, source.labels)
            np.copyto(values, 0, where=is_covered & np.isnan(values))
        self._resolve_short_intervals([s for s in sources if isinstance(s, IntervalSource)], values, column_of)
        interval_labels = self.graph.sort_labels(name for states in exhaustive for name in states.source.labels)
        return StatedLabels(names, values, interval_labels, np.any([states.mask for states in exhaustive], 0))

    def _sample_states(self, source: StateSource | IntervalSource) -> SampledStates:
        if isinstance(source, IntervalSource):
            operation_end_s = self.exhaustive_last_s + 2 * get_tolerance_s(self.rate_hz)
            source = replace(source, ends_s=np.where(np.isinf(source.ends_s), operation_end_s, source.ends_s))
            return SampledStates(source, source.sample(self.times_s, self.rate_hz), self._mask_exhaustive(source))
        values = source.sample(self.times_s, self.rate_hz)
        self._note_unused_samples(source)
        if source.coverage.is_exhaustive:  # a class column, or a recording that was read from intervals
            is_after_end = self.times_s > source.coverage.last_s
            mask = find_latest_samples(source.times_s, self.times_s, source.coverage.rate_hz or self.rate_hz) >= 0
            mask |= is_after_end & self._mask_exhaustive(source) & source.coverage.is_complete
            return SampledStates(source, np.where(values > 0, values, np.nan), mask)
        return SampledStates(source, values, np.zeros(len(self.times_s), bool))

    def _note_unused_samples(self, source: SourceData) -> None:
        used_count = (find_new_samples(source.times_s, self.times_s, self.rate_hz) >= 0).sum()
        if unused_count := len(source.times_s) - used_count:
            self.notes.append(
                f"{source.path}: {unused_count:,} of the {len(source.times_s):,} sample times of "
                f"{source.coverage.operation} are not used at {self.rate_hz:g} Hz."
            )

    def _resolve_short_intervals(
        self, sources: Sequence[IntervalSource], values: Array, column_of: dict[str, int]
    ) -> None:
        """Let an interval that lies between two steps take its step from the other labels of an exclusive kind."""
        exclusive_columns: dict[str, list[int]] = {}
        for names in self.graph.exclusive_kinds.values():
            columns = [column_of[name] for name in names if name in column_of]
            exclusive_columns |= dict.fromkeys(names, columns)
        short_intervals: list[tuple[float, str, int]] = []
        for source in sources:
            starts, _, is_short = source.find_step_ranges(self.times_s, self.rate_hz)
            labels = np.array(source.labels, object)[source.label_index[is_short]]
            short_intervals += zip(source.times_s[is_short], labels, starts[is_short], strict=True)
            if is_short.any():
                self.notes.append(
                    f"{source.path}: {is_short.sum():,} intervals of {source.coverage.operation} lie between two "
                    f"steps at {self.rate_hz:g} Hz, and are on at the next step."
                )
        for _, label, step in sorted(short_intervals):
            if label in exclusive_columns:
                values[step, exclusive_columns[label]] = 0
                values[step, column_of[label]] = 1

    def join_boxes(self, sources: Sequence[BoxSource]) -> tuple[Boxes | None, tuple[str, ...], Array]:
        classes = self.graph.sort_labels(name for source in sources for name in source.labels)
        class_mask = np.zeros((len(self.times_s), len(classes)), bool)
        if not sources:
            return None, classes, class_mask
        sampled = [self._sample_boxes(source) for source in sources]
        if not self.first_wins:
            for first, second in combinations(sampled, 2):
                check_box_conflict(self.graph, first, second, self.times_s)
        tables, class_indices = [], self.graph.get_indices(classes)
        for source, boxes, mask in sampled:
            if self.first_wins:
                boxes = boxes[~class_mask[boxes.step, np.searchsorted(class_indices, boxes.concept)]]
            tables.append(boxes)
            class_mask[:, np.isin(classes, source.labels)] |= mask[:, None]
        boxes = drop_repeated_boxes(Boxes.concatenate(tables))
        if len(boxes) and (counts := np.bincount(boxes.step)).max() > MAX_BOXES_PER_STEP:
            raise InputError(
                f"{sources[0].path}: {counts.max():,} objects at {self.times_s[counts.argmax()]:g} s are over the "
                f"limit of {MAX_BOXES_PER_STEP}. Check the time and track columns."
            )
        return boxes, classes, class_mask

    def _sample_boxes(self, source: BoxSource) -> SampledBoxes:
        all_boxes, mask = source.sample(self.times_s, self.rate_hz)
        self._note_unused_samples(source)
        concepts = np.array(self.graph.get_indices(source.labels), int)
        boxes = drop_repeated_boxes(replace(all_boxes, concept=concepts[all_boxes.concept]))
        if len(boxes) < len(all_boxes):
            self.notes.append(
                f"{source.path}: {len(all_boxes) - len(boxes):,} boxes of {source.coverage.operation} share a label, "
                "time and track with a better one, and are not used."
            )
        # The steps between the frames of a slower source were not annotated.
        is_slower = 1.5 * (source.coverage.rate_hz or self.rate_hz) < self.rate_hz
        if source.coverage.is_exhaustive and not is_slower:
            mask = mask | self._mask_exhaustive(source)
        return SampledBoxes(source, boxes, mask)

    def join_features(self, sources: Sequence[FeatureSource]) -> Features | None:
        if not sources:
            return None
        source, *others = sources
        if others:
            raise InputError(
                f"{source.path} and {others[0].path} both give features of {source.coverage.operation}. Keep one."
            )
        self._note_unused_samples(source)
        samples = find_new_samples(source.times_s, self.times_s, self.rate_hz)
        return Features(source.rows, np.r_[source.row_index, -1][samples])


def drop_repeated_boxes(boxes: Boxes) -> Boxes:
    """Keep one box per step, concept and track: that with the highest score, then the largest. Sort by step."""
    keys = np.stack([boxes.track, boxes.concept, boxes.step])
    order = np.lexsort((*boxes.xywh[:, :2].T, -boxes.xywh[:, 2:].prod(1), -boxes.score, *keys))
    return boxes[order[np.diff(keys[:, order], prepend=-1).any(0)]]


def check_exclusive_kinds(recording: Recording) -> None:
    """Raise `InputError` if two labels of an exclusive kind, stated or derived, are on at the same step."""
    graph = recording.graph
    for kind, names in graph.exclusive_kinds.items():
        is_on = recording.states.select_columns(graph.get_indices(names)).values == 1
        for step in np.flatnonzero(is_on.sum(1) > 1)[:1]:
            raise InputError(
                f"{' and '.join(recording.provenance.paths)}: {' and '.join(np.array(names)[is_on[step]])} are both "
                f"on at {recording.times_s[step]:g} s of {recording.name}, but the kind {kind!r} is exclusive. "
                "Correct the labels or the graph."
            )
