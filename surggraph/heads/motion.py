"""Where each tracked instrument will be."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surggraph.data.arrays import Array, Boxes, MaskedArray
from surggraph.data.forecast import Motion
from surggraph.data.recording import Recording
from surggraph.datasets import Batch, EncodedRecording, SequenceDataset, Target, Task
from surggraph.heads.base import Embeddings, EmbeddingSpec, Head
from surggraph.nn.box_history import XYWH, encode_classes
from surggraph.nn.utils import build_mlp, register_index_buffer

COMPONENT_COUNT = 5
REGION_COVERAGE = 0.9


@dataclass(frozen=True)
class FutureBoxes:
    """The targets [T, L, H, 5]: the change of each box, and whether it is in view. They are stored per box."""

    inputs: EncodedRecording
    values: Array
    known: Array

    def __getitem__(self, steps: slice) -> MaskedArray:
        values, known = (
            self.inputs.scatter_to_slots(array, steps.start, steps.stop - steps.start).swapaxes(0, 1)
            for array in (self.values, self.known)
        )
        return MaskedArray(values, known)


def split_motion_target(target: Target) -> tuple[Tensor, Tensor]:
    """Return the box changes [B, L, T, H, 4] and their weights, which are 0 where the box is out of view."""
    return target.values[..., :4], target.weight * target.values[..., 4]


class BaseMotionHead(Head):
    """Targets and outputs for a head whose raw output [B, L, T, H, ...] starts with the 4 changes of the box."""

    name = "motion"

    output_indices: Tensor
    unit: Tensor
    loss_weight: Tensor

    def __init__(self, task: Task, spec: EmbeddingSpec, trained_steps: tuple[int, ...] | None = None) -> None:
        super().__init__(task, spec)
        self.trained_steps = trained_steps or task.motion_steps
        register_index_buffer(self, "output_indices", [self.trained_steps.index(step) for step in task.motion_steps])
        self.register_buffer("unit", torch.tensor(0.1))  # the length of a typical displacement
        self.register_buffer("loss_weight", torch.tensor(1.0), persistent=False)

    @classmethod
    def supports(cls, task: Task) -> bool:
        return bool(task.motion_classes)

    def build_targets(self, inputs: EncodedRecording, labels: Recording) -> FutureBoxes:
        boxes, steps = inputs.boxes, np.array(self.trained_steps)
        values, known = np.zeros((len(boxes), len(steps), 5), np.float32), np.zeros((len(boxes), len(steps)), bool)
        if boxes and labels.boxes:
            future = boxes.look_up_nearest_track(boxes if labels is inputs.recording else labels.boxes, steps)
            values[..., :4], values[..., 4] = (future.values - boxes.xywh[:, None]) * future.known, future.known[..., 0]
            is_annotated = np.pad(labels.box_mask.any(1), (0, steps.max()))
            known = is_annotated[boxes.step[:, None] + steps] & self.task.is_motion_class[boxes.concept, None]
        return FutureBoxes(inputs, values, known)

    def initialize(self, dataset: SequenceDataset) -> None:
        lengths, box_count = [], 0.0
        for operation in dataset.operations:
            targets = operation.targets[self.name]
            assert isinstance(targets, FutureBoxes)
            is_in_view = targets.known & (targets.values[..., 4] > 0)
            lengths.append(np.linalg.norm(targets.values[is_in_view[:, -1], -1, :2], axis=-1))
            box_count += is_in_view.mean(1).sum()
        self.unit.fill_(compute_typical_length(lengths))
        self.loss_weight.fill_(dataset.target_step_count / max(1, box_count))

    def predict(self, output: Tensor, batch: Batch) -> dict[str, Tensor]:
        assert batch.tracks is not None
        boxes = batch.tracks[..., None, XYWH] + output[..., :4].index_select(-2, self.output_indices)
        return {"boxes": torch.cat([boxes[..., :2], boxes[..., 2:].clamp(min=0)], -1)}

    def gather_rows(self, prediction: Array, inputs: EncodedRecording, start: int) -> Array:
        rows = inputs.get_box_rows(start, prediction.shape[1])
        is_forecast = self.task.is_motion_class[inputs.boxes.concept[rows]]
        return prediction[inputs.slot[rows][is_forecast], inputs.boxes.step[rows][is_forecast] - start]

    def build_output(self, arrays: Mapping[str, Array], inputs: EncodedRecording) -> Motion:
        task, horizons_s = self.task, self.task.convert_to_seconds(self.task.motion_steps)
        boxes: Boxes = inputs.boxes[task.is_motion_class[inputs.boxes.concept]]
        mixture = (arrays["weights"], arrays["means"], arrays["deviations"]) if "weights" in arrays else None
        uncertainty = arrays.get("in_view"), arrays.get("radius"), mixture
        return Motion(inputs.recording.times_s, horizons_s, task.graph.names, boxes, arrays["boxes"], *uncertainty)

    def describe(self) -> dict[str, Any]:
        return {"motion_horizons_s": self.task.convert_to_seconds(self.task.motion_steps).tolist()}


def compute_typical_length(lengths: list[Array]) -> float:
    all_lengths = np.concatenate(lengths)
    return max(float(all_lengths.mean()), 1e-3) if len(all_lengths) else 0.1


class _MotionOutput(NamedTuple):
    """The channels of `MotionHead`'s raw output. The mixture has M Gaussian paths of the centre."""

    change: Tensor  # [..., H, 4]
    in_view_logit: Tensor  # [..., H]
    log_weights: Tensor  # [..., H, M], equal for all horizons
    means: Tensor  # [..., H, M, 2]
    deviations: Tensor  # [..., H, M, 2]

    @classmethod
    def unpack(cls, output: Tensor) -> _MotionOutput:
        mixture = output[..., 5:].unflatten(-1, (COMPONENT_COUNT, 5))
        return cls(output[..., :4], output[..., 4], mixture[..., 0], mixture[..., 1:3], mixture[..., 3:])

    def compute_spread(self) -> Tensor:
        """Return [..., H]: the root mean squared distance of the mixture from the point forecast."""
        squares = ((self.means - self.change[..., None, :2]).square() + self.deviations.square()).sum(-1)
        return (self.log_weights.exp() * squares).sum(-1).sqrt()


