"""CholecT50 and CholecT45, as downloaded."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from surggraph.data.arrays import Array, Boxes
from surggraph.data.readers.directories import find_in_parents
from surggraph.data.readers.options import ReadOptions
from surggraph.data.readers.reader import Reader, expect_structure
from surggraph.data.readers.table_files import TableLayout, load_table
from surggraph.data.sources import BoxSource, SourceData, StateSource
from surggraph.errors import InputError
from surggraph.files import read_json, read_text
from surggraph.graph import load_graph

_COMPONENTS = ("instrument", "verb", "target")
_ROW_LENGTH = 15
_TRIPLET, _INSTRUMENT, _CORNER, _SIZE, _PHASE = 0, 1, slice(3, 5), slice(5, 7), 14  # the fields of a row
_AUXILIARY_FILES = r"dict/\w+\.txt|label_mapping\.txt|(instrument|verb|target|phase)/vid\d+\.txt"


@cache
def _get_standard_names(category: str) -> tuple[str, ...]:
    """Return the data sets' names in the order of their IDs, which the built-in graphs keep."""
    if category == "triplet":
        return tuple(",".join(relation.member_names) for relation in load_graph("cholect50").relations.values())
    return load_graph("cholecystectomy").of_kind(category)


def _add_components(triplets: dict[str, Array]) -> dict[str, dict[str, Array]]:
    """Derive the components from all triplets, so that they are correct for a graph that has only some."""
    kinds: dict[str, dict[str, Array]] = {"triplet": triplets} | {kind: {} for kind in _COMPONENTS}
    for triplet, column in triplets.items():
        for kind, component in zip(_COMPONENTS, triplet.split(","), strict=False):
            kinds[kind][component] = np.fmax(kinds[kind].get(component, column), column)
    return kinds


def _encode_ids(step: Array, ids: Array, step_count: int, names: Sequence[str]) -> dict[str, Array]:
    values = np.zeros((len(names), step_count), np.float32)
    values[ids[ids >= 0].astype(int), step[ids >= 0]] = 1
    return dict(zip(names, values, strict=True))


def _read_cholect50(path: Path, _: ReadOptions) -> list[SourceData]:
    document = read_json(path)
    structure = f"'annotations' map frame numbers to rows of {_ROW_LENGTH} numbers, with IDs that 'categories' lists"
    with expect_structure(path, f"a CholecT50 label file whose {structure}"):
        return list(_parse_cholect50(path, document))


def _parse_cholect50(path: Path, document: dict) -> Iterator[SourceData]:
    def get_names(category: str) -> Sequence[str]:
        names = document.get("categories", {}).get(category)
        return [names[str(index)] for index in range(len(names))] if names else _get_standard_names(category)

    frames = sorted(document["annotations"].items(), key=lambda item: int(item[0]))
    rate_hz = float(document.get("fps", 1))
    times_s = np.array([int(frame) / rate_hz for frame, _ in frames])
    step = np.repeat(np.arange(len(frames)), [len(rows) for _, rows in frames])
    rows = np.array([row for _, rows in frames for row in rows], float).reshape(len(step), _ROW_LENGTH)
    kinds = _add_components(_encode_ids(step, rows[:, _TRIPLET], len(frames), get_names("triplet")))
    has_phase = np.isin(np.arange(len(frames)), step[rows[:, _PHASE] >= 0])
    phases = _encode_ids(step, rows[:, _PHASE], len(frames), get_names("phase"))
    kinds["phase"] = {name: np.where(has_phase, column, np.nan) for name, column in phases.items()}
    states = StateSource.from_columns(path.stem, str(path), times_s, rate_hz, kinds)
    yield states

    instruments = tuple(get_names("instrument"))
    has_box = np.isin(rows[:, _INSTRUMENT], range(len(instruments))) & (rows[:, _SIZE] > 0).all(1)
    if has_box.any():
        rows, step = rows[has_box].astype(np.float32), step[has_box]
        xywh = np.c_[rows[:, _CORNER] + rows[:, _SIZE] / 2, rows[:, _SIZE]]
        boxes = Boxes(step, rows[:, _INSTRUMENT].astype(int), np.zeros_like(step), xywh, np.ones(len(step), np.float32))
        coverage = replace(states.coverage, labels=instruments)
        yield BoxSource(coverage=coverage, provenance=states.provenance, times_s=times_s, boxes=boxes)


def _read_cholect45(path: Path, _: ReadOptions) -> Iterator[SourceData]:
    times_s, triplets = _load_cholect45_table(path, "triplet")
    kinds = _add_components(triplets)
    for component in _COMPONENTS:
        if (component_path := path.absolute().parent.with_name(component) / path.name).is_file():
            component_times_s, component_columns = _load_cholect45_table(component_path, component)
            if not np.array_equal(component_times_s, times_s):
                raise InputError(f"{component_path}: its frames differ from those of {path}. Is one truncated?")
            kinds[component] |= component_columns
    yield StateSource.from_columns(path.stem, str(path), times_s, 1, kinds)


def _load_cholect45_table(path: Path, category: str) -> tuple[Array, dict[str, Array]]:
    names: Sequence[str] = _get_standard_names(category)
    if dictionary_path := find_in_parents(path.parent, f"dict/{category}.txt", 1):
        names = [line.partition(":")[2].strip() for line in read_text(dictionary_path).splitlines() if ":" in line]
    description = f"rows of a frame number and {len(names)} values from 0 to 1."
    table = load_table(path, TableLayout(description, header=["frame", *names]))
    is_repeat = table.cells["frame"].duplicated().to_numpy()
    table.raise_for_rows(is_repeat, "frame", "this frame repeats. Keep one row per frame.")
    columns = {name: table.get_numbers(name) for name in names}
    for name, values in columns.items():
        table.raise_for_rows((values < 0) | (values > 1), name, "values run from 0 to 1.")
    return table.get_seconds("frame"), columns


CHOLECT50 = Reader("CholecT50", r"vid\d+\.json", _read_cholect50, auxiliary_pattern=_AUXILIARY_FILES)
CHOLECT45 = Reader("CholecT45", r"triplet/vid\d+\.txt", _read_cholect45, auxiliary_pattern=_AUXILIARY_FILES)
