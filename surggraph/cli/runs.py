"""Commands that train and use models."""

import logging
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import surggraph as sg
from surggraph.cli.models import open_model
from surggraph.cli.parsing import Commands, add_command, add_device_option, add_overwrite_option
from surggraph.cli.read_options import add_reading_options, build_read_options
from surggraph.cli.train_options import add_training_arguments, get_training_arguments
from surggraph.errors import format_names
from surggraph.outputs import OutputDirectory


def run_train(arguments: Namespace) -> None:
    """Train a forecaster and write its run directory."""
    training = get_training_arguments(arguments)
    predictor = sg.train(**training, devices=arguments.devices, existing="replace" if arguments.overwrite else "refuse")
    print(f"Wrote {arguments.out}: {predictor}")


def run_predict(arguments: Namespace) -> None:
    """Write forecast tables for each operation, from a run or from a graph alone."""
    options = replace(build_read_options(arguments), offsets_s={})  # Offsets apply only to --labels.
    predictor, sources = open_model(arguments, arguments.input, options)
    recordings = predictor.read(sources, options)
    labels = _read_review_labels(arguments, predictor, recordings)
    input_paths = [path for r in (*recordings, *labels.values()) for path in r.provenance.paths]
    directory = OutputDirectory(arguments.out, predictor.run_id, overwrite=arguments.overwrite, input_paths=input_paths)
    suffixes = ["overlay.mp4"] * arguments.overlay + ["html"] * arguments.review
    for recording in recordings:
        if arguments.overlay and not recording.provenance.video:
            raise sg.InputError(f"{recording.source_path}: an overlay needs a video, and this input is none.")
    directory.check([])  # The tables' names need the network.
    for recording in recordings:
        table_names = predictor.forecast(recording[:0]).file_names
        directory.check(table_names + [f"{recording.name}.{suffix}" for suffix in suffixes])
    for recording in recordings:
        forecast, video = predictor.forecast(recording), recording.provenance.video
        paths = forecast.save(arguments.out, overwrite=arguments.overwrite)
        paths += directory.reserve(f"{recording.name} pages", [f"{recording.name}.{suffix}" for suffix in suffixes])
        if arguments.overlay:
            from surggraph.viz import write_overlay

            path = directory.path / f"{recording.name}.overlay.mp4"
            write_overlay(
                video.path.parent if video.has_parts else video.path,
                forecast,
                path,
                recording,
                video.settings.frames_fps,
            )
        if arguments.review:
            from surggraph.viz import write_review

            video_path = video.path if video and video.path.is_file() and not video.has_parts else None
            write_review(forecast, paths[-1], truth=labels.get(recording.name), inputs=recording, video=video_path)
        print(*paths, sep="\n")


def _read_review_labels(
    arguments: Namespace, predictor: sg.Predictor, recordings: list[sg.Recording]
) -> dict[str, sg.Recording]:
    """Return the labels of each input. Inputs are never shown as labels, because they may be a model's output."""
    if not arguments.labels:
        return {}
    vocabulary = predictor.metadata.label_vocabulary
    labels = sg.read(
        predictor.graph, arguments.labels, options=predictor.resolve_options(build_read_options(arguments))
    )
    labels = [recording.add_vocabulary(vocabulary.labels, vocabulary.box_classes) for recording in labels]
    matches = {recording.name: match for recording in recordings for match in labels if match.is_of(recording)}
    if not matches:
        raise sg.InputError(
            f"--labels has {format_names(r.name for r in labels)}, but the inputs are "
            f"{format_names(r.name for r in recordings)}. Name each file after its operation."
        )
    if unlabelled := [recording.name for recording in recordings if recording.name not in matches]:
        logging.getLogger(__name__).warning("--labels has no labels of %s.", format_names(unlabelled))
    return matches


def run_export(arguments: Namespace) -> None:
    """Write a run's live step as one ONNX file."""
    from surggraph.inference.deferred import open_predictor

    open_predictor(arguments.run_directory).export(arguments.out, overwrite=arguments.overwrite)
    print(f"Wrote {arguments.out}.")


def add_commands(commands: Commands) -> None:
    subparser = add_command(commands, run_train)
    add_training_arguments(subparser)
    subparser.add_argument("--out", type=Path, required=True, metavar="RUN", help="the run directory to write")
    subparser.add_argument("--overwrite", action="store_true", help="replace the run that is there")
    subparser.add_argument("--devices", type=int, default=1, metavar="N", help="how many GPUs or CPU processes")

    subparser = add_command(commands, run_predict)
    subparser.add_argument("model", metavar="RUN|GRAPH", help="a run directory or, to forecast untrained, a graph")
    subparser.add_argument(
        "input", nargs="+", metavar="INPUT", help="what the run was trained on: tables, videos or directories"
    )
    subparser.add_argument("--out", type=Path, required=True, metavar="DIR")
    subparser.add_argument(
        "--detector", type=Path, metavar="FILE", help="YOLO weights, for a run trained on box tables"
    )
    subparser.add_argument(
        "--overlay", action="store_true", help="also write each video with its forecasts drawn on it"
    )
    subparser.add_argument("--review", action="store_true", help="also write a review page for each operation")
    subparser.add_argument("--labels", nargs="+", metavar="PATH", help="true labels to show on the review page")
    add_device_option(subparser)
    add_overwrite_option(subparser)
    add_reading_options(subparser)

    subparser = add_command(commands, run_export, "run_directory")
    subparser.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")
    add_overwrite_option(subparser)
