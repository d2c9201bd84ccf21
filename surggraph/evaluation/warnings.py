"""Scores of warnings."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from surggraph import metrics
from surggraph.data.arrays import Array, MaskedArray
from surggraph.data.rules import find_met_requirements, find_triggers, find_violations
from surggraph.evaluation.samples import MODEL, EvaluationSample, MetricResult
from surggraph.graph import KnowledgeGraph, Rule
from surggraph.inference.rule_monitor import CANDIDATE_THRESHOLDS, HIGH_RISK, Alarm, RuleMonitor


def score_warnings(samples: Sequence[EvaluationSample], rule: Rule) -> Iterator[MetricResult]:
    """Score the warnings against violations of `rule`, beside warning whenever one of its instruments appears."""
    graph = samples[0].labels.graph
    instruments = _find_instruments(graph, rule)
    counts: dict[str, list[metrics.AlarmCounts]] = defaultdict(list)
    unnecessary_counts: Counter[str] = Counter()
    is_decided = True  # 0 events must mean that there were none, not that the labels cannot tell.
    for sample in samples:
        states = sample.labels.states
        triggers, events = _find_triggers_and_events(sample, rule)
        is_decided &= bool(events.known.any() and events.known[triggers.known].all())
        was_met = bool(
            rule.requires and triggers.known.any() and find_met_requirements(graph, rule, states).on.all(1).any()
        )
        alerts = sample.forecasts[MODEL].warnings or ()
        warning_times = {
            MODEL: np.array([alert.time_s for alert in alerts if alert.rule == rule.name]),
            "instrument appears": _find_appearances(sample, instruments),
        }
        for method, warnings_s in warning_times.items():
            counts[method].append(metrics.count_alarms(sample.labels.times_s, warnings_s, events))
            unnecessary_counts[method] += len(warnings_s) * was_met
    for method, method_counts in counts.items():
        event_count = sum(count.event_count for count in method_counts)
        values = {"events": event_count if event_count or is_decided else np.nan} | _summarize_alarms(method_counts)
        if rule.requires:
            values["warnings where met"] = unnecessary_counts[method]
        for metric, value in values.items():
            yield MetricResult("warnings", rule.name, metric, 0, method, np.array([value], float))


def compute_warning_curve(samples: Sequence[EvaluationSample], rule: Rule) -> Iterator[tuple[Any, ...]]:
    """Yield the rows of `Evaluation.warning_curve`: the scores that the rule would have at each threshold."""
    counts: dict[float, list[metrics.AlarmCounts]] = defaultdict(list)
    for sample in samples:
        forecast = sample.forecasts[MODEL]
        _, events = _find_triggers_and_events(sample, rule)
        monitor = RuleMonitor(forecast.graph, rule, HIGH_RISK, sample.inputs_are_labels)
        risk = monitor.update_risks(forecast, sample.inputs)[0].max(1)
        for threshold in CANDIDATE_THRESHOLDS:
            warnings_s = forecast.times_s[Alarm(threshold).update(forecast.times_s, risk)]
            counts[round(threshold, 4)].append(metrics.count_alarms(sample.labels.times_s, warnings_s, events))
    for threshold, threshold_counts in counts.items():
        for metric, value in _summarize_alarms(threshold_counts).items():
            yield threshold, "warnings", rule.name, metric, 0, MODEL, value


def _find_triggers_and_events(sample: EvaluationSample, rule: Rule) -> tuple[MaskedArray, MaskedArray]:
    graph, states = sample.labels.graph, sample.labels.states
    triggers, violations = find_triggers(graph, rule, states), find_violations(graph, rule, states)
    return triggers, MaskedArray(violations.values, violations.known & triggers.known)


def _summarize_alarms(counts: Sequence[metrics.AlarmCounts]) -> dict[str, float]:
    lead_times_s = np.concatenate([count.lead_times_s for count in counts])
    event_count, hours = sum(count.event_count for count in counts), sum(count.hours for count in counts)
    return {
        "warned %": 100 * len(lead_times_s) / (event_count or np.nan),
        "before it starts %": 100 * (lead_times_s > 0).sum() / (event_count or np.nan),
        "median lead s": float(np.median(lead_times_s)) if len(lead_times_s) else np.nan,
        "false alarms/h": sum(count.false_alarm_count for count in counts) / (hours or np.nan),
    }


def _find_instruments(graph: KnowledgeGraph, rule: Rule) -> list[int]:
    """Return the instruments among the rule's triggers and their members or, for concepts, their relations' members."""
    relations = [graph.relations[name] for name in rule.when if name in graph.relations]
    relations = relations or [r for r in graph.relations.values() if not set(rule.when).isdisjoint(r.member_names)]
    names = set(rule.when).union(*(relation.member_names for relation in relations))
    return graph.get_indices(name for name in graph.moving if name in names)


def _find_appearances(sample: EvaluationSample, instruments: list[int]) -> Array:
    """Return the times at which one of `instruments` comes into view."""
    inputs, times_s = sample.inputs, sample.labels.times_s
    source = inputs if inputs.states.known[:, instruments].any() else sample.labels
    is_in_view = np.asarray(source.states.on[:, instruments].any(1))
    if inputs.boxes:
        is_in_view[inputs.boxes.step[np.isin(inputs.boxes.concept, instruments)]] = True
    return times_s[is_in_view][metrics.find_episode_starts(times_s[is_in_view])]
