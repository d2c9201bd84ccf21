"""BORIS's exports of tabular events (a row for each start and stop) and of aggregated events (a row for each event)."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from surggraph.data.arrays import Array
from surggraph.data.operation_names import get_operation_name
from surggraph.data.readers.columns import split_by_operation
from surggraph.data.readers.interval_rows import MIN_DURATION_S
from surggraph.data.readers.options import ReadOptions
from surggraph.data.readers.reader import Reader, read_file_start
from surggraph.data.readers.rows import Rows
from surggraph.data.readers.table import Table
from surggraph.data.readers.table_files import TableLayout, load_table
from surggraph.errors import InputError
from surggraph.graph import normalize_name

_OBSERVATION, _OFFSET, _CATEGORY = "Observation id", "Time offset (s)", "Behavioral category"
_TYPE_COLUMNS = ("Behavior type", "Status")
_DURATION_COLUMNS = ("Media duration (s)", "Total length")
_TIME_COLUMNS = ("Time", "Start (s)", "Stop (s)")
_TEXT_COLUMNS = (_OBSERVATION, "Subject", "Behavior")
_ROUNDING_S = 0.1


def _is_header(row: Sequence[str]) -> bool:
    keys = set(map(normalize_name, row))
    return "behavior" in keys and ("time" in keys or {"starts", "stops"} <= keys)


_LAYOUT = TableLayout(
    "a BORIS export with the columns Behavior and Time, or Behavior, Start (s) and Stop (s).",
    _is_header,
    find_text_columns=lambda header: range(len(header)),
    spellings=(*_TEXT_COLUMNS, *_TYPE_COLUMNS, *_DURATION_COLUMNS, *_TIME_COLUMNS, _OFFSET, _CATEGORY),
    keeps_unnamed_columns=True,
)


def _read_file(path: Path, _: ReadOptions) -> Iterator[Rows]:
    table = load_table(path, _LAYOUT)
    # BORIS writes every time with three decimals, and never a thousands separator.
    table = replace(table, check_is_decimal_mark=lambda mark: True)
    # Older tabular exports give the observation above the header.
    preamble = {row[0].strip(): row[1] for row in table.preamble if len(row) > 1}
    table = table.assign(**{name: preamble[name] for name in (_OBSERVATION, _OFFSET) if name in preamble})
    table = table.assign(video=table.cells[_OBSERVATION]) if _OBSERVATION in table else table
    for name, events in split_by_operation(table, get_operation_name(path)):
        yield _read_observation(name, events)


def _read_observation(name: str, events: Table) -> Rows:
    assumptions, notes = [], []
    offsets_s = events.get_numbers(_OFFSET, 0) if _OFFSET in events else np.zeros(len(events))
    if offsets_s.any():
        assumptions.append("The observation's time offset is subtracted, so that times are those of its video.")
    if "Time" in events:
        starts_s = events.get_numbers("Time")
        ends_s = _pair_starts_with_stops(events, starts_s)
    else:
        starts_s, ends_s = events.get_numbers("Start (s)"), events.get_numbers("Stop (s)")
    is_point = starts_s == ends_s
    if is_point.any():
        assumptions.append("A point event is on for one step: the first at or after it.")
    if modifiers := [column for column in events.cells if column.lower().startswith("modifier")]:
        notes += ["modifiers are not used."] if events.cells[modifiers].notna().any(axis=None) else []
    if "Subject" in events and events.cells["Subject"].nunique() > 1:
        assumptions.append("A behavior is on while any subject shows it.")

    kinds = {}
    if _CATEGORY in events:
        categories = zip(events.get_text("Behavior"), events.get_text(_CATEGORY), strict=True)
        kinds = {label: kind.casefold() for label, kind in categories if kind not in ("", "Not defined")}
    starts_s, ends_s = starts_s - offsets_s, ends_s - offsets_s
    duration_s: float | None = _get_media_duration(events)
    if not duration_s or duration_s + _ROUNDING_S < np.nanmax(ends_s, initial=0):
        duration_s = None
    table = events.select({"Behavior": "label"}).assign(start_s=starts_s, end_s=ends_s + MIN_DURATION_S * is_point)
    return Rows(
        table[np.flatnonzero(~np.isnan(ends_s))],
        ReadOptions(),
        name,
        duration_s=duration_s,
        label_kinds=kinds,
        notes=notes,
        assumptions=assumptions,
    )


def _pair_starts_with_stops(events: Table, times_s: Array) -> Array:
    """Return the end of each START and POINT row, and NaN for each STOP row."""
    # One release wrote a header without 'Behavioral category', which leaves the status in an unnamed last column.
    candidates = [name for name in events.cells if name in _TYPE_COLUMNS or name.startswith("column ")]
    if not candidates:
        raise InputError(f"{events.get_location()}: there is no column 'Behavior type' or 'Status'. Export it again.")
    column = next((name for name in candidates if events.cells[name].notna().any()), candidates[0])
    types = np.array([text.upper() for text in events.get_text(column)], object)
    events.raise_for_rows(~np.isin(types, ["START", "STOP", "POINT", ""]), column, "expected START, STOP or POINT.")
    key_columns = [name for name in events.cells if re.match("Subject|Behavior$|(?i:modifier)", name)]
    keys = list(zip(*(map(normalize_name, events.get_text(name)) for name in key_columns), strict=True))
    ends_s, is_unpaired = np.where(types == "STOP", np.nan, times_s), np.zeros(len(events), bool)
    open_rows: dict[tuple, list[int]] = {}
    for row in np.lexsort((types == "STOP", times_s)).tolist():
        if types[row] == "START":
            open_rows.setdefault(keys[row], []).append(row)
        elif types[row] == "STOP" and open_rows.get(keys[row]):
            ends_s[open_rows[keys[row]].pop()] = times_s[row]
        elif types[row] == "STOP":
            is_unpaired[row] = True
    is_unpaired[[row for rows in open_rows.values() for row in rows]] = True
    events.raise_for_rows(is_unpaired, "Behavior", "a START or STOP has no partner. Fix unpaired events in BORIS.")
    return ends_s


def _get_media_duration(events: Table) -> float:
    """Return the length of the first player's files, or 0. Several are written as '180.000;360.000|540.000'."""
    column = next((name for name in _DURATION_COLUMNS if name in events), None)
    texts = events.get_text(column)[0].split("|")[0].split(";") if column and len(events) else []
    return sum(float(text.replace(",", ".")) for text in texts if re.fullmatch(r"[0-9]+([.,][0-9]*)?", text))


def _check_content(path: Path) -> bool:
    start = read_file_start(path).lower()
    return re.search(rb"observation[ _]id", start) is not None and b"behavior" in start


BORIS = Reader("BORIS", r".+\.(csv|tsv|txt|xlsx)", _read_file, check_content=_check_content)
