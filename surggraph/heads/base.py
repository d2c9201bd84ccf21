"""The interface between a model's embeddings and its forecasts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from surggraph.data.arrays import Array
from surggraph.data.forecast import Output, StepValues
from surggraph.data.recording import Recording
from surggraph.datasets import Batch, EncodedRecording, SequenceDataset, Target, Targets, Task

type LabelAxes = dict[str, tuple[int, tuple[str, ...]]]
"""Maps the name of a tensor that has one block per label to that axis and those labels."""


@dataclass(frozen=True)
class EmbeddingSpec:
    """The sizes of an encoder's embeddings, and its settings."""

    width: int
    track_width: int = 0
    config: Any = None


@dataclass(frozen=True)
class Embeddings:
    """The output of an encoder. Step t depends on no later step."""

    nodes: Tensor
    """[B, N, T, width] over `task.nodes`, or [B, 1, T, width] from a model without nodes."""
    tracks: Tensor | None = None
    """[B, L, T, track_width]"""
    label_logits: Tensor | None = None
    """[B, event_labels, T, 1 or H]: evidence that a head adds to its logits."""
    probe: tuple[Tensor, Tensor] | None = None
    """A linear probe's logits [B, event_labels, T, 1] of the present state, and their weight in that forecast."""
    auxiliary_loss: Tensor | None = None
    """A loss term of the encoder's own, summed over the batch."""
    context: Any = None
    """Anything else that an encoder passes to heads of its own."""


class Head(nn.Module):
    """One forecast target. A subclass sets `name`, and implements `build_targets`, `forward` and `compute_loss`.

    Anything that `initialize` or `calibrate` computes must be stored in a buffer, so that it is saved with the run.
    """

    name: ClassVar[str]
    """The key of its targets, and of its output in `Forecast.outputs` and in file names."""
    columns: Sequence[str] = ()
    """The names of the rows of its output, for the default `build_output`."""

    def __init__(self, task: Task, spec: EmbeddingSpec) -> None:
        super().__init__()
        self.task = task

    @classmethod
    def supports(cls, task: Task) -> bool:
        """Return whether `task` has the labels that this head needs."""
        return True

    @classmethod
    def is_custom(cls) -> bool:
        return not cls.__module__.startswith("surggraph.")

    def build_targets(self, inputs: EncodedRecording, labels: Recording) -> Targets:
        """Return the targets of one operation: usually a `MaskedArray` [T, rows, ...]."""
        raise NotImplementedError

    def initialize(self, dataset: SequenceDataset) -> None:
        """Compute statistics of the training set, before the first update."""

    def forward(self, embeddings: Embeddings, batch: Batch) -> Tensor:
        """Return the raw output [B, rows, T, ...]."""
        raise NotImplementedError

    def compute_loss(self, output: Tensor, target: Target, batch: Batch) -> Tensor:
        """Return the loss, weighted by `target.weight` and summed. It should be about 1 per step at first."""
        raise NotImplementedError

    def compute_validation_loss(self, output: Tensor, target: Target, batch: Batch) -> Tensor:
        """Return the term that selects the best epoch."""
        return self.compute_loss(output, target, batch)

    def calibrate(self, output: Tensor, target: Target) -> None:
        """Fit the calibration to the raw outputs of validation windows."""

    def recalibrate(self, validation: tuple[Tensor, Target], training: tuple[Tensor, Target]) -> None:
        """Adjust it after the refit, to the new outputs on the validation windows and on all training operations."""

    def predict(self, output: Tensor, batch: Batch) -> dict[str, Tensor]:
        """Map the raw output to named, calibrated tensors [B, rows, T, ...], which are also the ONNX outputs."""
        return {self.name: output}

    def gather_rows(self, prediction: Array, inputs: EncodedRecording, start: int) -> Array:
        """Rearrange one tensor [rows, T, ...] of a chunk from step `start`, so that chunks concatenate on axis 0."""
        return prediction.swapaxes(0, 1)[: len(inputs) - start]

    def build_output(self, arrays: Mapping[str, Array], inputs: EncodedRecording) -> Output:
        """Wrap the concatenated results of `gather_rows` in an object with a `to_frame` method."""
        return StepValues(inputs.recording.times_s, tuple(self.columns) or (self.name,), arrays[self.name])

    def describe(self) -> dict[str, Any]:
        """Return entries for the metadata of the exported step."""
        return {}

    def get_label_axes(self) -> LabelAxes:
        """Say which tensors are indexed by label, so that a continued run can add labels."""
        return {}


type HeadClass = type[Head]
