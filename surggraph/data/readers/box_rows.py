"""Builds a source from the rows of a boxes table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from surggraph.data.arrays import Array, Boxes
from surggraph.data.readers import columns
from surggraph.data.readers.class_columns import read_class_columns
from surggraph.data.readers.columns import TIME_COLUMNS, find_time_column, read_times
from surggraph.data.readers.options import ReadOptions
from surggraph.data.readers.rows import Rows
from surggraph.data.readers.table import Table
from surggraph.data.sources import BoxSource, Coverage

UNTRACKED = -1
CENTER_COLUMNS = ("cx", "cy", "w", "h")
CORNER_COLUMNS = ("x1", "y1", "x2", "y2")
BOX_COLUMNS = (*CENTER_COLUMNS, *CORNER_COLUMNS, "label", "score", "track", "frame_w", "frame_h", "annotated")


def build_boxes(rows: Rows) -> BoxSource:
    table, options = rows.table, rows.options
    geometry = CORNER_COLUMNS if "x1" in table else CENTER_COLUMNS
    columns.require_columns(table, geometry)
    row_times_s = read_times(table, find_time_column(table, TIME_COLUMNS), options)
    # A row without geometry lists a frame that has no boxes.
    has_box = table.cells[list(geometry)].replace(r"^\s*$", None, regex=True).notna().any(axis=1).to_numpy()
    is_annotated = table.get_numbers("annotated", 1) > 0 if "annotated" in table else np.ones(len(table), bool)
    table.raise_for_rows(has_box & ~is_annotated, "annotated", "a row with a box is annotated. Write 1.")
    frames, fps = rows.frames or range(0), options.fps or 1
    times_s = np.union1d(row_times_s[is_annotated], np.arange(frames.start, frames.stop, frames.step) / fps)
    frame_step = frames.step if frames else rows.frame_step
    rate_hz = fps / frame_step if frame_step else rows.rate_hz

    classes = read_class_columns(table, ["label"], replace(options, classes=()))["label"]
    table.raise_for_rows(has_box & (classes.codes < 0), "label", "every row needs one.")
    labels = tuple(dict.fromkeys([*classes.labels, *rows.declared_labels]))
    table, concept = table[np.flatnonzero(has_box)], classes.codes[has_box]
    step = times_s.searchsorted(row_times_s[has_box])
    locations = replace(classes, codes=concept).locate_labels(table)
    score = np.ones(len(table))
    if "score" in table:
        score = table.get_numbers("score", 1, is_fraction=True)
        table.raise_for_rows((score < 0) | (score > 1), "score", "a score runs from 0 to 1.")
    xywh = _read_geometry(table, geometry, options).astype(np.float32)
    is_exhaustive = not (rows.is_sparse or rows.frames or "annotated" in table)
    all_times_s = times_s if is_annotated.all() else np.union1d(times_s, row_times_s)
    coverage = Coverage.from_samples(rows.operation, labels, all_times_s, rate_hz, is_exhaustive=is_exhaustive)
    return BoxSource(
        coverage=replace(coverage, annotated_range_s=rows.annotated_range_s),
        provenance=rows.build_provenance(),
        times_s=times_s,
        label_locations=locations,
        optional_labels=tuple(label for label in labels if label not in locations),
        boxes=Boxes(step, concept, _read_tracks(table, step, concept), xywh, score.astype(np.float32)),
    )


def rotate_size(width: Array, height: Array, degrees: Array) -> tuple[Array, Array]:
    """Return the width and height of the upright hull of a rotated box."""
    cosine, sine = np.abs(np.cos(np.radians(degrees))), np.abs(np.sin(np.radians(degrees)))
    with np.errstate(invalid="ignore"):  # An infinite size is rejected later, with its location.
        return width * cosine + height * sine, width * sine + height * cosine


def _read_tracks(table: Table, step: Array, concept: Array) -> Array:
    """Return track numbers. Boxes without one share the number after the highest, which is 0 if none is tracked."""
    if "track" not in table:
        return np.zeros(len(table), int)
    track = table.get_numbers("track", UNTRACKED)
    is_invalid = (track % 1 != 0) | (track < UNTRACKED) | (track > 2**40)
    table.raise_for_rows(is_invalid, "track", "a track is a whole number from 0 up, or empty.")
    is_repeat = pd.DataFrame({"step": step, "concept": concept, "track": track}).duplicated().to_numpy()
    problem = "this track repeats at this time. Give each object its own, or leave the cell empty."
    table.raise_for_rows(is_repeat & (track != UNTRACKED), "track", problem)
    return np.where(track == UNTRACKED, track.max(initial=UNTRACKED) + 1, track).astype(int)


def _read_geometry(table: Table, geometry: Sequence[str], options: ReadOptions) -> Array:
    """Return [rows, 4]: centre and size as fractions of the frame."""
    has_size = "frame_w" in table or options.frame_size is not None
    values = np.stack([table.get_numbers(column, is_fraction=not has_size) for column in geometry], 1)
    problem = "boxes are fractions of the frame. If these are pixels, give --frame-size WIDTH HEIGHT."
    if has_size:
        frame_size = np.array(options.frame_size or (1, 1), float)
        if "frame_w" in table:
            columns.require_columns(table, ["frame_h"])
            frame_size = np.stack([table.get_numbers("frame_w"), table.get_numbers("frame_h")], 1)
            table.raise_for_rows(frame_size.min(1) <= 0, "frame_w", "the frame's width and height must be above 0.")
        if np.abs(values).max(initial=0) > 2:  # Otherwise they are fractions already.
            values, problem = (
                values / np.tile(frame_size, 2),
                "the box lies far outside the frame. Check the frame size.",
            )
    for column, column_values in zip(geometry, values.T, strict=True):
        table.raise_for_rows(np.abs(column_values - 0.5) > 1, column, problem)
        table.raise_for_rows((column_values < 0) & (column in ("w", "h")), column, "a size cannot be negative.")
    if geometry == CENTER_COLUMNS:
        return values
    return np.c_[(values[:, :2] + values[:, 2:]) / 2, np.abs(values[:, 2:] - values[:, :2])]
