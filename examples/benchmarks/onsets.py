"""Onsets by 3-fold cross-validation over the training videos of the event benchmarks, from true labels."""

from functools import partial

from common import parse_arguments, print_report, select_by_number
from events import read_training_videos, select_scores

import surggraph as sg


def cross_validate(graph, operations, training, trees):
    """The workflow heads do not affect the onsets, so they are left out."""
    training = training | {"settings": {"workflow": False} | training["settings"]}
    return sg.cross_validate(graph, operations, folds=3, trees=trees, **training)


def run_triplets(data, training, trees):
    scores = cross_validate("cholect50", read_training_videos(data), training, trees).scores
    return select_scores(scores, "relation", ["mAP", "onset mAP"], [4, 12])


def run_clipper(data, training, trees):
    operations = select_by_number(sg.read("cholecystectomy", [data / "cholec80", data / "cholec80-cvs"]), range(1, 46))
    operations = [recording.only(["phase", "instrument", "specimen_bag", "criterion"]) for recording in operations]
    per_class = cross_validate("cholecystectomy", operations, training, trees).per_class
    return select_scores(per_class, "clipper", ["pooled AP", "pooled onset AP"], [12])


def run_pituitary(data, training, trees):
    operations = select_by_number(sg.read("pituitary", data / "pitvis"), range(1, 16))
    scores = cross_validate("pituitary", operations, training, trees).scores
    return select_scores(scores, "instrument", ["mAP", "onset mAP"], [12])


BENCHMARKS = {"triplets": run_triplets, "clipper": run_clipper, "pituitary": run_pituitary}

if __name__ == "__main__":
    arguments = parse_arguments(__doc__, BENCHMARKS)
    for name in arguments.names:
        print_report(name, arguments, partial(BENCHMARKS[name], arguments.data))
