"""The probability that each stage is the next one of its kind."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from surggraph.data.arrays import MaskedArray
from surggraph.data.recording import Recording
from surggraph.data.segments import NONE, Segments
from surggraph.datasets import Batch, EncodedRecording, Target, Task
from surggraph.heads.base import Embeddings, EmbeddingSpec
from surggraph.heads.workflow import ExampleHead, WorkflowState, get_key_sizes, select_key_labels
from surggraph.nn.example_attention import PARAMETER_GAIN, ExampleAttention
from surggraph.nn.successor_network import SuccessorInputs, SuccessorNetwork
from surggraph.nn.workflow_prior import REASONS, Progress

TERMS = (*REASONS, "examples", "network")
"""The parts that add up to the probability of a next stage."""

_PRIOR_OPERATION_COUNT = 2.0
_MISMATCH_WEIGHT = 0.15  # of a first visit as evidence for a repeat, and the reverse
_INITIAL_LOG_METRIC = (-4.0, -4.0, 0.0, -3.0, -4.0, -3.0, -1.5)
_MAX_EXAMPLE_COUNT = 6000
_MAX_NETWORK_WEIGHT = 0.5
_HALF_WEIGHT_OPERATION_COUNT = 10  # at which the network has half of its maximum weight


class NextStepHead(ExampleHead):
    """Outputs `next` [B, stages, T]: a weighted mean of two estimates.

    One is the posterior mean of a Dirichlet distribution whose prior is the workflow's. Its counts are what came next
    at the same position in the training operations, weighted by their similarity. The other is a `SuccessorNetwork`,
    which also generalises between positions. Its weight grows with the number of operations.
    """

    name = "next"

    network_weights: Tensor

    def __init__(self, task: Task, spec: EmbeddingSpec) -> None:
        super().__init__(task, spec)
        self.kinds = list(task.stages.values())
        self.columns = tuple(name for names in self.kinds for name in names)
        capacity = min(spec.config.example_count, max(8, _MAX_EXAMPLE_COUNT // max(map(len, self.kinds))), 128)
        key_sizes = [*get_key_sizes(task), len(select_key_labels(task))]
        self.attentions = nn.ModuleList(
            # The last bucket is for the steps before the first stage.
            ExampleAttention([*key_sizes, len(names)], _INITIAL_LOG_METRIC, len(names) + 1, capacity, 2)
            for names in self.kinds
        )
        self.log_prior_weight = nn.Parameter(torch.zeros(len(self.kinds)))
        self.networks = nn.ModuleList(SuccessorNetwork(len(names), sum(key_sizes) + len(names)) for names in self.kinds)
        self.register_buffer("network_weights", torch.zeros(len(self.kinds)))

    def build_targets(self, inputs: EncodedRecording, labels: Recording) -> MaskedArray:
        """Return [T, stages], one-hot within each kind."""
        values, known = [], []
        for names in self.kinds:
            segments = Segments.from_recording(labels, names)
            values.append(segments.get_next()[:, None] == np.arange(len(names)))
            is_known = (segments.get_next() != NONE) & labels.states.known.any(1)
            known.append(is_known[:, None].repeat(len(names), 1))
        return MaskedArray(np.hstack(values), np.hstack(known))

    def fit_examples(self, state: WorkflowState, batch: Batch) -> None:
        assert batch.operation_index is not None
        sizes = [len(names) for names in self.kinds]
        all_targets, all_weights = (x[..., 0].split(sizes, 1) for x in batch.targets[self.name])
        for index, (kind, targets, weights) in enumerate(zip(state.kinds, all_targets, all_weights, strict=True)):
            attention, network = self.attentions[index], self.networks[index]
            assert isinstance(attention, ExampleAttention) and isinstance(network, SuccessorNetwork)
            rows, progress = weights[:, 0] > 0, kind.progress
            keys, operations = _build_keys(state, progress), batch.operation_index[rows]
            successors, is_repeat = targets.argmax(1)[rows], (targets * progress.is_done).sum(1)[rows]
            values = torch.stack([successors, is_repeat], 1)
            attention.store(keys[rows], values, _get_buckets(progress)[rows], operations)
            operation_count = len(operations.unique())
            data_fraction = operation_count / (operation_count + _HALF_WEIGHT_OPERATION_COUNT)
            self.network_weights[index] = _MAX_NETWORK_WEIGHT * data_fraction
            if operation_count:
                inputs = SuccessorInputs(*(field[rows] for field in SuccessorInputs.from_forecast(kind, keys)))
                network.fit(inputs, successors, _number_visits(operations, successors))

    def compute_terms(self, state: WorkflowState, index: int, operation_index: Tensor | None) -> Tensor:
        """Return [M, K, TERMS] for the kind `index`.

        Training samples, which have an `operation_index`, lack the last term: the network was fitted to their targets.
        """
        kind = state.kinds[index]
        keys = _build_keys(state, kind.progress)
        prior_weight = _PRIOR_OPERATION_COUNT * torch.exp(PARAMETER_GAIN * self.log_prior_weight[index])
        example_counts = _count_successors(self.attentions[index], keys, kind.progress, operation_index)
        counts = torch.cat([prior_weight * kind.reasons, example_counts[..., None]], -1)
        terms = counts / counts.sum((1, 2), True)
        if operation_index is not None:
            return terms
        probability = self.networks[index](SuccessorInputs.from_forecast(kind, keys)).softmax(1)
        weight = self.network_weights[index]
        return torch.cat([(1 - weight) * terms, weight * probability[..., None]], -1)

    def forward(self, embeddings: Embeddings, batch: Batch) -> Tensor:
        state, probabilities = self.get_state(embeddings), []
        for index in range(len(self.kinds)):
            probability = self.compute_terms(state, index, batch.operation_index).sum(-1)
            probabilities.append(torch.where(state.is_observed[:, index, None], probability, -1))
        return self.restore_axes(torch.cat(probabilities, 1), batch)

    def compute_loss(self, output: Tensor, target: Target, batch: Batch) -> Tensor:
        cross_entropy = -(output.clamp(min=1e-6).log() * target.values * target.weight).sum()
        return cross_entropy + self.compute_penalty(list(self.attentions), self.log_prior_weight, batch)

    def predict(self, output: Tensor, batch: Batch) -> dict[str, Tensor]:
        """A kind of which the inputs have said nothing yet has no forecast."""
        return {self.name: torch.where(output >= 0, output, torch.nan)}

    def describe(self) -> dict[str, Any]:
        return {"next": self.columns}


def _count_successors(attention: nn.Module, keys: Tensor, progress: Progress, operation_index: Tensor | None) -> Tensor:
    """Return [M, K]: the similarity-weighted number of training operations in which each stage came next."""
    neighbors = attention(keys, _get_buckets(progress), operation_index)
    successors, was_repeat = neighbors.values[..., 0].long(), neighbors.values[..., 1]
    is_match = progress.is_done.gather(1, successors) == was_repeat
    weights = neighbors.weights * torch.where(is_match, 1, _MISMATCH_WEIGHT) * neighbors.operation_count
    return torch.zeros_like(progress.latest).scatter_add(1, successors, weights) * (1 - progress.latest)


def _number_visits(operations: Tensor, successors: Tensor) -> Tensor:
    """Return [M]: the index of each sample's run of consecutive samples with the same operation and successor."""
    return torch.stack([operations, successors]).unique_consecutive(return_inverse=True, dim=1)[1]


def _build_keys(state: WorkflowState, progress: Progress) -> Tensor:
    """Add what distinguishes the visits to a repeated stage: the numbers of starts, and the previous stage."""
    return torch.cat([state.keys, torch.log(1 + state.start_count), progress.previous], 1)


def _get_buckets(progress: Progress) -> Tensor:
    """Return [M]: the index of the latest stage or, during an interruption, of the interrupted one."""
    is_interrupted = (progress.latest * progress.is_anytime).sum(1, True) * progress.anchor.sum(1, True) > 0
    position = torch.where(is_interrupted, progress.anchor, progress.latest)
    return torch.where(position.sum(1) > 0, position.argmax(1), position.shape[1])
