"""The second stage of a run: forecasts the workflow from the labels, or from the first stage's estimate of them."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from surggraph.datasets import Batch, State, Task
from surggraph.heads import StateHead
from surggraph.models.network import Network, Predictions
from surggraph.models.workflow import WorkflowEncoder
from surggraph.nn.stage_filter import StageFilter
from surggraph.nn.utils import register_index_buffer
from surggraph.settings import WorkflowConfig


def get_workflow_task(task: Task) -> Task:
    """Return the task of the second stage, whose inputs are states alone."""
    labels = task.input_labels + (() if task.inputs_are_labels else task.event_labels)
    return replace(
        task,
        input_labels=task.graph.sort_labels(labels),
        box_classes=(),
        feature_shape=(),
        box_feature_size=0,
        motion_classes=(),
        motion_steps=(),
    )


def build_workflow_network(task: Task) -> Network:
    head_classes = [head_class for head_class in WorkflowEncoder.head_classes if head_class.supports(task)]
    return Network(task, WorkflowEncoder, WorkflowConfig(), head_classes)


class WorkflowStage(nn.Module):
    """Unless the inputs are the labels, it also filters the present stage of each exclusive kind.

    Args:
        task: that of the first stage.
    """

    input_indices: Tensor
    event_indices: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task, self.network = task, build_workflow_network(get_workflow_task(task))
        exclusive_kinds = {} if task.inputs_are_labels else task.graph.exclusive_kinds
        self.filtered_kinds = {kind: names for kind, names in task.stages.items() if kind in exclusive_kinds}
        self.filters = nn.ModuleList(StageFilter(len(names)) for names in self.filtered_kinds.values())
        self.filter_rows = [[task.event_labels.index(n) for n in names] for names in self.filtered_kinds.values()]
        index = {name: row for row, name in enumerate(self.network.task.input_labels)}
        register_index_buffer(self, "input_indices", [index[name] for name in task.input_labels])
        register_index_buffer(self, "event_indices", [index[name] for name in task.event_labels if name in index])

    def filter_states(self, present: Tensor, state: State) -> tuple[Tensor, State]:
        """Map the probabilities [B, event_labels, T] of the present states to their filtered values."""
        next_state = {}
        for index, (layer, rows) in enumerate(zip(self.filters, self.filter_rows, strict=True)):
            filtered, next_state[f"belief{index}"] = layer(present[:, rows], state.get(f"belief{index}"))
            present = present.index_copy(1, torch.tensor(rows, device=present.device), filtered)
        return present, next_state

    def build_inputs(self, batch: Batch, present: Tensor) -> Batch:
        """Return the estimate of each forecast label, and the input of any other."""
        states = present.new_zeros(len(present), len(self.network.task.input_labels), present.shape[2])
        mask = torch.ones_like(states)
        if batch.states is not None and batch.state_mask is not None:
            states = states.index_copy(1, self.input_indices, batch.states)
            mask = mask.index_copy(1, self.input_indices, batch.state_mask.float()).index_fill(1, self.event_indices, 1)
        return Batch(states=states.index_copy(1, self.event_indices, present), state_mask=mask > 0)

    def forward(self, predictions: Predictions, batch: Batch, state: State) -> tuple[Predictions, State]:
        """Return `predictions` with those of the workflow heads, and this stage's next state."""
        inputs = Batch(states=batch.states, state_mask=batch.state_mask)
        next_state: State = {}
        if not self.task.inputs_are_labels:
            events = predictions[StateHead.name][StateHead.name]
            present, next_state = self.filter_states(events[..., 0], state)
            inputs = self.build_inputs(batch, present)
            if self.task.event_steps[0] == 0:
                events = torch.cat([present[..., None], events[..., 1:]], -1)
                predictions = predictions | {StateHead.name: {StateHead.name: events}}
        own_state = {"history": state["workflow"]} if "workflow" in state else {}
        workflow_predictions, own_state = self.network.predict(inputs, own_state)
        return predictions | workflow_predictions, next_state | {"workflow": own_state["history"]}
