"""Forecast tables from any model, so that they can be scored."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from surggraph.data.arrays import Array
from surggraph.data.forecast import Forecast, Motion, Probabilities, StepValues, TimesToEvent
from surggraph.data.operation_names import get_operation_key, get_operation_name
from surggraph.data.readers.columns import (
    TIME_COLUMNS,
    find_time_column,
    open_table,
    require_columns,
    split_by_operation,
)
from surggraph.data.readers.directories import list_directory
from surggraph.data.readers.options import ReadOptions
from surggraph.data.readers.table import Table
from surggraph.data.recording import Recording
from surggraph.data.resampling import MAX_HORIZONS
from surggraph.errors import InputError, format_names, suggest_name
from surggraph.graph import KnowledgeGraph, LabelMatcher
from surggraph.outputs import MANIFEST_NAME

_GEOMETRY = ("cx", "cy", "w", "h")
_REMAINING_COLUMNS = ("remaining_s", "lower_s", "upper_s")
# Renaming a column to itself accepts its other spellings, such as "Remaining S".
_READ_OPTIONS = ReadOptions(columns={name: name for name in _REMAINING_COLUMNS})


def read_forecasts(path: Path, labels: Mapping[str, Recording]) -> tuple[list[Forecast], list[Path]]:
    """Read the forecast tables of the operations in `labels`, at their steps. Missing values are NaN.

    Also return the tables that were not used: those of other operations, and those of custom heads.
    """
    forecasts: dict[str, Forecast] = {}
    paths = list_directory(path, r"(?!.*\.(onsets|warnings)\.csv$).*\.(csv|tsv|xlsx)")
    unused_paths, is_from_predict = dict.fromkeys(paths), (path / MANIFEST_NAME).is_file()
    for table_path in paths:
        if is_from_predict and table_path.stem.rpartition(".")[2] not in _PARSERS:
            continue
        table = open_table(table_path, _READ_OPTIONS)
        name, default_operation = _identify_output(table_path, table)
        for operation, rows in split_by_operation(table, default_operation):
            key = get_operation_key(operation)
            if key in labels:
                unused_paths.pop(table_path, None)
            if key in labels and len(rows):
                recording = labels[key]
                forecast = forecasts.get(key) or Forecast(recording.name, recording.graph, recording.times_s)
                if name in forecast.outputs:
                    raise InputError(f"{table_path}: another table has this forecast of {operation} too. Keep one.")
                forecasts[key] = replace(forecast, outputs={**forecast.outputs, name: _PARSERS[name](rows, recording)})
    if not forecasts:
        raise InputError(f"{path}: found no forecast table for any of {format_names(r.name for r in labels.values())}.")
    return list(forecasts.values()), list(unused_paths)


def _identify_output(path: Path, table: Table) -> tuple[str, str]:
    """Return the name of the output that `table` holds, and the operation that its file is named after."""
    operation, _, suffix = path.stem.rpartition(".")
    if (name := suffix.casefold()) not in ("next", "remaining", "time_to_event"):
        operation = get_operation_name(path)
        name = "remaining" if "remaining_s" in table else "motion" if "label" in table else "events"
    if name not in ("next", "remaining") and "horizon_s" not in table:
        raise InputError(
            f"{table.get_location()}: a forecast table starts with the columns time_s,horizon_s. A table of next "
            "steps has no horizon, and is named <video>.next.csv. For a recognizer's output, add --recognition."
        )
    return name, operation


def _align_rows(table: Table, recording: Recording, key_columns: list[str]) -> tuple[Table, Array, Array, Array]:
    """Return the rows at one of the recording's steps, their steps, the horizons, and their horizon indices."""
    time_column = find_time_column(table, ("time_s", "time"))
    times_s = table.get_seconds(time_column)
    is_repeat = table.cells.duplicated(
        [time_column, *filter(table.__contains__, ["horizon_s", *key_columns])]
    ).to_numpy()
    table.raise_for_rows(is_repeat, time_column, "this time and horizon repeat. Keep one row for each.")
    tolerance_s = 0.3 / recording.rate_hz
    step = np.searchsorted(recording.times_s, times_s - tolerance_s)
    rows = np.flatnonzero(np.r_[recording.times_s, np.inf][step] - times_s < tolerance_s)
    row_horizons_s = table.get_seconds("horizon_s") if "horizon_s" in table else np.zeros(len(table))
    horizons_s, horizon_index = np.unique(row_horizons_s, return_inverse=True)
    if len(horizons_s) > MAX_HORIZONS:
        raise InputError(f"{table.path}: it has {len(horizons_s):,} horizons, over the limit of {MAX_HORIZONS}.")
    return table[rows], step[rows], horizons_s, horizon_index[rows]


