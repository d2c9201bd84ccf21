"""Builds sources from the rows of a states table, whose columns hold a label's state or a class."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from surggraph.data.arrays import Array
from surggraph.data.readers.class_columns import ClassColumn
from surggraph.data.readers.columns import TIME_COLUMNS, find_time_column, read_times
from surggraph.data.readers.rows import Rows
from surggraph.data.readers.table_files import MAX_CELLS
from surggraph.data.resampling import infer_rate
from surggraph.data.sources import Coverage, StateSource
from surggraph.errors import InputError

_NOTE_COLUMN = re.compile(r"(note|comment|remark|description|annotator)s?", re.IGNORECASE)


def build_states(rows: Rows, class_columns: Mapping[str, ClassColumn]) -> Iterator[StateSource]:
    table, options = rows.table, rows.options
    time_column = find_time_column(table, TIME_COLUMNS)
    times_s = read_times(table, time_column, options)
    is_repeat = pd.Index(times_s).duplicated()
    table.raise_for_rows(is_repeat, time_column, "this time repeats. Keep one row per time and operation.")
    names = [name for name in table.cells if name not in ("video", time_column, *class_columns)]
    names = [name for name in names if not options.is_ignored(name)]
    if names or not class_columns:
        yield _build_state_columns(rows, names, times_s)
    columns_by_kind = defaultdict(list)
    for column in class_columns.values():
        columns_by_kind[column.kind].append(column)
    for columns in columns_by_kind.values():
        yield _build_kind(rows, columns, times_s)


def _build_state_columns(rows: Rows, names: Sequence[str], times_s: Array) -> StateSource:
    table = rows.table
    reserved_names = {"image", *TIME_COLUMNS, *filter(_NOTE_COLUMN.fullmatch, names)}
    values = np.empty((len(names), len(times_s)), np.float32)
    labels: list[str] = []
    for name in names:
        try:
            column = table.get_numbers(name, np.nan, is_fraction=True)
            problem = "a state runs from 0 to 1; leave it empty if unknown."
            table.raise_for_rows((column < 0) | (column > 1), name, problem)
        except InputError as error:
            if name in reserved_names:
                rows = rows.add_note(f"the column {name!r} is not used.")
                continue
            raise InputError(
                f"{error} If the column holds class names or IDs, use --label-columns {name!r}; if it is not a label, "
                f"--ignore {name!r}."
            ) from None
        values[len(labels)] = column
        labels.append(name)
    order = np.argsort(times_s)
    return StateSource(
        coverage=Coverage.from_samples(rows.operation, tuple(labels), times_s[order], rows.rate_hz),
        provenance=rows.build_provenance(),
        times_s=times_s[order],
        label_locations=dict.fromkeys(labels, table.get_location()),
        label_kinds=rows.label_kinds,
        optional_labels=tuple(reserved_names.intersection(labels)),
        values=values[: len(labels)].T[order],
    )


def _build_kind(rows: Rows, columns: Sequence[ClassColumn], times_s: Array) -> StateSource:
    """In a row that names a class, all other classes are off, as between intervals. An empty row is unknown."""
    locations = {label: where for column in columns for label, where in column.locate_labels(rows.table).items()}
    labels = pd.Index(list(locations), dtype=object)
    if len(labels) * len(times_s) > MAX_CELLS:
        raise InputError(
            f"{rows.table.get_location()}: {len(labels):,} classes in {len(times_s):,} rows are over the limit of "
            f"{MAX_CELLS:,} cells. If a column holds no classes, use --ignore."
        )
    order = np.argsort(times_s)
    named_rows = order[np.any([column.codes[order] >= 0 for column in columns], 0)]
    values = np.zeros((len(named_rows), len(labels)), np.float32)
    for column in columns:
        codes = column.codes[named_rows]
        values[codes >= 0, labels.get_indexer(list(column.labels))[codes[codes >= 0]]] = 1
    return StateSource(
        coverage=Coverage.from_samples(
            rows.operation,
            tuple(labels),
            times_s[order],
            rows.rate_hz or (infer_rate(np.diff(times_s[order])) if len(named_rows) < len(order) else None),
            is_exhaustive=True,
            annotated_range_s=(0, times_s[named_rows].max(initial=0)),
        ),
        provenance=rows.build_provenance(),
        times_s=times_s[named_rows],
        label_locations=locations,
        label_kinds=dict.fromkeys(labels, columns[0].kind) if columns[0].kind else rows.label_kinds,
        values=values,
    )
