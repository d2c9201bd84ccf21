"""An encoder with its heads."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from surggraph.data.arrays import Array
from surggraph.data.recording import Recording
from surggraph.data.sources import Provenance
from surggraph.datasets import Batch, EncodedRecording, SequenceDataset, State, Target, Task
from surggraph.errors import InputError
from surggraph.heads import Embeddings, EmbeddingSpec, Head, HeadClass
from surggraph.heads.base import LabelAxes
from surggraph.models.base import Encoder

type Predictions = dict[str, dict[str, Tensor]]
"""Each head's calibrated tensors by name."""
type LossFunction = Callable[[Tensor, Target], Tensor]
"""Maps a head's raw output and its target to a loss that is weighted by `target.weight` and summed."""

_MAX_SAMPLED_FRAMES = 40_000


def sample_frames(dataset: SequenceDataset) -> list[tuple[Array, Array]]:
    """Return, for each operation, evenly spaced steps that have a frame, and their features."""
    all_features = [operation.inputs.recording.features for operation in dataset.operations]
    all_steps = [np.flatnonzero(features.index >= 0) if features else np.zeros(0, int) for features in all_features]
    stride = sum(map(len, all_steps)) // _MAX_SAMPLED_FRAMES + 1
    no_rows = np.zeros((0, *dataset.task.feature_shape), np.float32)
    return [
        (steps[::stride], features[steps[::stride]].values if features else no_rows)
        for features, steps in zip(all_features, all_steps, strict=True)
    ]


def _concatenate_steps(chunks: Sequence[Predictions]) -> Predictions:
    if len(chunks) == 1:
        return chunks[0]
    return {
        name: {key: torch.cat([chunk[name][key] for chunk in chunks], 2) for key in tensors}
        for name, tensors in chunks[0].items()
    }


class FrameNormalizer(nn.Module):
    """Standardises frame features [..., F] with the statistics of the training set."""

    mean: Tensor
    scale: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))

    def initialize(self, dataset: SequenceDataset) -> None:
        rows = np.concatenate([features for _, features in sample_frames(dataset)])
        self.mean[:] = torch.from_numpy(rows.mean(0))
        self.scale[:] = torch.from_numpy(rows.std(0) + 1e-3 * rows.std() + 1e-12)

    def forward(self, frames: Tensor) -> Tensor:
        return (frames - self.mean) / self.scale


