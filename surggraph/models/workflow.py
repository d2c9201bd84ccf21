"""The encoder of the workflow heads. Its output is a function of the labels' history at one step."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surggraph.data.segments import Segments
from surggraph.datasets import Batch, SequenceDataset, State, Task
from surggraph.heads import Embeddings, NextStepHead, RemainingTimeHead, TimeToEventHead
from surggraph.heads.base import LabelAxes
from surggraph.heads.workflow import WorkflowState, select_key_labels
from surggraph.models.base import Encoder
from surggraph.nn import StateHistory
from surggraph.nn.state_history import LabelMemory
from surggraph.nn.utils import register_index_buffer, scatter_to_nodes
from surggraph.nn.workflow_prior import STAGE_FEATURE_COUNT, SUMMARY_SIZE, WorkflowPrior
from surggraph.settings import WorkflowConfig

_WIDTH, _CONTEXT_WIDTH, _CONTEXT_INPUTS_PER_NODE = 32, 64, 8
_DROPOUT = 0.2
# Exact durations identify an operation, so noise on them keeps the network from memorising it.
_HISTORY_NOISE = (0, 0, 0.1, 0.1, *[0.3] * 3, *[0.2] * 3, 0.6, 0.6, 0, 0.6, *[0.3] * len(StateHistory.SCALES_S))
_STAGE_NOISE = (0, 0, 0, 0, 0, 0.05, 0.2, 0.3, 0.6)
_SUMMARY_NOISE = 0.2


class WorkflowEncoder(Encoder):
    """Describes each label by its history and its position in the workflow, and mixes in a summary of all labels."""

    config_class = WorkflowConfig
    head_classes = (NextStepHead, RemainingTimeHead, TimeToEventHead)
    is_exportable = True
    chunk_size = 256

    input_nodes: Tensor
    key_nodes: Tensor
    stage_nodes: Tensor
    noise: Tensor

    @classmethod
    def get_training_defaults(cls, task: Task) -> Mapping[str, Any]:
        batch_size = min(max(6000 // len(task.nodes), 16), 128)
        schedule = {"updates": 400, "max_epochs": 12, "batch": batch_size}
        return schedule | {"muon": True, "learning_rate": 0.01, "weight_decay": 0.3, "threads": 1}

    def __init__(self, task: Task, config: WorkflowConfig) -> None:
        super().__init__(task, config)
        node_count, summary_size = len(task.nodes), SUMMARY_SIZE * len(task.stages) + 2
        self.history = StateHistory(task.rate_hz)
        self.priors = nn.ModuleList(
            WorkflowPrior(task.model_graph, names, task.input_labels, task.rate_hz) for names in task.stages.values()
        )
        input_index = {name: index for index, name in enumerate(task.input_labels)}
        stages = [name for names in task.stages.values() for name in names]
        register_index_buffer(self, "input_nodes", task.get_node_indices(task.input_labels))
        register_index_buffer(self, "stage_nodes", task.get_node_indices(stages))
        register_index_buffer(self, "key_nodes", [input_index[name] for name in select_key_labels(task)])
        self.register_buffer("noise", torch.tensor(_HISTORY_NOISE + _STAGE_NOISE), persistent=False)
        self.project = nn.Linear(StateHistory.size + STAGE_FEATURE_COUNT, _WIDTH)
        self.gain = nn.Parameter(torch.zeros(node_count, _WIDTH))
        self.embedding = nn.Parameter(0.1 * torch.randn(node_count, _WIDTH))
        self.compress = nn.Linear(_WIDTH, _CONTEXT_INPUTS_PER_NODE)
        self.from_nodes = nn.Linear(node_count * _CONTEXT_INPUTS_PER_NODE, _CONTEXT_WIDTH)
        self.from_summary = nn.Linear(summary_size, _CONTEXT_WIDTH)
        self.refine = nn.Linear(_CONTEXT_WIDTH, _CONTEXT_WIDTH)
        self.to_nodes = nn.Linear(_CONTEXT_WIDTH + summary_size, 2 * _WIDTH)
        self.context_gain = nn.Parameter(0.5 * torch.randn(node_count, _WIDTH))
        self.mix = nn.Linear(_WIDTH, _WIDTH)

    def initialize(self, dataset: SequenceDataset, normalizer: nn.Module) -> None:
        for prior, names in zip(self.priors, self.task.stages.values(), strict=True):
            assert isinstance(prior, WorkflowPrior)
            prior.fit([Segments.from_recording(operation.labels, names) for operation in dataset.operations])

    def update_state(self, batch: Batch, state: State) -> State:
        assert batch.states is not None and batch.state_mask is not None
        return {"history": self.history.update_state(batch.states, batch.state_mask, state.get("history"))}

    def compute_memory(self, batch: Batch, state: State) -> tuple[Tensor, Tensor]:
        """Return the history [B × T, input_labels, channels], and the mask [B × T, input_labels] of the inputs."""
        assert batch.states is not None and batch.state_mask is not None
        memory = self.history.compute_states(batch.states, batch.state_mask, state.get("history"))
        return memory.transpose(1, 2).flatten(0, 1), batch.state_mask.transpose(1, 2).flatten(0, 1)

    def describe_workflow(self, memory: Tensor, mask: Tensor, operation_index: Tensor | None) -> WorkflowState:
        priors = [prior for prior in self.priors if isinstance(prior, WorkflowPrior)]
        kinds = [prior(memory, operation_index) for prior in priors]
        evidence = [mask[:, p.node_indices].float() + k.progress.is_done for p, k in zip(priors, kinds, strict=True)]
        is_observed = torch.stack([x.amax(1) for x in evidence], 1) > 0
        weights = F.normalize(is_observed + 1e-6, 1, 1)
        remaining_s = (torch.cat([kind.remaining_s for kind in kinds], 1).log() * weights).sum(1, True).exp()
        length_s = torch.stack([prior.length_s for prior in priors]).mean()
        step_count, start_count = LabelMemory.unpack(memory.index_select(1, self.key_nodes)).totals.unbind(-1)
        total_s = step_count / self.task.rate_hz
        keys = [
            (total_s > 0).float(),
            torch.log(1 + total_s / (0.006 * length_s)) / 2,
            *(kind.progress.latest for kind in kinds),
            *(kind.summary for kind in kinds),
            torch.log(remaining_s / length_s + 0.006),
        ]
        return WorkflowState(kinds, is_observed, torch.cat(keys, 1), start_count, remaining_s, length_s)

    def forward(self, batch: Batch, state: State) -> tuple[Embeddings, State]:
        memory, mask = self.compute_memory(batch, state)
        node_count = len(self.embedding)
        features = self.history.compute_features(memory, mask)
        summaries = [features[:, 0, 2:4]]  # the elapsed time
        stage_features, workflow = features.new_zeros(len(memory), node_count, STAGE_FEATURE_COUNT), None
        if self.priors:
            workflow = self.describe_workflow(memory, mask, batch.operation_index)
            summaries += [kind.summary for kind in workflow.kinds]
            rows = torch.cat([kind.stage_features for kind in workflow.kinds], 1)
            stage_features = stage_features.index_copy(1, self.stage_nodes, rows)
        features = torch.cat([scatter_to_nodes(features, self.input_nodes, node_count), stage_features], -1)
        nodes = self._embed_nodes(features, torch.cat(summaries, 1))
        shape = (batch.batch_size, batch.num_steps)
        next_state = {"history": memory.unflatten(0, shape)[:, -1].clone()}
        return Embeddings(nodes.unflatten(0, shape).transpose(1, 2), context=workflow), next_state

    def _embed_nodes(self, features: Tensor, summary: Tensor) -> Tensor:
        """Map [M, N, features] and [M, summary] to [M, N, width]."""
        if self.training:
            features = features + self.noise * torch.randn_like(features)
            summary = summary + _SUMMARY_NOISE * torch.randn_like(summary)
        x = F.silu(torch.addcmul(self.embedding, self.project(features), 1 + self.gain))
        compressed = F.dropout1d(self.compress(x), _DROPOUT, self.training).flatten(1)
        context = F.dropout(F.silu(self.from_nodes(compressed) + self.from_summary(summary)), _DROPOUT, self.training)
        context = context + F.silu(self.refine(context))
        shift, scale = self.to_nodes(torch.cat([context, summary], 1))[:, None].chunk(2, -1)
        return F.silu(torch.addcmul(self.mix(x) + shift, scale, self.context_gain))

    def get_label_axes(self) -> LabelAxes:
        nodes = self.task.nodes
        return dict.fromkeys(("gain", "embedding", "context_gain"), (0, nodes)) | {"from_nodes.weight": (1, nodes)}
