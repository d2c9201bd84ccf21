"""What the heads with a binary output for each label share: class weights, the output layer and Platt scaling."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surggraph.data.arrays import Array, MaskedArray
from surggraph.data.recording import Recording
from surggraph.datasets import SequenceDataset, Task
from surggraph.heads.base import Embeddings, EmbeddingSpec, Head, LabelAxes
from surggraph.nn.utils import expand_over_steps, register_index_buffer

_MAX_CALIBRATION_CASES = 100_000


def select_event_labels(task: Task, labels: Recording) -> MaskedArray:
    """Return [T, event_labels]."""
    return labels.states.select_columns(task.graph.get_indices(task.event_labels))


def count_labels(dataset: SequenceDataset) -> tuple[Array, Array]:
    """Return the smoothed prevalence of each event label, and the number of steps at which it is known."""
    states = [select_event_labels(dataset.task, operation.labels) for operation in dataset.operations]
    on_count, known_count = np.sum([s.values.sum(0) for s in states], 0), np.sum([s.known.sum(0) for s in states], 0)
    return (on_count + 0.5) / (known_count + 1), known_count


class LabelHead(Head):
    """Logits [B, event_labels, T, output_size] from one linear layer that all labels share, with a bias per label."""

    node_indices: Tensor
    prevalence: Tensor
    label_weight: Tensor
    platt_parameters: Tensor

    def __init__(self, task: Task, spec: EmbeddingSpec, output_size: int, has_layer: bool = True) -> None:
        super().__init__(task, spec)
        label_count = len(task.event_labels)
        self.linear = nn.Linear(spec.width, output_size) if has_layer else None
        self.bias = nn.Parameter(torch.zeros(label_count, 1, output_size)) if has_layer else None
        register_index_buffer(self, "node_indices", task.get_node_indices(task.event_labels))
        self.register_buffer("prevalence", torch.full((label_count,), 0.1))
        self.register_buffer("label_weight", torch.ones(label_count), persistent=False)
        self.register_buffer("platt_parameters", torch.tensor([[1.0], [0.0]]).repeat(1, output_size))

    @classmethod
    def supports(cls, task: Task) -> bool:
        return bool(task.event_labels)

    def initialize(self, dataset: SequenceDataset) -> None:
        prevalence, known_count = count_labels(dataset)
        # Rare labels count as much in mAP as common ones. Weighting a whole label keeps its probabilities unbiased.
        weight = (np.minimum(prevalence, 1 - prevalence) + 0.003) ** -0.5
        entropy = -(prevalence * np.log(prevalence) + (1 - prevalence) * np.log1p(-prevalence))
        weight *= dataset.target_step_count / (weight * entropy * known_count + 1e-6).sum()
        self.prevalence[:], self.label_weight[:] = torch.from_numpy(prevalence), torch.from_numpy(weight)

    def get_prior_logits(self) -> Tensor:
        return torch.logit(self.prevalence, eps=1e-4)[:, None, None]

    def compute_logits(self, embeddings: Embeddings) -> Tensor:
        assert self.linear is not None and self.bias is not None
        nodes = embeddings.nodes
        if len(self.node_indices) < nodes.shape[1]:
            nodes = nodes.index_select(1, self.node_indices)
        logits = self.linear(nodes) + expand_over_steps(self.bias + self.get_prior_logits(), nodes.shape[2])
        return logits if embeddings.label_logits is None else logits + embeddings.label_logits

    def compute_cross_entropy(self, logits: Tensor, y_true: Tensor, weight: Tensor) -> Tensor:
        weight = weight * self.label_weight[:, None, None]
        return F.binary_cross_entropy_with_logits(logits.float(), y_true, weight, reduction="sum") / logits.shape[-1]

    def fit_calibration(self, logits: Tensor, y_true: Tensor, weight: Tensor) -> None:
        rng = np.random.default_rng(0)
        for column in range(logits.shape[-1]):
            x, y, w = (tensor[..., column].flatten().numpy() for tensor in (logits, y_true, weight))
            rows = np.flatnonzero(w)
            if len(rows) > _MAX_CALIBRATION_CASES:
                rows = rng.choice(rows, _MAX_CALIBRATION_CASES, replace=False)
            self.platt_parameters[:, column] = torch.from_numpy(fit_platt_scaling(x[rows], y[rows], w[rows]))

    def apply_calibration(self, logits: Tensor) -> Tensor:
        return logits * self.platt_parameters[0] + self.platt_parameters[1]

    def get_label_axes(self) -> LabelAxes:
        return dict.fromkeys(("bias", "prevalence"), (0, self.task.event_labels))


def fit_platt_scaling(logits: Array, y_true: Array, weight: Array, l2_penalty: float = 100.0) -> Array:
    """Return the slope and the shift that calibrate `logits`.

    Adjacent steps are far from independent, so a penalty pulls both towards the identity. scikit-learn's sigmoid
    calibration has no such prior.
    """
    from scipy.optimize import minimize  # SciPy takes long to import, and only training needs it.
    from scipy.special import expit

    features, identity = np.stack([logits, np.ones_like(logits)], 1).astype(float), np.array([1.0, 0.0])

    def compute_objective(parameters: Array) -> tuple[float, Array]:
        z, deviation = features @ parameters, parameters - identity
        loss = weight @ (np.logaddexp(0, z) - y_true * z) + l2_penalty / 2 * deviation @ deviation
        return loss, (weight * (expit(z) - y_true)) @ features + l2_penalty * deviation

    return minimize(compute_objective, identity, jac=True, bounds=[(0.1, None), (None, None)], tol=1e-6).x
