"""The colours, text settings and file output that all matplotlib figures share."""

from contextlib import AbstractContextManager
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from surggraph.errors import InputError
from surggraph.files import PathLike, write_atomically

# The palette of Okabe and Ito, which readers with colour blindness can distinguish.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a7a7a", "#b8a900")


def get_color(index: int) -> str:
    return COLORS[index % len(COLORS)]


def use_style() -> AbstractContextManager[None]:
    """Within this context, text is never parsed as mathematics, so that users' names stay as they are."""
    return matplotlib.rc_context(
        {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
    )


def save_figure(figure: Figure, path: PathLike | None) -> Figure:
    if path is not None:
        if Path(path).suffix.lower() not in (".png", ".svg", ".pdf"):
            raise InputError(f"{path}: a picture's name must end in .png, .svg or .pdf.")
        with write_atomically(path) as temporary_path:
            figure.savefig(temporary_path, dpi=130, bbox_inches="tight", facecolor="white")
    return figure
