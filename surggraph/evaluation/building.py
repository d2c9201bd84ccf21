"""Scores every output of a set of forecasts, and collects the results in an `Evaluation`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from surggraph.data.arrays import Array
from surggraph.data.operation_names import get_natural_sort_key
from surggraph.data.pairing import describe_data
from surggraph.data.splits import Groups, look_up_groups
from surggraph.errors import InputError
from surggraph.evaluation.anticipation import score_anticipation
from surggraph.evaluation.combining import replace_tables, stack_scores
from surggraph.evaluation.events import compute_reliability, score_events
from surggraph.evaluation.motion import score_motion
from surggraph.evaluation.provenance import describe_scoring
from surggraph.evaluation.results import Evaluation
from surggraph.evaluation.samples import MODEL, EvaluationSample, MetricResults
from surggraph.evaluation.segmentation import score_segmentation
from surggraph.evaluation.tables import OperationWeights, create_table
from surggraph.evaluation.warnings import compute_warning_curve, score_warnings
from surggraph.evaluation.workflow import score_next_step, score_remaining_time

_HINDSIGHT_NOTE = (
    "The inputs are true labels, made with hindsight, so these scores are an upper bound on a deployed system."
)
_REFERENCE_TASKS = ("next step", "remaining time", "segmentation")


def build_evaluation(
    samples: Sequence[EvaluationSample],
    leave_out: Sequence[str],
    groups: Groups,
    runs: Sequence[Mapping[str, Any]],
    run_id: str,
) -> Evaluation:
    """Score every output that the forecasts have. `runs` describes the runs that made them, if those are known."""
    samples, reference_note = _assign_references(samples)
    evaluation = _score_samples(samples, leave_out)
    tasks = set(evaluation.scores.task)
    if not tasks:
        raise InputError(f"{samples[0].labels.source_path}: these labels have nothing that the forecasts are about.")
    notes = [reference_note] if tasks.intersection(_REFERENCE_TASKS) else []
    if runs and tasks != {"motion"} and all(s.inputs is s.labels and s.inputs.given for s in samples):
        notes.append(_HINDSIGHT_NOTE)
    tables = {}
    if runs:  # Only a run's own forecasts have the inputs and the risks behind their warnings.
        rules = samples[0].labels.graph.rules
        rule_names = evaluation.scores["labels"][evaluation.scores.task == "warnings"].unique()
        rows = [row for name in rule_names for row in compute_warning_curve(samples, rules[name])]
        tables["warning_curve"] = create_table("warning_curve", rows)
    if groups is not None:
        group_of = look_up_groups(evaluation.operations, groups)
        by_group = {
            group: _score_samples([sample for sample in samples if group_of[sample.labels.name] == group], leave_out)
            for group in sorted(set(group_of.values()), key=get_natural_sort_key)
        }
        tables["by_group"] = stack_scores(by_group, "group")
    setup = describe_scoring(samples, leave_out) | {"runs": list(runs)}
    return replace_tables(evaluation, tables, notes=tuple(notes), run_id=run_id, setup=setup)


def _score_samples(samples: Sequence[EvaluationSample], leave_out: Sequence[str]) -> Evaluation:
    weights = OperationWeights([sample.labels.name for sample in samples])
    results, names = _score_outputs(samples, leave_out, weights.matrix), _select_labels(samples, "events", leave_out)
    return Evaluation(
        scores=weights.build_table(results.scores),
        per_class=weights.build_table(results.per_class).rename(columns={"task": "group"}),
        reliability=create_table("reliability", list(compute_reliability(samples, names)) if names else []),
        by_operation=weights.build_operation_table(results.scores),
        confusion=create_table("confusion", results.confusion),
        resamples={"scores": weights.get_resamples(results.scores)},
        operations=tuple(weights.operations),
        data=describe_data([sample.labels for sample in samples]),
        input_paths=tuple(path for s in samples for r in (s.labels, s.inputs) for path in r.provenance.paths),
    )


def _assign_references(samples: Sequence[EvaluationSample]) -> tuple[Sequence[EvaluationSample], str]:
    """Give samples without reference operations the other samples' labels. Also return a note that says so."""
    if all(sample.references for sample in samples):
        return samples, "The naive baselines take their statistics from the training operations."
    if len(samples) == 1:
        return samples, "Some naive baselines are missing: they need other operations. Give the training ones too."
    samples = [replace(s, references=[other.labels for other in samples if other is not s]) for s in samples]
    return samples, "For each operation, the naive baselines take their statistics from the other scored operations."


def _score_outputs(samples: Sequence[EvaluationSample], leave_out: Sequence[str], weights: Array) -> MetricResults:
    graph, forecast, results = samples[0].labels.graph, samples[0].forecasts[MODEL], MetricResults()
    if forecast.next:
        results.scores += score_next_step(samples, set(graph.expand(leave_out)), weights)
    if forecast.remaining:
        results.scores += score_remaining_time(samples, weights)
    if names := _select_labels(samples, "events", leave_out):
        score_events(samples, names, weights, results)
        score_segmentation(samples, set(graph.expand(leave_out)), weights, results)
    if timed_names := _select_labels(samples, "time_to_event" if forecast.time_to_event else "onsets", leave_out):
        score_anticipation(samples, timed_names, weights, results)
    if all(sample.forecasts[MODEL].motion for sample in samples):
        score_motion(samples, weights, results)
    for rule in graph.rules.values():
        if forecast.warnings is not None and not set(rule.when).isdisjoint(names):
            results.scores += score_warnings(samples, rule)
    return results


def _select_labels(samples: Sequence[EvaluationSample], output_name: str, leave_out: Sequence[str]) -> list[str]:
    """Return the labels that this output of every forecast has, that are known somewhere, and are not left out."""
    graph = samples[0].labels.graph
    excluded = set(graph.expand(leave_out))
    excluded |= {name for name, relation in graph.relations.items() if not excluded.isdisjoint(relation.member_names)}
    outputs = [sample.forecasts[MODEL].outputs.get(output_name) for sample in samples]
    forecast_names = set.intersection(*(set(output.names if output else ()) for output in outputs)) - excluded
    is_known = np.any([sample.labels.states.known.any(0) for sample in samples], 0)
    return [name for name in graph.names if name in forecast_names and is_known[graph.index[name]]]