def _match_labels(graph: KnowledgeGraph, spellings: list[str], table: Table) -> list[str]:
    matcher, names = LabelMatcher(graph), []
    for spelling in spellings:
        if (name := matcher.get(spelling)) is None:
            hint = suggest_name(spelling, graph.names)
            raise InputError(f"{table.path}: graph {graph.name!r} has no label {spelling!r}.{hint}")
        names.append(name)
    return names


def _parse_values(table: Table, recording: Recording, columns: list[str], is_probability: bool) -> tuple[Array, Array]:
    """Return the horizons, and the probabilities or seconds [T, horizons, columns]. An empty cell is NaN."""
    table, step, horizons_s, horizon_index = _align_rows(table, recording, [])
    values = np.full((len(recording), len(horizons_s), len(columns)), np.nan, np.float32)
    for index, column in enumerate(columns):
        numbers = table.get_numbers(column, np.nan, is_fraction=is_probability)
        if is_probability:
            table.raise_for_rows((numbers < 0) | (numbers > 1), column, "a probability runs from 0 to 1.")
        values[step, horizon_index, index] = numbers
    return horizons_s, values


def _parse_label_columns(
    table: Table, recording: Recording, is_probability: bool
) -> tuple[Array, tuple[str, ...], Array]:
    columns = [name for name in table.cells if name not in ("video", "horizon_s", *TIME_COLUMNS[:3])]
    names = tuple(_match_labels(recording.graph, columns, table))
    horizons_s, values = _parse_values(table, recording, columns, is_probability)
    return horizons_s, names, values


def _parse_events(table: Table, recording: Recording) -> Probabilities:
    return Probabilities(recording.times_s, *_parse_label_columns(table, recording, is_probability=True))


def _parse_times_to_event(table: Table, recording: Recording) -> TimesToEvent:
    return TimesToEvent(recording.times_s, *_parse_label_columns(table, recording, is_probability=False))


def _parse_next(table: Table, recording: Recording) -> StepValues:
    _reject_horizons(table)
    _, names, values = _parse_label_columns(table, recording, is_probability=True)
    return StepValues(recording.times_s, names, values[:, 0])


def _parse_remaining(table: Table, recording: Recording) -> StepValues:
    _reject_horizons(table)
    if "remaining_s" not in table:
        raise InputError(f"{table.get_location()}: expected the columns time_s,{','.join(_REMAINING_COLUMNS)}.")
    # The interval is optional.
    table = replace(table, cells=table.cells.assign(**{c: np.nan for c in _REMAINING_COLUMNS if c not in table}))
    _, values = _parse_values(table, recording, list(_REMAINING_COLUMNS), is_probability=False)
    return StepValues(recording.times_s, _REMAINING_COLUMNS, values[:, 0])


def _reject_horizons(table: Table) -> None:
    if "horizon_s" in table:
        raise InputError(f"{table.get_location()}: this forecast has one row for each time. Remove horizon_s.")


def _parse_motion(table: Table, recording: Recording) -> Motion:
    require_columns(table, _GEOMETRY)
    graph, boxes = recording.graph, recording.boxes
    if boxes is None:
        raise InputError(f"{recording.source_path}: it has no boxes to score {table.path} against.")
    table, step, horizons_s, horizon_index = _align_rows(table, recording, ["label", "track"])
    codes, spellings = pd.factorize(table.get_text("label"))
    concept = np.array(graph.get_indices(_match_labels(graph, list(spellings), table)), int)[codes]
    track = table.get_numbers("track", 0).astype(int) if "track" in table else np.zeros(len(table), int)
    detections = pd.MultiIndex.from_arrays([boxes.step, boxes.concept, boxes.track])
    box_row = detections.get_indexer(pd.MultiIndex.from_arrays([step, concept, track]))
    is_matched = box_row >= 0
    values = np.stack([table.get_numbers(column, is_fraction=True) for column in _GEOMETRY], 1)
    xywh = np.full((len(boxes), len(horizons_s), 4), np.nan, np.float32)
    xywh[box_row[is_matched], horizon_index[is_matched]] = values[is_matched]
    forecast_rows = np.unique(box_row[is_matched])
    return Motion(recording.times_s, horizons_s, graph.names, boxes[forecast_rows], xywh[forecast_rows])


_PARSERS = {
    "events": _parse_events,
    "motion": _parse_motion,
    "next": _parse_next,
    "remaining": _parse_remaining,
    "time_to_event": _parse_times_to_event,
}
