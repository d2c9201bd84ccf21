"""Warnings from the graph's safety rules. Any doubt about a requirement leads to a warning."""

from dataclasses import replace

import numpy as np

from surggraph.data.arrays import Array
from surggraph.data.derive import find_overlaps
from surggraph.data.forecast import Alert, Forecast
from surggraph.data.recording import Recording
from surggraph.graph import KnowledgeGraph, Rule
from surggraph.metrics import find_episode_starts

HIGH_RISK = 0.5
CANDIDATE_THRESHOLDS = np.r_[0.9, 0.8, np.geomspace(0.7, 0.01, 30)].tolist()
MIN_REQUIREMENT_SCORE = 0.8
MIN_REQUIREMENT_DURATION_S = 3.0


def compute_risk(forecast: Forecast, inputs: Recording, rule: Rule) -> Array:
    """Return [T, when]: the probability that each trigger holds, starts or is on a forecast path within the horizon."""
    events, onsets, motion, graph = forecast.events, forecast.onsets, forecast.motion, forecast.graph
    risks = np.zeros((len(forecast.times_s), len(rule.when)))
    for risk, name in zip(risks.T, rule.when, strict=True):
        if events and name in events.names:
            risk[:] = events.probability[:, :, events.names.index(name)].max(1)
            if onsets:
                horizon = np.abs(onsets.horizons_s - events.horizons_s[-1]).argmin()
                risk[:] = np.maximum(risk, onsets.probability[:, horizon, onsets.names.index(name)])
        relation = graph.relations.get(name)
        if motion and inputs.boxes and relation and relation.derive == "overlap":
            moving_role_first = sorted(relation.members.items(), key=lambda role: not set(role[1]) & set(graph.moving))
            relation = replace(relation, members=dict(moving_role_first))
            for horizon in range(len(motion.horizons_s)):
                path = replace(motion.boxes, xywh=motion.xywh[:, horizon])
                rows = find_overlaps(graph, relation, path, inputs.boxes)
                np.maximum.at(risk, path.step[rows], 1 if motion.in_view is None else motion.in_view[rows, horizon])
    return risks


class Alarm:
    """Fires once when a risk passes the threshold, and once more if a lasting low risk passes `HIGH_RISK`.

    Without the second warning, an early low-confidence warning would suppress the one just before the event.
    """

    def __init__(self, threshold: float) -> None:
        self.last_above_s = dict.fromkeys([threshold, max(threshold, HIGH_RISK)], -np.inf)
        self.last_start_s = -np.inf

    def update(self, times_s: Array, risk: Array) -> Array:
        """Return the indices of those of the next steps at which it fires."""
        is_start = np.zeros(len(times_s), bool)
        for threshold, last_s in self.last_above_s.items():
            above = np.flatnonzero(risk > threshold)
            is_start[above[find_episode_starts(times_s[above], last_s)]] = True
            self.last_above_s[threshold] = times_s[above].max(initial=last_s)
        starts = np.flatnonzero(is_start)
        steps = starts[find_episode_starts(times_s[starts], self.last_start_s)]
        self.last_start_s = times_s[starts].max(initial=self.last_start_s)
        return steps


class RuleMonitor:
    """Follows one rule through one operation, in chunks of any length.

    Only the inputs meet a requirement, never the model's forecast. A score must stay at `MIN_REQUIREMENT_SCORE` or
    above for `MIN_REQUIREMENT_DURATION_S`. If `inputs_are_labels`, one step with the value 1 is enough.
    """

    def __init__(self, graph: KnowledgeGraph, rule: Rule, threshold: float, inputs_are_labels: bool) -> None:
        self.rule, self.alarm, self.inputs_are_labels = rule, Alarm(threshold), inputs_are_labels
        relations = [graph.relations[name] for name in rule.requires if name in graph.relations]
        self.labels = list(dict.fromkeys([*rule.requires, *(m for r in relations for m in r.member_names)]))
        self.is_met = np.zeros(len(self.labels), bool)
        self.run_length = np.zeros(len(self.labels), int)

    def update(self, forecast: Forecast, inputs: Recording) -> list[Alert]:
        """Return the warnings of the next steps."""
        risks, is_met = self.update_risks(forecast, inputs)
        steps = self.alarm.update(forecast.times_s, risks.max(1))
        return [self._build_alert(forecast, step, risks[step], is_met[step]) for step in steps]

    def update_risks(self, forecast: Forecast, inputs: Recording) -> tuple[Array, Array]:
        """Return the risks [T, when], which are 0 once the requirements are met, and which labels are met."""
        is_met = self._update_requirements(inputs)
        is_safe = is_met[:, : len(self.rule.requires)].all(1) & bool(self.rule.requires)
        return compute_risk(forecast, inputs, self.rule) * ~is_safe[:, None], is_met

    def _update_requirements(self, inputs: Recording) -> Array:
        """Return [T, labels]: whether each has been met up to each step."""
        graph = inputs.graph
        scores = inputs.states.values[:, graph.get_indices(self.labels)]
        for column, name in enumerate(self.labels):
            if name in graph.latch:  # Latching would turn one high score into a lasting one.
                scores[:, column] = inputs.unlatched_states.values[:, graph.latch.index(name)]
        steps = np.arange(1, len(scores) + 1)[:, None]
        last_low_step = np.maximum.accumulate(np.where(scores < MIN_REQUIREMENT_SCORE, steps, -self.run_length))
        run_length = steps - last_low_step
        is_met = run_length >= max(2, MIN_REQUIREMENT_DURATION_S * inputs.rate_hz)
        is_met = np.logical_or.accumulate(is_met | self.is_met | (self.inputs_are_labels & (scores == 1)))
        if len(scores):
            self.is_met, self.run_length = is_met[-1], run_length[-1]
        return is_met

    def _build_alert(self, forecast: Forecast, step: int, risks: Array, is_met: Array) -> Alert:
        horizon_s = max(output.horizons_s[-1] for output in (forecast.events, forecast.motion) if output)
        missing = [name for name, met in zip(self.labels, is_met, strict=True) if not met]
        clauses = [f"{self.rule.when[risks.argmax()]} may occur within {horizon_s:g} s"]
        clauses += [f"{name} not achieved" for name in missing if name in self.rule.requires]
        if missing_members := [name for name in missing if name not in self.rule.requires]:
            clauses.append(f"missing: {', '.join(missing_members)}")
        return Alert(float(forecast.times_s[step]), self.rule.name, round(float(risks.max()), 4), "; ".join(clauses))
