"""Puts sources on their operation's clock: the parts into which a recorder split it, and labels with an offset."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from surggraph.data.operation_names import get_operation_key, remove_video_suffix, split_part_name
from surggraph.data.readers.columns import split_by_operation
from surggraph.data.readers.directories import find_in_parents
from surggraph.data.readers.table_files import TableLayout, load_table
from surggraph.data.readers.videos import find_video_header
from surggraph.data.sources import BoxSource, FeatureSource, IntervalSource, SourceData, StateSource
from surggraph.errors import InputError, format_names

PARTS_FILE = "parts.csv"
_LAYOUT = replace(
    TableLayout.from_columns("video", "part"),
    spellings=("video", "part", "start_s"),
    find_text_columns=lambda header: range(len(header)),
)
_REMEDY = f"List the parts with their start times in a {PARTS_FILE} beside them, as 'video,part,start_s'."
_TOLERANCE_S = 1.0


@dataclass(frozen=True)
class Part:
    operation: str
    number: int
    start_s: float | None = None
    """On the operation's clock. None if it follows the previous part directly."""
    is_last: bool = True
    """False if a later part is known to exist."""


class PartFinder:
    """Tells parts by a parts.csv in their directory or up to two above it, or else by a name such as 'case7_part2'."""

    def __init__(self) -> None:
        self._listed_parts: dict[Path, dict[str, Part]] = {}

    def find(self, name: str, path: Path) -> Part | None:
        directory = path.parent
        if directory not in self._listed_parts:
            parts_path = find_in_parents(directory, PARTS_FILE)
            self._listed_parts[directory] = _read_parts(parts_path) if parts_path else {}
        operation, number = split_part_name(name)
        named_part = None if number is None else Part(operation, number)
        return self._listed_parts[directory].get(name.casefold(), named_part) if path.exists() else named_part


def _read_parts(path: Path) -> dict[str, Part]:
    table = load_table(path, _LAYOUT)
    table = table.assign(part=[remove_video_suffix(name).casefold() for name in table.get_text("part")])
    is_invalid = (table.cells.part.duplicated() | (table.cells.part == "")).to_numpy(bool)
    table.raise_for_rows(is_invalid, "part", "each row needs the name of a different file.")
    parts = {}
    for operation, rows in split_by_operation(table, ""):
        starts_s = np.full(len(rows), np.nan)
        if "start_s" in rows:
            has_start = rows.get_text("start_s") != ""
            starts_s[has_start] = rows[np.flatnonzero(has_start)].get_seconds("start_s")
            is_early = (pd.Series(starts_s).ffill().shift() >= starts_s).to_numpy()
            rows.raise_for_rows(is_early, "start_s", "list an operation's parts in the order of their start times.")
        for number, (name, start_s) in enumerate(zip(rows.cells.part, starts_s.tolist(), strict=True), 1):
            parts[name] = Part(operation, number, None if np.isnan(start_s) else start_s, number == len(rows))
    return parts


def compute_start_times(
    parts: Sequence[Part], durations_s: Sequence[float | None], paths: Sequence[object]
) -> list[float]:
    """Return the start of each of the ordered `parts` of one operation, on its clock."""
    starts_s: list[float] = []
    for index, part in enumerate(parts):
        if index and part.number == parts[index - 1].number:
            raise InputError(f"{paths[index - 1]} and {paths[index]} are both part {part.number}. Keep one.")
        if part.start_s is not None:
            starts_s.append(part.start_s)
        elif part.number > (parts[index - 1].number + 1 if index else 1):
            raise InputError(f"{paths[index]}: part {part.number - 1} of {part.operation} is missing. {_REMEDY}")
        elif not index:
            starts_s.append(0)
        elif (duration_s := durations_s[index - 1]) is None:
            raise InputError(
                f"{paths[index - 1]}: it does not say how long part {part.number - 1} of {part.operation} is, so the "
                f"next part's start is unknown. Put its video beside it. Or: {_REMEDY}"
            )
        else:
            starts_s.append(starts_s[-1] + duration_s)
    return starts_s


def describe_start_times(parts: Sequence[Part]) -> str:
    if all(part.start_s is not None for part in parts[1:]) and any(part.start_s is not None for part in parts):
        return f"Parts start at the times in {PARTS_FILE}, and gaps between them are unknown."
    return f"A part starts where the previous one ends, unless a {PARTS_FILE} gives its start."


def join_parts(sources: Sequence[SourceData]) -> list[SourceData]:
    """Rename the sources of parts after their operation, and move them to its clock."""
    finder, joined_sources = PartFinder(), []
    operations: dict[str, dict[Part, list[SourceData]]] = defaultdict(lambda: defaultdict(list))
    for source in sources:
        if part := finder.find(source.coverage.operation, Path(source.path)):
            key = get_operation_key(part.operation)
            operations[key][next((p for p in operations[key] if p.number == part.number), part)].append(source)
        else:
            joined_sources.append(source)
    for sources_by_part in operations.values():
        parts = sorted(sources_by_part, key=lambda part: part.number)
        joined_sources += _join_operation(parts, [sources_by_part[part] for part in parts])
    return joined_sources


