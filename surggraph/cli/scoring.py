"""Commands that score models."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import surggraph as sg
from surggraph.cli.models import open_model
from surggraph.cli.parsing import (
    GRAPH_HELP,
    Commands,
    Parser,
    add_command,
    add_device_option,
    add_overwrite_option,
    add_rate_option,
)
from surggraph.cli.read_options import add_reading_options, build_read_options
from surggraph.cli.train_options import add_label_arguments, add_training_arguments, get_training_arguments
from surggraph.outputs import OutputDirectory

_FILE_NAMES = ("evaluation.html", "evaluation.json")


def add_scoring_options(parser: Parser, can_fit_trees: bool = True) -> None:
    add = parser.add_argument
    add("--leave-out", nargs="+", default=[], metavar="NAME", help="do not score these labels, nor their relations")
    add("--out", type=Path, metavar="DIR", help="save the scores as JSON, CSV, Markdown, LaTeX, plots and a page")
    if can_fit_trees:
        add("--trees", action="store_true", help="compare with trees, fitted on the training operations")


def _add_groups_option(parser: Parser) -> None:
    parser.add_argument(
        "--groups", type=Path, metavar="TABLE", help="each video's surgeon or centre, for scores by group"
    )


def _get_scoring_arguments(arguments: Namespace) -> dict[str, Any]:
    from surggraph.data.splits import look_up_groups

    look_up_groups([], arguments.groups)  # Refuse an invalid table before anything is forecast.
    values = {name: getattr(arguments, name) for name in ("inputs", "leave_out", "groups")}
    return values | {"options": build_read_options(arguments)}


def _report_evaluation(evaluation: sg.Evaluation, arguments: Namespace, predictor: sg.Predictor | None = None) -> None:
    print(evaluation)
    if out := arguments.out:
        from surggraph.viz import write_plots, write_run_report

        overwrite = getattr(arguments, "overwrite", False)
        directory = OutputDirectory(out, evaluation.run_id, overwrite=overwrite, input_paths=evaluation.input_paths)
        directory.check(_FILE_NAMES)
        evaluation.save(out, overwrite=overwrite)
        write_plots(evaluation, out, overwrite=overwrite)
        write_run_report(evaluation, directory.reserve("report", ["evaluation.html"])[0], predictor)
        print(f"\nWrote the scores, per class and with intervals, to {out}. Open evaluation.html there.")


def run_evaluate(arguments: Namespace) -> None:
    """Score a run, or a graph alone, beside the naive baselines."""
    predictor, labels = open_model(arguments, arguments.labels, build_read_options(arguments))
    if arguments.out:
        OutputDirectory(arguments.out, predictor.run_id, overwrite=arguments.overwrite).check(_FILE_NAMES)
    evaluation = sg.evaluate(
        predictor,
        labels,
        trees=arguments.trees,
        allow_training=arguments.allow_training,
        **_get_scoring_arguments(arguments),
    )
    _report_evaluation(evaluation, arguments, predictor)


def run_score(arguments: Namespace) -> None:
    """Score forecast tables from any model."""
    evaluation = sg.score(
        arguments.graph,
        arguments.forecasts,
        arguments.labels,
        rate_hz=arguments.rate,
        recognition=arguments.recognition,
        **_get_scoring_arguments(arguments),
    )
    _report_evaluation(evaluation, arguments)


def run_crossval(arguments: Namespace) -> None:
    """Train and score once for each fold."""
    evaluation = sg.cross_validate(
        **get_training_arguments(arguments),
        folds=arguments.folds,
        leave_out=arguments.leave_out,
        trees=arguments.trees,
        seeds=arguments.seeds,
        training_sizes=arguments.training_sizes,
        ablation=arguments.ablation,
    )
    _report_evaluation(evaluation, arguments)


def run_compare(arguments: Namespace) -> None:
    """Give the paired differences between models on the same operations."""
    candidates = arguments.candidates
    if names := arguments.names:
        if not len(names) == len(set(names)) == len(candidates):
            raise sg.InputError(f"--names needs {len(candidates)} different names, one for each model.")
        candidates = dict(zip(names, candidates, strict=True))
    evaluation = sg.compare(
        candidates,
        arguments.labels,
        graph=arguments.graph,
        device=arguments.device,
        **_get_scoring_arguments(arguments),
    )
    _report_evaluation(evaluation, arguments)


def add_commands(commands: Commands) -> None:
    subparser = add_command(commands, run_evaluate)
    subparser.add_argument("model", metavar="RUN", help=f"a run directory; or {GRAPH_HELP}")
    add_label_arguments(subparser)
    add_scoring_options(subparser)
    subparser.add_argument(
        "--allow-training", action="store_true", help="score training operations if there are no others"
    )
    _add_groups_option(subparser)
    add_device_option(subparser)
    add_overwrite_option(subparser)

    subparser = add_command(commands, run_crossval)
    add_training_arguments(subparser)
    _add_study_options(subparser)
    add_scoring_options(subparser)

    subparser = add_command(commands, run_score, "graph")
    subparser.add_argument("forecasts", metavar="FORECASTS", help="a forecast table, or a directory of them")
    add_label_arguments(subparser)
    subparser.add_argument(
        "--recognition", action="store_true", help="FORECASTS is a recognizer's output, in any format of labels"
    )
    add_rate_option(subparser)
    add_scoring_options(subparser, can_fit_trees=False)
    _add_groups_option(subparser)
    add_overwrite_option(subparser)

    _add_compare_arguments(add_command(commands, run_compare))


def _add_study_options(parser: Parser) -> None:
    add = parser.add_argument_group("study design").add_argument
    add(
        "--folds",
        type=lambda text: int(text) if text.isdecimal() else text,
        metavar="N",
        help="a number (default: 5, or fewer groups); groups, to leave one out at a time; cholect50 or cholect45",
    )
    add("--seeds", type=int, nargs="+", default=[], metavar="N", help="repeat with each seed, and average the scores")
    add("--training-sizes", type=int, nargs="+", default=[], metavar="N", help="operations, for a learning curve")
    add("--ablation", action="store_true", help="repeat with no graph and with a shuffled graph")


def _add_compare_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("candidates", nargs="+", metavar="MODEL", help="run directories, forecast directories or saved evaluations")
    add("--names", nargs="+", default=[], metavar="NAME", help="the models' names (default: their directories')")
    add("--labels", nargs="+", metavar="PATH", help="true labels; saved evaluations need none")
    add("--inputs", nargs="+", metavar="PATH", help="what the runs see (default: the labels so far)")
    add("--graph", metavar="GRAPH", help="for forecast directories (default: the first run's)")
    add_reading_options(parser)
    add_scoring_options(parser, can_fit_trees=False)
    _add_groups_option(parser)
    add_device_option(parser)
    add_overwrite_option(parser)
