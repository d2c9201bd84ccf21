"""MOTChallenge sequences: `<video>/gt/gt.txt` or `<video>/det/det.txt`, with an optional `seqinfo.ini`."""

import configparser
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from surggraph.data.readers.class_columns import name_classes, read_class_names
from surggraph.data.readers.directories import find_in_parents
from surggraph.data.readers.options import ReadOptions
from surggraph.data.readers.reader import Reader, read_file_start
from surggraph.data.readers.rows import Rows
from surggraph.data.readers.table import Table
from surggraph.data.readers.table_files import TableLayout, load_table
from surggraph.errors import InputError
from surggraph.files import read_text

_COLUMNS = ("frame", "track", "left", "top", "w", "h", "score")
_WORLD_COLUMNS = ("x", "y", "z")  # the last three of ten columns
_CLASS_COLUMNS = ("class", "visibility")


def _select_files(paths: Sequence[Path]) -> list[Path]:
    """A sequence's detections are not read beside its ground truth."""
    annotated_directories = {_get_sequence_directory(path) for path in paths if path.stem == "gt"}
    return [path for path in paths if path.stem == "gt" or _get_sequence_directory(path) not in annotated_directories]


def _get_sequence_directory(path: Path) -> Path:
    directory = path.absolute().parent
    return directory.parent if directory.name == path.stem else directory


def _read_sequence_info(path: Path, options: ReadOptions) -> tuple[ReadOptions, int | None]:
    """Return `options` with the sequence's rate and frame size, and its frame count."""
    if not path.is_file():
        return options, None
    try:
        parser = configparser.ConfigParser(interpolation=None)
        parser.read_string(read_text(path))
        info = parser["Sequence"]
        frame_size = int(info["imWidth"]), int(info["imHeight"])
        return replace(options, fps=float(info["frameRate"]), frame_size=frame_size), info.getint("seqLength")
    except configparser.Error, KeyError, ValueError:
        raise InputError(f"{path}: expected frameRate, imWidth and imHeight in [Sequence].") from None


def _load_rows(path: Path) -> Table:
    first_line = read_file_start(path).partition(b"\n")[0].rstrip(b", \r")
    if not first_line:
        return Table(str(path), pd.DataFrame(columns=list(_COLUMNS), dtype=float))
    column_count = first_line.count(b",") + 1
    extra_columns = _WORLD_COLUMNS if column_count >= 10 else _CLASS_COLUMNS
    header = [*_COLUMNS, *extra_columns][: max(column_count, len(_COLUMNS))]
    return load_table(
        path, TableLayout("MOT rows: frame,id,left,top,width,height,confidence[,class,...].", header=header)
    )


def _read_sequence(path: Path, options: ReadOptions) -> Iterator[Rows]:
    directory = _get_sequence_directory(path)
    options, frame_count = _read_sequence_info(directory / "seqinfo.ini", options)
    table = _load_rows(path)
    all_frames = table.get_numbers("frame")
    table.raise_for_rows(all_frames < 1, "frame", "MOT frames are numbered from 1.")
    table.raise_for_rows(all_frames > (frame_count or np.inf), "frame", f"seqinfo.ini has seqLength={frame_count}.")
    is_ignored = (table.get_numbers("score") == 0) & (path.stem == "gt")  # There the column is a 'consider' flag.
    table = table[np.flatnonzero(~is_ignored)]
    frame, track, left, top, width, height, score = (table.get_numbers(column) for column in _COLUMNS)
    class_ids = table.get_numbers("class") if "class" in table else np.ones(len(table))
    class_names = read_class_names(find_in_parents(path.parent, "labels.txt", 1), options)
    if "x" in table and len(class_names) > 1:
        problem = "the eighth of ten MOT columns is a world coordinate, not a class. Write nine columns."
        table.raise_for_rows(table.get_numbers("x") != -1, "x", problem)
    boxes = {
        "frame": frame,
        "track": track,
        "cx": left + width / 2,
        "cy": top + height / 2,
        "w": width,
        "h": height,
        "score": np.where(score == -1, 1, score),
        "label": name_classes(table, np.where(class_ids == -1, 1, class_ids) - 1, class_names),
    }
    extent = pd.DataFrame({"frame": [1, frame_count or all_frames.max(initial=1)]}, [1, 1])
    cells = pd.concat([pd.DataFrame(boxes, table.cells.index), extent])
    notes = [f"{is_ignored.sum():,} boxes have the flag 0, and are not used."] if is_ignored.any() else []
    options = ReadOptions(fps=options.fps, frame_size=options.frame_size, first_frame=1)
    yield Rows(replace(table, cells=cells), options, directory.name, frame_step=1, notes=notes)


MOT = Reader(
    "MOT", r"(gt|det)\.txt", _read_sequence, auxiliary_pattern=r"labels\.txt", select=_select_files, source="detector"
)
