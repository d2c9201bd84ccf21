"""Loads CSV and xlsx files as tables, within limits on their size."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from surggraph.data.readers.table import Table, UnrecognizedFileError
from surggraph.errors import InputError
from surggraph.files import check_file_size, read_text
from surggraph.graph import normalize_name

MAX_BYTES = 1_000_000_000
MAX_CELLS = 200_000_000
MAX_XLSX_CELLS = 20_000_000
MAX_COLUMNS = 25_000
MAX_HEADER_LINE = 50
_EMPTY_CELLS = ["", "NA"]  # R writes NA for a missing value.


@dataclass(frozen=True)
class TableLayout:
    """How to find a table in a file."""

    description: str
    """The expected columns, for error messages."""
    is_header: Callable[[Sequence[str]], bool] = any
    header: Sequence[str] = ()
    """The column names, if the file has no header row."""
    find_text_columns: Callable[[Sequence[str]], Sequence[int]] = lambda header: ()
    """Returns the indices of the columns that must not be parsed as numbers, such as names."""
    spellings: Sequence[str] = ()
    """Column names that replace those of the file which differ only in case and punctuation."""
    keeps_unnamed_columns: bool = False
    """Whether a column with values but no name is called 'column N', instead of being an error."""

    @classmethod
    def from_columns(cls, *columns: str) -> TableLayout:
        """Expect a header with `columns`, in any case. They get this spelling."""
        keys = set(map(normalize_name, columns))
        return cls(
            f"the columns {', '.join(columns)}.", lambda row: keys <= set(map(normalize_name, row)), spellings=columns
        )

    def is_first_row(self, row: Sequence[str]) -> bool:
        return len(row) >= len(self.header) if self.header else self.is_header(row)


def load_table(path: Path, layout: TableLayout) -> Table:
    """Read from the header row on. Empty rows are dropped."""
    check_file_size(path, MAX_BYTES)
    loaded = (_load_xlsx if path.suffix.lower() == ".xlsx" else _load_csv)(path, layout)
    if loaded is None:
        raise UnrecognizedFileError(f"{path}: no header row found. Expected {layout.description}")
    names, table = loaded
    cells = _drop_empty_rows(table.cells)
    spellings = {normalize_name(name): name for name in layout.spellings}
    names = [spellings.get(normalize_name(name), name.strip()) for name in names] + [""] * (cells.shape[1] - len(names))
    for index, name in enumerate(names):
        # An unnamed first column is the row number that pandas and R write.
        if not name and index > 0 and (filled_cells := cells.iloc[:, index].dropna()).size:
            names[index] = f"column {index + 1}"
            if not layout.keeps_unnamed_columns:
                raise InputError(
                    f"{path}:{filled_cells.index[0]}: {names[index]} has a value but no name in the header."
                )
    if repeated_names := [name for name in layout.spellings if names.count(name) > 1]:
        raise InputError(f"{table.get_location()}: two columns are named {repeated_names[0]!r}. Remove or rename one.")
    named_indices = [index for index, name in enumerate(names) if name]
    return replace(table, cells=cells.iloc[:, named_indices].set_axis([names[i] for i in named_indices], axis=1))


def _drop_empty_rows(cells: pd.DataFrame) -> pd.DataFrame:
    has_content = cells.select_dtypes(["number", "bool"]).notna().any(axis=1).to_numpy(copy=True)
    for _, column in cells.select_dtypes(exclude=["number", "bool"]).items():
        if not has_content.all():
            has_content[~has_content] = column[~has_content].fillna("").astype(str).str.strip() != ""
    return cells if has_content.all() else cells[has_content]


def _load_csv(path: Path, layout: TableLayout) -> tuple[list[str], Table] | None:
    text = read_text(path)
    lines = list(islice(re.finditer(r".*\n?", text), MAX_HEADER_LINE))
    candidates = [(index, separator) for index in range(len(lines)) for separator in ",;\t|"]
    # A title has spaces too, so they separate cells only above or in a row that starts with a number.
    if re.match(r" *\d+ " if layout.header else r".*\n *\d+ ", text):
        candidates.append((0, " "))
    for index, separator in candidates:
        row = _split_line(lines[index][0], separator)
        if len(row) >= min(2, len(layout.header) or 2) and layout.is_first_row(row):
            names = list(layout.header or row)
            body = text[lines[index].start() if layout.header else lines[index].end() :]
            first_line = index + 1 if layout.header else index + 2
            table = _parse_csv(path, body, separator, len(row), layout.find_text_columns(names), first_line)
            return names, replace(table, preamble=[_split_line(line[0], separator) for line in lines[:index]])
    return None


def _split_line(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def _parse_csv(
    path: Path, body: str, separator: str, column_count: int, text_columns: Sequence[int], first_line: int
) -> Table:
    _check_cell_count(path, body.count("\n"), column_count, MAX_CELLS)
    has_commas_in_cells = separator != "," and "," in body
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            cells = pd.read_csv(
                io.BytesIO(body.encode()),
                sep=separator,
                names=range(column_count + 2),  # allows trailing separators
                dtype=object if has_commas_in_cells or separator == ";" else dict.fromkeys(text_columns, object),
                index_col=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=_EMPTY_CELLS,
                low_memory=False,
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        cause = str(error).strip().removeprefix("Error tokenizing data. C error: ")
        raise InputError(
            f"{path}: rows do not match the header on line {first_line - 1}. Counting from it: {cause}"
        ) from None
    cells.index += first_line
    if '"' in body:
        cells = _number_multiline_rows(path, cells, separator, column_count)

    @cache
    def check_is_decimal_mark(mark: str) -> bool:
        if mark == "." and separator != ";" and not check_is_decimal_mark(","):
            return True
        boundary = f"[{re.escape(separator)}\n]"
        decimal = rf"(?![1-9]\d{{0,2}}[{mark}]\d{{3}}\b)\d+[{mark}]\d+"
        return re.search(rf'(?:^|{boundary})[ "]*{decimal}[ "]*(?:{boundary}|$)', body) is not None

    return Table(str(path), cells, max(1, first_line - 1), separator != ",", check_is_decimal_mark)


def _number_multiline_rows(path: Path, cells: pd.DataFrame, separator: str, column_count: int) -> pd.DataFrame:
    """Correct the line numbers after quoted line breaks, and reject a quote that encloses other rows."""
    break_counts = pd.Series(0, cells.index)
    for _, column in cells.select_dtypes(exclude=["number", "bool"]).items():
        texts = column.dropna().astype(str)
        for line, text in texts[texts.str.contains("\n", regex=False)].items():
            if text.count(separator) >= column_count - 1 and re.search(rf"{re.escape(separator)}\d", text):
                raise InputError(
                    f"{path}:{line}: a quote character on this line encloses the rows below it. Remove the quote, or "
                    'write it as """".'
                )
            break_counts[line] += text.count("\n")
    return cells.set_axis(cells.index + break_counts.cumsum().shift(fill_value=0).to_numpy())


