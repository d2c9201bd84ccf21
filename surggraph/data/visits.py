"""Uninterrupted ranges of steps in which a label is on."""

from typing import NamedTuple

import numpy as np

from surggraph.data.arrays import Array, MaskedArray


class Visits(NamedTuple):
    """Each field is [visits], sorted by start. Unlike `Segments`, visits may overlap and leave gaps."""

    column: Array
    start: Array
    stop: Array
    """The step after the last one."""


def find_visits(is_on: Array) -> Visits:
    """Return the runs of true values in each column of [T, N]."""
    edges = np.diff(is_on.T.astype(np.int8), prepend=np.int8(0), append=np.int8(0))
    (column, start), (_, stop) = np.nonzero(edges > 0), np.nonzero(edges < 0)
    order = np.argsort(start, kind="stable")
    return Visits(column[order], start[order], stop[order])


def fill_gaps(states: MaskedArray) -> Array:
    """Return [T, N]: whether each label is on. It holds across unknown steps, up to the last known one."""
    is_known_later = np.logical_or.accumulate(states.known[::-1])[::-1]
    return (states.forward_fill() > 0.5) & is_known_later
