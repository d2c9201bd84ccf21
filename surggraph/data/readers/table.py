"""A table whose rows know their file and line, with strict conversion of cells."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from surggraph.data.arrays import Array
from surggraph.errors import InputError
from surggraph.files import PathLike

_BOOLEANS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_CLOCK_TIME = r"^(?:0 days )?(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]\d(?:[.,]\d+)?)$"
_EARLIEST_TIME_OF_DAY_H = 6


class UnrecognizedFileError(InputError):
    """The file is not in the reader's format at all, as opposed to being malformed."""


@dataclass(frozen=True)
class Table:
    path: str
    cells: pd.DataFrame  # indexed by line number
    header_line: int = 1
    allows_decimal_comma: bool = False
    check_is_decimal_mark: Callable[[str], bool] = lambda mark: True
    """Tells whether ',' or '.' is known to be the file's decimal mark, as opposed to a thousands separator."""
    locate_row: Callable[[int], str] | None = None
    """Returns the location for an index of `cells`, if that is no line number."""
    preamble: Sequence[Sequence[str]] = ()
    """The rows above the header."""

    @classmethod
    def from_records(cls, path: PathLike, record_name: str, cells: pd.DataFrame) -> Table:
        """Create a table of a file without lines. Errors give `record_name` and the index, as in 'annotation 7'."""
        return cls(str(path), cells, locate_row=lambda index: f"{path}: {record_name} {index}")

    def __len__(self) -> int:
        return len(self.cells)

    def __contains__(self, column: str) -> bool:
        return column in self.cells

    def __getitem__(self, rows: Array | slice) -> Table:
        return replace(self, cells=self.cells.iloc[rows])

    def get_location(self, row: int | None = None) -> str:
        """Return 'path:line' of a row, or of the header."""
        if self.locate_row:
            return self.path if row is None else self.locate_row(self.cells.index[row])
        return f"{self.path}:{self.header_line if row is None else self.cells.index[row]}"

    def assign(self, **columns: object) -> Table:
        return replace(self, cells=self.cells.assign(**columns))

    def select(self, columns: Mapping[str, str]) -> Table:
        """Keep only the keys of `columns`, under the names that they map to."""
        return replace(self, cells=self.cells[list(columns)].set_axis(list(columns.values()), axis=1))

    def raise_for_rows(self, is_invalid: Array, column: str, problem: str) -> None:
        """Raise `InputError` for the first invalid row, quoting its cell in `column`."""
        if is_invalid.any():
            row, other_count = int(is_invalid.argmax()), int(is_invalid.sum()) - 1
            cell = self.cells[column].iloc[row]
            quoted = "empty" if pd.isna(cell) else repr(str(cell)[:60])
            others = f" ({other_count} more like it)" if other_count else ""
            raise InputError(f"{self.get_location(row)}: {column} is {quoted}{others}: {problem}")

    def factorize(self, column: str) -> tuple[Array, pd.Series]:
        """Return each row's index among the distinct cells, and those cells as text. The last is the empty cell."""
        try:
            codes, cells = pd.factorize(self.cells[column])
        except TypeError:
            raise InputError(
                f"{self.get_location()}: {column} must hold text or numbers, not lists or objects."
            ) from None
        texts = [f"{cell:.0f}" if isinstance(cell, float) and cell.is_integer() else str(cell) for cell in cells]
        return codes, pd.Series([*(text.strip() for text in texts), ""], dtype=object)

    def get_text(self, column: str) -> Array:
        codes, texts = self.factorize(column)
        return texts.to_numpy()[codes]

    def get_numbers(self, column: str, default: float | None = None, *, is_fraction: bool = False) -> Array:
        """Return finite numbers. An empty cell is rejected unless there is a `default`.

        `is_fraction` says that the values are at most 1, so that '1,000' is not ambiguous.
        """
        cells = self.cells[column]
        if pd.api.types.is_numeric_dtype(cells):
            values = cells.to_numpy(float, na_value=np.nan)
            is_empty = np.isnan(values)
        else:
            codes, texts = self.factorize(column)
            if self.allows_decimal_comma:
                if not is_fraction:
                    self._check_thousands_separators(column, codes, texts)
                texts = texts.str.replace(",", ".")
            numbers = pd.to_numeric(texts.str.casefold().replace(_BOOLEANS), errors="coerce")
            values, is_empty = numbers.to_numpy(float)[codes], (texts == "").to_numpy()[codes]
        remedy = "Write a number, with a decimal point" + ("." if default is None else ", or leave the cell empty.")
        is_invalid = ~np.isfinite(values) & (~is_empty | (default is None))
        self.raise_for_rows(is_invalid, column, f"not a finite number. {remedy}")
        return values if default is None else np.where(is_empty, default, values)

    def _check_thousands_separators(self, column: str, codes: Array, texts: pd.Series) -> None:
        for mark in ",.":
            is_ambiguous = texts.str.fullmatch(rf"[1-9]\d{{0,2}}[{mark}]\d{{3}}").to_numpy(bool)
            if is_ambiguous.any() and not self.check_is_decimal_mark(mark):
                problem = (
                    f"{mark!r} may be a thousands separator or a decimal mark. Remove thousands separators, or write "
                    "a fourth decimal."
                )
                self.raise_for_rows(is_ambiguous[codes], column, problem)

    def has_clock_times(self, column: str) -> bool:
        is_numeric = pd.api.types.is_numeric_dtype(self.cells[column])
        return not is_numeric and bool(self.factorize(column)[1].str.contains(":").any())

    def get_seconds(self, column: str) -> Array:
        """Return seconds, from numbers or from clock times as m:ss or h:mm:ss."""
        values = self._parse_clock_times(column) if self.has_clock_times(column) else self.get_numbers(column)
        self.raise_for_rows(values < 0, column, "times count from the start of the operation and cannot be negative.")
        return values

    def _parse_clock_times(self, column: str) -> Array:
        fields = pd.Series(self.get_text(column), dtype=str).str.extract(_CLOCK_TIME)
        self.raise_for_rows(fields[2].isna().to_numpy(), column, "not a clock time. Write all as m:ss or h:mm:ss.")
        hours, minutes, seconds = (fields[i].fillna("0").str.replace(",", ".").to_numpy(float) for i in range(3))
        # A spreadsheet saves a typed 12:05 as 12:05:00.
        is_converted = (hours >= _EARLIEST_TIME_OF_DAY_H) & (not seconds[hours > 0].any())
        problem = "this is a time of day, or minutes:seconds that a spreadsheet read as hours:minutes."
        self.raise_for_rows(is_converted, column, f"{problem} Write the elapsed time, such as 0:12:05 or 725.")
        is_time_of_day = np.full(len(hours), hours.min() >= _EARLIEST_TIME_OF_DAY_H)
        problem = "this looks like a time of day. Write the time since the start of the operation, in seconds."
        self.raise_for_rows(is_time_of_day, column, problem)
        return 3600 * hours + 60 * minutes + seconds
