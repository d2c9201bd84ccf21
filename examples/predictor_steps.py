"""The command line and the steps that the example predictors share: read, train or load, score, forecast and save."""

import argparse
import sys
from collections.abc import Callable
from itertools import count
from pathlib import Path

import surggraph as sg
from surggraph import viz


def run_example(main: Callable[[argparse.Namespace], None], description: str, name: str) -> None:
    """Call `main` with the command line's arguments. A mistake in the input ends it with a message."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("labels", nargs="*", help="data set directories or tables; by default, simulated operations")
    parser.add_argument("--videos", help="a video or a directory of videos, for the model to see in place of labels")
    parser.add_argument("--detector", help="YOLO weights, to see the videos as boxes in place of frame features")
    parser.add_argument("--run", help="forecast every operation with this run, in place of training")
    parser.add_argument("--out", type=Path, help=f"a new directory; by default runs/{name}, numbered if that exists")
    parser.add_argument("--epochs", type=int, help="shorten the training")
    arguments = parser.parse_args()
    if arguments.out is None:
        candidates = (Path("runs", f"{name}-{number}" if number > 1 else name) for number in count(1))
        arguments.out = next(path for path in candidates if not path.exists())
    if arguments.out.is_file() or any(arguments.out.glob("*")):
        parser.error(f"--out {arguments.out} is not an empty directory. Choose another.")
    if arguments.videos and not (arguments.labels or arguments.run or arguments.detector):
        parser.error("--videos needs labels to train on, or a --run that was trained on videos.")
    if arguments.detector and not arguments.videos:
        parser.error("--detector needs --videos.")
    try:
        main(arguments)
    except sg.InputError as error:
        sys.exit(f"{parser.prog}: {error}")


def read_operations(arguments: argparse.Namespace, graph: str, **simulation) -> list[sg.Recording]:
    """Return the labelled operations. Videos without labels are labelled by the detector, if there is training."""
    if arguments.labels:
        return sg.read(graph, arguments.labels)
    if not arguments.videos:
        print("All data here is simulated. The scores say nothing about real surgery.", flush=True)
        return sg.simulate(graph, **simulation)
    if arguments.run:
        return []
    return sg.read_video(graph, arguments.videos, vision=sg.Vision(detector=arguments.detector))


def train_or_load(
    arguments: argparse.Namespace, graph: str, operations: list[sg.Recording], **options
) -> tuple[sg.Predictor, list[sg.Recording]]:
    """Return the predictor and the operations to forecast: the last quarter after training, and all for a `--run`."""
    if arguments.run:
        return sg.load_predictor(arguments.run, detector=arguments.detector), operations
    if len(operations) < 2:
        raise sg.InputError(f"training and testing need at least 2 operations, not {len(operations)}.")
    names, train_count = tuple(recording.name for recording in operations), len(operations) * 3 // 4
    if arguments.labels and arguments.videos:
        options |= {"inputs": arguments.videos, "vision": sg.Vision(detector=arguments.detector)}
    split = sg.Split(names[:train_count], test=names[train_count:])
    predictor = sg.train(graph, operations, split=split, epochs=arguments.epochs, out=arguments.out / "run", **options)
    print(f"Wrote the run to {arguments.out / 'run'}: {predictor}", flush=True)
    return predictor, operations[train_count:]


def write_results(
    arguments: argparse.Namespace, predictor: sg.Predictor, test_set: list[sg.Recording], plot: Callable
) -> dict[sg.Recording, sg.Forecast]:
    """Score and forecast `test_set`, and plot and review its first operation. Return the forecast of each input."""
    recordings = predictor.read(arguments.videos or test_set)
    if test_set:
        recordings = [recording for recording in recordings if any(map(recording.is_of, test_set))]
        has_separate_inputs = arguments.labels and arguments.videos
        evaluation = sg.evaluate(
            predictor, test_set, inputs=recordings if has_separate_inputs else None, allow_training=bool(arguments.run)
        )
        print(evaluation)
        evaluation.save(arguments.out / "scores")
        print(f"\nWrote the scores to {arguments.out / 'scores'}.")

    forecasts = {recording: predictor.predict(recording) for recording in recordings}
    for forecast in forecasts.values():
        forecast.save(arguments.out / "forecasts")
    print(f"Wrote the forecasts of {len(forecasts)} operations to {arguments.out / 'forecasts'}.")

    inputs = recordings[0]
    # A detector's boxes are a model's output, and are not shown as the truth.
    is_labelled = arguments.labels or not arguments.videos
    labels = next(filter(inputs.is_of, test_set)) if is_labelled else None
    video = inputs.provenance.video
    plot(forecasts[inputs], labels, arguments.out / "forecast.png")
    video_path = video.path if video and video.path.is_file() else None
    viz.write_review(forecasts[inputs], arguments.out / "review.html", truth=labels, inputs=inputs, video=video_path)
    print(f"Wrote {arguments.out / 'forecast.png'} and {arguments.out / 'review.html'}, of {inputs.name}.")
    return forecasts
