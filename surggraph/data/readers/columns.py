"""The standard columns of users' tables: their spellings, the operation of each row, and its time."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from surggraph.data.arrays import Array
from surggraph.data.operation_names import get_operation_key, is_valid_operation_name, split_part_name
from surggraph.data.readers.options import ReadOptions
from surggraph.data.readers.table import Table
from surggraph.data.readers.table_files import TableLayout, load_table
from surggraph.errors import InputError
from surggraph.graph import normalize_name

# A standard column, and its spellings in order of precedence.
_SPELLINGS = {
    "video": "video video_id video_name",
    "time_s": "time_s time_sec seconds time_seconds timestamp_s",
    "start_s": "start_s start_sec start_seconds start_time_s",
    "end_s": "end_s end_sec end_seconds end_time_s stop_s",
    "time": "time timestamp",
    "start": "start start_time begin",
    "end": "end end_time stop",
    "time_ms": "time_ms timestamp_ms",
    "start_ms": "start_ms start_time_ms",
    "end_ms": "end_ms end_time_ms stop_ms",
    "frame": "frame frame_id frame_no frame_number frame_index frame_idx",
    "start_frame": "start_frame frame_start first_frame",
    "end_frame": "end_frame frame_end stop_frame",
    "track": "track track_id",
    "score": "score confidence conf",
    "w": "w width",
    "h": "h height",
    "x1": "x1 xmin",
    "y1": "y1 ymin",
    "x2": "x2 xmax",
    "y2": "y2 ymax",
    **{name: name for name in ("image", "label", "horizon_s", "cx", "cy", "frame_w", "frame_h", "annotated")},
}
_STANDARD_NAMES = {normalize_name(word): name for name, words in _SPELLINGS.items() for word in words.split()}
_OPERATION_LIKE = re.compile(r"(case|patient|operation|surgery|trial|session|recording|vid|file)(id|name|no|number)?")
_MAX_UNITLESS_PERIOD_S = 15
# Names are matched backwards, which takes linear time.
_REVERSED_IMAGE_NAME = re.compile(
    r"""[a-z]+\.                                     # the suffix
    (?:[0-9a-f]+\.fr\.[a-z]+_)?                      # '_jpg.rf.<hash>', which Roboflow adds
    (?P<frame>[0-9]++)
    (?:[/\\_ -]*+s?(?:emarf|gmi|egami))*[/\\_ -]*+     # 'frame_', 'img' or 'images/'
    (?:(?:4pm|iva|vom|vkm)[_.])?                     # the video's suffix
    (?P<video>[^/\\]*)""",
    re.IGNORECASE | re.VERBOSE,
)

# Columns that give a time, in order of precedence.
TIME_COLUMNS = ("time_s", "time_ms", "time", "frame")
START_COLUMNS = ("start_s", "start_ms", "start", "start_frame")
END_COLUMNS = ("end_s", "end_ms", "end", "end_frame")
EXPECTED_COLUMNS = (
    "'time_s,<name>,...' (states), 'label,start_s,end_s' (intervals) or 'time_s,label,cx,cy,w,h' (boxes). "
    "Rename columns with --columns THEIRS=OURS, or name those of a file without a header with --header."
)


def _standardize_header(header: Sequence[str], options: ReadOptions) -> list[str]:
    renamed = {normalize_name(old): new for old, new in options.columns.items()}
    names = [renamed.get(normalize_name(name), name) for name in header]
    standard_names = [_STANDARD_NAMES.get(normalize_name(name), name) for name in names]
    keys = set(map(normalize_name, names))
    # In a states table, a column such as 'start' or 'score' is a label.
    is_states = "label" not in standard_names and not {"image", *TIME_COLUMNS}.isdisjoint(standard_names)
    structural_names = {"video", "horizon_s", "image", *TIME_COLUMNS} if is_states else {*_SPELLINGS}
    for index, (name, standard_name) in enumerate(zip(names, standard_names, strict=True)):
        standard_key = normalize_name(standard_name)
        is_secondary = standard_key != normalize_name(name) and standard_key in keys  # 'video_id' beside 'video'
        if standard_name in structural_names and not is_secondary:
            names[index] = standard_name
    return names


def open_table(path: Path, options: ReadOptions) -> Table:
    """Load a user's table, with the standard column names."""

    def is_header(row: Sequence[str]) -> bool:
        names = set(_standardize_header(row, options)) - {""}
        return len(names) > 1 and not names.isdisjoint(("image", *TIME_COLUMNS, *START_COLUMNS))

    def find_text_columns(header: Sequence[str]) -> list[int]:
        return [index for index, name in enumerate(_standardize_header(header, options)) if name in ("video", "label")]

    layout = TableLayout(EXPECTED_COLUMNS, is_header, options.header, find_text_columns)
    return standardize_columns(load_table(path, layout), options)


def standardize_columns(table: Table, options: ReadOptions) -> Table:
    cells = table.cells.set_axis(_standardize_header([str(name) for name in table.cells], options), axis=1)
    repeated_names = cells.columns[cells.columns.map(normalize_name).duplicated()]
    if len(repeated_names):
        raise InputError(f"{table.get_location()}: two columns mean {repeated_names[0]!r}. Remove or rename one.")
    return replace(table, cells=cells)


def require_columns(table: Table, columns: Sequence[str]) -> None:
    if missing := [column for column in columns if column not in table]:
        raise InputError(f"{table.get_location()}: there is no column {missing[0]!r}. Expected {EXPECTED_COLUMNS}")


