"""A summary of what was read, of what was not used, and of where the labels contradict the graph."""

import string
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from surggraph.data.deviations import PROBLEMS, Deviation, find_deviations
from surggraph.data.recording import Recording
from surggraph.errors import InputError, format_names

_MAX_PRINTED_ROWS = 30
_TIMELINE_WIDTH = 50
_STAGE_SYMBOLS = string.ascii_lowercase + string.ascii_uppercase + string.digits


@dataclass(frozen=True)
class Summary:
    videos: pd.DataFrame
    labels: pd.DataFrame
    unmatched: tuple[str, ...]
    """The label spellings that matched nothing in the graph."""
    notes: tuple[str, ...]
    """Files, columns and rows that were not used."""
    deviations: pd.DataFrame
    """Where labels contradict the workflow, with the columns video, time_s, problem, label and detail."""
    has_workflow: bool
    """Whether the workflow describes a label that the recordings have."""
    assumptions: Mapping[str, tuple[str, ...]]
    """What was assumed in reading, and the operations to which that applies."""
    formats: Mapping[str, tuple[str, ...]]
    """The formats that were recognised, and the operations that have each."""
    timelines: tuple[str, ...]
    """One line of symbols for each operation, and their legend."""

    def __str__(self) -> str:
        lines = [f"{len(self.videos)} operations, {self.videos.minutes.sum():.1f} minutes"]
        formats = (f"{title}{self._describe_subset(names)}" for title, names in self.formats.items())
        lines += [f"Read as: {'; '.join(formats)}"] if self.formats else []
        assumptions = [f"Assumed{self._describe_subset(names)}: {text}" for text, names in self.assumptions.items()]
        lines += _truncate(assumptions, "assumptions")
        for table in (self.videos, self.labels):
            lines += ["", table.to_string(index=False, float_format="{:.1f}".format, na_rep="-")] if len(table) else []
        lines += ["", *self.timelines]
        if self.has_workflow:
            lines += ["", *_format_deviations(self.deviations)]
        lines += ["", f"Names that matched nothing in the graph: {format_names(self.unmatched, 30) or 'none'}"]
        return "\n".join(lines + _truncate(self.notes, "notes"))

    def _describe_subset(self, names: Sequence[str]) -> str:
        return "" if len(names) == len(self.videos) else f" ({format_names(names, 3)})"


def _truncate(lines: Sequence[str], attribute: str) -> list[str]:
    hidden_count = len(lines) - _MAX_PRINTED_ROWS
    remark = f"{hidden_count:,} more {attribute} are in summarize(...).{attribute}."
    return [*lines[:_MAX_PRINTED_ROWS], *[remark] * (hidden_count > 0)]


def _format_deviations(deviations: pd.DataFrame) -> list[str]:
    """List all deviations if they are few. Otherwise list the first of each problem and label, by frequency."""
    counts = Counter(deviations.problem)
    totals = ", ".join(f"{counts[problem]:,} {problem}" for problem in PROBLEMS if problem in counts)
    heading = f"Deviations from the graph's workflow: {totals or 'none'}"
    table = deviations.assign(others="")
    if len(table) > _MAX_PRINTED_ROWS:
        other_counts = table.groupby(["problem", "label"]).video.transform("nunique") - 1
        table["others"] = [f" (and in {count} more operations)" if count else "" for count in other_counts]
        # A range holds only 8 of 10 operations, so durations come last.
        order = np.lexsort((-other_counts, table.problem == "duration"))
        table = table.iloc[order].drop_duplicates(["problem", "label"]).head(_MAX_PRINTED_ROWS)
    lines = [
        f"  {row.video} at {_format_time(row.time_s)}, {row.problem}: {row.label} {row.detail}{row.others}"
        for row in table.itertuples()
    ]
    if len(table) < len(deviations):
        lines.append("To list all, use --out DIR (Python: summarize(...).deviations).")
    return [heading, *lines]


