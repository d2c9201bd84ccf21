"""The live step as one ONNX model."""

import json
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from surggraph.data.arrays import Array
from surggraph.datasets import Batch
from surggraph.datasets.track_slots import PREFERRED_SLOT_COUNT
from surggraph.errors import InputError
from surggraph.inference.chunked_inference import Predictions
from surggraph.inference.forecaster import Forecaster
from surggraph.inference.step_cache import load_or_convert_step
from surggraph.models import Network
from surggraph.vision.runtime import convert_to_onnx, open_session

log = logging.getLogger(__name__)

FORMAT = 1
_ONNX_NAMES = {
    "states": "states",
    "state_mask": "known",
    "tracks": "lanes",
    "track_features": "patches",
    "frames": "frames",
    "frame_mask": "has_frame",
}
_FRAME_FIELDS = ("frames", "frame_mask")  # In the file, these lack the axis of size 1 before the time.


class _Step(nn.Module):
    """The network with flat tuples of tensors as its input and output."""

    def __init__(self, network: Network, input_fields: list[str], state_names: list[str]) -> None:
        super().__init__()
        self.network, self.input_fields, self.state_names = network, input_fields, state_names

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        inputs = dict(zip(self.input_fields, tensors, strict=False))
        batch = Batch().replace_inputs(
            **{name: x[:, None] if name in _FRAME_FIELDS else x for name, x in inputs.items()}
        )
        state = dict(zip(self.state_names, tensors[len(inputs) :], strict=True))
        predictions, next_state = self.network.predict(batch, state)
        outputs = (tensor for tensors in predictions.values() for tensor in tensors.values())
        return *outputs, *(next_state[name] for name in self.state_names)


def convert_step(forecaster: Forecaster) -> tuple[Any, dict[str, list[str]]]:
    """Return the `onnx.ModelProto`, and the names of each head's outputs."""
    task, network = forecaster.task, forecaster.network
    if network.backbone_blocks:
        raise InputError("a run with a fine-tuned backbone cannot be exported. Train without --finetune.")
    batch = network.create_empty_batch(PREFERRED_SLOT_COUNT)
    with torch.no_grad():
        predictions, state = network.predict(batch, {})
    inputs = {_ONNX_NAMES[name]: x[:, 0] if name in _FRAME_FIELDS else x for name, x in batch.inputs.items()}
    inputs |= {f"state_{name}": torch.zeros(x.shape, device=x.device) for name, x in state.items()}
    output_names = {head: list(tensors) for head, tensors in predictions.items()}
    flat_names = [name for names in output_names.values() for name in names] + [f"next_state_{name}" for name in state]
    try:
        model = convert_to_onnx(_Step(network, list(batch.inputs), list(state)), inputs, flat_names)
    except torch.onnx.OnnxExporterError as error:
        raise InputError(
            f"torch cannot convert the model {forecaster.metadata.model} to ONNX. Use stream()."
        ) from error
    description: dict[str, Any] = {
        "format": FORMAT,
        "run_id": forecaster.run_id,
        "rate_hz": task.rate_hz,
        "states": task.input_labels,
        "classes": task.box_classes,
        "events": task.event_labels,
        "movers": task.motion_classes,
        "event_horizons_s": [],
        "onset_horizons_s": [],
        "motion_horizons_s": [],
        "lane": ["cx", "cy", "w", "h", "score", "class, from 1", "identity, from 1"],
        "state": "Start each state_X at zero, and feed next_state_X back at the next step.",
    }
    for head in network.output_heads.values():
        description |= head.describe()
    model.metadata_props.add(key="surggraph", value=json.dumps(description))
    return model, output_names


def _serialize_step(forecaster: Forecaster) -> bytes:
    log.info("Preparing the live step for this CPU.")
    model, head_outputs = convert_step(forecaster)
    model.metadata_props.add(key="head_outputs", value=json.dumps(head_outputs))
    return model.SerializeToString()


class CompiledStep:
    """The exported step in ONNX Runtime. Its inputs and predictions have no batch axis."""

    def __init__(self, forecaster: Forecaster) -> None:
        self.session = open_session(load_or_convert_step(forecaster, _serialize_step), thread_count=1)
        self.head_outputs = json.loads(self.session.get_modelmeta().custom_metadata_map["head_outputs"])
        self.output_names = [output.name for output in self.session.get_outputs()]
        self.initial_state = {
            tensor.name.removeprefix("state_"): np.zeros(tensor.shape, np.float32)
            for tensor in self.session.get_inputs()
            if tensor.name.startswith("state_")
        }

    def __call__(self, window: Mapping[str, Array], state: Mapping[str, Any]) -> tuple[Predictions, dict[str, Array]]:
        feed = {_ONNX_NAMES[name]: x if name in _FRAME_FIELDS else x[None] for name, x in window.items()}
        feed |= {f"state_{name}": x for name, x in (state or self.initial_state).items()}
        results = dict(zip(self.output_names, self.session.run(self.output_names, feed), strict=True))
        predictions = {head: {name: results[name][0] for name in names} for head, names in self.head_outputs.items()}
        return predictions, {name: results[f"next_state_{name}"] for name in self.initial_state}
