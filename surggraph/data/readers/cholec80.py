"""Cholec80's phases and tools, and the Cholec80-CVS spreadsheet, as downloaded."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from surggraph.data.arrays import Array
from surggraph.data.joining import MAX_DURATION_S
from surggraph.data.operation_names import get_operation_key
from surggraph.data.readers.columns import open_table, require_columns, split_by_operation
from surggraph.data.readers.directories import find_in_parents
from surggraph.data.readers.options import ReadOptions
from surggraph.data.readers.reader import Reader, read_file_start
from surggraph.data.readers.rows import Rows
from surggraph.data.readers.table import Table
from surggraph.data.readers.table_files import TableLayout, load_table
from surggraph.data.sources import SourceData, StateSource
from surggraph.errors import format_names
from surggraph.graph import normalize_name

_FPS = 25
_PHASES = (
    "Preparation",
    "CalotTriangleDissection",
    "ClippingCutting",
    "GallbladderDissection",
    "GallbladderPackaging",
    "CleaningCoagulation",
    "GallbladderRetraction",
)
_CRITERIA = ("two_structures", "cystic_plate", "hepatocystic_triangle")
_CLOCK_COLUMNS = ("initial_minute", "initial_second", "final_minute", "final_second")
_MIN_CVS_TOTAL = 5


def _read_annotations(path: Path, options: ReadOptions) -> Iterator[Rows]:
    is_phase_file = path.stem.lower().endswith("phase")
    # Recognizers such as TMRNet write phase IDs without a header.
    has_ids = is_phase_file and read_file_start(path)[:1].isdigit()
    file_options = ReadOptions(fps=_FPS, header=("frame", "phase") if has_ids else ())
    table = open_table(path, file_options)
    rows = Rows(table, file_options, path.stem.split("-")[0], rate_hz=1)
    if not is_phase_file:
        yield replace(rows, label_kinds=dict.fromkeys(table.cells, "instrument"))
        return
    require_columns(table, ["frame"])
    column = table.cells.columns[-1]
    names = options.classes if has_ids and options.classes else _PHASES
    codes, texts = table.factorize(column)
    name_of_text = {text: name for index, name in enumerate(names) for text in (str(index), normalize_name(name))}
    phases = texts.map(normalize_name).map(name_of_text)
    if has_ids:
        problem = f"the IDs from 0 stand for {format_names(names, 7)}. Name other phases with --classes."
        table.raise_for_rows(phases.isna().to_numpy()[codes], column, problem)
        rows = rows.add_assumption(f"The phase IDs from 0 stand for {format_names(names, 7)} (--classes).")
    if names is not _PHASES or phases[:-1].isna().any():  # another procedure in the same layout
        rows = replace(rows, options=replace(file_options, fps=options.fps or _FPS, label_columns=[column]))
    if phases[:-1].isna().any():
        yield rows
        return
    is_used = table.get_numbers("frame") % _FPS == 0 if rows.options.fps == _FPS else np.ones(len(table), bool)
    row_phases = phases.to_numpy()[codes[is_used]]
    states = table[np.flatnonzero(is_used)].select({"frame": "frame"})
    states = states.assign(**{name: np.where(codes[is_used] < 0, np.nan, row_phases == name) for name in names})
    yield replace(rows, table=states, label_kinds=dict.fromkeys(names, "phase"))


def _read_cvs(path: Path, _: ReadOptions) -> Iterator[SourceData]:
    """A criterion is met at a score of 1, and the CVS at a total of 5. The labels stop where clipping starts."""
    table = load_table(path, TableLayout.from_columns("video", *_CLOCK_COLUMNS, *_CRITERIA))
    final_frames = _read_final_frames(path.parent)
    for video, rows in split_by_operation(table, ""):
        final_frame = final_frames.get(get_operation_key(video))
        scores, notes = _rasterize_scores(rows, final_frame)
        kinds = {
            "criterion": dict(zip(_CRITERIA, scores.T > 0, strict=True)),
            "event": {"cvs": scores.sum(1) >= _MIN_CVS_TOTAL},
        }
        source = StateSource.from_columns(f"video{video:0>2}", str(path), np.arange(len(scores), dtype=float), 1, kinds)
        provenance = source.provenance.add_notes(*notes)
        if final_frame is None:
            provenance = provenance.add_assumptions("Without videos_frames_index.csv, labels end with the last row.")
        yield replace(source, coverage=replace(source.coverage, is_complete=False), provenance=provenance)


def _read_final_frames(directory: Path) -> dict[str, float]:
    path = find_in_parents(directory, "videos_frames_index.csv", 0)
    if path is None:
        return {}
    table = load_table(path, TableLayout.from_columns("video_name", "final_frame"))
    frames = table.get_numbers("final_frame")
    table.raise_for_rows(
        (frames < 0) | (frames > _FPS * MAX_DURATION_S), "final_frame", "no operation lasts that long."
    )
    return dict(zip(map(get_operation_key, table.get_text("video_name")), frames, strict=True))


def _rasterize_scores(rows: Table, final_frame: float | None) -> tuple[Array, list[str]]:
    """Return the scores [seconds, criteria], and notes on unused rows."""
    start_minute, start_second, end_minute, end_second = (rows.get_seconds(column) for column in _CLOCK_COLUMNS)
    starts, stops = (60 * start_minute + start_second).astype(int), (60 * end_minute + end_second).astype(int) + 1
    rows.raise_for_rows(stops > MAX_DURATION_S, "final_minute", "no operation lasts that long.")
    scores = np.zeros((stops.max(initial=0) if final_frame is None else int(final_frame // _FPS) + 1, len(_CRITERIA)))
    row_scores = np.stack([rows.get_numbers(name) for name in _CRITERIA], 1)
    for start, stop, score in zip(starts, stops, row_scores, strict=True):
        if score.any():  # As in the authors' code, rows of zeros are skipped, and later rows overwrite.
            scores[start:stop] = score
    reversed_rows = np.flatnonzero(stops <= starts).tolist()
    return scores, [
        f"{rows.get_location(row)}: this row ends before it starts, and is not used." for row in reversed_rows
    ]


CHOLEC80 = Reader("Cholec80", r"video\d+-(tool|phase)\.txt", _read_annotations)
CHOLEC80_CVS = Reader(
    "Cholec80-CVS",
    r"(cholec80[-_ ]?cvs|surgeons_annotations)\.(xlsx|csv)",
    _read_cvs,
    auxiliary_pattern=r"videos_frames_index\.csv",
)
