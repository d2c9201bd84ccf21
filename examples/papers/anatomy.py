"""Table 1 of "Anatomy Might Be All You Need": direction accuracy with and without the other classes' boxes."""

import argparse
from itertools import product

import pandas as pd

import surggraph as sg

MODELS = ["box-transformer", "default"]
MIN_MOVES = (0.1, 0.05, 0)  # fractions of the frame


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", help="its moving concepts are the instruments; all else counts as anatomy")
    parser.add_argument("train", help="box tables or, with --detector, videos")
    parser.add_argument("test")
    parser.add_argument("--groups", help="a table of each video's surgeon, for the validation split")
    parser.add_argument("--detector", help="YOLO weights")
    parser.add_argument("--frames", type=int, nargs="+", default=[8, 16], help="how many frames to forecast")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--preset", choices=["default", "paper"], default="default", help="of the paper's model")
    parser.add_argument("--epochs", type=int, help="shorten the training of the paper's model")
    return parser


def read_subsets(arguments: argparse.Namespace) -> list[list[sg.Recording]]:
    """Return the training and the test operations."""
    paths = (arguments.train, arguments.test)
    if arguments.detector:
        return [sg.read_video(arguments.graph, path, vision=sg.Vision(detector=arguments.detector)) for path in paths]
    return [sg.read(arguments.graph, path) for path in paths]


def score_model(
    arguments: argparse.Namespace, subsets: list, model: str, has_anatomy: bool, frame_count: int, seed: int
) -> pd.DataFrame:
    """Train once, and return the direction accuracies of the model and of the baselines."""
    graph, rate_hz = subsets[0][0].graph, subsets[0][0].rate_hz
    classes = graph.concepts if has_anatomy else graph.moving
    train_set, test_set = ([recording.only(classes) for recording in subset] for subset in subsets)
    is_paper_model = model != "default"
    predictor = sg.train(
        graph,
        train_set,
        model=model,
        seed=seed,
        horizons_s=[frame / rate_hz for frame in range(1, frame_count + 1)],
        groups=arguments.groups,
        epochs=arguments.epochs if is_paper_model else None,
        settings={"workflow": False, "preset": arguments.preset if is_paper_model else "default"},
    )
    evaluation = sg.evaluate(predictor, test_set)
    variant = f"{model}, {'anatomy + instrument' if has_anatomy else 'instrument'}"
    methods = {"constant velocity": "constant velocity", "return to mean": "return to mean", variant: "model"}
    rows = [
        (name, frame_count, min_move, evaluation.value(f"direction >{min_move}", method=method), evaluation.data)
        for (name, method), min_move in product(methods.items(), MIN_MOVES)
    ]
    return pd.DataFrame(rows, columns=["method", "frames", "moves over", "value", "data"])


def print_table(scores: pd.DataFrame, operation_count: int) -> None:
    """Print the mean over the seeds and, if they differ, the standard deviation."""

    def format_cell(values: pd.Series) -> str:
        return f"{values.mean():.1f}" + (f" ± {values.std():.1f}" if values.std() > 1e-9 else "")

    print(
        f"Direction accuracy in percent; chance is 25. Data: {scores.data.iloc[0]}; {operation_count} test operations."
    )
    print(scores.pivot_table("value", "method", ["frames", "moves over"], format_cell, sort=False).to_string())


def main() -> None:
    arguments = build_parser().parse_args()
    subsets = read_subsets(arguments)
    runs = product(arguments.models, (True, False), arguments.frames, arguments.seeds)
    print_table(pd.concat(score_model(arguments, subsets, *run) for run in runs), len(subsets[1]))


if __name__ == "__main__":
    main()
