"""A trained model, ready to forecast."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from surggraph.data.forecast import Forecast, NodeEmbeddings
from surggraph.data.readers import ReadOptions
from surggraph.data.reading import Source, Sources, list_sources
from surggraph.data.recording import Recording
from surggraph.devices import DeviceLike
from surggraph.errors import InputError, format_names
from surggraph.files import PathLike, write_atomically
from surggraph.graph import GraphLike, load_graph
from surggraph.inference.forecaster import Forecaster
from surggraph.inference.run import StoredRun, open_run, save_run
from surggraph.inference.untrained import build_untrained_network, describe_untrained_run
from surggraph.outputs import check_output_file
from surggraph.vision import Detector, Extractor, collect_inputs

# Modules that import torch are imported where they are used, so that invalid input is refused without them.
if TYPE_CHECKING:
    from torch import nn

    from surggraph.heads import HeadClass
    from surggraph.inference.export import CompiledStep
    from surggraph.inference.stream import Stream


class Predictor(Forecaster):
    """A trained model. `train` and `load_predictor` create predictors.

    Attributes:
        graph: the knowledge graph.
        task: its inputs, targets and rate.
        network: the `nn.Module`.
        metadata: the content of `run.json`.
    """

    def __repr__(self) -> str:
        task = self.task
        return (
            f"Predictor({self.metadata.model!r} on {self.graph.name!r} at {task.rate_hz:g} Hz: "
            f"{len(task.event_labels)} labels, {len(task.motion_classes)} moving concepts)"
        )

    @classmethod
    def from_graph(cls, graph: GraphLike, rate_hz: float = 1.0) -> Predictor:
        """Return a predictor that needs no training, for labels with `rate_hz` steps per second.

        It forecasts the next step of each kind that has an order and, if the graph has durations, the remaining time.
        """
        task, metadata, run_id = describe_untrained_run(load_graph(graph), rate_hz)
        predictor = cls(*build_untrained_network(task, metadata))
        predictor.run_id = run_id
        return predictor

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write a run directory, atomically. An existing run is replaced only with `overwrite`."""
        save_run(Path(folder), self.metadata, self.graph, self.network.state_dict(), overwrite)

    def resolve_options(self, options: ReadOptions | None) -> ReadOptions:
        """Return `options`, completed with the read options of the training."""
        return (options or ReadOptions()).with_defaults(self.metadata.read_options)

    def read(self, sources: Sources, options: ReadOptions | None = None) -> list[Recording]:
        """Read inputs as in training, at the run's rate. Inputs that do not match the run raise `InputError`."""
        rate_hz, options = self.task.rate_hz, self.resolve_options(options)
        sources = list_sources(sources)
        recordings = collect_inputs(self.graph, sources, rate_hz, options, self.get_extractor(sources)).join_all(
            rate_hz
        )
        return [self.validate_inputs(recording) for recording in recordings]

    def get_extractor(self, sources: Sequence[Source]) -> Extractor | None:
        """Return the extractor with which to read `sources`."""
        return self.extractor

    def _read_one(self, source: Sources, options: ReadOptions | None) -> Recording:
        recordings = self.read(source, options)
        if len(recordings) > 1:
            names = format_names(recording.name for recording in recordings)
            raise InputError(f"these are {len(recordings)} operations ({names}). Give one, or use predict_all.")
        return recordings[0]

    def predict(self, source: Sources, *, options: ReadOptions | None = None) -> Forecast:
        """Forecast one operation from a table, video, frame directory, DataFrame or recording, or several joined."""
        return self.forecast(self._read_one(source, options))

    def predict_all(self, sources: Sources, *, options: ReadOptions | None = None) -> Iterator[Forecast]:
        """Forecast every operation in `sources`. All are read and checked before the first forecast."""
        return map(self.forecast, self.read(sources, options))

    def embed(self, source: Sources, *, options: ReadOptions | None = None) -> NodeEmbeddings:
        """Return the embedding of each concept and relation at each step of one operation."""
        if not self.network.encoder.has_node_embeddings:
            raise InputError(f"the model {self.metadata.model!r} has no node embeddings. Use a graph model.")
        from surggraph.inference.chunked_inference import embed_nodes

        recording = self._read_one(source, options)
        return NodeEmbeddings(recording.times_s, self.task.nodes, embed_nodes(self.network, recording))

    def explain(self, source: Sources, label: str, time_s: float, horizon_s: float | None = None) -> pd.DataFrame:
        """Explain the forecast of `label` that is made at `time_s`.

        With `horizon_s`, return how far its probability falls if each input had never been present. Without it, split
        the probability that it is the next step into the graph's reasons and the training examples.
        """
        from surggraph.inference.explain import explain_forecast
        from surggraph.inference.explain_next import explain_next_step

        recording = self._read_one(source, None)
        if horizon_s is None:
            return explain_next_step(self, recording, label, time_s)
        return explain_forecast(self, recording, label, time_s, horizon_s)

    def stream(self, name: str = "live", *, compiled: bool = True) -> Stream:
        """Start an operation that is forecast one step at a time. Streams are independent of each other.

        Args:
            name: the operation's name in forecasts and errors.
            compiled: on a CPU, run a built-in model in ONNX Runtime. It is faster, but converting takes seconds.
                The conversion is cached on disk.
        """
        from surggraph.inference.stream import Stream

        network = self.network
        can_compile = network.device.type == "cpu" and network.encoder.is_exportable and not network.backbone_blocks
        return Stream(
            self, name, self._compiled_step if compiled and can_compile and not self.metadata.custom_heads else None
        )

    @cached_property
    def _compiled_step(self) -> CompiledStep:
        from surggraph.inference.export import CompiledStep

        return CompiledStep(self)

    def export(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the live step as one ONNX file. Another run's file is replaced only with `overwrite`."""
        path = Path(path).expanduser()
        check_output_file(path, [".onnx"])
        if path.exists() and not overwrite and f'"run_id": "{self.run_id}"'.encode() not in path.read_bytes():
            raise InputError(
                f"{path} already exists, and this run did not write it. Choose another --out, or add --overwrite."
            )
        from surggraph.inference.export import convert_step

        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(convert_step(self)[0].SerializeToString())


def load_predictor(
    folder: PathLike,
    *,
    device: DeviceLike = "auto",
    detector: Detector | PathLike | None = None,
    model: type[nn.Module] | None = None,
    heads: Sequence[HeadClass] = (),
) -> Predictor:
    """Open a run directory. No code is loaded from it.

    Args:
        device: 'cpu', 'cuda', 'cuda:N' or 'mps'. By default, image models use a GPU if there is one, and the
            forecasting network, which is too small to gain from it, uses the CPU.
        detector: a detector or YOLO weights, for a run without one of its own.
        model: the class that the run was trained with, if it is a custom one.
        heads: likewise, its custom head classes.
    """
    return create_predictor(open_run(Path(folder).expanduser()), device, detector, model, heads)


def create_predictor(
    run: StoredRun,
    device: DeviceLike,
    detector: Detector | PathLike | None,
    model: type[nn.Module] | None = None,
    heads: Sequence[HeadClass] = (),
) -> Predictor:
    from surggraph.inference.networks import load_network

    network, extractor = load_network(run, device, detector, model, heads)
    predictor = Predictor(network, run.metadata, extractor)
    predictor.run_id = run.run_id
    return predictor