def _join_operation(parts: Sequence[Part], groups: Sequence[Sequence[SourceData]]) -> list[SourceData]:
    videos = [find_video_header(Path(group[0].path), group[0].coverage.operation) for group in groups]
    lasts_s = [max(source.coverage.last_s for source in group) for group in groups]
    firsts_s = [min(map(_get_first_time, group)) for group in groups]
    fits_videos = all(v and last_s <= v.duration_s + _TOLERANCE_S for v, last_s in zip(videos, lasts_s, strict=True))
    is_ordered = all(first_s >= last_s for last_s, first_s in zip(lasts_s, firsts_s[1:], strict=False))
    if is_ordered and not fits_videos and all(part.start_s is None for part in parts):
        assumption = "The parts' times do not overlap, so they are on the operation's clock already."
    else:
        durations_s = [v.duration_s if v else _find_duration(group) for v, group in zip(videos, groups, strict=True)]
        starts_s = compute_start_times(parts, durations_s, [group[0].path for group in groups])
        for (start_s, next_start_s), last_s, group in zip(pairwise(starts_s), lasts_s, groups, strict=False):
            if start_s + last_s > next_start_s + _TOLERANCE_S:
                raise InputError(
                    f"{group[0].path}: it reaches {last_s:g} s, but the next part starts {next_start_s - start_s:g} s "
                    "after this one. A part's times must count from its own start."
                )
        groups = [
            [source.shift(start_s, duration_s or _get_extent(group)) for source in group]
            for group, start_s, duration_s in zip(groups, starts_s, durations_s, strict=True)
        ]
        assumption, groups = describe_start_times(parts), _renumber_tracks(groups)
    sources = [
        replace(
            source,
            coverage=replace(
                source.coverage, operation=parts[0].operation, is_complete=source.coverage.is_complete and part.is_last
            ),
            provenance=source.provenance.add_assumptions(assumption),
        )
        for part, group in zip(parts, groups, strict=True)
        for source in group
    ]
    features = [source for source in sources if isinstance(source, FeatureSource)]
    return [source for source in sources if source not in features] + _concatenate_features(features)


def _get_first_time(source: SourceData) -> float:
    start_s = source.coverage.annotated_range_s[0]
    is_declared = np.isfinite(start_s) and not isinstance(source, StateSource)
    return start_s if is_declared else float(source.times_s.min(initial=np.inf))


def _get_end(source: SourceData) -> float:
    """Return the time until which the source's last row holds."""
    return source.coverage.last_s + (0 if isinstance(source, IntervalSource) else 1 / (source.coverage.rate_hz or 1))


def _get_extent(sources: Sequence[SourceData]) -> float:
    return max(0, *map(_get_end, sources))


def _find_duration(sources: Sequence[SourceData]) -> float | None:
    """Return a part's length if a source shows it. A list of events or detections may end before its video does."""
    has_every_step = any(isinstance(source, StateSource | FeatureSource) for source in sources)
    is_declared = any(np.isfinite(source.coverage.annotated_range_s[1]) for source in sources)
    return _get_extent(sources) if has_every_step or is_declared else None


def _renumber_tracks(groups: Sequence[Sequence[SourceData]]) -> list[list[SourceData]]:
    """Each part numbers its tracks anew, so one number in two parts is not one object."""
    renumbered_groups, first_track = [], 0
    for group in groups:
        box_sources = [source for source in group if isinstance(source, BoxSource)]
        renumbered = [replace(s, boxes=replace(s.boxes, track=s.boxes.track + first_track)) for s in box_sources]
        renumbered_groups.append([source for source in group if source not in box_sources] + renumbered)
        first_track = 1 + max((int(source.boxes.track.max(initial=0)) for source in renumbered), default=first_track)
    return renumbered_groups


def _concatenate_features(sources: Sequence[FeatureSource]) -> list[FeatureSource]:
    if len(sources) < 2:
        return list(sources)
    times_s = np.concatenate([source.times_s for source in sources])
    if len({source.rows.shape[1] for source in sources}) > 1 or (np.diff(times_s) <= 0).any():
        paths = format_names(source.path for source in sources)
        raise InputError(f"{paths}: the features of one operation's parts must have one size, and must not overlap.")
    first, last = sources[0], sources[-1]
    return [
        replace(
            first,
            coverage=replace(last.coverage, start_s=first.coverage.start_s),
            provenance=replace(first.provenance, paths=tuple(source.path for source in sources)),
            times_s=times_s,
            rows=np.concatenate([source.rows for source in sources]),
            row_index=np.arange(len(times_s)),
        )
    ]


def apply_offsets(sources: Sequence[SourceData], offsets_s: Mapping[str, float]) -> list[SourceData]:
    """Move labels to their video's clock. Frame features are on it already."""
    offset_of = {get_operation_key(name): offset_s for name, offset_s in offsets_s.items()}
    keys = [get_operation_key(source.coverage.operation) for source in sources]
    unmatched_names = [name for name in offsets_s if get_operation_key(name) not in {"*", *keys}]
    note = f"offsets_s names operations that were not read: {format_names(unmatched_names)}."
    if sources and unmatched_names and len(unmatched_names) == len(offsets_s):
        raise InputError(f"{note} Read: {format_names(dict.fromkeys(s.coverage.operation for s in sources))}.")
    shifted_sources = []
    for source, key in zip(sources, keys, strict=True):
        offset_s = offset_of.get(key, offset_of.get("*", 0))
        if offset_s and not isinstance(source, FeatureSource):
            source = source.shift(offset_s)
            if source.coverage.last_s < 0 < len(source.times_s):
                raise InputError(f"{source.path}: with an offset of {offset_s:g} s, it ends before its video starts.")
            assumption = f"Labels start {offset_s:g} s into the video (--offset). Labels before its start are not used."
            source = replace(source, provenance=source.provenance.add_assumptions(assumption))
        shifted_sources.append(
            replace(source, provenance=source.provenance.add_notes(note)) if unmatched_names else source
        )
    return shifted_sources
