"""The options of `TrainOptions`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import surggraph as sg
from surggraph.cli.parsing import GRAPH_HELP, LABELS_HELP, Parser, add_device_option, add_rate_option, parse_assignment
from surggraph.cli.read_options import add_reading_options, build_read_options
from surggraph.cli.video import add_vision_options, build_vision


def add_label_arguments(parser: Parser) -> None:
    parser.add_argument("labels", nargs="+", metavar="LABELS", help=LABELS_HELP)
    parser.add_argument(
        "--inputs",
        nargs="+",
        metavar="PATH",
        help="videos, frames, detections, scores or features (default: the labels so far)",
    )
    add_reading_options(parser)


def add_training_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("graph", metavar="GRAPH", help=GRAPH_HELP)
    add_label_arguments(parser)
    add("--extra-labels", nargs="+", metavar="PATH", help="if the inputs are scores: more labels, which have none")
    add("--horizons", type=float, nargs="+", metavar="S", help="seconds ahead (default: 0 4 8 12; for motion, 8 steps)")
    add_rate_option(parser)
    add("--model", default="default", metavar="NAME", help="default, workflow, hgt, graph-lstm, rssm, box-transformer")
    add("--epochs", type=int, metavar="N", help="the most epochs (default: by the amount of data)")
    add("--seed", type=int, default=0, metavar="N")
    add(
        "--groups",
        type=Path,
        metavar="TABLE",
        help="each video's surgeon or centre; no group is on two sides of a split",
    )
    add("--init", type=Path, metavar="RUN", help="continue from a trained run")
    add("--set", type=parse_assignment, nargs="+", default=[], metavar="NAME=VALUE", help="model and training settings")
    add_device_option(parser)
    add_vision_options(parser)


def get_training_arguments(arguments: Namespace) -> dict[str, Any]:
    return {
        "graph": sg.load_graph(arguments.graph),
        "labels": arguments.labels,
        "inputs": arguments.inputs,
        "extra_labels": arguments.extra_labels,
        "out": arguments.out,
        "horizons_s": arguments.horizons,
        "rate_hz": arguments.rate,
        "model": arguments.model,
        "epochs": arguments.epochs,
        "seed": arguments.seed,
        "settings": dict(arguments.set),
        "groups": arguments.groups,
        "device": arguments.device,
        "init": arguments.init,
        "options": build_read_options(arguments),
        "vision": build_vision(arguments),
    }
