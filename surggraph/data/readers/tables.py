"""Users' state, interval and box tables. The rows of every other format pass through here too."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from surggraph.data.operation_names import is_valid_operation_name
from surggraph.data.readers import columns
from surggraph.data.readers.box_rows import BOX_COLUMNS, CENTER_COLUMNS, CORNER_COLUMNS, build_boxes
from surggraph.data.readers.class_columns import (
    SEQUENTIAL_KINDS,
    ClassColumn,
    find_class_columns,
    is_class_column_name,
    read_class_columns,
)
from surggraph.data.readers.columns import END_COLUMNS, START_COLUMNS, TIME_COLUMNS, find_time_column
from surggraph.data.readers.interval_rows import build_intervals, decide_end_frames
from surggraph.data.readers.options import ReadOptions
from surggraph.data.readers.rows import Rows
from surggraph.data.readers.state_rows import build_states
from surggraph.data.readers.table import Table, UnrecognizedFileError
from surggraph.data.readers.videos import find_video_header
from surggraph.data.resampling import MAX_STEPS
from surggraph.data.sources import SourceData
from surggraph.errors import InputError, format_names
from surggraph.files import read_text
from surggraph.graph import normalize_name

_MIN_VIDEO_FRACTION = 0.75  # Frame numbers that end earlier in the video may count sampled frames.


def read_table(path: Path, options: ReadOptions) -> Iterator[Rows]:
    """Read a table with the standard columns, or with a class in each row and no header."""
    try:
        rows = Rows(columns.open_table(path, options), options)
    except UnrecognizedFileError:
        header = () if options.header or path.suffix.lower() == ".xlsx" else _guess_header(path)
        if not header or (options.fps is None and len(header) == 1):
            raise
        rows = Rows(columns.open_table(path, replace(options, header=header)), options)
        rows = rows.add_assumption(f"The file has no header. Its columns are {' and '.join(header)} (--header).")
    if list(rows.table.cells) == ["label"]:
        rows = _number_lines(rows)
    yield rows


def _number_lines(rows: Rows) -> Rows:
    """Give frame numbers to a table of one column, which may have a heading such as 'Phase'."""
    table = rows.table
    if len(table) and is_class_column_name(heading := table.get_text("label")[0]):
        table = table[1:].select({"label": heading})
    table = table.assign(frame=table.cells.index - table.cells.index.min())
    return replace(rows, table=table, options=replace(rows.options, first_frame=0)).add_assumption("A line is a frame.")


def _guess_header(path: Path) -> tuple[str, ...]:
    """Recognise lines of a frame number and a class, or of a class alone, in which classes repeat."""
    lines = read_text(path).strip().splitlines()[:1000]
    matches = [re.fullmatch(r"(\d+ *[,;\t ] *)?([\w -]{1,80})", line.strip()) for line in lines if line.strip()]
    classes = [match[2] for match in matches if match]
    has_frames = {bool(match[1]) for match in matches if match}
    if len(classes) < len(matches) or len(has_frames) != 1 or 2 * len(set(classes)) > len(classes):
        return ()
    return ("frame", "label") if has_frames == {True} else ("label",)


def convert_data_frame(frame: pd.DataFrame, name: str, options: ReadOptions) -> Rows:
    cells = frame.reset_index(drop=not any(frame.index.names))
    table = Table(name, cells, locate_row=lambda index: f"{name} row {index}")
    return Rows(columns.standardize_columns(table, options), options)


def build_sources(rows: Rows, default_name: str) -> Iterator[SourceData]:
    """Yield the sources of each operation in `rows`."""
    rows = replace(rows, table=columns.add_image_columns(rows.table))
    names = set(rows.table.cells)
    # In a states table, a column such as 'start' or 'w' is a label.
    has_starts = not names.isdisjoint(START_COLUMNS) and ("label" in names or names.isdisjoint(TIME_COLUMNS))
    geometry = {*CENTER_COLUMNS, *CORNER_COLUMNS} if "label" in names else {"cx", "x1"}
    has_boxes = not has_starts and not geometry.isdisjoint(map(normalize_name, names))
    class_names = [] if has_boxes else find_class_columns(rows.table, rows.options)
    has_intervals = has_starts and bool(class_names)
    _check_columns(rows, has_boxes, has_intervals)
    if has_boxes or has_intervals:
        shape_columns = (*BOX_COLUMNS, *TIME_COLUMNS, "image") if has_boxes else (*START_COLUMNS, *END_COLUMNS)
        if unused_columns := [c for c in rows.table.cells if c not in ("video", *shape_columns, *class_names)]:
            columns.check_operation_column(rows.table, unused_columns, rows.options)
            rows = rows.add_note(f"columns not used: {format_names(unused_columns)}.")
        rows = decide_end_frames(rows)

    # Classes are named for the whole table, so that all its operations spell them alike.
    all_classes = read_class_columns(rows.table, class_names, rows.options)
    for operation, row_index in columns.group_by_operation(rows.table, rows.operation or default_name):
        operation_rows = _decide_fps(replace(rows, table=rows.table[row_index], operation=operation), has_intervals)
        classes = {name: replace(column, codes=column.codes[row_index]) for name, column in all_classes.items()}
        if has_boxes:
            yield build_boxes(operation_rows)
        elif has_intervals:
            yield build_intervals(operation_rows, classes)
        elif _lists_changes(operation_rows, classes):
            yield build_intervals(_rename_time_to_start(operation_rows, classes), classes)
        else:
            yield from build_states(operation_rows, classes)


def _check_columns(rows: Rows, has_boxes: bool, has_intervals: bool) -> None:
    table, location = rows.table, rows.table.get_location()
    if "horizon_s" in table:
        raise InputError(f"{table.path}: this is a forecast table. Give labels or inputs, without 'horizon_s'.")
    has_time = any(column in table for column in TIME_COLUMNS)
    if (has_boxes and "label" not in table) or (not has_time and not has_intervals and "label" not in table):
        raise InputError(f"{location}: there is no 'label' column. Expected {columns.EXPECTED_COLUMNS}")
    if not len(table) and not has_boxes and not has_intervals:
        raise InputError(f"{location}: there are no rows below this header. Add some, or remove the file.")
    if rows.operation and not is_valid_operation_name(rows.operation):
        raise InputError(f"{table.path}: {rows.operation[:80]!r} cannot name an operation. Rename it, without slashes.")
    if rows.frames and (rows.frames.stop - rows.frames.start) // rows.frames.step > MAX_STEPS:
        raise InputError(f"{table.path}: its frame count is over the limit of {MAX_STEPS:,}.")


def _decide_fps(rows: Rows, has_intervals: bool) -> Rows:
    """Record how frames become times. Without `fps`, use that of a video beside the file that has as many frames."""
    table, options, origin = rows.table, rows.options, ""
    time_column = find_time_column(table, START_COLUMNS if has_intervals else TIME_COLUMNS)
    if not time_column.endswith("frame"):
        return rows
    if options.fps is None and (video := find_video_header(Path(table.path), rows.operation)):
        frames = table.get_numbers("end_frame" if "end_frame" in table else time_column)
        frame_count = rows.frames.stop if rows.frames else frames.max(initial=0)
        if _MIN_VIDEO_FRACTION <= frame_count / (video.fps * video.duration_s + 2) <= 1:
            options, origin = replace(options, fps=video.fps), ", the rate of the video beside the file"
    assumption = f"Frames count from {options.first_frame or 0}, at {options.fps or 0:g} fps{origin}."
    return replace(rows, options=options, counts_frames=True).add_assumption(assumption)


def _lists_changes(rows: Rows, classes: Mapping[str, ClassColumn]) -> bool:
    """Return whether a table of times and classes has rows mostly where a class changes, and not at a regular step."""
    table = rows.table
    time_column = find_time_column(table, TIME_COLUMNS)
    if len(table) < 2 or not classes or {*table.cells} - {"video", time_column, *classes}:
        return False
    times_s = table.get_seconds(time_column)
    order = np.argsort(times_s)
    gaps_s = np.diff(times_s[order])
    is_change = np.any([np.diff(column.codes[order]) != 0 for column in classes.values()], 0)
    if is_change.mean() <= 0.5 or (len(gaps_s) > 1 and np.allclose(gaps_s, gaps_s[0], 0.05)):
        return False
    if not all(column.kind in SEQUENTIAL_KINDS for column in classes.values()):
        raise InputError(
            f"{table.get_location()}: each row may be an instant, or the start of a label that lasts until the next "
            f"row. For starts, give --columns {time_column}={_get_start_column(time_column)}; for instants, write "
            "an intervals table."
        )
    return True


def _get_start_column(time_column: str) -> str:
    return START_COLUMNS[TIME_COLUMNS.index(time_column)]


def _rename_time_to_start(rows: Rows, classes: Mapping[str, ClassColumn]) -> Rows:
    time_column = find_time_column(rows.table, TIME_COLUMNS)
    table = rows.table.select({time_column: _get_start_column(time_column)} | {name: name for name in classes})
    return replace(rows, table=table)
