"""Predictors that read and validate inputs before they import torch and load their network."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from surggraph.data.reading import Source
from surggraph.datasets import Task
from surggraph.devices import DeviceLike
from surggraph.files import PathLike
from surggraph.graph import KnowledgeGraph
from surggraph.inference.predictor import Predictor, create_predictor
from surggraph.inference.run import RunMetadata, open_run
from surggraph.inference.untrained import describe_untrained_run
from surggraph.vision import Extractor
from surggraph.vision.video import find_video_sources

if TYPE_CHECKING:
    from surggraph.models import Network


class DeferredPredictor(Predictor):
    """A predictor that calls `load` when it first needs its network or its extractor."""

    def __init__(
        self, task: Task, metadata: RunMetadata, run_id: str, load: Callable[[], Predictor], has_extractor: bool
    ) -> None:
        self.task, self.graph, self.metadata, self.run_id = task, task.graph, metadata, run_id
        self._load, self._has_extractor = load, has_extractor

    @cached_property
    def _loaded(self) -> Predictor:
        from surggraph.nn.hypergraph import avoid_pyg_import

        with avoid_pyg_import():
            predictor = self._load()
        self.metadata = predictor.metadata
        return predictor

    @cached_property
    def network(self) -> Network:  # type: ignore[override]
        return self._loaded.network

    @cached_property
    def extractor(self) -> Extractor | None:  # type: ignore[override]
        return self._loaded.extractor if self._has_extractor else None

    def get_extractor(self, sources: Sequence[Source]) -> Extractor | None:
        return self.extractor if self._has_extractor and has_videos(sources) else None


def has_videos(sources: Sequence[Source]) -> bool:
    """Return whether `sources` need an `Extractor`, which imports torch to select its device."""
    paths = [Path(source).expanduser() for source in sources if isinstance(source, str | os.PathLike)]
    return any(map(find_video_sources, paths))


def open_predictor(directory: PathLike, device: DeviceLike = "auto", detector: PathLike | None = None) -> Predictor:
    """Like `load_predictor`, but errors of the model and the device are raised when the network is first needed."""
    run = open_run(Path(directory).expanduser())
    load = partial(create_predictor, run, device, detector)
    return DeferredPredictor(run.task, run.metadata, run.run_id, load, bool(run.metadata.vision or detector))


def open_graph_predictor(graph: KnowledgeGraph, rate_hz: float = 1.0) -> Predictor:
    """The deferred form of `Predictor.from_graph`."""
    load = partial(Predictor.from_graph, graph, rate_hz)
    return DeferredPredictor(*describe_untrained_run(graph, rate_hz), load, has_extractor=False)
