"""Tables as CSV, Markdown and LaTeX, in which users' names stay text."""

import re
from collections.abc import Callable, Mapping

import pandas as pd

_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # After a row's end, these would be its arguments.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "\n": " ", "\r": " "}
)


def format_csv(table: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text_columns = table.select_dtypes(exclude="number")
    escaped = {
        name: cells.astype(str).str.replace(r"^(\s*[=+@-])", r"'\1", regex=True) for name, cells in text_columns.items()
    }
    return table.assign(**escaped).to_csv(index=False, lineterminator="\n")


def escape_markdown(text: str) -> str:
    """An underscore within a word, and brackets without a target, have no meaning in Markdown and stay as they are."""
    return re.sub(r"[\\`*|<>&$~]|(?<![^\W_])_|_(?![^\W_])|(?<=\])\(", r"\\\g<0>", " ".join(text.splitlines()))


def escape_latex(text: str) -> str:
    """A hyphen that begins a number becomes a minus sign."""
    return re.sub(r"(?<![\w-])-(?=\d)", "$-$", text.translate(_LATEX_ESCAPES))


def format_markdown(tables: Mapping[str, pd.DataFrame]) -> str:
    """Format wide tables of text, given by caption."""
    blocks = []
    for caption, table in tables.items():
        header, *body = _list_rows(table, escape_markdown)
        rule = ["---"] * table.index.nlevels + ["---:"] * len(table.columns)
        blocks += [escape_markdown(caption), "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))]
    return "\n\n".join(blocks) + "\n"


def format_latex(tables: Mapping[str, pd.DataFrame]) -> str:
    """Format wide tables of text, given by caption, as booktabs tables."""
    blocks = []
    for caption, table in tables.items():
        header, *body = (" & ".join(row) + r" \\" for row in _list_rows(table, escape_latex))
        alignment = "l" * table.index.nlevels + "r" * len(table.columns)
        tabular = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *body, r"\bottomrule"]
        lines = [r"\begin{table}", r"\centering", rf"\caption{{{escape_latex(caption)}}}", *tabular]
        blocks.append("\n".join([*lines, r"\end{tabular}", r"\end{table}"]))
    return "\n\n".join(blocks) + "\n"


def _list_rows(table: pd.DataFrame, escape: Callable[[str], str]) -> list[list[str]]:
    """Return the header and the rows, with the index in the first columns."""
    column_names = [", ".join(name) if isinstance(name, tuple) else name for name in table.columns]
    header = [*(name.replace("_", " ") for name in table.index.names), *column_names]
    body = [[*index, *cells] for index, cells in zip(table.index, table.to_numpy(), strict=True)]
    return [[escape(str(cell)) for cell in row] for row in (header, *body)]
