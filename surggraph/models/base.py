"""The interface of all models."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from torch import nn

from surggraph.datasets import Batch, SequenceDataset, State, Task
from surggraph.datasets.encoding import CHUNK_SIZE
from surggraph.errors import InputError
from surggraph.heads import Embeddings, HeadClass
from surggraph.heads.base import LabelAxes
from surggraph.settings import EmptyConfig


class Encoder(nn.Module):
    """A causal map `(batch, state) -> (embeddings, next state)` for any number of steps.

    Training passes windows, prediction passes chunks, and a stream passes single steps, so live equals offline.
    Subclass it for a model with a state of its own; a plain module for PyG batches needs no base class.
    """

    config_class: ClassVar[type] = EmptyConfig
    """A frozen dataclass of the model's settings, with defaults."""
    head_classes: ClassVar[Sequence[HeadClass] | None] = None
    """For a model that defines its own output layers: the heads to use instead of the default ones."""
    has_node_embeddings: ClassVar[bool] = True
    is_exportable: ClassVar[bool] = False
    """Whether streams may convert it to ONNX without being asked to."""
    chunk_size: ClassVar[int] = CHUNK_SIZE
    """The most steps in one call during prediction."""

    def __init__(self, task: Task, config: Any) -> None:
        super().__init__()
        self.task, self.config = task, config

    @classmethod
    def get_training_defaults(cls, task: Task) -> Mapping[str, Any]:
        """Return the fields of `TrainingConfig` in which this model differs from the defaults."""
        return {}

    @classmethod
    def get_paper_settings(cls, task: Task) -> Mapping[str, Any]:
        """Return the settings of `preset=paper`, which replace those of `get_training_defaults`."""
        raise InputError("this model has no paper, so it has no preset=paper. Remove 'preset' from settings.")

    def initialize(self, dataset: SequenceDataset, normalizer: nn.Module) -> None:
        """Compute statistics of the training set, before the first update. `normalizer` standardises frames."""

    def forward(self, batch: Batch, state: State) -> tuple[Embeddings, State]:
        """An empty `state` starts an operation. `batch.frames` is standardised."""
        raise NotImplementedError

    def update_state(self, batch: Batch, state: State) -> State:
        """Advance the entries of the state that need no parameters, so that training can start anywhere."""
        return {}

    def get_label_axes(self) -> LabelAxes:
        """Say which tensors are indexed by label, so that a continued run can add labels."""
        return {}
