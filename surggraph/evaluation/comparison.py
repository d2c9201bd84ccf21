"""Compares models on the same operations."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from surggraph.data.operation_names import get_operation_key
from surggraph.data.readers import ReadOptions
from surggraph.data.reading import Sources
from surggraph.data.splits import Groups
from surggraph.errors import InputError, format_names
from surggraph.evaluation.combining import get_table, join_models, replace_tables
from surggraph.evaluation.results import Evaluation, load_evaluation
from surggraph.evaluation.scoring import evaluate, score
from surggraph.evaluation.tables import RESAMPLED_TABLES, create_table
from surggraph.files import PathLike
from surggraph.graph import GraphLike
from surggraph.inference import Predictor
from surggraph.inference.deferred import open_predictor

type Candidate = Evaluation | Predictor | PathLike

_COVERAGE_TOLERANCE = 0.01
_COVERAGE_TOLERANCE_S = 2.0


def compare(
    candidates: Mapping[str, Candidate] | Sequence[Candidate],
    labels: Sources | None = None,
    *,
    graph: GraphLike | None = None,
    inputs: Sources | None = None,
    leave_out: Sequence[str] = (),
    groups: Groups = None,
    options: ReadOptions | None = None,
    device: str = "auto",
) -> Evaluation:
    """Return the scores of several models side by side. Its `differences` are paired over the operations.

    Models that were scored on different operations, or on different parts of them, raise `InputError`.

    Args:
        candidates: predictors, run directories, forecast directories, or evaluations and their directories.
            A mapping gives them names.
        labels: what the runs and forecasts are scored on. Evaluations need none.
        graph: for forecast directories. By default, that of the first run.
        inputs, leave_out, groups, options, device: as for `evaluate`.
    """
    opened = {
        name: _open_candidate(candidate, labels is not None, device)
        for name, candidate in _name_candidates(candidates).items()
    }
    graph = graph or next((item.graph for item in opened.values() if isinstance(item, Predictor)), None)
    evaluations = {}
    for name, item in opened.items():
        if isinstance(item, Evaluation):
            if (leave_out or groups is not None) and labels is None:
                raise InputError(f"{name} is already scored. Give leave_out and groups when scoring it, not here.")
            evaluations[name] = item
        elif labels is None:
            raise InputError(f"{name} has not been scored. Give the true labels with --labels (Python: labels).")
        elif isinstance(item, Predictor):
            evaluations[name] = evaluate(
                item, labels, inputs=inputs, leave_out=leave_out, groups=groups, options=options
            )
        elif graph is None:
            raise InputError(f"{name} holds forecast tables. Give their graph with --graph (Python: graph).")
        else:
            evaluations[name] = score(
                graph, item, labels, inputs=inputs, leave_out=leave_out, groups=groups, options=options
            )
    return _join_evaluations(evaluations)


def _name_candidates(candidates: Mapping[str, Candidate] | Sequence[Candidate]) -> Mapping[str, Candidate]:
    if isinstance(candidates, str) or not isinstance(candidates, Mapping | Sequence) or len(candidates) < 2:
        raise InputError("compare needs two or more models, as a list or as a mapping from their names.")
    if isinstance(candidates, Mapping):
        return candidates
    paths = [
        Path(f"model {number}" if isinstance(candidate, Evaluation | Predictor) else candidate)
        for number, candidate in enumerate(candidates, 1)
    ]
    for names in ([path.resolve().name for path in paths], list(map(str, paths))):
        if len(set(names)) == len(names):
            return dict(zip(names, candidates, strict=True))
    raise InputError(f"a model is listed twice among {format_names(paths)}. Give each once.")


def _open_candidate(candidate: Candidate, has_labels: bool, device: str) -> Evaluation | Predictor | Path:
    if isinstance(candidate, Evaluation | Predictor):
        return candidate
    path = Path(candidate).expanduser()
    if not path.exists():
        raise InputError(f"{path}: no such file or directory.")
    if (path / "run.json").is_file():
        return open_predictor(path, device)
    has_forecasts = any(path.glob("*.*.csv"))
    is_evaluation = path.suffix == ".json" or (path / "evaluation.json").is_file()
    return load_evaluation(path) if is_evaluation and not (has_forecasts and has_labels) else path


def _join_evaluations(evaluations: Mapping[str, Evaluation]) -> Evaluation:
    (first_name, first), *others = evaluations.items()
    for name, evaluation in evaluations.items():
        if "scores" not in evaluation.resamples:
            raise InputError(f"{name} was scored by surggraph 0.1.0, which kept no resamples. Score it again.")
    for name, evaluation in others:
        _check_same_operations(first_name, first, name, evaluation)
    joined, dropped_notes = _drop_incomparable_scores(join_models(evaluations))
    differences = joined.differences
    if not differences.baseline.isin(joined.models).any():
        raise InputError(f"{format_names(evaluations)} have no score in common: they forecast different things.")
    notes = [
        note if all(note in other.notes for other in evaluations.values()) else f"{name}: {note}"
        for name, evaluation in evaluations.items()
        for note in evaluation.notes
    ]
    return replace(
        joined,
        reliability=create_table("reliability"),
        data=" / ".join(dict.fromkeys(evaluation.data for evaluation in evaluations.values())),
        notes=tuple(dict.fromkeys([*notes, *dropped_notes])),
        run_id=hashlib.sha256(repr([evaluation.run_id for evaluation in evaluations.values()]).encode()).hexdigest()[
            :16
        ],
        input_paths=tuple(path for evaluation in evaluations.values() for path in evaluation.input_paths),
    )


def _check_same_operations(first_name: str, first: Evaluation, name: str, other: Evaluation) -> None:
    first_operations, operations = ({get_operation_key(name): name for name in e.operations} for e in (first, other))
    if unshared_keys := first_operations.keys() ^ operations.keys():
        unshared = [operation for key, operation in (first_operations | operations).items() if key in unshared_keys]
        raise InputError(
            f"{first_name} and {name} were scored on different operations: only one of them on "
            f"{format_names(unshared)}. Score both on the same operations, which neither was trained on."
        )
    if first.setup["leave_out"] != other.setup["leave_out"]:
        raise InputError(f"{first_name} and {name} were scored with different leave_out. Use the same for both.")
    for key, operation in first_operations.items():
        first_coverage, coverage = first.setup["covered_s"][operation], other.setup["covered_s"][operations[key]]
        for output in first_coverage.keys() & coverage.keys():
            first_s, other_s = first_coverage[output], coverage[output]
            if not math.isclose(first_s, other_s, rel_tol=_COVERAGE_TOLERANCE, abs_tol=_COVERAGE_TOLERANCE_S):
                raise InputError(
                    f"{operation}: {first_name} was scored on {first_s:g} s of {output!r}, but {name} on "
                    f"{other_s:g} s. Give both the same labels, and forecasts for the same times."
                )


def _drop_incomparable_scores(joined: Evaluation) -> tuple[Evaluation, list[str]]:
    """Drop the means over classes for which the models forecast different classes, and return notes on them."""
    rows = joined.per_class[
        joined.per_class.method.isin(joined.models) & joined.per_class.metric.isin(["AP", "outMAE"])
    ]
    classes = rows.groupby(["group", "metric", "method"])["labels"].agg(frozenset)
    class_set_counts = classes.groupby(["group", "metric"]).nunique()
    keys = [
        ("events" if metric == "AP" else "anticipation", group)
        for group, metric in class_set_counts.index[class_set_counts > 1]
    ]
    tables = {name: get_table(joined, name) for name in (*RESAMPLED_TABLES, "by_operation", "by_seed")}
    tables = {
        name: table[~pd.MultiIndex.from_frame(table[["task", "labels"]]).isin(keys)] for name, table in tables.items()
    }
    notes = [
        f"Not compared, because the models forecast different classes: {task} of {group}. See per_class."
        for task, group in keys
    ]
    return replace_tables(joined, tables), notes
