"""The tables of the Hypergraph-Transformer paper, by cross-validation, with naive baselines and the default model.

With --videos the models see frames, through a fine-tuned DINO ViT, as in the paper. Without, they see the true
labels so far: then 0 s is trivial, and the other figures are upper bounds.
"""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

import surggraph as sg

MODELS = {"rssm": "RSSM", "graph-lstm": "Graph LSTM", "hgt": "HGT", "default": "default"}
CLIPS = ["clipper_clip_cystic_duct", "clipper_clip_cystic_artery"]


@dataclass(frozen=True)
class Table:
    """The scores of the `labels` in `truth` by each of the `metrics`."""

    title: str
    truth: list
    labels: list[str]
    metrics: list[str]


@dataclass(frozen=True)
class Experiment:
    operations: list[sg.Recording]
    horizons_s: list[float]
    variants: dict[str, tuple[str, list[sg.Recording]]]
    """For each row of the tables, its model and the operations on that model's graph."""
    tables: list[Table]


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=["triplets", "cvs", "clipping"])
    parser.add_argument("labels", nargs="+", help="CholecT45 or CholecT50; Cholec80-CVS; or both, for clipping")
    parser.add_argument("--videos", help="a directory of videos or of frame directories")
    parser.add_argument("--folds", default="5", help="a number, or cholect45 or cholect50 for the official folds")
    parser.add_argument("--first-folds", type=int, help="run only this many; 1 of 5 is the paper's 80/20 split")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--preset", choices=["default", "paper"], default="default", help="of the paper's models")
    parser.add_argument("--epochs", type=int, help="shorten the training of the paper's models")
    parser.add_argument("--backbone", default="vit_small_patch16_224.dino")
    parser.add_argument("--weights")
    parser.add_argument("--size", type=int, default=224)
    return parser


def read_experiment(arguments: argparse.Namespace) -> Experiment:
    if arguments.experiment == "clipping":
        return read_clipping_experiment(arguments)
    if arguments.experiment == "triplets":
        operations = sg.read("cholect50", arguments.labels)
        table = Table("Table I: triplets", operations, ["relation"], ["mAP"])
    else:
        operations, metrics = sg.read("cvs", arguments.labels), ["accuracy", "balanced accuracy", "pooled mAP"]
        table = Table("Table II: the CVS", operations, ["criterion", "cvs"], metrics)
    return Experiment(operations, [0, 4], {MODELS[model]: (model, operations) for model in arguments.models}, [table])


def read_clipping_experiment(arguments: argparse.Namespace) -> Experiment:
    operations = [r for r in sg.read("clipping_cvs", arguments.labels) if {"clipper", "cvs"} <= set(r.given)]
    without_prior = sg.read("clipping", [recording.only(sg.load_graph("clipping").names) for recording in operations])
    variants = {MODELS[model]: (model, operations) for model in arguments.models}
    for model in sorted({"hgt", "default"}.intersection(arguments.models)):
        variants[f"{MODELS[model]} without the CVS prior"] = (model, without_prior)
    all_states = [recording.to_frame().assign(video=recording.name) for recording in operations]
    before_cvs = [states.loc[states.cvs != 1, ["video", "time_s", *CLIPS]] for states in all_states]
    tables = [
        Table("Table III: clipping of the duct and artery", operations, ["relation"], ["pooled mAP"]),
        Table("Clipping without the CVS", before_cvs, ["relation"], ["pooled mAP"]),
    ]
    return Experiment(operations, [0, 4, 8, 12], variants, tables)


def list_splits(arguments: argparse.Namespace, experiment: Experiment) -> list[sg.Split]:
    folds = int(arguments.folds) if arguments.folds.isdigit() else arguments.folds
    return sg.make_folds([recording.name for recording in experiment.operations], folds)[: arguments.first_folds]


def forecast_fold(
    arguments: argparse.Namespace, experiment: Experiment, variant: str, seed: int, split: sg.Split, directory: Path
) -> None:
    """Train on one fold, and write the event forecasts of its test operations to `directory`."""
    model, operations = experiment.variants[variant]
    schedule = {} if model == "default" else {"preset": arguments.preset, "epochs": arguments.epochs}
    predictor = sg.train(
        operations[0].graph,
        operations,
        inputs=arguments.videos,
        vision=sg.Vision(arguments.backbone, arguments.weights, arguments.size, finetune=True),
        split=split,
        model=model,
        seed=seed,
        horizons_s=experiment.horizons_s,
        settings={"workflow": False} | schedule,
    )
    test_set = [recording for recording in operations if recording.name in split.test]
    for inputs in predictor.read(arguments.videos or test_set):
        if any(map(inputs.is_of, test_set)):
            predictor.predict(inputs).events.to_frame().to_csv(directory / f"{inputs.name}.events.csv", index=False)


def score_forecasts(experiment: Experiment, variant: str, directory: Path) -> pd.DataFrame:
    """Return the scores of one seed for every table, with `variant` and the baselines in the column `method`."""
    all_scores, operations = [], experiment.operations
    methods = {"model": variant, "persistence": "persistence of the true labels"}
    for table in experiment.tables:
        inputs = None if table.truth is operations else operations
        evaluation = sg.score(operations[0].graph, directory, table.truth, inputs=inputs)
        scores = evaluation.scores.query("labels in @table.labels and metric in @table.metrics")
        scores = scores.replace({"method": methods})
        all_scores.append(scores.assign(table=table.title, data=evaluation.data, count=len(evaluation.operations)))
    return pd.concat(all_scores)


def print_tables(scores: pd.DataFrame) -> None:
    """Print the mean over the seeds and, if they differ, the standard deviation."""

    def format_cell(values: pd.Series) -> str:
        if values.isna().all():
            return "-"
        return f"{values.mean():.1f}" + (f" ± {values.std():.1f}" if values.std() > 1e-9 else "")

    data, operation_count = scores.iloc[0][["data", "count"]]  # Later tables are cut from the labels of the first.
    for title, rows in scores.groupby("table", sort=False):
        cells = rows.pivot_table("value", "method", ["labels", "metric", "horizon_s"], format_cell, sort=False)
        print(f"\n{title}\nData: {data}; {operation_count} test operations; horizons in seconds.")
        print(cells.sort_index(axis=1).to_string(na_rep="-"))


def main() -> None:
    arguments = build_parser().parse_args()
    experiment, all_scores = read_experiment(arguments), []
    for variant in experiment.variants:
        for seed in arguments.seeds:
            with tempfile.TemporaryDirectory() as directory:
                for split in list_splits(arguments, experiment):
                    forecast_fold(arguments, experiment, variant, seed, split, Path(directory))
                all_scores.append(score_forecasts(experiment, variant, Path(directory)))
    print_tables(pd.concat(all_scores))


if __name__ == "__main__":
    main()
