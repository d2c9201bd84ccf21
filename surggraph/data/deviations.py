"""Finds where an operation's labels contradict the graph's workflow. What unknown steps may explain is not reported."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from surggraph.data.arrays import Array
from surggraph.data.recording import Recording
from surggraph.data.visits import fill_gaps, find_visits
from surggraph.graph.durations import Duration, format_duration

PROBLEMS = ("order", "skipped", "precondition", "alternative", "duration")


class Deviation(NamedTuple):
    video: str
    time_s: float
    problem: str
    """One of `PROBLEMS`."""
    label: str
    detail: str


def find_deviations(recording: Recording) -> list[Deviation]:
    """Return the deviations in the order of time."""
    deviations = []
    for names in recording.graph.workflow_kinds.values():
        if recording.states.known[:, recording.graph.get_indices(names)].any():
            checker = _KindChecker(recording, names)
            deviations += [*checker.check_order(), *checker.check_skipped(), *checker.check_preconditions()]
            deviations += [*checker.check_alternatives(), *checker.check_durations()]
    return sorted(deviations, key=lambda deviation: deviation.time_s)


class _KindChecker:
    """Checks the stages of one kind in one operation."""

    def __init__(self, recording: Recording, names: Sequence[str]) -> None:
        self.recording, self.graph, self.workflow = recording, recording.graph, recording.graph.workflow
        self.names = sorted(names, key=lambda name: self.workflow.ranks.get(name, -1))
        self.is_on, self.is_known = recording.states.on, recording.states.known
        visits = find_visits(fill_gaps(recording.states[:, self.graph.get_indices(self.names)]))
        self.visits = [(self.names[column], int(step)) for column, step in zip(*visits[:2], strict=True)]
        self.first_steps = dict(reversed(self.visits))
        self.ordered_visits = [(name, step) for name, step in self.visits if self._has_position(name, step)]
        self.has_start = recording.times_s[0] <= max(1, 1 / recording.rate_hz)
        # Where a table lists the stages of this kind, or one of an exclusive kind is on, the others are not on.
        self.is_kind_known = np.zeros(len(recording), bool)
        if self.graph.concepts[names[0]].kind in self.graph.exclusive_kinds:
            self.is_kind_known |= self.is_on[:, self.graph.get_indices(names)].any(1)
        if (stated := recording.stated) and stated.interval_mask is not None and {*names} & {*stated.interval_labels}:
            self.is_kind_known |= stated.interval_mask

    def _report(self, step: int, problem: str, name: str, detail: str) -> Deviation:
        return Deviation(self.recording.name, float(self.recording.times_s[step]), problem, name, detail)

    def _get_known_mask(self, name: str) -> Array:
        return self.is_known[:, self.graph.index[name]] | (self.is_kind_known & (name in self.names))

    def _has_position(self, name: str, step: int) -> bool:
        """Return whether the order applies to a visit that starts at `step`."""
        workflow, parent = self.workflow, self.workflow.parents.get(name)
        if name not in workflow.ranks or workflow[name].anytime or (parent and workflow[parent].anytime):
            return False
        phases = self.graph.get_indices(phase for phase, stage in workflow.stages.items() if name in stage.extra_steps)
        return not (self.is_on[step, phases] | ~self.is_known[step, phases]).any()

    def check_order(self) -> Iterator[Deviation]:
        workflow, latest = self.workflow, None
        for name, step in self.ordered_visits:
            if latest and workflow.ranks[name] < workflow.ranks[latest]:
                parent = workflow.parents.get(name)
                is_repeatable = workflow[name].repeatable or (parent and workflow[parent].repeatable)
                if is_repeatable and step > self.first_steps[name]:
                    continue
                verb = "recurs" if step > self.first_steps[name] else "starts"
                yield self._report(step, "order", name, f"{verb} after {latest}")
            latest = name

    def check_skipped(self) -> Iterator[Deviation]:
        """A stage is skipped when a later one starts, or else when the operation ends."""
        ranks, last_step = self.workflow.ranks, len(self.recording) - 1
        for name in filter(self._is_missing, self.names):
            is_anytime = self.workflow[name].anytime
            visits = [] if is_anytime else [visit for visit in self.ordered_visits if visit[0] != name]
            previous_step = max((self.first_steps[n] for n, _ in visits if ranks[n] < ranks[name]), default=None)
            later_visits = [(n, step) for n, step in visits if ranks[n] > ranks[name]]
            later_visits.sort(key=lambda visit: visit[1] < (previous_step or 0))
            following, step = later_visits[0] if later_visits else (None, last_step)
            if (previous_step is None and not self.has_start) or (not following and not self.recording.is_complete):
                continue
            start, stop = sorted((previous_step or 0, step))
            choices = [name, *self.workflow.alternatives.get(name, ())]
            if all(self._get_known_mask(choice)[start : stop + 1].all() for choice in choices):
                detail = f"is required before {following}" if following else "is required before the end"
                yield self._report(step, "skipped", name, detail)

    def _is_missing(self, name: str) -> bool:
        """Return whether a stage is required and never starts. A phase that is skipped stands for its steps."""
        workflow, stage = self.workflow, self.workflow[name]
        if name not in workflow.ranks or stage.optional or stage.instead_of:
            return False
        if not self.first_steps.keys().isdisjoint([name, *workflow.alternatives.get(name, ())]):
            return False
        if (phase := workflow.parents.get(name)) is None:
            return True
        if self.is_known[:, self.graph.index[phase]].any():
            return bool(self.is_on[:, self.graph.index[phase]].any())
        is_avoidable = workflow[phase].optional or workflow[phase].instead_of or phase in workflow.alternatives
        return not is_avoidable or not self.first_steps.keys().isdisjoint(workflow[phase].steps)

    def check_preconditions(self) -> Iterator[Deviation]:
        for name, step in self.first_steps.items() if self.has_start else ():
            for required in self.workflow[name].requires:
                was_on = self.is_on[:step, self.graph.index[required]].any()
                if not was_on and self._get_known_mask(required)[: max(step, 1)].all():
                    yield self._report(step, "precondition", name, f"starts before {required} has been on")

    def check_alternatives(self) -> Iterator[Deviation]:
        for original, alternatives in self.workflow.alternatives.items():
            names = sorted(self.first_steps.keys() & {original, *alternatives}, key=self.first_steps.__getitem__)
            for name in names[1:]:
                yield self._report(self.first_steps[name], "alternative", name, f"occurs as well as {names[0]}")

    def check_durations(self) -> Iterator[Deviation]:
        """Report a long stage when its total passes the range, and a short one at its end. Tolerate one step."""
        recording, rate_hz = self.recording, self.recording.rate_hz
        for name in self.first_steps:
            duration = self.workflow[name].parsed_duration
            if duration is None or duration.range_s is None:
                continue
            low_s, high_s = duration.range_s
            on_steps = np.flatnonzero(self.is_on[:, self.graph.index[name]]).tolist()
            unknown_count = (~self._get_known_mask(name)).sum()
            total = format_duration(Duration(len(on_steps) / rate_hz))
            detail = f"lasts {total}; expected {self.workflow[name].duration}"
            if len(on_steps) > high_s * rate_hz + 1:
                yield self._report(on_steps[int(high_s * rate_hz)], "duration", name, detail)
            elif self.has_start and recording.is_complete and len(on_steps) + unknown_count + 1 < low_s * rate_hz:
                yield self._report(on_steps[-1], "duration", name, detail)
