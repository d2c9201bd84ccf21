"""Combines evaluations of the same operations: over seeds, models and training sizes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from surggraph.errors import InputError
from surggraph.evaluation.results import Evaluation
from surggraph.evaluation.tables import RESAMPLED_TABLES, compute_intervals, create_table, get_key_columns

_RESAMPLES = "resamples"
_METHOD_TABLES = (*RESAMPLED_TABLES, "per_class", "by_operation", "by_seed", "confusion", "warning_curve")


def get_table(evaluation: Evaluation, name: str) -> pd.DataFrame:
    """Return a table with its resamples in a column, so that they follow its rows."""
    table = getattr(evaluation, name)
    return table.assign(**{_RESAMPLES: list(evaluation.resamples[name])}) if name in evaluation.resamples else table


def replace_tables(evaluation: Evaluation, tables: Mapping[str, pd.DataFrame], **changes: Any) -> Evaluation:
    """Return `evaluation` with tables of the form that `get_table` returns."""
    resamples = {name: values for name, values in evaluation.resamples.items() if name not in tables}
    for name, table in tables.items():
        if _RESAMPLES in table and len(table):
            resamples[name] = np.stack(table[_RESAMPLES].tolist())
        changes[name] = table.drop(columns=_RESAMPLES, errors="ignore").reset_index(drop=True)
    return replace(evaluation, resamples=resamples, **changes)


def stack_scores(evaluations: Mapping[Any, Evaluation], column: str) -> pd.DataFrame:
    """Concatenate the scores, with the keys of `evaluations` in a new first column."""
    tables = {key: get_table(evaluation, "scores") for key, evaluation in evaluations.items()}
    return pd.concat(tables, names=[column]).reset_index(column).reset_index(drop=True)


def merge_setups(evaluations: Sequence[Evaluation]) -> dict[str, Any]:
    """Return the first evaluation's setup, with the runs of all."""
    return {**evaluations[0].setup, "runs": [run for e in evaluations for run in e.setup.get("runs", ())]}


def average_seeds(evaluations: Mapping[int, Evaluation]) -> Evaluation:
    """Average each score, and each of its resamples. The confusion matrices and reliability are the first seed's."""
    first, *others = evaluations.values()
    if not others:
        return first
    tables = {"by_seed": stack_scores(evaluations, "seed").drop(columns=_RESAMPLES)}
    for name in (*RESAMPLED_TABLES, "per_class", "by_operation", "warning_curve"):
        if len(getattr(first, name)):
            tables[name] = _average_rows(pd.concat([get_table(e, name) for e in evaluations.values()]))
    return replace_tables(first, tables, setup=merge_setups([first, *others]))


def _average_rows(table: pd.DataFrame) -> pd.DataFrame:
    groups = table.groupby(get_key_columns(table), sort=False)
    means = groups[[column for column in ("value", "low", "high") if column in table]].mean()
    if _RESAMPLES in table:
        resamples = pd.DataFrame(np.stack(table[_RESAMPLES].tolist())).groupby(groups.ngroup().to_numpy()).mean()
        means[["low", "high"]] = compute_intervals(resamples.to_numpy())
        means = means.assign(seed_sd=groups["value"].std(), **{_RESAMPLES: list(resamples.to_numpy())})
    return means.reset_index()


def join_models(evaluations: Mapping[str, Evaluation]) -> Evaluation:
    """Return one evaluation in which each model has its key as its name, beside the baselines of all.

    A baseline whose scores differ between the evaluations, because their training operations do, is listed for each.
    """
    first = next(iter(evaluations.values()))
    new_names = _name_methods(evaluations)
    tables = {}
    for table_name in _METHOD_TABLES:
        parts = [get_table(evaluation, table_name) for evaluation in evaluations.values()]
        parts = [part.assign(method=part.method.map(names)) for part, names in zip(parts, new_names, strict=True)]
        table = pd.concat([part for part in parts if len(part)] or [create_table(table_name)], ignore_index=True)
        table = table.drop_duplicates(get_key_columns(table))
        tables[table_name] = table.iloc[np.argsort(~table.method.isin(evaluations).to_numpy(), kind="stable")]
    setups = [
        replace(e, setup={**e.setup, "runs": [run | {"method": name} for run in e.setup.get("runs", ())]})
        for name, e in evaluations.items()
    ]
    return replace_tables(first, tables, models=tuple(evaluations), setup=merge_setups(setups))


def _name_methods(evaluations: Mapping[str, Evaluation]) -> list[dict[str, str]]:
    """Return, for each evaluation, the new name of each of its methods."""
    baselines = pd.concat([e.scores[e.scores.method != e.models[0]] for e in evaluations.values()])
    if clashes := sorted(set(baselines.method).intersection(evaluations)):
        raise InputError(f"{clashes[0]!r} is also the name of a baseline. Give the model another name.")
    values = baselines.groupby(get_key_columns(baselines))["value"]
    varying = set(baselines.method[(values.transform("max") - values.transform("min")).to_numpy() > 1e-6])
    return [
        {method: f"{method} ({name})" if method in varying else method for method in evaluation.scores.method.unique()}
        | {evaluation.models[0]: name}
        for name, evaluation in evaluations.items()
    ]
