"""Fits the workflow heads. They validate by leaving out one operation at a time, so they use all operations."""

import logging
import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import torch

from surggraph.data.pairing import LabeledRecording
from surggraph.data.recording import Recording, StatedLabels
from surggraph.datasets import Batch, EncodedRecording, State
from surggraph.datasets.snapshots import SnapshotDataset
from surggraph.heads import RemainingTimeHead, StateHead
from surggraph.heads.workflow import ExampleHead
from surggraph.models import Network
from surggraph.models.cascade import WorkflowStage
from surggraph.models.workflow import WorkflowEncoder
from surggraph.settings import TrainingConfig
from surggraph.training.calibration import collect_outputs
from surggraph.training.checkpoints import EpochMetrics
from surggraph.training.filter_fitting import fit_stage_filter
from surggraph.training.fitting import Trainer

log = logging.getLogger(__name__)

_CHUNK_SIZE = 512
_MAX_CALIBRATION_SAMPLES = 4096


def fit_workflow_network(
    network: Network,
    recordings: Sequence[LabeledRecording],
    trainer: Trainer,
    config: TrainingConfig,
    synthetic_names: Collection[str] = (),
) -> list[EpochMetrics]:
    """The recordings in `synthetic_names` do not calibrate, because real inputs give other errors."""
    target_builders = {name: head.build_targets for name, head in network.heads.items()}
    dataset = SnapshotDataset(network.task, recordings, target_builders, network.update_state)
    if not dataset.operations:
        return []
    network.initialize(dataset)
    encoder = network.encoder
    assert isinstance(encoder, WorkflowEncoder)
    if example_heads := [head for head in network.heads.values() if isinstance(head, ExampleHead)]:
        workflow = encoder.describe_workflow(*encoder.compute_memory(dataset.batch, dataset.state), None)
        for example_head in example_heads:
            example_head.fit_examples(workflow, dataset.batch)
    batches = _select_calibration_batches(dataset, synthetic_names)
    initial_outputs = collect_outputs(network, batches)
    history = trainer.fit(network, dataset, [], config).history
    for name, (output, target) in collect_outputs(network, batches).items():
        head = network.heads[name]
        head.calibrate(output, target)
        if isinstance(head, RemainingTimeHead):
            head.fit_interval(initial_outputs[name][0], output, target, _count_operations(batches, name))
    return history


def _select_calibration_batches(dataset: SnapshotDataset, excluded_names: Collection[str]) -> list[tuple[Batch, State]]:
    is_included = torch.tensor([operation.labels.name not in excluded_names for operation in dataset.operations])
    rows = is_included[dataset.batch.operation_index].nonzero()[:, 0]
    rows = rows[:: 1 + len(rows) // _MAX_CALIBRATION_SAMPLES]
    # Each batch spans all operations, because `collect_outputs` may stop early.
    batch_count = math.ceil(len(rows) / _CHUNK_SIZE)
    return [dataset.select(rows[index::batch_count]) for index in range(batch_count)]


def _count_operations(batches: Sequence[tuple[Batch, State]], head_name: str) -> int:
    """Count the operations that have a target for the head."""
    batch = Batch.concatenate([batch for batch, _ in batches])
    assert batch.operation_index is not None
    return len(batch.operation_index[batch.targets[head_name].weight.flatten(1).any(1)].unique())


@torch.no_grad()
def estimate_labels(
    first_stage: Network,
    stage: WorkflowStage,
    recordings: Sequence[LabeledRecording],
    held_out: Sequence[LabeledRecording],
) -> list[LabeledRecording]:
    """Fit the filters, and return `recordings` with the second stage's inputs. `held_out` is a subset of them."""
    inputs = {recording: EncodedRecording(first_stage.task, recording.inputs) for recording in recordings}
    present = {recording: _recognize(first_stage, inputs[recording]) for recording in recordings}
    for layer, names, rows in zip(stage.filters, stage.filtered_kinds.values(), stage.filter_rows, strict=True):
        samples = [(present[recording][rows], recording.labels) for recording in held_out or recordings]
        fit_stage_filter(layer, first_stage.task, names, [recording.labels for recording in recordings], samples)
    padded = torch.nn.utils.rnn.pad_sequence([x.T for x in present.values()], batch_first=True).transpose(1, 2)
    estimates = []
    for recording, filtered in zip(recordings, stage.filter_states(padded, {})[0], strict=True):
        step_count, batch = len(recording.inputs), Batch()
        if first_stage.task.input_labels:
            states = inputs[recording].states
            batch = Batch.from_arrays([{"states": states.values.T, "state_mask": states.known.T}])
        batch = stage.build_inputs(batch, filtered[None, :, :step_count])
        estimates.append(LabeledRecording(_convert_to_recording(batch, stage, recording.inputs), recording.labels))
    return estimates


def _recognize(network: Network, inputs: EncodedRecording) -> torch.Tensor:
    """Return [event_labels, T]: the probabilities at the shortest horizon."""
    state: State = {}
    chunks, head = [], network.eval().heads[StateHead.name]
    for _, batch in inputs.iterate_chunks():
        embeddings, state = network.embed(batch, state)
        chunks.append(head.predict(head(embeddings, batch), batch)[head.name][0, :, :, 0])
    return torch.cat(chunks, 1)


def _convert_to_recording(batch: Batch, stage: WorkflowStage, original: Recording) -> Recording:
    assert batch.states is not None and batch.state_mask is not None
    values = np.where(batch.state_mask[0].T, batch.states[0].T, np.float32("nan"))
    values[~original.observed_mask] = np.nan
    stated = StatedLabels(stage.network.task.input_labels, values)
    return replace(original, stated=stated, boxes=None, box_classes=(), features=None)
