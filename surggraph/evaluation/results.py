"""The result of an evaluation: tidy tables, their printed form and their files."""

import html
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from surggraph.data.arrays import Array
from surggraph.errors import InputError, format_names
from surggraph.evaluation.headlines import LAYOUTS, build_paper_tables, build_wide_tables
from surggraph.evaluation.markup import format_csv, format_latex, format_markdown
from surggraph.evaluation.samples import MODEL
from surggraph.evaluation.tables import COLUMNS, RESAMPLED_TABLES, build_difference_table, create_table
from surggraph.files import PathLike, read_json, write_text
from surggraph.outputs import OutputDirectory

FORMAT = 1
_RECORD_TABLES = ("scores", "per_class", "reliability")  # The others are stored by column, which is smaller.
_TITLE_PREFIXES = {
    "differences": "Paired differences. ",
    "by_group": "By group. ",
    "learning_curve": "By the number of training operations. ",
}


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Scores beside their baselines. `evaluate`, `score`, `cross_validate` and `compare` create evaluations."""

    scores: pd.DataFrame
    """task, labels, metric, horizon_s, method, value, and the 95% bootstrap interval over operations: low, high.

    With several seeds, `value` is their mean and `seed_sd` their standard deviation.
    """
    per_class: pd.DataFrame
    """The same for single labels, with `group` in place of `task`."""
    reliability: pd.DataFrame
    """For each horizon and tenth of probability: the mean forecast, the observed frequency and the count."""
    operations: tuple[str, ...]
    data: str
    """Whether the data is real or simulated, and whether the run has seen it."""
    notes: tuple[str, ...] = ()
    run_id: str = ""
    """Identifies the run, or the runs, that were scored."""
    input_paths: tuple[str, ...] = ()
    by_operation: pd.DataFrame = field(default_factory=partial(create_table, "by_operation"))
    """The scores of each `operation` alone."""
    by_group: pd.DataFrame = field(default_factory=partial(create_table, "by_group"))
    """The scores of each `group` of operations, such as a centre."""
    by_seed: pd.DataFrame = field(default_factory=partial(create_table, "by_seed"))
    """The scores of each `seed`, if there are several."""
    learning_curve: pd.DataFrame = field(default_factory=partial(create_table, "learning_curve"))
    """The scores for each number of `training_operations`."""
    confusion: pd.DataFrame = field(default_factory=partial(create_table, "confusion"))
    """labels, horizon_s, method, true, predicted, count: the nonzero cells of each exclusive kind's matrix."""
    warning_curve: pd.DataFrame = field(default_factory=partial(create_table, "warning_curve"))
    """The scores that each rule's warnings would have at each `threshold`."""
    models: tuple[str, ...] = (MODEL,)
    """The methods that are compared. All others are baselines."""
    setup: Mapping[str, Any] = field(default_factory=dict)
    """The versions, the graph and the scoring options, and each run's settings, seed and split."""
    resamples: Mapping[str, Array] = field(default_factory=dict)
    """Maps the name of a table to its bootstrap values [rows, resamples]."""

    @property
    def differences(self) -> pd.DataFrame:
        """Each model's scores minus those of each `baseline`, with paired intervals. See `get_differences`."""
        return self.get_differences()

    def get_differences(self, table: str = "scores") -> pd.DataFrame:
        """Return each of `models` minus each later one and each baseline, over the same resamples of the operations.

        Args:
            table: 'scores', 'by_group' or 'learning_curve'.
        """
        _check_choice("table", table, RESAMPLED_TABLES)
        return build_difference_table(getattr(self, table), self.resamples.get(table), self.models)

    def value(
        self, metric: str, horizon_s: float | None = None, *, labels: str | None = None, method: str | None = None
    ) -> float:
        """Return one score.

        Args:
            metric: such as 'mAP' or 'final error'.
            horizon_s: by default, the longest.
            labels: a kind, such as 'relation', or one label. Needed if the metric has several.
            method: a baseline such as 'persistence', or one of `models`. By default, the first of those.
        """
        method = method or self.models[0]
        for table in (self.scores, self.per_class):
            rows = select_scores(table[table.method == method], metric, horizon_s, labels)
            if len(rows):
                return float(rows["value"].iloc[0])
        raise InputError(f"no {metric!r} of {method!r} for those labels and horizon. See `scores` and `per_class`.")

    def get_confusion_matrix(
        self, labels: str | None = None, horizon_s: float | None = None, method: str | None = None
    ) -> pd.DataFrame:
        """Return the step counts [true class, predicted class] of the exclusive kind `labels`, over all operations.

        By default, it is that of the first model at the shortest horizon.
        """
        rows = self.confusion[self.confusion.method == (method or self.models[0])]
        rows = rows if labels is None else rows[rows["labels"] == labels]
        rows = rows[np.isclose(rows.horizon_s, rows.horizon_s.min() if horizon_s is None else horizon_s)]
        if rows["labels"].nunique() != 1:
            kinds = format_names(self.confusion["labels"].unique()) or "none"
            raise InputError(f"no single confusion matrix matches. Give labels=; the exclusive kinds are: {kinds}.")
        kind, used_names = rows["labels"].iloc[0], {*rows.true, *rows.predicted}
        all_names = self.per_class["labels"][(self.per_class.group == kind) & (self.per_class.metric == "recall")]
        names = [name for name in all_names.unique() if name in used_names]
        matrix = rows.pivot(index="true", columns="predicted", values="count").reindex(index=names, columns=names)
        matrix = matrix.fillna(0).astype(int)
        matrix.attrs["title"] = f"{rows.method.iloc[0]}: {kind}, {rows.horizon_s.iloc[0]:g} s ahead"
        return matrix

    def to_frame(self) -> pd.DataFrame:
        return self.scores.copy()

    def to_markdown(self, table: str = "scores", *, metrics: Sequence[str] = (), intervals: bool = True) -> str:
        """Return Markdown tables with their captions, one for each task.

        Args:
            table: 'scores', 'differences', 'by_group' or 'learning_curve'.
            metrics: by default, the main ones.
            intervals: add the 95% interval to each value.
        """
        return format_markdown(self._build_paper_tables(table, metrics, intervals))

    def to_latex(self, table: str = "scores", *, metrics: Sequence[str] = (), intervals: bool = True) -> str:
        """Return the tables of `to_markdown` as LaTeX, which needs the package booktabs."""
        return format_latex(self._build_paper_tables(table, metrics, intervals))

    def _build_paper_tables(self, table: str, metrics: Sequence[str], intervals: bool) -> dict[str, pd.DataFrame]:
        _check_choice("table", table, ["scores", *_TITLE_PREFIXES])
        for metric in metrics:
            _check_choice("metrics", metric, self.scores.metric.unique())
        suffix = f" Data: {self.data}; {len(self.operations)} operations."
        tables = build_paper_tables(getattr(self, table), self.scores, metrics, intervals)
        return {_TITLE_PREFIXES.get(table, "") + title + suffix: wide for title, wide in tables.items()}

    def tables(self, tasks: Collection[str] = tuple(LAYOUTS)) -> dict[str, pd.DataFrame]:
        """Return the headline scores as text, by title."""
        return build_wide_tables(self.scores[self.scores.task.isin(tasks)], self.scores)

    def _build_printed_tables(self) -> dict[str, pd.DataFrame]:
        tables, differences = self.tables(), self.differences
        study_tables = {
            "differences": differences[differences.baseline.isin(self.models)],
            "by_group": self.by_group,
            "learning_curve": self.learning_curve,
        }
        for name, rows in study_tables.items():
            summaries = build_wide_tables(rows, self.scores, is_brief=True, intervals=name == "differences")
            tables |= {_TITLE_PREFIXES[name] + title: wide for title, wide in summaries.items()}
        return tables

    def get_heading(self) -> list[str]:
        return [
            f"Data: {self.data}. Operations ({len(self.operations)}): {format_names(self.operations)}.",
            *self.notes,
        ]

    def __repr__(self) -> str:
        tables = (f"{title}\n{table.to_string()}" for title, table in self._build_printed_tables().items())
        return "\n\n".join(["\n".join(self.get_heading()), *tables])

    def _repr_html_(self) -> str:
        heading = "".join(f"<p>{html.escape(line)}</p>" for line in self.get_heading())
        tables = self._build_printed_tables().items()
        return heading + "".join(f"<p><b>{html.escape(title)}</b></p>{table.to_html()}" for title, table in tables)

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write `evaluation.json`, each table as CSV, and `tables.md` and `tables.tex`.

        Another run's output needs `overwrite`.
        """
        tables = {name: getattr(self, name) for name in (*COLUMNS, "differences")}
        tables = {name: table for name, table in tables.items() if len(table) or name == "per_class"}
        texts = {f"{name}.csv": format_csv(table.assign(data=self.data)) for name, table in tables.items()}
        paper_tables: dict[str, pd.DataFrame] = {}
        for name in ("scores", *_TITLE_PREFIXES):
            paper_tables |= self._build_paper_tables(name, (), intervals=True)
        texts |= {"tables.md": format_markdown(paper_tables), "tables.tex": format_latex(paper_tables)}
        texts["evaluation.json"] = self.to_json()
        directory = OutputDirectory(folder, self.run_id, overwrite=overwrite, input_paths=self.input_paths)
        for path, text in zip(directory.reserve("evaluation", texts), texts.values(), strict=True):
            write_text(path, text)

    def to_json(self) -> str:
        """Return the content of `evaluation.json`."""
        document: dict[str, Any] = {"format": FORMAT}
        document |= {name: getattr(self, name) for name in ("data", "operations", "notes", "run_id", "models", "setup")}
        for name in COLUMNS:
            table = getattr(self, name)
            columns = {column: _convert_to_list(table[column]) for column in table}
            document[name] = json.loads(table.to_json(orient="records")) if name in _RECORD_TABLES else columns
        document["resamples"] = {name: _convert_to_list(pd.DataFrame(x.round(6))) for name, x in self.resamples.items()}
        return json.dumps(document)


def _convert_to_list(values: pd.Series | pd.DataFrame) -> list[Any]:
    """NaN becomes None, because JSON has no NaN."""
    return json.loads(values.to_json(orient="values"))


def _check_choice(parameter: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{parameter}={value!r} is not one of {format_names(choices, 40)}.")


def select_scores(table: pd.DataFrame, metric: str, horizon_s: float | None, labels: str | None) -> pd.DataFrame:
    """Return the rows of one metric, horizon and set of labels. The default horizon is the longest."""
    rows = table[table.metric == metric]
    rows = rows if labels is None else rows[rows["labels"] == labels]
    rows = rows[np.isclose(rows.horizon_s, rows.horizon_s.max() if horizon_s is None else horizon_s)]
    if rows["labels"].nunique() > 1:
        raise InputError(f"{metric!r} needs labels=, one of {format_names(rows['labels'].unique())}.")
    return rows


def load_evaluation(path: PathLike) -> Evaluation:
    """Open what `Evaluation.save` wrote. `path` is the directory or its `evaluation.json`."""
    path = Path(path).expanduser()
    path = path / "evaluation.json" if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"{path}: no such file. Write it with 'surggraph evaluate --out'.")
    document = read_json(path)
    try:
        if document["format"] > FORMAT:
            raise InputError(f"{path}: it has format {document['format']}; upgrade surggraph to read it.")
        return Evaluation(
            scores=create_table("scores", document["scores"]),
            **{name: create_table(name, document.get(name)) for name in COLUMNS if name != "scores"},
            operations=tuple(document["operations"]),
            data=document["data"],
            notes=tuple(document["notes"]),
            run_id=document.get("run_id", ""),
            models=tuple(document.get("models", [MODEL])),
            setup=document.get("setup", {}),
            resamples={name: np.array(values, float) for name, values in document.get("resamples", {}).items()},
        )
    except KeyError, TypeError, AttributeError:
        raise InputError(f"{path}: not an evaluation file. Write it with 'surggraph evaluate --out'.") from None
