"""The sequence of stages that the labels of one workflow kind go through."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surggraph.data.arrays import Array
from surggraph.data.recording import Recording

NONE = -1
"""The index of the latest stage before the first one, and of the next stage after the last one."""


@dataclass(frozen=True)
class Segments:
    """Runs of steps with the same latest stage. A gap in the labels belongs to the segment before it."""

    stage: Array
    """[segments]: indices into the kind's names. Neighbours differ."""
    start: Array
    step_count: int
    rate_hz: float
    is_complete: bool

    @classmethod
    def from_recording(cls, recording: Recording, names: Sequence[str]) -> Segments:
        states = recording.states[:, recording.graph.get_indices(names)]
        is_on = np.pad(states.forward_fill() > 0.5, ((1, 0), (0, 0)))
        steps = np.arange(1, len(is_on), dtype=np.int32)[:, None]
        # Of several stages that are on, the latest is the one that started last.
        start_steps = np.maximum.accumulate(np.where(is_on[1:] & ~is_on[:-1], steps, 0)) * is_on[1:]
        labelled_steps = np.flatnonzero(is_on[1:].any(1))
        stages = start_steps[labelled_steps].argmax(1)
        is_change = np.diff(stages, prepend=NONE) != 0
        return cls(
            stages[is_change], labelled_steps[is_change], len(recording), recording.rate_hz, recording.is_complete
        )

    @property
    def durations_s(self) -> Array:
        return np.diff(self.start, append=self.step_count) / self.rate_hz

    def _count_started(self) -> Array:
        return self.start.searchsorted(np.arange(self.step_count), "right")

    def get_latest(self) -> Array:
        """Return [T]: the latest stage at each step."""
        return np.r_[NONE, self.stage][self._count_started()]

    def get_next(self) -> Array:
        """Return [T]: the first stage after each step that differs from the latest."""
        return np.r_[self.stage, NONE][self._count_started()]

    def sum_durations(self, stage_count: int) -> Array:
        """Return [stage_count]: the total seconds in each stage."""
        return np.bincount(self.stage, self.durations_s, stage_count)
