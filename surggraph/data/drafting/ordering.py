"""The usual order of one kind's stages, and the stages that have no position in it."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from surggraph.data.arrays import Array

_MIN_ANYTIME_VISITS = 3
_MAX_ANYTIME_FIT = 0.5
"""A stage may occur at any time unless one position in the order explains more than this fraction of its visits."""

type Sequences = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Ordering:
    order: Sequence[str]
    anytime: dict[str, tuple[int, int]]
    """For each stage without a position: the visits that its best position explains, and all its visits."""
    sequences: Sequences
    """Each operation's visits to the ordered stages."""

    @classmethod
    def from_sequences(cls, sequences: Sequences, names: Collection[str]) -> Ordering:
        """Stages without a position are removed one by one, because each hides the neighbours of the others."""
        sequences = _keep_stages(sequences, set(names))
        order = _sort_stages(sequences)
        anytime: dict[str, tuple[int, int]] = {}
        while True:
            fits = _count_fitting_visits(sequences, order)
            fractions = {name: fit / count for name, (fit, count) in fits.items() if count >= _MIN_ANYTIME_VISITS}
            worst = min(fractions, key=fractions.__getitem__, default=None)
            if worst is None or fractions[worst] > _MAX_ANYTIME_FIT:
                return cls(order, anytime, sequences)
            anytime[worst] = fits[worst]
            order.remove(worst)
            sequences = _keep_stages(sequences, set(order))

    def count_precedences(self, first: str, second: str) -> tuple[int, int]:
        """Return the number of operations in which `first` starts before `second`, and of those that have both."""
        results = [
            visits.index(first) < visits.index(second) for visits in self.sequences if {first, second} <= {*visits}
        ]
        return sum(results), len(results)

    def count_recurrences(self) -> Counter[str]:
        """Return the number of operations in which each stage recurs after another ordered stage."""
        return Counter(name for visits in self.sequences for name, count in Counter(visits).items() if count > 1)


def _keep_stages(sequences: Sequences, names: Collection[str]) -> Sequences:
    return [[name for name, _ in groupby(name for name in visits if name in names)] for visits in sequences]


def _sort_stages(sequences: Sequences) -> list[str]:
    """Return an order that few pairs of first visits contradict: sort by relative position, then search locally."""
    names = sorted({name for visits in sequences for name in visits})
    index = {name: position for position, name in enumerate(names)}
    precedences = np.zeros((len(names), len(names)))
    positions = np.full((len(sequences), len(names)), np.nan)
    for row, visits in enumerate(sequences):
        columns = np.array([index[name] for name in dict.fromkeys(visits)], int)
        precedences[np.ix_(columns, columns)] += np.triu(np.ones((len(columns),) * 2), 1)
        positions[row, columns] = (np.arange(len(columns)) + 0.5) / max(1, len(columns))
    order = np.argsort(np.nanmedian(positions, 0), kind="stable").tolist()
    while sum(_move_to_best_position(order, stage, precedences) for stage in range(len(names))):
        pass
    return [names[stage] for stage in order]


def _move_to_best_position(order: list[int], stage: int, precedences: Array) -> bool:
    """Return whether `stage` was moved, which lowers the number of contradicted pairs."""
    position = order.index(stage)
    order.remove(stage)
    costs = np.r_[0, np.cumsum(precedences[stage, order] - precedences[order, stage])]
    best_position = int(costs.argmin()) if costs.min() < costs[position] else position
    order.insert(best_position, stage)
    return best_position != position


def _count_fitting_visits(sequences: Sequences, order: Sequence[str]) -> dict[str, tuple[int, int]]:
    """A position explains a visit if it lies between the positions of the visits before and after it."""
    ranks = {name: rank for rank, name in enumerate(order, 1)}
    changes = np.zeros((len(order) + 2, len(order) + 3), int)
    visit_counts = np.zeros(len(order) + 2, int)
    for visits in sequences:
        path = np.array([0, *map(ranks.__getitem__, visits), len(order) + 1])
        low, high = np.sort([path[:-2], path[2:]], 0)
        np.add.at(changes, (path[1:-1], low), 1)
        np.add.at(changes, (path[1:-1], high + 1), -1)
        np.add.at(visit_counts, path[1:-1], 1)
    fit_counts = changes.cumsum(1).max(1)
    return {name: (int(fit_counts[rank]), int(visit_counts[rank])) for name, rank in ranks.items()}