def parse_image_name(name: str) -> tuple[str, str] | None:
    """Return ('case7', '000120') for case7_000120.png and for case7/frame_000120.png."""
    match = _REVERSED_IMAGE_NAME.match(name[::-1])
    return match and (match["video"][::-1], match["frame"][::-1])


def split_image_names(images: Sequence[str] | Array) -> pd.DataFrame:
    """Return the columns `video` and `frame` for names such as case7_000120.png. NaN marks other names."""
    rows = [parse_image_name(str(image)) or (None, None) for image in images]
    return pd.DataFrame(rows, columns=["video", "frame"]).astype({"frame": float})


def add_image_columns(table: Table) -> Table:
    """Derive `video` and `frame` from the `image` column, if the table has no time."""
    if "image" not in table or any(column in table for column in TIME_COLUMNS):
        return table
    images, image_names = pd.factorize(table.get_text("image"))
    parsed = split_image_names(image_names).iloc[images]
    is_unnumbered = parsed.frame.isna().to_numpy()
    table.raise_for_rows(is_unnumbered, "image", "it must end in a frame number, such as case7_000120.png.")
    videos = table.get_text("video") if "video" in table else parsed.video.to_numpy()
    first_images = pd.Series(images).groupby([videos, parsed.frame.to_numpy()]).transform("first").to_numpy()
    problem = "another image has the same operation name and frame number. Add a 'video' column."
    table.raise_for_rows(images != first_images, "image", problem)
    table = replace(table, cells=table.cells.drop(columns="image").assign(frame=parsed.frame.to_numpy()))
    return table.assign(video=videos) if (videos != "").any() else table


def check_operation_column(table: Table, unused_columns: Sequence[str], options: ReadOptions) -> None:
    """Reject a table without `video` if an unused column may name several operations."""
    for column in unused_columns if "video" not in table else ():
        if _OPERATION_LIKE.fullmatch(normalize_name(column)) and not options.is_ignored(column):
            names = set(table.get_text(column)) - {""}
            is_box_table = "cx" in table or "x1" in table
            if len(names) > 1 and not (is_box_table and split_image_names(list(names)).video.nunique() == 1):
                raise InputError(
                    f"{table.get_location()}: the column {column!r} may name several operations. If it does, give "
                    f"--columns {column}=video; otherwise --ignore {column}."
                )


def split_by_operation(table: Table, default_name: str) -> Iterator[tuple[str, Table]]:
    return ((name, table[rows]) for name, rows in group_by_operation(table, default_name))


def group_by_operation(table: Table, default_name: str) -> Iterator[tuple[str, Array | slice]]:
    """Yield each operation's name and the indices of its rows."""
    if "video" not in table or not len(table):
        yield default_name, slice(None)
        return
    codes, names = pd.factorize(table.get_text("video"))
    is_invalid = np.array([not is_valid_operation_name(name) for name in names])
    problem = "every row needs its operation's name, without slashes or control characters."
    table.raise_for_rows(is_invalid[codes], "video", problem)
    first_names: dict[tuple[str, int | None], str] = {}
    for code, name in enumerate(names):
        if (other := first_names.setdefault((get_operation_key(name), split_part_name(name)[1]), name)) != name:
            problem = f"this may or may not be the operation {other!r}. Use one spelling, or clearly different names."
            table.raise_for_rows(codes == code, "video", problem)
    for code, rows in pd.Series(codes).groupby(codes).indices.items():
        yield names[code], slice(None) if len(names) == 1 else rows


def find_time_column(table: Table, candidates: Sequence[str]) -> str:
    column = next((column for column in candidates if column in table), candidates[0])
    require_columns(table, [column])
    return column


def read_times(table: Table, column: str, options: ReadOptions) -> Array:
    """Convert one of the time columns to seconds."""
    if column.endswith("frame"):
        if options.fps is None:
            raise InputError(f"{table.path}: it counts frames. Give the frames per second with --fps (Python: fps).")
        frames = table.get_numbers(column)
        first_frame = options.first_frame or 0
        table.raise_for_rows(frames < first_frame, column, f"frame numbers start at {first_frame}.")
        is_last_frame = column == "end_frame" and options.end_frames == "included"
        return (frames - first_frame + is_last_frame) / options.fps
    if column.endswith("_ms") and not table.has_clock_times(column):
        return table.get_seconds(column) / 1000
    times_s = table.get_seconds(column)
    if not column.endswith("_s") and len(table) and not table.has_clock_times(column):
        _check_unit_is_seconds(table, column, times_s, options)
    return times_s


def _check_unit_is_seconds(table: Table, column: str, values: Array, options: ReadOptions) -> None:
    """Reject a column without a unit in its name if its values may be frames or milliseconds."""
    may_be_frames = options.fps not in (None, 1) and (values % 1 == 0).all() and values.any()
    gaps = np.diff(np.unique(values))
    may_be_milliseconds = column == "time" and len(gaps) > 0 and np.median(gaps) > _MAX_UNITLESS_PERIOD_S
    if may_be_frames or may_be_milliseconds:
        frame_column = "frame" if column == "time" else f"{column}_frame"
        raise InputError(
            f"{table.get_location()}: the {column} column has no unit, and may hold frames or milliseconds. Name it "
            f"{column}_s, {column}_ms or {frame_column}, in the file or with --columns THEIRS=OURS."
        )
