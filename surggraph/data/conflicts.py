"""Detects two sources that disagree about one operation.

Two sources may be parts of one annotation, and then only their explicit values must agree. They are separate
annotations if both report the same occurrence, or if they may be different operations with one name. Then their
implied 'off' and 'absent' must agree too.
"""

from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np
import pandas as pd

from surggraph.data.arrays import Array, Boxes
from surggraph.data.sources import PUBLIC_DATA_SETS, BoxSource, SourceData
from surggraph.errors import InputError
from surggraph.graph import KnowledgeGraph

_TOLERANCE = 1e-4


class SampledStates(NamedTuple):
    source: SourceData
    values: Array  # [T, source.labels], NaN where the source states nothing
    mask: Array  # [T]: where NaN implies 'off'


class SampledBoxes(NamedTuple):
    source: BoxSource
    boxes: Boxes
    mask: Array  # [T]: where a missing box implies 'absent'


def check_state_conflict(first: SampledStates, second: SampledStates, times_s: Array) -> None:
    labels = _find_comparable_labels(first.source, second.source)
    if not labels:
        return
    columns = [pd.Index(states.source.labels).get_indexer(labels) for states in (first, second)]
    first_values, second_values = first.values[:, columns[0]], second.values[:, columns[1]]
    if _may_be_namesakes(first.source, second.source) or ((first_values > 0) & (second_values > 0)).any():
        first_values[first.mask] = np.nan_to_num(first_values[first.mask])
        second_values[second.mask] = np.nan_to_num(second_values[second.mask])
    differs = np.abs(first_values - second_values) > _TOLERANCE
    if differs.any():
        step, column = np.unravel_index(differs.argmax(), differs.shape)
        _raise_conflict(first.source, second.source, labels[column], float(times_s[step]))


def check_box_conflict(graph: KnowledgeGraph, first: SampledBoxes, second: SampledBoxes, times_s: Array) -> None:
    concepts = graph.get_indices(_find_comparable_labels(first.source, second.source))
    if not concepts:
        return
    tables = []
    for boxes in (first.boxes, second.boxes):
        boxes = boxes[np.isin(boxes.concept, concepts)]
        tables.append(pd.DataFrame(boxes.xywh, pd.MultiIndex.from_arrays([boxes.step, boxes.concept, boxes.track])))
    distance = (tables[0] - tables[1]).abs().max(axis=1)  # NaN where only one source has the box
    differs = (distance > _TOLERANCE).to_numpy()
    if _may_be_namesakes(first.source, second.source) or distance.notna().any():
        steps = distance.index.get_level_values(0)
        differs = differs | (distance.isna().to_numpy() & first.mask[steps] & second.mask[steps])
    if differs.any():
        step, concept, _ = distance.index[differs.argmax()]
        _raise_conflict(first.source, second.source, graph.names[concept], times_s[step])


def _find_comparable_labels(first: SourceData, second: SourceData) -> list[str]:
    # Public data sets of the same operations are known to differ in details, and users cannot correct them.
    formats = {*first.provenance.formats, *second.provenance.formats}
    if len(formats) > 1 and formats <= PUBLIC_DATA_SETS.keys():
        return []
    return sorted(set(first.labels).intersection(second.labels))


def _may_be_namesakes(first: SourceData, second: SourceData) -> bool:
    directories = {Path(source.path).absolute().parent for source in (first, second)}
    return len(directories) > 1 or first.coverage.operation != second.coverage.operation


def _raise_conflict(first: SourceData, second: SourceData, label: str, time_s: float) -> NoReturn:
    raise InputError(
        f"{first.path} and {second.path} disagree about {label} at {time_s:g} s of {first.coverage.operation}. "
        "If they are different operations, rename one. Otherwise keep one, or use --on-conflict first."
    )
