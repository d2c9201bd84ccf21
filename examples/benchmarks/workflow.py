"""The workflow benchmarks. All but `phases-seen` see true labels, made with hindsight: they are upper bounds."""

from functools import partial

import pandas as pd
from common import parse_arguments, print_report, select_by_number

import surggraph as sg

ANTICIPATION_TEST = {7, 8, 11, 14, 19, 23, 26, 27, 28, 30, 33, 35, 40, 54, 57, 59}  # Rivoir et al., 2020
ANTICIPATED_TOOLS = ["bipolar", "scissors", "clipper", "irrigator", "specimen_bag"]
REMAINING_METRICS = ["remaining-time error", "interval coverage"]


def select_scores(scores, labels, metrics):
    """Keep `metrics` of `labels`, and the remaining time."""
    scores = scores[scores["labels"].isin(labels) & scores.metric.isin(metrics) | scores.metric.isin(REMAINING_METRICS)]
    return scores.assign(metric=scores["labels"] + " " + scores.metric)


def average_anticipation(evaluation):
    """Return the wMAE over the classes that the field scores: five tools, and the phases after the first."""
    later_phases = sg.load_graph("cholecystectomy").of_kind("phase")[1:]
    scores, tables = evaluation.per_class[evaluation.per_class.metric == "wMAE"], []
    for metric, names in (("tool wMAE", ANTICIPATED_TOOLS), ("phase wMAE", later_phases)):
        groups = scores[scores["labels"].isin(names)].groupby(["method", "horizon_s"], as_index=False)
        tables.append(groups["value"].mean().assign(metric=metric))
    return pd.concat(tables)


def read_bypasses(data, centres, numbers):
    """`centres` holds 'B' for Bern and 'S' for Strasbourg."""
    names = [f"{centre}BP{number:02d}.mp4.json" for centre in centres for number in numbers]
    return sg.read("gastric_bypass", [next((data / "multibypass140").rglob(name)) for name in names])


def run_anticipation(data, training, trees):
    operations = sg.read("cholecystectomy", data / "cholec80")
    train_set = select_by_number(operations, set(range(1, 61)) - ANTICIPATION_TEST)
    predictor = sg.train("cholecystectomy", train_set, **training)
    evaluation = sg.evaluate(predictor, operations, trees=trees)
    return pd.concat([select_scores(evaluation.scores, [], []), average_anticipation(evaluation)])


def run_phases_seen(data, training, trees):
    operations = [recording.only(["phase"]) for recording in sg.read("cholecystectomy", data / "cholec80")]
    recognized, extra = select_by_number(operations, range(41, 61)), select_by_number(operations, range(1, 41))
    names = [recording.name for recording in recognized]
    tests = [tuple(names[fold::4]) for fold in range(4)]
    folds = [sg.Split(tuple(name for name in names if name not in test), test=test) for test in tests]
    options = {"inputs": data / "tmrnet", "extra_labels": extra, "trees": trees}
    evaluation = sg.cross_validate("cholecystectomy", recognized, folds=folds, **options, **training)
    present = select_scores(
        evaluation.scores[evaluation.scores.horizon_s == 0], ["phase"], ["frame accuracy", "changes"]
    )
    return pd.concat([present, average_anticipation(evaluation)])


def run_bypass(data, training, trees, train_centres="BS", test_centres="BS"):
    train_set, test = read_bypasses(data, train_centres, range(1, 36)), read_bypasses(data, test_centres, range(36, 51))
    evaluation = sg.evaluate(sg.train("gastric_bypass", train_set, **training), train_set + test, trees=trees)
    return select_scores(evaluation.scores, ["step"], ["next-step accuracy"])


BENCHMARKS = {
    "anticipation": run_anticipation,
    "phases-seen": run_phases_seen,
    "bypass": run_bypass,
    "bypass-centres": partial(run_bypass, train_centres="S", test_centres="B"),
}

if __name__ == "__main__":
    arguments = parse_arguments(__doc__, BENCHMARKS)
    for name in arguments.names:
        print_report(name, arguments, partial(BENCHMARKS[name], arguments.data))
