"""Recordings as our own state, interval and box tables, and feature files."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from surggraph.data.arrays import Array
from surggraph.data.operation_names import get_operation_key, get_operation_name
from surggraph.data.reading import SourceCollection, read
from surggraph.data.recording import Recording
from surggraph.data.sources import IntervalSource
from surggraph.errors import InputError
from surggraph.files import write_atomically

type FileWriters = Mapping[str, Callable[[Path], None]]
"""For each file name, the function that writes the file to a path."""


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a CSV file. An operation's name that a spreadsheet would run as a formula gets a leading apostrophe."""
    if "video" in table:
        table = table.assign(video=table.video.astype(str).str.replace(r"^(?=[=+@-])", "'", regex=True))
    with write_atomically(path) as temporary_path:
        table.to_csv(temporary_path, index=False, lineterminator="\n")


def get_given_states(recording: Recording) -> Array:
    """Return [T, given] with NaN for unknown. Latched labels are as they were observed."""
    graph = recording.graph
    values = recording.states[:, graph.get_indices(recording.given)].to_nan()
    for column, name in enumerate(recording.given):
        if name in graph.latch:
            values[:, column] = recording.unlatched_states[:, graph.latch.index(name)].to_nan()
    return values


def plan_tables(collection: SourceCollection, recordings: Sequence[Recording]) -> FileWriters:
    """`recordings` are those of `collection`, whose intervals keep their exact times where that is possible."""
    interval_tables = {recording.name: _build_interval_table(collection, recording) for recording in recordings}
    listed_labels = {label for table in interval_tables.values() if table is not None for label in table.label}
    writers: dict[str, Callable[[Path], None]] = {}
    for recording in recordings:
        name, intervals = recording.name, interval_tables[recording.name]
        builders: dict[str, Callable[[], pd.DataFrame]] = {}
        # A label that no interval table lists would become unknown instead of off.
        if intervals is not None and listed_labels.issuperset(recording.given):
            builders["intervals"] = intervals.copy
        elif recording.given:
            builders["states"] = partial(_build_state_table, recording)
        for index, classes in enumerate(_group_box_classes(recording), 1):
            builders["boxes" if index == 1 else f"boxes{index}"] = partial(_build_box_table, recording, classes)
        writers |= {f"{name}.{suffix}.csv": partial(_write_named, build, name) for suffix, build in builders.items()}
        if recording.features:
            writers[f"{name}.features.npz"] = partial(_write_features, recording)
    return writers


def _write_named(build_table: Callable[[], pd.DataFrame], name: str, path: Path) -> None:
    table = build_table()
    if get_operation_name(path) != name:
        table.insert(0, "video", name)
    write_table(table, path)


def _build_interval_table(collection: SourceCollection, recording: Recording) -> pd.DataFrame | None:
    """Return None unless the table reads back as the recording's states. It cannot hold gaps or a later end."""
    end_s, tables = recording.times_s[-1] + 1 / recording.rate_hz, []
    for source in collection.get_sources(get_operation_key(recording.name)):
        if isinstance(source, IntervalSource):
            labels = np.array(source.labels, object)[source.label_index]
            ends_s = np.where(np.isinf(source.ends_s), end_s, source.ends_s)
            tables.append(pd.DataFrame({"label": labels, "start_s": source.times_s, "end_s": ends_s}).round(6))
    if not any(map(len, tables)):
        return None
    table = pd.concat(tables).sort_values("start_s", kind="stable")
    table = table[table.label.isin(recording.given)]
    try:
        (copy,) = read(recording.graph, table, rate_hz=recording.rate_hz)
    except InputError:  # For example, an offset has moved a start below 0.
        return None
    copy = copy.add_vocabulary(collection.interval_labels.intersection(recording.given), ())
    is_equal = copy.given == recording.given and np.array_equal(copy.times_s, recording.times_s)
    return table if is_equal and np.array_equal(get_given_states(copy), get_given_states(recording), True) else None


def _build_state_table(recording: Recording) -> pd.DataFrame:
    table = pd.DataFrame(get_given_states(recording), columns=recording.given)
    table = table.astype({name: "Int8" for name, column in table.items() if column.dropna().isin((0, 1)).all()})
    return pd.concat([pd.Series(recording.times_s.round(6), name="time_s"), table], axis=1)


def _group_box_classes(recording: Recording) -> Iterator[list[str]]:
    """Classes that are annotated at the same steps share a table."""
    groups = defaultdict(list)
    for column, name in enumerate(recording.box_classes):
        groups[recording.box_mask[:, column].tobytes()].append(name)
    yield from groups.values()


def _build_box_table(recording: Recording, classes: Sequence[str]) -> pd.DataFrame:
    """Rows without geometry list the steps and the classes that have no box."""
    boxes = recording.boxes_to_frame().astype({"track": "Int64"})
    boxes = boxes[boxes.label.isin(classes)]
    empty_steps = pd.DataFrame({"time_s": np.setdiff1d(recording.times_s, boxes.time_s)})
    absent_classes = pd.DataFrame({"time_s": recording.times_s[0], "label": sorted({*classes} - {*boxes.label})})
    table = pd.concat([boxes, *filter(len, (empty_steps, absent_classes))]).sort_values("time_s", kind="stable")
    is_annotated = recording.box_mask[:, recording.box_classes.index(classes[0])]
    if not is_annotated.all():
        table["annotated"] = is_annotated[recording.times_s.searchsorted(table.time_s)].astype(int)
    return table.round({"time_s": 6})


def _write_features(recording: Recording, path: Path) -> None:
    assert recording.features is not None
    steps = np.flatnonzero(recording.features.index >= 0)
    with write_atomically(path) as temporary_path:
        np.savez(temporary_path, features=recording.features[steps].values, time_s=recording.times_s[steps])
