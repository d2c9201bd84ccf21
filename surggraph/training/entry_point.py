"""`train`: checks the options and reads the data, and only then imports torch."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from surggraph.data.pairing import check_labels_are_informative
from surggraph.data.reading import Sources
from surggraph.data.resampling import convert_horizons_to_steps
from surggraph.data.splits import look_up_groups
from surggraph.devices import parse_device, resolve_device
from surggraph.errors import InputError
from surggraph.graph import GraphLike, KnowledgeGraph, load_graph
from surggraph.inference import Predictor, load_predictor
from surggraph.inference.deferred import open_predictor
from surggraph.inference.run import check_run_directory
from surggraph.settings import MODEL_CONFIGS, check_model_name, parse_settings
from surggraph.training.loading import read_extra_labels, read_labeled_data
from surggraph.training.options import TrainOptions
from surggraph.vision import Vision


def train(graph: GraphLike, labels: Sources, config: TrainOptions | None = None, **options: Any) -> Predictor:
    """Train a forecaster. States and intervals train events; boxes train motion.

    Args:
        graph: a graph, a built-in graph's name, a YAML file or a dict.
        labels: files, directories, DataFrames or recordings.
        config: all options as one typed object.
        options: fields of `TrainOptions`, which override `config`. The usual ones are `inputs` (what the model sees),
            `out` (the run directory), `model`, `horizons_s`, `epochs`, `seed` and `settings`.
    """
    graph, config = load_graph(graph), replace(config or TrainOptions(), **options)
    check_plain_options(config)
    _check_output(config)
    look_up_groups([], config.groups)  # Refuse an invalid table before the data is read.
    init = load_init(graph, config)
    if init:
        graph, config = init.graph, replace(config, options=init.resolve_options(config.options))
    data = read_labeled_data(graph, labels, config, init, partial(check_model_options, config, init))
    check_labels_are_informative([recording.labels for recording in data.recordings])
    extra_recordings = read_extra_labels(graph, data, config)
    check_model_options(config, init)
    from surggraph.training.pipeline import train_on_data

    return train_on_data(data, extra_recordings, config, init)


def check_plain_options(options: TrainOptions) -> None:
    """Validate the options that need neither the data nor torch."""
    parse_device(options.device)
    if options.seed < 0:
        raise InputError(f"seed must be 0 or more, not {options.seed}.")
    if options.horizons_s is not None:
        convert_horizons_to_steps(options.horizons_s, options.rate_hz or 1)
    if isinstance(options.model, str):
        check_model_name(options.model)
        if options.init is None:
            parse_settings(MODEL_CONFIGS[options.model], options.all_settings)


def check_model_options(options: TrainOptions, init: Predictor | None) -> None:
    """Validate that the device exists, and the settings of a custom model or an init run. This imports torch."""
    from surggraph.training.model_setup import resolve_settings

    resolve_device(options.device)
    resolve_settings(options, init)


def _check_output(options: TrainOptions) -> None:
    if options.out is not None:
        directory = Path(options.out).expanduser().resolve()
        check_run_directory(directory, overwrite=options.existing != "refuse")
        if not isinstance(options.init, Predictor | None) and directory == Path(options.init).expanduser().resolve():
            raise InputError(
                f"{options.out}: the output would replace the run that it continues. Choose another --out."
            )


def load_init(graph: KnowledgeGraph, options: TrainOptions) -> Predictor | None:
    """Load the run to continue from, and reject options that contradict it."""
    init, model = options.init, options.model
    if init is None:
        return None
    is_builtin = isinstance(model, str) and not options.heads and options.detector is None
    if not isinstance(init, Predictor) and is_builtin:
        init = open_predictor(init, options.device)
    elif not isinstance(init, Predictor):
        custom_model = None if isinstance(model, str) else model
        init = load_predictor(
            init, device=options.device, detector=options.detector, model=custom_model, heads=options.heads
        )
    changes_vision = options.vision is not None and replace(options.vision, frames_fps=None) != Vision()
    changes_model = isinstance(model, str) and model not in ("default", init.metadata.model)
    # A built-in graph's workflow may have changed since the run was trained. The run keeps its own.
    changes_graph = replace(graph, stages=init.graph.stages, sources=init.graph.sources) != init.graph
    if changes_graph or options.horizons_s or options.rate_hz or changes_vision or changes_model:
        raise InputError(
            f"a continued run keeps its graph ({init.graph.name!r}), model, rate, horizons and way of reading video. "
            "Give that graph, which is graph.yaml in the run directory, and leave the other options out."
        )
    return init
