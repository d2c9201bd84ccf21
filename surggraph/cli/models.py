"""Opens the model of a command. Its network is loaded on first use, so that invalid input is refused without torch."""

from argparse import Namespace

import surggraph as sg
from surggraph.cli.parsing import is_graph
from surggraph.devices import parse_device


def open_model(
    arguments: Namespace, paths: list[str], options: sg.ReadOptions
) -> tuple[sg.Predictor, list[str] | list[sg.Recording]]:
    """Return the predictor for `arguments.model`, and the sources that it should read in place of `paths`.

    A graph takes its rate from the files, so they are read here and returned as recordings.
    """
    from surggraph.inference.deferred import open_graph_predictor, open_predictor

    parse_device(arguments.device)
    detector = getattr(arguments, "detector", None)
    if not is_graph(arguments.model):
        return open_predictor(arguments.model, arguments.device, detector), paths
    if detector:
        raise sg.InputError("a graph alone forecasts from labels, not from detections. Leave --detector out.")
    graph = sg.load_graph(arguments.model)
    recordings = sg.read(graph, paths, options=options)
    return open_graph_predictor(graph, recordings[0].rate_hz), recordings
