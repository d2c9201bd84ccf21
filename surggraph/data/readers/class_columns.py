"""Columns that hold one class name or ID in each row, such as 'phase'."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from surggraph.data.arrays import Array
from surggraph.data.readers.columns import START_COLUMNS
from surggraph.data.readers.options import ReadOptions
from surggraph.data.readers.table import Table
from surggraph.errors import InputError
from surggraph.files import check_file_size, read_text
from surggraph.graph import normalize_name

MAX_CLASS_FILE_BYTES = 1_000_000
SEQUENTIAL_KINDS = ("phase", "step", "stage")
"""The kinds whose labels last until the next one starts."""
_CLASS_COLUMN = re.compile(
    r"(?:surgical)?(?P<kind>label|class|phase|step|stage|task|action|activity|gesture|event|instrument|tool|verb"
    r"|target|triplet)(?P<suffix>id|name|label|gt|pred)?\d?"
)
_CLASS_ID = r"-?[0-9]{1,9}"


@dataclass(frozen=True)
class ClassColumn:
    kind: str
    """Empty for a column named 'label' or 'class'."""
    codes: Array  # each row's index among `labels`, or -1 for an empty cell
    labels: tuple[str, ...]

    def locate_labels(self, table: Table) -> dict[str, str]:
        """Return the labels that occur, with the location of the first row of each."""
        first_rows = pd.Series(self.codes).drop_duplicates()
        return {self.labels[code]: table.get_location(row) for row, code in first_rows.items() if code >= 0}


def find_class_columns(table: Table, options: ReadOptions) -> list[str]:
    if options.label_columns:
        keys = set(map(normalize_name, options.label_columns)) | {"label"}
        columns = [name for name in table.cells if normalize_name(name) in keys and not options.is_ignored(name)]
        if columns:
            return columns
    if "label" in table and any(name in table for name in START_COLUMNS):
        return ["label"]  # Other columns of the standard intervals table are notes.
    return [name for name in table.cells if not options.is_ignored(name) and _is_class_column(table, name, options)]


def is_class_column_name(name: str) -> bool:
    match = _CLASS_COLUMN.fullmatch(normalize_name(name))
    return match is not None and not name[-1].isdigit()


def _is_class_column(table: Table, name: str, options: ReadOptions) -> bool:
    """A column such as 'event' with only values from 0 to 1 is the state of a label with that name."""
    match = _CLASS_COLUMN.fullmatch(normalize_name(name))
    if match is None or name == "label" or match["suffix"] == "id":
        return match is not None
    texts = _factorize(table, name)[1].str.casefold()
    texts = texts[~texts.isin(["", "true", "false", "yes", "no"])]
    if _are_ids(texts):
        return bool(options.classes and match["kind"] in SEQUENTIAL_KINDS) or not texts.isin(["0", "1"]).all()
    return bool(pd.to_numeric(texts.str.replace(",", "."), errors="coerce").isna().mean() > 0.5)


def _factorize(table: Table, name: str) -> tuple[Array, pd.Series]:
    """pandas writes the IDs of a column with empty cells as '3.0'."""
    codes, texts = table.factorize(name)
    return codes, texts if name == "label" else texts.str.replace(r"^([0-9]+)\.0$", r"\1", regex=True)


def _are_ids(texts: pd.Series) -> bool:
    return len(texts) > 0 and bool(texts.str.fullmatch(_CLASS_ID).all())


def read_class_columns(table: Table, names: Sequence[str], options: ReadOptions) -> dict[str, ClassColumn]:
    """IDs are named by `options.classes`. A label that columns of two kinds share gets the kind as a prefix."""
    kinds = {name: _get_kind(name) for name in names}
    factorized = {name: _factorize(table, name) for name in names}
    id_columns = [name for name, (_, texts) in factorized.items() if _are_ids(texts[texts != ""])]
    has_several_id_kinds = len({kinds[name] for name in id_columns}) > 1
    kind_labels = {(kinds[name], normalize_name(text)) for name, (_, texts) in factorized.items() for text in texts}
    kind_counts = Counter(label for _, label in kind_labels)
    columns = {}
    for name, (codes, texts) in factorized.items():
        is_empty = (texts == "") | (texts.str.startswith("-") & (name in id_columns))
        if name in id_columns and options.classes and not has_several_id_kinds:
            class_ids = texts.mask(is_empty, "0").astype(int).to_numpy()
            table.raise_for_rows((class_ids >= len(options.classes))[codes], name, _describe_ids(options.classes))
            texts = pd.Series(np.array(options.classes, object)[class_ids])
        elif kinds[name]:
            is_shared = texts.map(lambda text: kind_counts[normalize_name(text)] > 1)
            texts = texts.mask(is_shared | (name in id_columns and has_several_id_kinds), f"{kinds[name]}_" + texts)
        label_index, labels = pd.factorize(texts.mask(is_empty))
        columns[name] = ClassColumn(kinds[name], label_index[codes], tuple(labels))
    return columns


def _get_kind(column: str) -> str:
    match = _CLASS_COLUMN.fullmatch(normalize_name(column))
    kind = match["kind"] if match else re.sub(r"\W+", "_", column.casefold()).removesuffix("_id")
    return "" if kind in ("label", "class") else kind


def _describe_ids(names: Sequence[str]) -> str:
    return f"only {len(names)} classes are named, and their IDs count from 0. Check --classes."


def read_class_names(path: Path | None, options: ReadOptions) -> Sequence[str]:
    """Return `options.classes`, or else the lines of the file at `path`."""
    if options.classes or path is None:
        return options.classes
    check_file_size(path, MAX_CLASS_FILE_BYTES)
    return read_text(path).strip().splitlines()


def name_classes(table: Table, class_ids: Array, names: Sequence[str]) -> Array:
    """Return the name of each class ID, counted from 0."""
    if not names and len(class_ids):
        raise InputError(f"{table.path}: its classes are numbers. Name them in order with --classes NAME ...")
    table.raise_for_rows(~np.isin(class_ids, range(len(names))), "class", _describe_ids(names))
    return np.array([name.strip() for name in names], object)[class_ids.astype(int)]
