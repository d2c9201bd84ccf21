"""Drafts the sections `kinds` and `workflow` of a knowledge file, with the support for each entry."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from surggraph.data.drafting.document import Commented
from surggraph.data.drafting.evidence import Evidence
from surggraph.data.drafting.ordering import Ordering
from surggraph.graph.durations import MAX_DURATION_S, Duration, format_duration

_MIN_NESTED_FRACTION = 0.7
"""Of the steps' time that lies in each step's main phase, for two kinds to form a hierarchy."""
_MIN_REQUIRED_FRACTION = 0.9
_MIN_FREQUENT_FRACTION = 0.25
"""Of the operations, for a stage to be repeatable or an extra step."""
_MIN_INVOLVED_FRACTION = 0.3
_MIN_OPERATIONS_FOR_RANGE = 5

type Entries = dict[str, dict[str, Any]]


def draft_workflow(
    evidence: Evidence, stage_kinds: Mapping[str, Sequence[str]], kinds: Mapping[str, str]
) -> tuple[Entries, Entries]:
    """Return the entries of `kinds` and of `workflow`. `stage_kinds` runs from the coarsest kind to the finest."""
    orderings = {kind: Ordering.from_sequences(evidence.sequences, names) for kind, names in stage_kinds.items()}
    kind_entries = {kind: {"order": _describe_order(ordering, ordering.order)} for kind, ordering in orderings.items()}
    entries: Entries = {
        name: {} for kind, names in stage_kinds.items() for name in dict.fromkeys([*orderings[kind].order, *names])
    }
    parents: dict[str, str] = {}
    for phase_kind, step_kind in pairwise(stage_kinds):
        phases, ordering = stage_kinds[phase_kind], orderings[step_kind]
        if step_parents := _find_parents(evidence, phases, ordering.order):
            parents |= step_parents
            kind_entries[step_kind] = {}  # The steps get their order from their phases.
            for phase in phases:
                entries[phase] |= _describe_steps(evidence, phase, ordering, step_parents)
    objects = [name for name, kind in kinds.items() if kind not in stage_kinds and kind != "verb"]
    for kind, names in stage_kinds.items():
        recurrence_counts = orderings[kind].count_recurrences()
        for name in names:
            entry = _describe_occurrence(evidence, name, parents.get(name))
            operation_count = _count_operations(evidence, name)
            if name in orderings[kind].anytime:
                support = "no position in the order explains more than {} of its {} visits"
                entry["anytime"] = Commented(True, support.format(*orderings[kind].anytime[name]))
            elif operation_count and not kind_entries[kind] and name not in parents:
                entry["anytime"] = Commented(True, "lies in no phase")
            if recurrence_counts[name] >= max(1, _MIN_FREQUENT_FRACTION * operation_count):
                support = f"recurs in {recurrence_counts[name]} of {operation_count} operations"
                entry["repeatable"] = Commented(True, support)
            entry |= _describe_duration(evidence, name) | entries[name]
            entry["involves"] = _describe_objects(evidence, name, objects)
            entries[name] = {key: value for key, value in entry.items() if value}
    return kind_entries, {name: entry for name, entry in entries.items() if entry}


def _count_operations(evidence: Evidence, first: str, second: str | None = None) -> int:
    """Return the number of operations in which `first` is on, together with `second` if that is given."""
    return int(evidence.overlap_count[evidence.index[first], evidence.index[second or first]])


def _describe_order(ordering: Ordering, names: Sequence[str]) -> list[Any]:
    items: list[Any] = list(names[:1])
    for previous, name in pairwise(names):
        support_count, count = ordering.count_precedences(previous, name)
        support = f"in {support_count} of {count} operations" if count else "by their positions; no operation has both"
        items.append(Commented(name, f"after {previous} {support}"))
    return items


def _find_parents(evidence: Evidence, phases: Sequence[str], steps: Sequence[str]) -> dict[str, str]:
    """Return the phase in which each step spends the most time, or nothing if the steps do not nest in the phases."""
    overlaps_s = evidence.get_overlaps(steps, phases)
    if not overlaps_s.any() or overlaps_s.max(1).sum() < _MIN_NESTED_FRACTION * evidence.get_totals(steps).sum():
        return {}
    return {step: phases[row.argmax()] for step, row in zip(steps, overlaps_s, strict=True) if row.any()}


def _describe_steps(evidence: Evidence, phase: str, ordering: Ordering, parents: Mapping[str, str]) -> dict[str, Any]:
    steps = _describe_order(ordering, [step for step in ordering.order if parents.get(step) == phase])
    for position, item in enumerate(steps):
        name, remarks = (item.value, [item.comment]) if isinstance(item, Commented) else (item, [])
        fraction = (evidence.get_overlaps([name], [phase]) / evidence.get_totals([name])).item()
        steps[position] = Commented(name, "; ".join([f"{fraction:.0%} of its time", *remarks]))
    extra_steps, phase_count = [], _count_operations(evidence, phase)
    for step in (step for step in ordering.order if parents.get(step) != phase):
        count = _count_operations(evidence, step, phase)
        # A step that only crosses the phase's boundary overlaps it as often, but briefly.
        is_brief = evidence.get_overlaps([step], [phase]).item() < 0.05 * evidence.get_totals([step]).item()
        if count >= max(1, _MIN_FREQUENT_FRACTION * phase_count) and not is_brief:
            extra_steps.append(Commented(step, f"in {count} of {phase_count} operations"))
    return {"steps": steps, "extra_steps": extra_steps}


def _describe_occurrence(evidence: Evidence, name: str, phase: str | None) -> dict[str, Any]:
    has_occurred = evidence.on_s[:, evidence.index[name]] > 0
    is_decided = has_occurred | evidence.is_final[:, evidence.index[name]]
    if phase:
        is_decided &= evidence.on_s[:, evidence.index[phase]] > 0
    count, total_count = (has_occurred & is_decided).sum(), is_decided.sum()
    if count and count >= _MIN_REQUIRED_FRACTION * total_count:
        return {}
    return {"optional": Commented(True, f"in {count} of {total_count} operations{f' with {phase}' if phase else ''}")}


def _describe_duration(evidence: Evidence, name: str) -> dict[str, Any]:
    column = evidence.index[name]
    totals_s = evidence.on_s[evidence.is_final[:, column] & (evidence.on_s[:, column] > 0), column]
    if not len(totals_s):
        return {}
    # With these quantiles, the range is expected to hold 8 of 10 further operations.
    low_s, median_s, high_s = np.quantile(totals_s.clip(max=MAX_DURATION_S), [0.1, 0.5, 0.9], method="weibull")
    has_range = len(totals_s) >= _MIN_OPERATIONS_FOR_RANGE
    text = format_duration(Duration(median_s, (low_s, high_s) if has_range else None))
    return {"duration": Commented(text, f"median{' and range' * has_range}, n = {len(totals_s)}")}


def _describe_objects(evidence: Evidence, name: str, objects: Sequence[str]) -> list[Commented]:
    """A stage involves what most operations show during it, for much of the stage's time or of its own."""
    items, operation_count = [], _count_operations(evidence, name)
    overlaps_s, stage_s = evidence.get_overlaps([name], objects)[0], evidence.get_totals([name]).item()
    for column in np.argsort(-overlaps_s, kind="stable")[: np.count_nonzero(overlaps_s)]:
        other, overlap_s = objects[column], overlaps_s[column]
        count = _count_operations(evidence, name, other)
        is_long = overlap_s >= _MIN_INVOLVED_FRACTION * min(stage_s, evidence.get_totals([other]).item())
        if is_long and 2 * count >= operation_count:
            support = f"in {count} of {operation_count} operations, for {overlap_s / stage_s:.0%} of the time"
            items.append(Commented(other, support))
    return items
