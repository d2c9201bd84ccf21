"""The command that follows a live source."""

import json
import sys
from argparse import Namespace
from pathlib import Path

import surggraph as sg
from surggraph.cli.parsing import Commands, add_command, add_device_option, is_graph


def run_live(arguments: Namespace) -> None:
    """Follow a video, device, stream or JSON lines on standard input, and print a JSON line for each forecast."""
    from surggraph.inference.deferred import open_graph_predictor, open_predictor
    from surggraph.inference.live import follow_lines, follow_source

    if is_graph(arguments.model):
        predictor = open_graph_predictor(sg.load_graph(arguments.model))
    else:
        predictor = open_predictor(arguments.model, arguments.device, arguments.detector)
    options = {} if arguments.timeout is None else {"timeout_s": arguments.timeout}
    if arguments.source == "-":
        updates = follow_lines(predictor, sys.stdin.fileno(), **options)
    else:
        options |= {} if arguments.reconnects is None else {"reconnects": arguments.reconnects}
        updates = follow_source(predictor, arguments.source, arguments.format, **options)
    for update in updates:
        print(json.dumps(update, allow_nan=False), flush=True)


def add_commands(commands: Commands) -> None:
    subparser = add_command(commands, run_live)
    add = subparser.add_argument
    add("model", metavar="RUN", help="a run directory or, for JSON lines, a graph with an order")
    add(
        "source",
        nargs="?",
        default="-",
        metavar="SOURCE",
        help="a video file, a capture device, a stream address, or - for JSON lines on standard input (default)",
    )
    add("--format", metavar="NAME", help="a device's FFmpeg format: v4l2, avfoundation or dshow")
    add("--detector", type=Path, metavar="FILE", help="YOLO weights, for a run trained on box tables")
    add("--timeout", type=float, metavar="SECONDS", help="the longest wait for a frame (default: 10) or a line (60)")
    add("--reconnects", type=int, metavar="N", help="attempts to reconnect to a lost stream or device (default: 2)")
    add_device_option(subparser)
