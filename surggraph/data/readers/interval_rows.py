"""Builds a source from the rows of an intervals table, with or without end times."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from surggraph.data.arrays import Array
from surggraph.data.readers.class_columns import ClassColumn
from surggraph.data.readers.columns import END_COLUMNS, START_COLUMNS, find_time_column, read_times
from surggraph.data.readers.rows import Rows
from surggraph.data.readers.table import Table
from surggraph.data.readers.videos import find_video_header
from surggraph.data.sources import Coverage, IntervalSource

MIN_DURATION_S = 0.001
"""The length of an event that has only a time. It is on at one step, at any rate."""


def decide_end_frames(rows: Rows) -> Rows:
    """Set `end_frames` to 'included' if most rows start one frame after another ends, and none on that frame."""
    table = rows.table
    if rows.options.end_frames or "start_frame" not in table or "end_frame" not in table:
        return rows
    videos = table.factorize("video")[0] if "video" in table else np.zeros(len(table))
    starts = pd.MultiIndex.from_arrays([videos, table.get_numbers("start_frame")])
    ends = table.get_numbers("end_frame")
    follower_count, touching_count = (pd.MultiIndex.from_arrays([videos, ends + n]).isin(starts).sum() for n in (1, 0))
    single_frame_count = (starts.get_level_values(1) == ends).sum()
    if touching_count > single_frame_count or 2 * follower_count <= len(table) - len(set(videos)):
        return replace(rows, options=replace(rows.options, end_frames="excluded")).add_assumption(
            "An interval excludes its end frame (--end-frames)."
        )
    return replace(rows, options=replace(rows.options, end_frames="included")).add_assumption(
        "An interval includes its end frame, because the next one starts a frame later (--end-frames)."
    )


def build_intervals(rows: Rows, class_columns: Mapping[str, ClassColumn]) -> IntervalSource:
    table = rows.table
    starts_s = read_times(table, find_time_column(table, START_COLUMNS), rows.options)
    has_label = np.any([column.codes >= 0 for column in class_columns.values()], 0)
    has_ends = any(column in table for column in END_COLUMNS)
    if has_ends:
        table.raise_for_rows(~has_label, next(iter(class_columns)), "every row needs one.")
        ends_s = _read_ends(table, starts_s, rows)
    else:
        rows, ends_s = _find_next_starts(rows, starts_s, has_label)
    first_s, stop_s = rows.annotated_range_s
    is_open_ended = bool(np.isinf(stop_s) and np.isinf(ends_s[has_label]).any())
    # An instant at the end needs a step at or after it.
    row_lasts_s = np.where(ends_s - starts_s < 2 * MIN_DURATION_S, np.ceil(starts_s) + 1, ends_s)
    last_row_s = (row_lasts_s if has_ends else starts_s + is_open_ended).max(initial=-np.inf)

    locations: dict[str, str] = {}
    kinds = dict(rows.label_kinds)
    for column in class_columns.values():
        locations |= column.locate_labels(table)
        kinds |= dict.fromkeys(column.labels, column.kind) if column.kind else {}
    labels = pd.Index(list(dict.fromkeys([*locations, *rows.declared_labels])), dtype=object)
    label_index = np.concatenate(
        [np.r_[labels.get_indexer(list(column.labels)), -1][column.codes] for column in class_columns.values()]
    )
    row_index = np.flatnonzero(label_index >= 0) % max(1, len(table))
    return IntervalSource(
        coverage=Coverage(
            operation=rows.operation,
            labels=tuple(labels),
            start_s=0,
            last_s=float(last_row_s if np.isinf(stop_s) else stop_s),
            rate_hz=None,
            is_exhaustive=True,
            annotated_range_s=(first_s if has_ends else starts_s.min(initial=np.inf), stop_s),
            is_complete=not is_open_ended,
        ),
        provenance=rows.build_provenance(),
        times_s=starts_s[row_index],
        label_locations=locations,
        label_kinds=kinds,
        optional_labels=tuple(label for label in labels if label not in locations),
        ends_s=ends_s[row_index],
        label_index=label_index[label_index >= 0],
    )


def _read_ends(table: Table, starts_s: Array, rows: Rows) -> Array:
    end_column = find_time_column(table, END_COLUMNS)
    ends_s = read_times(table, end_column, rows.options)
    problem = "an interval must end after it starts (the end itself is not included)."
    if end_column == "end_frame":
        problem += " If it is, give --end-frames included."
    table.raise_for_rows(ends_s <= starts_s, end_column, problem)
    return ends_s


def _find_next_starts(rows: Rows, starts_s: Array, has_label: Array) -> tuple[Rows, Array]:
    """Return each row's end, which is infinite for the last, and `rows` with the video's length if that is needed."""
    distinct_starts_s = np.unique(starts_s)
    ends_s = np.r_[distinct_starts_s, np.inf][distinct_starts_s.searchsorted(starts_s, "right")]
    rows = rows.add_assumption("A label lasts until the next row starts. Before the first row, labels are unknown.")
    if rows.duration_s is not None or not np.isinf(ends_s[has_label]).any():
        return rows, ends_s
    video = find_video_header(Path(rows.table.path), rows.operation)
    if video and video.duration_s > starts_s.max():
        rows = replace(rows, duration_s=video.duration_s)
        return rows.add_assumption("The last label lasts until the end of the video."), ends_s
    return rows.add_assumption(
        "The last label has no end: it lasts as long as the operation's other tables, or for 1 s. To give the end, "
        "add a row with that time and no label."
    ), ends_s
