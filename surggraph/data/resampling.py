"""Step rates, and the mapping from a source's sample times to a recording's steps."""

from collections.abc import Sequence

import numpy as np

from surggraph.data.arrays import Array
from surggraph.errors import InputError

MAX_STEPS = 5_000_000
MAX_HORIZONS = 200
_ROUNDING_S = 0.006  # the error of a time written with two decimals
_MAX_JITTER = 0.3  # in steps


def get_tolerance_s(rate_hz: float) -> float:
    """Return the difference below which two times count as equal."""
    return min(_ROUNDING_S, _MAX_JITTER / rate_hz)


def infer_rate(gaps_s: Array) -> float | None:
    """Return the rate at which nearly all gaps between samples are whole steps, or None if there is none."""
    if not len(gaps_s):
        return None
    for period_s in (np.median(gaps_s), gaps_s.min()):
        single_gaps_s = gaps_s[(gaps_s > 0.6 * period_s) & (gaps_s < 1.4 * period_s)]
        if len(single_gaps_s) and _is_whole(gaps_s / single_gaps_s.mean()).mean() >= 0.98:
            rate_hz = 1 / single_gaps_s.mean()
            is_integer = abs(rate_hz - round(rate_hz)) < 5e-4 * rate_hz
            return float(round(rate_hz) if is_integer else f"{rate_hz:.5g}")
    return None


def _is_whole(step_counts: Array) -> Array:
    return (step_counts > 0.5) & (np.abs(step_counts - step_counts.round()) < _MAX_JITTER + 0.002 * step_counts)


def build_step_times(start_s: float, last_s: float, rate_hz: float, sample_times: Sequence[Array]) -> Array:
    """Return steps at `rate_hz` from `start_s` up to `last_s`.

    The first of `sample_times` that lies on such steps provides their exact times, so that jitter loses no sample.
    """
    anchor_times_s, anchor_steps = np.zeros(1), np.zeros(1)
    for times_s in sample_times:
        if (regular_times_s := _drop_extra_samples(times_s, rate_hz)) is not None:
            anchor_times_s = regular_times_s
            anchor_steps = np.r_[0, (np.diff(regular_times_s) * rate_hz).round().cumsum()]
            break
    tolerance_s = get_tolerance_s(rate_hz)
    first_step = np.ceil((start_s - tolerance_s - anchor_times_s[0]) * rate_hz)
    last_step = anchor_steps[-1] + np.floor((last_s + tolerance_s - anchor_times_s[-1]) * rate_hz)
    steps = np.arange(first_step, last_step + 1)
    return np.interp(steps, anchor_steps, anchor_times_s) + (steps - steps.clip(0, anchor_steps[-1])) / rate_hz


def _drop_extra_samples(times_s: Array, rate_hz: float) -> Array | None:
    """Return the samples that lie on steps of `rate_hz`, or None unless nearly all do."""
    is_whole = _is_whole(np.diff(times_s) * rate_hz)
    if is_whole.all():
        return times_s
    if is_whole.mean() < 0.9:
        return None
    times_s = times_s[np.r_[True, is_whole[:-1] | is_whole[1:], True]]
    return times_s[np.diff(times_s, prepend=-np.inf) * rate_hz > 0.5]


def find_latest_samples(sample_times_s: Array, times_s: Array, rate_hz: float) -> Array:
    """Return, for each step, the latest sample at or before it, or -1 once the next sample at `rate_hz` is due."""
    if not len(sample_times_s):
        return np.full(len(times_s), -1)
    tolerance_s = get_tolerance_s(rate_hz)
    latest = sample_times_s.searchsorted(times_s + tolerance_s, "right") - 1
    is_valid = times_s - sample_times_s[latest] < 1 / rate_hz - tolerance_s
    # A sample that is late only by jitter leaves no gap.
    is_valid |= (np.diff(sample_times_s, append=np.inf) * rate_hz < 1 + _MAX_JITTER)[latest]
    return np.where(is_valid, latest, -1)


def find_new_samples(sample_times_s: Array, times_s: Array, rate_hz: float) -> Array:
    """Like `find_latest_samples`, but use each sample once: a repeated frame would look like a motionless scene."""
    latest = find_latest_samples(sample_times_s, times_s, rate_hz)
    return np.where(np.diff(latest, prepend=-1) != 0, latest, -1)


def convert_horizons_to_steps(horizons_s: Sequence[float], rate_hz: float) -> tuple[int, ...]:
    """Round each horizon to the nearest step, and return the distinct results in ascending order."""
    if not 0 < len(horizons_s) <= MAX_HORIZONS or not all(0 <= h * rate_hz <= MAX_STEPS for h in horizons_s):
        raise InputError(
            f"horizons_s must be 1 to {MAX_HORIZONS} times in seconds from 0 up, such as 0 4 8 12; "
            f"got {list(horizons_s)[:10]}."
        )
    return tuple(sorted({int(horizon_s * rate_hz + 0.5) for horizon_s in horizons_s}))
