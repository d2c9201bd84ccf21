"""Attributes a forecast to its inputs, by removing each in turn."""

from itertools import batched

import numpy as np
import pandas as pd
import torch

from surggraph.data.arrays import Array
from surggraph.data.forecast import find_horizon
from surggraph.data.recording import Recording
from surggraph.datasets import Batch, EncodedRecording, State, Task
from surggraph.datasets.encoding import CHUNK_SIZE
from surggraph.errors import InputError, suggest_name
from surggraph.inference.forecaster import Forecaster
from surggraph.models import Network
from surggraph.nn.box_history import CLASS

_FRAMES = "(frames)"
_BATCH_SIZE = 16
_FULL_FORWARD_STEPS = 3 * CHUNK_SIZE  # Before these last steps, only the parameter-free memory advances.


def explain_forecast(
    forecaster: Forecaster, recording: Recording, label: str, time_s: float, horizon_s: float
) -> pd.DataFrame:
    task = forecaster.task
    if "events" not in forecaster.network.heads:
        raise InputError("this run forecasts no events. Leave horizon_s out to explain the next step.")
    if label not in task.event_labels:
        raise InputError(f"this run does not forecast {label!r}.{suggest_name(label, task.event_labels)}")
    horizon = find_horizon(task.convert_to_seconds(task.event_steps), horizon_s, 1 / task.rate_hz)
    inputs = EncodedRecording(task, recording.until(time_s))
    if not len(inputs):
        raise InputError(f"{recording.source_path}: it has no step at or before {time_s:g} s.")
    names = [name for name, values in zip(task.input_labels, inputs.states.values.T, strict=True) if values.any()]
    names += [task.graph.names[concept] for concept in np.unique(inputs.boxes.concept)]
    names = [*dict.fromkeys(names), *[_FRAMES] * bool(task.feature_shape)]
    groups = batched([None, *names], _BATCH_SIZE, strict=False)
    probabilities = np.concatenate([_predict_last_step(forecaster.network, inputs, group) for group in groups])
    baseline, *ablated = probabilities[:, task.event_labels.index(label), horizon]
    columns = {
        "input": names,
        "kind": [task.graph.labels[name].kind if name != _FRAMES else "" for name in names],
        "probability_without": ablated,
        "effect": baseline - np.array(ablated),
    }
    return pd.DataFrame(columns).sort_values("effect", key=np.abs, ascending=False, ignore_index=True)


@torch.inference_mode()
def _predict_last_step(network: Network, inputs: EncodedRecording, removed_names: tuple[str | None, ...]) -> Array:
    """Return [removed_names, event_labels, H]."""
    state: State = {}
    for start, chunk in inputs.iterate_chunks(network.device):
        batch = chunk.map(lambda x: x.repeat_interleave(len(removed_names), 0))
        for index, name in enumerate(removed_names):
            _remove_input(network.task, batch, index, name)
        if start + _FULL_FORWARD_STEPS < len(inputs):
            state = network.update_state(batch, state)
        else:
            predictions, state = network.predict(batch, state)
    return predictions["events"]["events"][:, :, -1].cpu().numpy()


def _remove_input(task: Task, batch: Batch, index: int, name: str | None) -> None:
    if batch.states is not None and name in task.input_labels:
        batch.states[index, task.input_labels.index(name)] = 0
    if batch.tracks is not None and name in task.box_classes:
        batch.tracks[index] *= batch.tracks[index, ..., CLASS, None] != task.box_classes.index(name) + 1
    if batch.frame_mask is not None and name == _FRAMES:
        batch.frame_mask[index] = False
