"""Matches each warning with the breach that followed it, by the same window as the scores of warnings."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from surggraph.data.forecast import Alert, Forecast
from surggraph.data.recording import Recording
from surggraph.data.rules import find_violations
from surggraph.graph import Rule
from surggraph.metrics.alarms import EPISODE_GAP_S, find_episode_starts

type Outcome = Literal["hit", "late", "falseAlarm", "miss", "unknown"]


@dataclass(frozen=True)
class WarningOutcome:
    """A warning or, if `outcome` is 'miss', a breach without one."""

    time_s: float
    outcome: Outcome
    rule: str
    reason: str
    label: str
    """The rule's trigger that the entry is about."""
    probability: float | None = None
    breach_s: float | None = None
    """The time of the first breach at or after `time_s`, even if it is outside the window."""
    window_s: float = EPISODE_GAP_S


def list_warning_outcomes(forecast: Forecast, truth: Recording | None) -> list[WarningOutcome]:
    """Return the warnings of all rules, and the breaches that had none, in the order of time."""
    outcomes: list[WarningOutcome] = []
    for rule in forecast.graph.rules.values():
        outcomes += _match_rule(forecast, rule, truth)
    return sorted(outcomes, key=lambda outcome: outcome.time_s)


def list_breach_times(truth: Recording | None) -> list[float]:
    """Return the start of each episode in which the labels violate a rule."""
    if truth is None:
        return []
    all_times_s = [truth.times_s[violations.on] for violations in truth.violations().values()]
    return sorted(float(time_s) for times_s in all_times_s for time_s in times_s[find_episode_starts(times_s)])


def _match_rule(forecast: Forecast, rule: Rule, truth: Recording | None) -> Iterator[WarningOutcome]:
    alerts = [alert for alert in forecast.warnings or () if alert.rule == rule.name]
    condition = f" without {' and '.join(rule.requires)} earlier" if rule.requires else ""
    title = rule.description or f"{' or '.join(rule.when)}{condition}."
    if truth is None or not len(truth):
        for alert in alerts:
            trigger = _find_likeliest_trigger(forecast, rule, alert)
            yield WarningOutcome(alert.time_s, "unknown", title, alert.message, trigger, alert.probability)
        return
    violations = find_violations(truth.graph, rule, truth.states)
    breach_steps = np.flatnonzero(violations.on)
    breach_times_s, labelled_until_s = truth.times_s[breach_steps], truth.times_s[-1]
    episode_steps = breach_steps[find_episode_starts(breach_times_s)]
    for alert in alerts:
        index, window_end_s = breach_times_s.searchsorted(alert.time_s), alert.time_s + EPISODE_GAP_S
        breach_s = float(breach_times_s[index]) if index < len(breach_times_s) else None
        is_known = violations.known[(truth.times_s >= alert.time_s) & (truth.times_s <= window_end_s)]
        is_covered = truth.times_s[0] <= alert.time_s and (truth.is_complete or window_end_s <= labelled_until_s)
        outcome: Outcome = "falseAlarm" if is_covered and len(is_known) and is_known.all() else "unknown"
        if breach_s is not None and breach_s <= window_end_s:
            outcome = "hit" if breach_s > alert.time_s and breach_steps[index] in episode_steps else "late"
        trigger = _find_likeliest_trigger(forecast, rule, alert)
        yield WarningOutcome(alert.time_s, outcome, title, alert.message, trigger, alert.probability, breach_s)
    for step in episode_steps:
        start_s = float(truth.times_s[step])
        is_warned = any(0 <= start_s - alert.time_s <= EPISODE_GAP_S for alert in alerts)
        if not is_warned and forecast.times_s[0] <= start_s <= forecast.times_s[-1]:
            trigger = rule.when[truth.states.on[step, truth.graph.get_indices(rule.when)].argmax()]
            yield WarningOutcome(start_s, "miss", title, trigger, trigger, breach_s=start_s)


def _find_likeliest_trigger(forecast: Forecast, rule: Rule, alert: Alert) -> str:
    events, step = forecast.events, forecast.times_s.searchsorted(alert.time_s)
    if events is None or not (names := [name for name in rule.when if name in events.names]):
        return rule.when[0]
    return max(names, key=lambda name: events.probability[step, :, events.names.index(name)].max())
