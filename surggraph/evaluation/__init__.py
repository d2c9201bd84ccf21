"""Scores beside baselines, cross-validation, and the checks that every model must pass."""

from typing import TYPE_CHECKING

from surggraph.evaluation.catalog import describe_metric
from surggraph.evaluation.comparison import compare
from surggraph.evaluation.cross_validation import cross_validate
from surggraph.evaluation.results import Evaluation, load_evaluation
from surggraph.evaluation.scoring import evaluate, score
from surggraph.lazy import create_lazy_getattr

__all__ = [
    "Evaluation",
    "check_model",
    "compare",
    "cross_validate",
    "describe_metric",
    "evaluate",
    "load_evaluation",
    "score",
]

if TYPE_CHECKING:
    from surggraph.evaluation.contract import check_model
else:
    __getattr__ = create_lazy_getattr(__name__, {"contract": "check_model"})  # That module imports torch.
