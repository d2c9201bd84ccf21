"""Warnings of clipping before the CVS, from true phases, tools and CVS criteria, by cross-validation."""

from functools import partial

from common import parse_arguments, print_report

import surggraph as sg
from surggraph import viz

# These clipping labels do not tell duct from artery, so the rule is on the verb.
GRAPH = {
    "name": "clip_rule",
    "include": "cholecystectomy",
    "rules": {"clip_without_cvs": {"when": "clip", "requires": "cvs"}},
}


def run_clipping(data, training, trees):
    inputs = [data / "cholec80", data / "cholec80-cvs"]
    labels = [
        recording
        for recording in sg.read(GRAPH, [*inputs, data / "clipping"])
        if {"clip", "clipper"} <= set(recording.given)
    ]
    evaluation = sg.cross_validate(GRAPH, labels, inputs=inputs, folds=3, **training)
    path = f"warnings-seed-{training['seed']}.png"
    viz.plot_warning_curve(evaluation, path, rule="clip_without_cvs")
    print(f"Wrote {path}.")
    return evaluation.scores[evaluation.scores.task == "warnings"]


if __name__ == "__main__":
    arguments = parse_arguments(__doc__, ["clipping"])
    print_report("clipping", arguments, partial(run_clipping, arguments.data))
