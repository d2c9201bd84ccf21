"""The event benchmarks. All but `recognizer` see true labels, made with hindsight: they are upper bounds."""

from functools import partial

from common import parse_arguments, print_report, select_by_number

import surggraph as sg


def score_held_out(graph, train_set, test, training, trees):
    return sg.evaluate(sg.train(graph, train_set, **training), train_set + test, trees=trees)


def select_scores(table, labels, metrics, horizons_s):
    return table[(table["labels"] == labels) & table.metric.isin(metrics) & table.horizon_s.isin(horizons_s)]


def read_training_videos(data):
    return select_by_number(sg.read("cholect50", data / "cholect50"), [1, 4, 5, 8, 10, 12, 13, 92, 96, 103, 110])


def run_triplets(data, training, trees, video_count=None):
    """With a `video_count`, each seed trains on the next so many videos, because single sets differ widely."""
    train_set, test = read_training_videos(data), sg.read("cholect50", data / "recognizer/true")
    if video_count:
        first_index = training["seed"] * video_count
        train_set = [train_set[index % len(train_set)] for index in range(first_index, first_index + video_count)]
    scores = score_held_out("cholect50", train_set, test, training, trees).scores
    return select_scores(scores, "relation", ["mAP", "onset mAP", "calibration error"], [0, 4, 12])


def run_recognizer(data, training, trees, extra=True):
    tests = [("VID02", "VID23"), ("VID06", "VID25"), ("VID14", "VID111")]
    folds = [sg.Split(tuple(name for other in tests if other != test for name in other), test=test) for test in tests]
    truth, inputs = data / "recognizer/true", data / "recognizer/predicted"
    training = training | {"extra_labels": read_training_videos(data) if extra else None}
    scores = sg.cross_validate("cholect50", truth, inputs=inputs, folds=folds, trees=trees, **training).scores
    return select_scores(scores, "relation", ["mAP"], [0, 4, 12])


def run_clipper(data, training, trees, kept=("phase", "instrument", "specimen_bag", "criterion")):
    operations = [
        recording.only(kept) for recording in sg.read("cholecystectomy", [data / "cholec80", data / "cholec80-cvs"])
    ]
    train_set, test = select_by_number(operations, range(1, 46)), select_by_number(operations, range(46, 61))
    per_class = score_held_out("cholecystectomy", train_set, test, training, trees).per_class
    return select_scores(per_class, "clipper", ["pooled AP", "pooled onset AP"], [12])


def run_pituitary(data, training, trees):
    operations = sg.read("pituitary", data / "pitvis")
    train_set, test = select_by_number(operations, range(1, 16)), select_by_number(operations, range(16, 21))
    scores = score_held_out("pituitary", train_set, test, training, trees).scores
    return select_scores(
        scores, "instrument", ["mAP", "onset mAP", "calibration error", "inMAE", "outMAE", "wMAE", "eMAE"], [12, 300]
    )


BENCHMARKS = {
    "triplets": run_triplets,
    "triplets-2": partial(run_triplets, video_count=2),
    "triplets-4": partial(run_triplets, video_count=4),
    "recognizer": run_recognizer,
    "recognizer-alone": partial(run_recognizer, extra=False),
    "clipper": run_clipper,
    "clipper-without-cvs": partial(run_clipper, kept=("phase", "instrument", "specimen_bag")),
    "pituitary": run_pituitary,
}

if __name__ == "__main__":
    arguments = parse_arguments(__doc__, BENCHMARKS)
    for name in arguments.names:
        print_report(name, arguments, partial(BENCHMARKS[name], arguments.data))
