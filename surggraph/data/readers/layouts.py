"""Public data sets whose files are plain tables. Each is a declaration of its columns, rate and origin."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from surggraph.data.readers.columns import add_image_columns, require_columns, split_by_operation
from surggraph.data.readers.directories import find_in_parents
from surggraph.data.readers.options import ReadOptions
from surggraph.data.readers.reader import Reader, read_file_start, select_preferred
from surggraph.data.readers.rows import Rows
from surggraph.data.readers.table import Table
from surggraph.data.readers.table_files import TableLayout, load_table
from surggraph.data.readers.tables import read_table
from surggraph.errors import InputError, format_names


def _load_neighbour(path: Path, name: str, *columns: str) -> Table | None:
    """Load the table `name` beside `path`. The first of `columns` is a key."""
    neighbour_path = find_in_parents(path.parent, name, 0)
    if neighbour_path is None:
        return None
    table = load_table(neighbour_path, TableLayout.from_columns(*columns))
    if table is not None:
        is_repeat = pd.Index(table.get_text(columns[0])).duplicated()
        table.raise_for_rows(is_repeat, columns[0], "this value repeats. Keep one row for each.")
    return table


def _read_m2cai16(path: Path, options: ReadOptions) -> Iterator[Rows]:
    return (replace(rows, rate_hz=1) for rows in read_table(path, options))


def _read_ophnet(path: Path, options: ReadOptions) -> Iterator[Rows]:
    for rows in read_table(path, options):
        require_columns(rows.table, ["video", "start_s", "end_s"])
        is_valid = rows.table.get_numbers("end_s") > rows.table.get_numbers("start_s")
        if not is_valid.all():
            rows = rows.add_note(f"{(~is_valid).sum():,} rows do not end after they start, and are not used.")
        table = rows.table[np.flatnonzero(is_valid)]
        times = pd.DataFrame({"start": table.get_numbers("start_s"), "end": table.get_numbers("end_s")})
        following = times.groupby(table.get_text("video")).shift(-1)
        overlaps = (times.start < following.start) & (following.start < times.end) & (times.end <= following.end)
        if overlaps.any():
            rows = rows.add_assumption("A row that overlaps the next one ends where that starts.")
        yield replace(rows, table=table.assign(end_s=times.end.mask(overlaps, following.start).to_numpy()))


def _read_sar_rarp50(path: Path, options: ReadOptions) -> Iterator[Rows]:
    time_columns = ("start_frame", "end_frame") if "continuous" in path.stem else ("frame",)
    for rows in read_table(path, replace(options, header=(*time_columns, "action_id"))):
        # Every frame has an action, so the last row gives the length of the video.
        frame_count = rows.table.get_numbers("end_frame").max(initial=-1) + 1 if "end_frame" in rows.table else 0
        yield replace(rows, frames=range(int(frame_count)) or None)


def _read_sospine(path: Path, options: ReadOptions) -> Iterator[Rows]:
    return (replace(rows, is_sparse=True) for rows in read_table(path, options))


def _read_socal(path: Path, options: ReadOptions) -> Iterator[Rows]:
    """Frame sizes differ by trial, and some are missing from the table of outcomes."""
    (rows,) = _read_sospine(path, options)
    size_columns = ("trial_video_width", "trial_video_height")
    outcomes, frame_sizes = _load_neighbour(path, "socal_trial_outcomes.csv", "trial_id", *size_columns), {}
    if outcomes is not None:
        sizes = zip(
            outcomes.get_text("trial_id"), *(outcomes.get_numbers(name, 0) for name in size_columns), strict=True
        )
        frame_sizes = {trial: (int(width), int(height)) for trial, width, height in sizes if width and height}
    trials = dict(split_by_operation(add_image_columns(rows.table), path.stem))
    if not options.frame_size and frame_sizes and (skipped := [name for name in trials if name not in frame_sizes]):
        rows = rows.add_note(f"{format_names(skipped)} have no frame size, and are not used. Give --frame-size.")
        trials = {name: table for name, table in trials.items() if name in frame_sizes}
    for name, table in trials.items():
        yield replace(rows, table=table, options=replace(options, frame_size=frame_sizes.get(name, options.frame_size)))


def _read_cataract101(path: Path, options: ReadOptions) -> Iterator[Rows]:
    """A row gives the frame at which a phase starts. phases.csv names the phases, and videos.csv gives the lengths."""
    table = load_table(path, TableLayout.from_columns("VideoID", "FrameNo", "Phase"))
    if (phases := _load_neighbour(path, "phases.csv", "Phase", "Meaning")) is not None:
        meanings = dict(zip(phases.get_text("Phase"), phases.get_text("Meaning"), strict=True))
        names = pd.Series(table.get_text("Phase")).map(meanings)
        table.raise_for_rows(names.isna().to_numpy(), "Phase", f"{phases.path} does not list it.")
        table = table.assign(Phase=names.to_numpy())
    elif options.classes:
        table = table.assign(Phase=table.get_numbers("Phase") - 1)  # The IDs count from 1.
    lengths = {}
    if (videos := _load_neighbour(path, "videos.csv", "VideoID", "Frames", "FPS")) is not None:
        frame_counts, rates = videos.get_numbers("Frames"), videos.get_numbers("FPS")
        videos.raise_for_rows(rates <= 0, "FPS", "it must be above 0.")
        lengths = dict(zip(videos.get_text("VideoID"), zip(rates, frame_counts / rates, strict=True), strict=True))
    table = table.select({"VideoID": "video", "FrameNo": "start_frame", "Phase": "phase"})
    for name, rows in split_by_operation(table, path.stem):
        if lengths and name not in lengths:
            raise InputError(f"{path}: videos.csv does not list the video {name}.")
        fps, duration_s = lengths.get(name, (options.fps, None))
        row_options = ReadOptions(fps=fps, classes=options.classes, label_columns=["phase"])
        yield Rows(rows, row_options, duration_s=duration_s)


def _has_cataract101_header(path: Path) -> bool:
    start = read_file_start(path).lower().translate(None, b" _")
    return all(name in start for name in (b"videoid", b"frameno", b"phase"))


LAYOUTS = (
    Reader(
        "Cataract-101",
        r"annotations\.csv",
        _read_cataract101,
        defaults={"fps": 25},
        check_content=_has_cataract101_header,
        auxiliary_pattern=r"(phases|videos)\.csv",
    ),
    Reader(
        "M2CAI16",
        r"(test_)?(workflow|tool)_video_\d+(_pred)?\.txt",
        _read_m2cai16,
        defaults={"fps": 25},
        auxiliary_pattern=r"\w+_video_\d+_timestamp\.txt",
    ),
    Reader(
        "OphNet",
        r"OphNet2024_loca_(all|challenge|challenge_phase)\.csv",
        _read_ophnet,
        defaults={"columns": {"start": "start_s", "end": "end_s"}, "label_columns": ("phase_id", "operation_id")},
        select=select_preferred(r".*_all\.csv", r".*_challenge\.csv"),
        auxiliary_pattern=r"OphNet2024_\w+\.(csv|xlsx)",
    ),
    Reader(
        "SAR-RARP50",
        r"action_(continuous|discrete)\.txt",
        _read_sar_rarp50,
        defaults={"fps": 60, "end_frames": "included"},
        select=select_preferred(r"action_continuous\.txt"),
    ),
    Reader(
        "SOCAL",
        r"socal\.csv",
        _read_socal,
        defaults={"fps": 1, "header": ("image", "x1", "y1", "x2", "y2", "label")},
        auxiliary_pattern=r"socal_\w+\.csv",
    ),
    Reader(
        "SOSpine",
        r"sospine_bbox\.csv",
        _read_sospine,
        defaults={"fps": 1, "frame_size": (1920, 1080), "columns": {"trial_frame": "image"}},
        auxiliary_pattern=r"sospine\w*\.csv",
    ),
)