class MotionHead(BaseMotionHead):
    """Predicts each box, the probability that it is in view, and a Gaussian mixture over the paths of its centre."""

    class_nodes: Tensor
    is_future: Tensor
    radius_scale: Tensor

    def __init__(self, task: Task, spec: EmbeddingSpec) -> None:
        super().__init__(task, spec)
        horizon_count, width = len(task.motion_steps), spec.track_width
        self.output_sizes = [4 * horizon_count, horizon_count, COMPONENT_COUNT * (1 + 4 * horizon_count)]
        self.node_to_track = nn.Linear(spec.width, width)
        self.mlp = build_mlp(width, 2 * width, sum(self.output_sizes), getattr(spec.config, "lane_dropout", 0.0))
        register_index_buffer(self, "class_nodes", task.get_node_indices(task.box_classes))
        self.register_buffer("is_future", (torch.tensor(task.motion_steps) > 0)[:, None], persistent=False)
        self.register_buffer("radius_scale", torch.full((horizon_count,), 1.5))

    def forward(self, embeddings: Embeddings, batch: Batch) -> Tensor:
        assert batch.tracks is not None and embeddings.tracks is not None
        horizon_count, class_nodes = len(self.trained_steps), embeddings.nodes.index_select(1, self.class_nodes)
        own_class = encode_classes(batch.tracks, len(self.class_nodes)).to(class_nodes.dtype)
        hidden = embeddings.tracks + self.node_to_track(torch.einsum("bltc,bctd->bltd", own_class, class_nodes))
        change, in_view_logit, components = self.mlp(hidden).float().split(self.output_sizes, -1)
        components = components.unflatten(-1, (COMPONENT_COUNT, -1))
        log_weights = components[..., :1].log_softmax(-2)[..., None].expand(*components.shape[:-1], horizon_count, 1)
        means, deviations = components[..., 1:].unflatten(-1, (2, horizon_count, 2)).unbind(-3)
        mixture = torch.cat([log_weights, means * self.unit, (F.softplus(deviations) + 0.02) * self.unit], -1)
        change = change.unflatten(-1, (horizon_count, 4)) * self.unit * self.is_future
        return torch.cat([change, in_view_logit[..., None], mixture.transpose(-3, -2).flatten(-2)], -1)

    def compute_validation_loss(self, output: Tensor, target: Target, batch: Batch) -> Tensor:
        true_change, weight = split_motion_target(target)
        error = (output[..., :4] - true_change) / self.unit
        distance = (error[..., :2].square().sum(-1) + 1e-4).sqrt() + 0.25 * error[..., 2:].abs().sum(-1)
        return self.loss_weight * (distance * weight).mean(-1).sum()

    def compute_loss(self, output: Tensor, target: Target, batch: Batch) -> Tensor:
        predicted, (true_change, weight) = _MotionOutput.unpack(output), split_motion_target(target)
        displacement = true_change[..., :2]
        direction_loss = _compute_direction_loss(predicted.change[..., :2] / self.unit, displacement / self.unit)
        z = (displacement[..., None, :] - predicted.means) / predicted.deviations
        log_densities = predicted.log_weights - (z.square() / 2 + predicted.deviations.log()).sum(-1)
        in_view_loss = F.binary_cross_entropy_with_logits(
            predicted.in_view_logit, target.values[..., 4], reduction="none"
        )
        losses = (
            0.25 * direction_loss - 0.3 * log_densities.logsumexp(-1)
        ) * weight + 0.2 * in_view_loss * target.weight
        return self.compute_validation_loss(output, target, batch) + self.loss_weight * losses.mean(-1).sum()

    def calibrate(self, output: Tensor, target: Target) -> None:
        """Split conformal prediction: scale the spread so that the region holds 90% of the validation positions."""
        self.radius_scale[:] = self._fit_radius_scale(output, target)

    def recalibrate(self, validation: tuple[Tensor, Target], training: tuple[Tensor, Target]) -> None:
        """Take the scale from all operations, because a few validation surgeons may be unusually hard to forecast.

        Errors in training are optimistic. The validation windows, scored before and after the refit, show how much.
        """
        optimism = (self.radius_scale / self._fit_radius_scale(*validation)).clamp(min=1)
        self.radius_scale[:] = optimism * self._fit_radius_scale(*training)

    def _fit_radius_scale(self, output: Tensor, target: Target) -> Tensor:
        """Return [H]. A horizon without targets keeps its scale."""
        predicted, (true_change, weight) = _MotionOutput.unpack(output), split_motion_target(target)
        scale = self.radius_scale.clone()
        ratios = (predicted.change - true_change)[..., :2].norm(dim=-1) / predicted.compute_spread()
        for horizon in range(len(self.trained_steps)):
            scores = ratios[..., horizon][weight[..., horizon] > 0]
            if len(scores):
                scale[horizon] = scores.quantile(min(1, REGION_COVERAGE * (1 + 1 / len(scores)))).clamp(min=1e-6)
        return scale

    def predict(self, output: Tensor, batch: Batch) -> dict[str, Tensor]:
        predicted = _MotionOutput.unpack(output)
        return super().predict(output, batch) | {
            "weights": predicted.log_weights[..., 0, :].exp(),
            "means": predicted.means.transpose(-3, -2),
            "deviations": predicted.deviations.transpose(-3, -2),
            "radius": predicted.compute_spread() * self.radius_scale,
            "in_view": predicted.in_view_logit.sigmoid(),
        }


def _compute_direction_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """Return 1 - cosine between displacements [..., 2] in units of a typical one, for large displacements only.

    The position with the least error says little about the direction of a large displacement.
    """
    cosine = (predicted * F.normalize(target, dim=-1)).sum(-1) / (predicted.square().sum(-1) + 0.01).sqrt()
    return (1 - cosine) * (target.norm(dim=-1) - 0.5).clamp(0, 1)