def _format_time(time_s: float) -> str:
    minutes, seconds = divmod(int(time_s), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def summarize(recordings: Sequence[Recording]) -> Summary:
    """Report durations, label prevalence, rule violations, deviations from the workflow, and what was not used."""
    if not recordings:
        raise InputError("no recordings were given.")
    provenances = [recording.provenance for recording in recordings]
    labels, graph = _summarize_labels(recordings), recordings[0].graph
    deviations = [deviation for recording in recordings for deviation in find_deviations(recording)]
    return Summary(
        videos=pd.DataFrame(map(_summarize_operation, recordings)),
        labels=labels,
        unmatched=tuple(dict.fromkeys(name for provenance in provenances for name in provenance.unmatched_labels)),
        notes=tuple(dict.fromkeys(note for provenance in provenances for note in provenance.notes)),
        deviations=pd.DataFrame(deviations, columns=Deviation._fields),
        has_workflow=bool(labels.label.isin([*graph.stages, *graph.workflow.ranks]).any()),
        assumptions=_group_operations(recordings, "assumptions"),
        formats=_group_operations(recordings, "format_titles"),
        timelines=_format_timelines(recordings),
    )


def _group_operations(recordings: Sequence[Recording], attribute: str) -> dict[str, tuple[str, ...]]:
    """Return the operations that have each of the texts in one attribute of the provenance."""
    names = defaultdict(list)
    for recording in recordings:
        for text in getattr(recording.provenance, attribute):
            names[text].append(recording.name)
    return {text: tuple(operations) for text, operations in names.items()}


def _format_timelines(recordings: Sequence[Recording]) -> tuple[str, ...]:
    """Draw the stages of the smallest labelled kind or, without one, where any label is on or has a box."""
    graph = recordings[0].graph
    given = {name for recording in recordings for name in recording.given}
    kinds = [names for names in graph.workflow_kinds.values() if given.intersection(names)]
    smallest_kind: Sequence[str] = min(kinds, key=len) if kinds else ()
    stages = sorted(smallest_kind, key=lambda name: graph.workflow.ranks.get(name, len(graph.names)))
    symbols = dict(zip(stages, _STAGE_SYMBOLS, strict=False)) if len(stages) <= len(_STAGE_SYMBOLS) else {}
    legend = [f"{symbol} {name}" for name, symbol in symbols.items()] or ["# a label or box"]
    lines = [f"Timelines, each from its start to its end: {', '.join(legend)}, . none, ? unknown"]
    name_width = max(len(recording.name) for recording in recordings)
    for recording in filter(len, recordings):
        if symbols:
            states = recording.states[:, graph.get_indices(symbols)]
            is_on, is_known = states.on, states.known.any(1)
        else:
            is_on, is_known = recording.states.on.any(1, keepdims=True), recording.observed_mask
            is_on[recording.boxes.step if recording.boxes else []] = True
        starts = np.arange(_TIMELINE_WIDTH) * len(recording) // _TIMELINE_WIDTH
        on_counts = np.add.reduceat(is_on, starts, dtype=int)
        stage_symbols = np.array([*symbols.values()] or ["#"])[on_counts.argmax(1)]
        other_symbols = np.where(np.logical_or.reduceat(is_known, starts), ".", "?")
        lines.append(
            f"  {recording.name:>{name_width}} {''.join(np.where(on_counts.any(1), stage_symbols, other_symbols))}"
        )
    return tuple(lines)


def _summarize_operation(recording: Recording) -> dict[str, object]:
    row = {
        "video": recording.name,
        "minutes": len(recording) / recording.rate_hz / 60,
        "rate_hz": recording.rate_hz,
        "has": " + ".join(recording.modalities),
        "labels": int(recording.states.known.any(0).sum()),
    }
    for rule, violations in recording.violations().items():
        # 0 must mean that there was no violation, not that the labels cannot tell.
        is_decided = violations.on.any() or (violations.known.any() and violations.known[recording.observed_mask].all())
        row[f"{rule} (s)"] = violations.on.sum() / recording.rate_hz if is_decided else np.nan
    return row


def _summarize_labels(recordings: Sequence[Recording]) -> pd.DataFrame:
    graph = recordings[0].graph
    on_counts = np.array([recording.states.on.sum(0) for recording in recordings])
    known_count = np.sum([recording.states.known.sum(0) for recording in recordings], 0)
    box_count = np.zeros(len(graph.names), int)
    for recording in recordings:
        if recording.boxes:
            box_count += np.bincount(recording.boxes.concept, minlength=len(graph.names))
    columns = {
        "label": graph.names,
        "kind": [label.kind for label in graph.labels.values()],
        "on %": 100 * on_counts.sum(0) / np.where(known_count, known_count, np.nan),
        "unknown %": 100 - 100 * known_count / max(1, sum(map(len, recordings))),
        "videos on": (on_counts > 0).sum(0),
        "boxes": box_count,
    }
    return pd.DataFrame(columns)[known_count + box_count > 0]
