"""Recordings as tensors: the typed `Batch`, and torch datasets of windows. `Task` imports without torch."""

from typing import TYPE_CHECKING

from surggraph.datasets.task import Task
from surggraph.lazy import create_lazy_getattr

__all__ = ["Batch", "EncodedRecording", "SequenceDataset", "State", "Target", "Targets", "Task"]

if TYPE_CHECKING:
    from surggraph.datasets.batch import Batch, State, Target
    from surggraph.datasets.encoding import EncodedRecording
    from surggraph.datasets.sequences import SequenceDataset, Targets
else:
    __getattr__ = create_lazy_getattr(
        __name__,
        {"batch": "Batch State Target", "encoding": "EncodedRecording", "sequences": "SequenceDataset Targets"},
    )
