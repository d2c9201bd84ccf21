"""Reads files, DataFrames and recordings into one recording per operation."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median_low

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from surggraph.data.arrays import Array
from surggraph.data.joining import check_exclusive_kinds, count_steps, get_last_time, get_source_rate, join_sources
from surggraph.data.label_matching import match_labels
from surggraph.data.operation_names import get_natural_sort_key, get_operation_key
from surggraph.data.readers import ReadOptions, read_sources
from surggraph.data.readers.features import build_feature_source
from surggraph.data.readers.parts import apply_offsets
from surggraph.data.recording import Recording
from surggraph.data.resampling import infer_rate
from surggraph.data.sources import BoxSource, IntervalSource, SourceData
from surggraph.errors import InputError, format_names
from surggraph.files import PathLike
from surggraph.graph import GraphLike, KnowledgeGraph, load_graph

type Source = PathLike | pd.DataFrame | Recording | SourceData
type Sources = Source | Iterable[Source]

MAX_TOTAL_CELLS = 1_000_000_000
"""The limit on steps × graph labels in all operations that have states or boxes."""


def list_sources(sources: Sources) -> list[Source]:
    return list(sources) if isinstance(sources, Iterable) and not isinstance(sources, str | pd.DataFrame) else [sources]


def read(
    graph: GraphLike, sources: Sources, *, rate_hz: float | None = None, options: ReadOptions | None = None
) -> list[Recording]:
    """Read labels, scores, boxes and features, and join them by operation and time.

    Args:
        graph: a graph, a built-in graph's name, a YAML file or a dict.
        sources: files, directories, DataFrames and recordings, in any order.
        rate_hz: steps per second. By default, the rate of the data.
        options: what the files do not declare, such as their frame rate.

    Returns:
        One recording per operation, sorted by name.
    """
    return SourceCollection(load_graph(graph), sources, options).join_all(rate_hz)


def from_features(graph: GraphLike, name: str, features: ArrayLike, times_s: ArrayLike) -> Recording:
    """Create a recording of the operation `name` from frame features [frames, size] and their times [frames]."""
    source = build_feature_source(name, name, np.asarray(features), np.asarray(times_s), None)
    return join_sources(load_graph(graph), [source], _infer_common_rate([[source]]))


class SourceCollection:
    """All sources of one role (labels, or inputs), grouped by operation key. They share one vocabulary."""

    def __init__(self, graph: KnowledgeGraph, sources: Sources, options: ReadOptions | None = None) -> None:
        self.graph, self.options = graph, options or ReadOptions()
        source_list = list_sources(sources)
        recordings = [source for source in source_list if isinstance(source, Recording)]
        files = [source for source in source_list if not isinstance(source, Recording | SourceData)]
        file_sources = [source for source in source_list if isinstance(source, SourceData)]
        file_sources += read_sources(files, self.options) if files else []
        file_sources = match_labels(apply_offsets(file_sources, self.options.offsets_s), graph, self.options)
        if not recordings and not file_sources:
            raise InputError("no recordings were given.")

        members: dict[str, list[Recording | SourceData]] = defaultdict(list)
        self.interval_labels: set[str] = set()
        self.box_classes: set[str] = set()
        for recording in recordings:
            self._check_labels(recording)
            members[get_operation_key(recording.name)].append(recording)
            self.interval_labels.update(recording.stated.interval_labels if recording.stated else ())
        for source in file_sources:
            members[get_operation_key(source.coverage.operation)].append(source)
            if isinstance(source, BoxSource):
                self.box_classes.update(source.labels)
            elif source.coverage.is_exhaustive:
                self.interval_labels.update(source.labels)
        self._members = {key: members[key] for key in sorted(members, key=get_natural_sort_key)}
        self.keys = list(self._members)

    def _check_labels(self, recording: Recording) -> None:
        if missing := [name for name in recording.given + recording.box_classes if name not in self.graph.labels]:
            raise InputError(
                f"{recording.source_path}: it was read with the graph {recording.graph.name!r}, and "
                f"{self.graph.name!r} lacks {format_names(missing)}. Read it with {self.graph.name!r}."
            )

    def __contains__(self, key: str) -> bool:
        return key in self._members

    def get_name(self, key: str) -> str:
        member = self._members[key][0]
        return member.name if isinstance(member, Recording) else member.coverage.operation

    def get_last_time(self, key: str, rate_hz: float) -> float:
        return get_last_time(self.get_sources(key), rate_hz)

    def get_sources(self, key: str) -> list[SourceData]:
        sources: list[SourceData] = []
        for member in self._members[key]:
            sources += member.to_sources() if isinstance(member, Recording) else [member]
        return sources

    def infer_rate(self) -> float:
        """Return the rate of the data: the median over operations."""
        members = [member for members in self._members.values() for member in members]
        rates_hz = [member.rate_hz for member in members if isinstance(member, Recording)]
        if len(rates_hz) == len(members):
            return median_low(rates_hz)
        return _infer_common_rate([self.get_sources(key) for key in self.keys])

    def check_size(self, rate_hz: float) -> None:
        """Raise `InputError` if the recordings at `rate_hz` would exceed the limits."""
        if not 0 < rate_hz < math.inf:
            raise InputError(f"rate_hz must be above 0 steps per second, not {rate_hz}.")
        cell_count = 0
        for members in self._members.values():
            if sources := [member for member in members if isinstance(member, SourceData)]:
                step_count = count_steps(self.graph, sources, rate_hz)
                cell_count += step_count * (len(self.graph.names) if any(s.labels for s in sources) else 1)
            if cell_count > MAX_TOTAL_CELLS:
                raise InputError(
                    f"{sources[0].path}: at {rate_hz:g} Hz, the operations exceed the limit of {MAX_TOTAL_CELLS:,} "
                    "steps × graph labels. Choose a lower --rate, a smaller graph or fewer operations."
                )

    def join_all(self, rate_hz: float | None = None) -> list[Recording]:
        rate_hz = self.infer_rate() if rate_hz is None else rate_hz
        self.check_size(rate_hz)
        return [self.join(key, rate_hz) for key in self.keys]

    def join(
        self, key: str, rate_hz: float, *, times_s: Array | None = None, operation_last_s: float = -np.inf
    ) -> Recording:
        """Return the recording of one operation. `join_sources` describes the arguments."""
        first, *others = self._members[key]
        if isinstance(first, Recording) and not others and self._is_aligned(first, rate_hz, times_s, operation_last_s):
            return first.add_vocabulary(self.interval_labels, self.box_classes)
        sources = self.get_sources(key)
        try:
            recording = join_sources(
                self.graph,
                sources,
                rate_hz,
                times_s=times_s,
                operation_last_s=operation_last_s,
                first_wins=self.options.on_conflict == "first",
            ).add_vocabulary(self.interval_labels, self.box_classes)
            check_exclusive_kinds(recording)
        except MemoryError:
            raise InputError(
                f"{sources[0].path}: the operations do not fit in memory. Choose a lower --rate or fewer operations."
            ) from None
        return recording

    def _is_aligned(self, recording: Recording, rate_hz: float, times_s: Array | None, last_s: float) -> bool:
        has_intervals = recording.stated is not None and recording.stated.interval_mask is not None
        if has_intervals and recording.is_complete and last_s >= recording.times_s.max(initial=0) + 1 / rate_hz:
            return False
        has_same_times = times_s is None or np.array_equal(times_s, recording.times_s)
        return recording.rate_hz == rate_hz and has_same_times and recording.graph == self.graph


def _infer_common_rate(operations: Sequence[Sequence[SourceData]]) -> float:
    if rates_hz := [rate_hz for sources in operations if (rate_hz := get_source_rate(sources))]:
        return median_low(rates_hz)
    all_sources = (source for sources in operations for source in sources)
    sampled = [source for source in all_sources if not isinstance(source, IntervalSource) and len(source.times_s) > 1]
    if not sampled:
        return 1.0
    rate_hz = infer_rate(np.concatenate([np.diff(source.times_s) for source in sampled]))
    if rate_hz is None:
        raise InputError(
            f"{sampled[0].path}: its times are not on a regular step. Give the steps per second with --rate; "
            "steps without a row are then unknown. To list only changes, use an interval table."
        )
    return rate_hz
