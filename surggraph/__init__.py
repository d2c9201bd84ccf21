"""Forecast what happens next in an operation. For research; not a medical device."""

from typing import TYPE_CHECKING

from surggraph.lazy import create_lazy_getattr

# Imported on first use, so that `import surggraph` and the graph commands start without torch.
_EXPORTS = {
    "errors": "InputError",
    "graph": "KnowledgeGraph builtin_graphs from_networkx load_graph",
    "data.arrays": "MaskedArray",
    "data.recording": "Recording",
    "data.forecast": "Forecast",
    "data.readers": "ReadOptions Reader",
    "data.reading": "from_features read",
    "data.simulator": "simulate",
    "data.splits": "Split make_folds",
    "data.summary": "summarize",
    "data.drafting": "draft_graph draft_yaml",
    "data.writers": "convert",
    "vision": "Detections Detector Vision extract read_video",
    "inference": "Box Predictor load_predictor",
    "datasets.pyg": "GraphSequenceDataset",
    "heads": "Head",
    "training": "TrainOptions train",
    "evaluation": "Evaluation check_model compare cross_validate evaluate load_evaluation score",
}

__all__ = [
    "Box",
    "Detections",
    "Detector",
    "Evaluation",
    "Forecast",
    "GraphSequenceDataset",
    "Head",
    "InputError",
    "KnowledgeGraph",
    "MaskedArray",
    "Predictor",
    "ReadOptions",
    "Reader",
    "Recording",
    "Split",
    "TrainOptions",
    "Vision",
    "builtin_graphs",
    "check_model",
    "compare",
    "convert",
    "cross_validate",
    "draft_graph",
    "draft_yaml",
    "evaluate",
    "extract",
    "from_features",
    "from_networkx",
    "load_evaluation",
    "load_graph",
    "load_predictor",
    "make_folds",
    "read",
    "read_video",
    "score",
    "simulate",
    "summarize",
    "train",
]

if TYPE_CHECKING:
    from surggraph.data.arrays import MaskedArray
    from surggraph.data.drafting import draft_graph, draft_yaml
    from surggraph.data.forecast import Forecast
    from surggraph.data.readers import Reader, ReadOptions
    from surggraph.data.reading import from_features, read
    from surggraph.data.recording import Recording
    from surggraph.data.simulator import simulate
    from surggraph.data.splits import Split, make_folds
    from surggraph.data.summary import summarize
    from surggraph.data.writers import convert
    from surggraph.datasets.pyg import GraphSequenceDataset
    from surggraph.errors import InputError
    from surggraph.evaluation import Evaluation, check_model, compare, cross_validate, evaluate, load_evaluation, score
    from surggraph.graph import KnowledgeGraph, builtin_graphs, from_networkx, load_graph
    from surggraph.heads import Head
    from surggraph.inference import Box, Predictor, load_predictor
    from surggraph.training import TrainOptions, train
    from surggraph.vision import Detections, Detector, Vision, extract, read_video
else:
    __getattr__ = create_lazy_getattr(__name__, _EXPORTS)

    def __dir__() -> list[str]:
        return __all__
