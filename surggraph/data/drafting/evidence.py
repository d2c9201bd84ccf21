"""The statistics of labels from which a workflow is drafted."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surggraph.data.arrays import Array
from surggraph.data.recording import Recording
from surggraph.data.visits import fill_gaps, find_visits

_CHUNK_SIZE = 10_000


@dataclass(frozen=True)
class Evidence:
    """Statistics of N concepts in M operations. A concept with a box counts as on."""

    names: Sequence[str]
    length_s: float
    """The observed time of all operations."""
    on_s: Array
    """[M, N]"""
    longest_visit_s: Array
    """[M, N]"""
    is_final: Array
    """[M, N]: whether the concept is labelled in a complete operation, so that its total time is known."""
    overlap_s: Array
    """[N, N]: the time that both are on. The diagonal holds each concept's total."""
    overlap_count: Array
    """[N, N]: the number of operations in which both are on at some step."""
    sequences: Sequence[Sequence[str]]
    """For each operation, the concept of each visit, in the order of their starts."""

    @classmethod
    def from_recordings(cls, names: Sequence[str], recordings: Sequence[Recording]) -> Evidence:
        """`names` are the concepts of the recordings' graph."""
        on_s, longest_visit_s, is_final = np.zeros((3, len(recordings), len(names)))
        overlap_s, overlap_count = np.zeros((2, len(names), len(names)))
        sequences, length_s = [], 0.0
        for row, recording in enumerate(recordings):
            states = recording.states[:, : len(names)]
            is_on = fill_gaps(states)
            if recording.boxes:
                is_on[recording.boxes.step, recording.boxes.concept] = True
            chunks = (is_on[start : start + _CHUNK_SIZE].astype(float) for start in range(0, len(is_on), _CHUNK_SIZE))
            both_s = np.asarray(sum(chunk.T @ chunk for chunk in chunks)) / recording.rate_hz
            overlap_s += both_s
            overlap_count += both_s > 0
            on_s[row], is_final[row] = both_s.diagonal(), states.known.any(0) & recording.is_complete
            visits = find_visits(is_on)
            np.maximum.at(longest_visit_s[row], visits.column, (visits.stop - visits.start) / recording.rate_hz)
            sequences.append([names[column] for column in visits.column])
            length_s += (recording.observed_mask | is_on.any(1)).sum() / recording.rate_hz
        return cls(names, length_s, on_s, longest_visit_s, is_final > 0, overlap_s, overlap_count, sequences)

    @cached_property
    def index(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    def get_indices(self, names: Iterable[str]) -> Array:
        return np.array([self.index[name] for name in names], int)

    def get_overlaps(self, first: Sequence[str], second: Sequence[str]) -> Array:
        """Return [first, second]: the seconds that both are on."""
        return self.overlap_s[np.ix_(self.get_indices(first), self.get_indices(second))]

    def get_totals(self, names: Sequence[str]) -> Array:
        """Return [names]: the seconds that each is on."""
        return self.overlap_s.diagonal()[self.get_indices(names)]

    def compute_coverage(self, names: Sequence[str]) -> float:
        return min(1, self.get_totals(names).sum() / self.length_s)

    def find_largest_overlap(self, names: Sequence[str]) -> tuple[str, str, float] | None:
        overlaps_s = np.triu(self.get_overlaps(names, names), 1)
        first, second = divmod(int(overlaps_s.argmax()), len(names))
        return (names[first], names[second], overlaps_s.max()) if overlaps_s.any() else None
