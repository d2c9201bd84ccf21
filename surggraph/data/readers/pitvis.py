"""PitVis steps and instruments, as downloaded."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from surggraph.data.readers.directories import find_in_parents
from surggraph.data.readers.options import ReadOptions
from surggraph.data.readers.reader import Reader, read_file_start
from surggraph.data.readers.table_files import TableLayout, load_table
from surggraph.data.sources import SourceData, StateSource
from surggraph.graph import load_graph

_ID_COLUMNS = {"step": ("int_step",), "instrument": ("int_instrument1", "int_instrument2")}
_LAYOUT = TableLayout.from_columns("int_time", *_ID_COLUMNS["step"], *_ID_COLUMNS["instrument"])


def _read_files(paths: Sequence[Path], _: ReadOptions) -> Iterator[SourceData]:
    """IDs of 0 and below (outside the patient, nothing visible) turn no label on."""
    directories = {path.parent for path in paths}
    names = {(directory, kind): _read_names(directory, kind) for directory in directories for kind in _ID_COLUMNS}
    for path in paths:
        table = load_table(path, _LAYOUT)
        kinds = {}
        times_s = table.get_seconds("int_time")
        table.raise_for_rows(pd.Index(times_s).duplicated(), "int_time", "this time repeats. Keep one row per time.")
        for kind, id_columns in _ID_COLUMNS.items():
            kind_names = names[path.parent, kind]
            ids = np.stack([table.get_numbers(column, 0) for column in id_columns])
            for column, values in zip(id_columns, ids, strict=True):
                table.raise_for_rows(
                    (values > 0) & ~np.isin(values, list(kind_names)), column, f"no {kind} has this ID."
                )
            kinds[kind] = {name: (ids == number).any(0) for number, name in kind_names.items()}
        yield StateSource.from_columns(f"video_{path.stem.partition('_')[2]}", str(path), times_s, 1, kinds)


def _read_names(directory: Path, kind: str) -> dict[int, str]:
    path = find_in_parents(directory, f"map_{kind}s.csv", 0) or find_in_parents(directory, f"map_{kind}.csv", 0)
    if path is None:
        return dict(enumerate((name for name in load_graph("pituitary").of_kind(kind) if name != kind), 1))
    table = load_table(path, TableLayout.from_columns(f"int_{kind}", f"str_{kind}"))
    rows = zip(table.get_numbers(f"int_{kind}"), table.get_text(f"str_{kind}"), strict=True)
    return {int(number): name for number, name in rows if number > 0}


PITVIS = Reader(
    "PitVis",
    r"annotations_\d+\.csv",
    read_together=_read_files,
    check_content=lambda path: b"int_step" in read_file_start(path),
    auxiliary_pattern=r"map_(step|instrument)s?\.csv",
)