class Network(nn.Module):
    """Frame preprocessing, an encoder and heads.

    Args:
        backbone_blocks: for fine-tuning, the layers that map a frame's cached tokens to its features.

    Attributes:
        second_stage: maps (predictions, batch, state) to further predictions and its state. It is trained separately.
    """

    def __init__(
        self,
        task: Task,
        encoder_class: type[Encoder],
        config: Any,
        head_classes: Sequence[HeadClass],
        backbone_blocks: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.task, self.backbone_blocks = task, backbone_blocks
        self.normalizer = FrameNormalizer(task.feature_shape[-1] if task.feature_shape else 0)
        self.encoder = encoder_class(task, config)
        # One pass gives the sizes of the embeddings, and initialises lazy layers.
        with torch.no_grad():
            embeddings = self.eval().embed(self.create_empty_batch(), {})[0]
        track_width = 0 if embeddings.tracks is None else embeddings.tracks.shape[-1]
        spec = EmbeddingSpec(embeddings.nodes.shape[-1], track_width, config)
        self.head_modules = nn.ModuleDict({head_class.name: head_class(task, spec) for head_class in head_classes})
        self.second_stage: nn.Module | None = None
        self.train()

    @property
    def heads(self) -> dict[str, Head]:
        return dict(self.head_modules.items())  # type: ignore[arg-type]

    @property
    def output_heads(self) -> dict[str, Head]:
        """The heads of both stages."""
        return {module.name: module for module in self.modules() if isinstance(module, Head)}

    @property
    def device(self) -> torch.device:
        return self.normalizer.mean.device

    def create_empty_batch(self, slot_count: int = 1) -> Batch:
        """Return one step at which every input is unknown."""
        task, provenance = self.task, Provenance(paths=("",))
        recording = Recording(
            name="", graph=task.graph, rate_hz=task.rate_hz, times_s=np.zeros(1), provenance=provenance
        )
        inputs = EncodedRecording(task, recording)
        inputs.slot_count = slot_count
        if not (window := inputs.get_window(0, 1)):
            raise InputError("the inputs have no states, boxes or features of this graph.")
        return Batch.from_arrays([window], self.device)

    def initialize(self, dataset: SequenceDataset) -> None:
        """Compute all statistics of the training set."""
        if self.task.feature_shape and self.backbone_blocks is None:
            self.normalizer.initialize(dataset)
        self.encoder.initialize(dataset, self.normalizer)
        for head in self.heads.values():
            head.initialize(dataset)

    def _preprocess(self, batch: Batch) -> Batch:
        frames, mask = batch.frames, batch.frame_mask
        if frames is None or mask is None:
            return batch
        if self.backbone_blocks is None:
            return batch.replace_inputs(frames=self.normalizer(frames) * mask[..., None])
        features = frames.new_zeros(*mask.shape, frames.shape[-1])
        features[mask] = self.backbone_blocks(frames[mask]).to(features.dtype)
        return batch.replace_inputs(frames=features)

    def update_state(self, batch: Batch, state: State) -> State:
        """See `Encoder.update_state`. Features that are still being learned have no memory."""
        if self.backbone_blocks is not None:
            return self.encoder.update_state(batch.replace_inputs(frames=None), state)
        return self.encoder.update_state(self._preprocess(batch), state)

    def embed(self, batch: Batch, state: State) -> tuple[Embeddings, State]:
        return self.encoder(self._preprocess(batch), state)

    def forward(self, batch: Batch, state: State) -> tuple[dict[str, Tensor], State]:
        """Return each head's raw output, and the next state."""
        embeddings, state = self.embed(batch, state)
        return {name: head(embeddings, batch) for name, head in self.heads.items()}, state

    def predict(self, batch: Batch, state: State) -> tuple[Predictions, State]:
        """Return each head's calibrated tensors, and the next state."""
        chunks, next_state, size = [], state, self.encoder.chunk_size
        for start in range(0, batch.num_steps, size):
            chunk = batch if batch.num_steps <= size else batch.get_steps(start, start + size)
            outputs, next_state = self(chunk, next_state)
            chunks.append({name: head.predict(outputs[name], chunk) for name, head in self.heads.items()})
        predictions = _concatenate_steps(chunks)
        if self.second_stage is None:
            return predictions, next_state
        predictions, second_state = self.second_stage(predictions, batch, state)
        return predictions, next_state | second_state

    def compute_loss(self, batch: Batch, state: State, losses: Mapping[str, LossFunction]) -> Tensor:
        """Return the sum of all losses. `losses` replaces those of the heads that it names."""
        embeddings = self.embed(batch, state)[0]
        terms = [] if embeddings.auxiliary_loss is None else [embeddings.auxiliary_loss]
        for name, head in self.heads.items():
            output, target = head(embeddings, batch), batch.targets[name]
            terms.append(losses[name](output, target) if name in losses else head.compute_loss(output, target, batch))
        return torch.stack([term.float() for term in terms]).sum()

    def get_label_axes(self) -> LabelAxes:
        axes = {f"encoder.{key}": axis for key, axis in self.encoder.get_label_axes().items()}
        for name, head in self.heads.items():
            axes |= {f"head_modules.{name}.{key}": axis for key, axis in head.get_label_axes().items()}
        return axes

    def load_weights_from(self, other: Network) -> None:
        """Copy what `other` has learned, label by label. New labels keep their initial weights."""
        saved, saved_axes, axes = other.state_dict(), other.get_label_axes(), self.get_label_axes()
        for name, tensor in self.state_dict().items():
            if name not in saved or not tensor.numel():
                continue
            if name in axes:
                (axis, labels), (_, saved_labels) = axes[name], saved_axes[name]
                source = [index for index, label in enumerate(saved_labels) if label in labels]
                destination = torch.tensor([labels.index(saved_labels[index]) for index in source])
                blocks = (
                    saved[name].cpu().unflatten(axis, (len(saved_labels), -1)).index_select(axis, torch.tensor(source))
                )
                tensor.unflatten(axis, (len(labels), -1)).index_copy_(axis, destination, blocks)
            elif tensor.shape == saved[name].shape:
                tensor.copy_(saved[name])
