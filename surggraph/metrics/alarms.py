"""Metrics for warnings: detected events, lead times and false alarms."""

from dataclasses import dataclass

import numpy as np

from surggraph.data.arrays import Array, MaskedArray

EPISODE_GAP_S = 30.0
"""Occurrences closer than this are one episode. A warning counts for an event that starts at most this much later."""


def find_episode_starts(times_s: Array, previous_s: float = -np.inf) -> Array:
    """Return a mask of the ascending `times_s` that start an episode, given the time of the previous occurrence."""
    return np.diff(times_s, prepend=previous_s) > EPISODE_GAP_S


@dataclass(frozen=True)
class AlarmCounts:
    event_count: int
    lead_times_s: Array
    """One for each event that had a warning."""
    false_alarm_count: int
    hours: float


def count_alarms(times_s: Array, warnings_s: Array, y_true: MaskedArray) -> AlarmCounts:
    """Match warnings to the episodes of `y_true` [T]. A warning is false if no event follows within 30 s."""
    event_times_s = times_s[y_true.on]
    starts_s = event_times_s[find_episode_starts(event_times_s)]
    warnings_s = warnings_s[np.isin(warnings_s, times_s[y_true.known])]
    first_warning_s = np.r_[warnings_s, np.inf][np.searchsorted(warnings_s, starts_s - EPISODE_GAP_S)]
    next_event_s = np.r_[event_times_s, np.inf][np.searchsorted(event_times_s, warnings_s)]
    step_s = np.diff(times_s).mean() if len(times_s) > 1 else 0
    return AlarmCounts(
        event_count=len(starts_s),
        lead_times_s=(starts_s - first_warning_s)[first_warning_s <= starts_s],
        false_alarm_count=int((next_event_s - warnings_s > EPISODE_GAP_S).sum()),
        hours=float(y_true.known.sum() * step_s / 3600),
    )