def _check_cell_count(path: Path, row_count: int, column_count: int, max_cells: int) -> None:
    if column_count > MAX_COLUMNS or row_count * column_count > max_cells:
        raise InputError(
            f"{path}: the table is over the limit of {MAX_COLUMNS:,} columns or {max_cells:,} cells. "
            "Use one file per operation."
        )


def check_archive_size(path: Path, max_bytes: int) -> None:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > max_bytes:
            raise InputError(f"{path}: it unpacks to over the limit of {max_bytes // 10**6:,} MB. Split it.")


def _load_xlsx(path: Path, layout: TableLayout) -> tuple[list[str], Table] | None:
    import openpyxl

    try:
        check_archive_size(path, MAX_BYTES)
        with path.open("rb") as file:
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = {sheet.title: _read_sheet_rows(path, sheet) for sheet in workbook.worksheets}
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise InputError(f"{path}: not a readable xlsx workbook ({error}). Save it again as .xlsx or CSV.") from None
    tables = {}
    for title, rows in sheets.items():
        column_count = max(map(len, rows), default=0)
        for line_number, values in enumerate(rows[:MAX_HEADER_LINE], 1):
            row = ["" if value is None else str(value) for value in values] + [""] * (column_count - len(values))
            if layout.is_first_row(row):
                start = line_number - 1 if layout.header else line_number
                body = [values + [None] * (column_count - len(values)) for values in rows[start:]]
                cells = pd.DataFrame(body, range(start + 1, len(rows) + 1), range(column_count), dtype=object)
                names = list(layout.header or row)
                preamble = [list(map(str, values)) for values in rows[: line_number - 1]]
                for index in set(range(column_count)).difference(layout.find_text_columns(names)):
                    cells[index] = cells[index].infer_objects()
                tables[title] = (
                    names,
                    Table(str(path), cells, line_number, True, lambda mark: mark == ".", preamble=preamble),
                )
                break
    if len(tables) > 1:
        raise InputError(f"{path}: the sheets {', '.join(tables)} each hold a table. Save each as a file of its own.")
    return next(iter(tables.values()), None)


def _read_sheet_rows(path: Path, sheet: Any) -> list[list[Any]]:
    sheet.reset_dimensions()  # The stored dimensions may be wrong, or include cells that are only formatted.
    rows, column_count = [], 0
    for cells in sheet.iter_rows():
        rows.append([_get_cell_value(cell) for cell in cells])
        while rows[-1] and rows[-1][-1] is None:
            rows[-1].pop()
        if rows[-1]:
            column_count = max(column_count, len(rows[-1]))
            _check_cell_count(path, len(rows), column_count, MAX_XLSX_CELLS)
    while rows and not rows[-1]:
        rows.pop()
    return rows


def _get_cell_value(cell: Any) -> Any:
    """Return the value, with a time as the text that the cell displays, which is what a CSV export would hold."""
    value = cell.value
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if not isinstance(value, datetime.timedelta):
        return None if value in _EMPTY_CELLS else value
    minutes, seconds = divmod(round(value.total_seconds(), 3), 60)
    hours_and_minutes = "{:.0f}:{:02.0f}".format(*divmod(minutes, 60))
    # Excel stores a typed 1:40 as 1 h 40 min, with a format that shows no seconds.
    shows_seconds = seconds or "s" in cell.number_format.lower()
    return f"{hours_and_minutes}:{seconds:06.3f}" if shows_seconds else hours_and_minutes
