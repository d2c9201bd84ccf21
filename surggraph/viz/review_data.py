"""Encodes a forecast and its true labels for the review page. Every step is kept. `review/data.js` decodes it."""

import base64
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from surggraph.data.arrays import Array, Boxes
from surggraph.data.forecast import Forecast, Probabilities, TimesToEvent
from surggraph.data.recording import Recording
from surggraph.data.resampling import get_tolerance_s
from surggraph.data.segments import NONE, Segments
from surggraph.viz.plots import select_headline_labels

type Json = dict[str, Any]

_UNKNOWN_BYTE = 255
_UNKNOWN_STAGE = -2
_TIME_TO_EVENT_LEVELS = 250
_BOX_SCALE = 2000


def encode_review_data(forecast: Forecast, truth: Recording | None, inputs: Recording | None) -> Json:
    """Return the page's JSON. Arrays have time as their last axis, and labels are indices into `graph.names`."""
    graph, times_s = forecast.graph, forecast.times_s
    step_s = float(np.diff(times_s).mean()) if len(times_s) > 1 else 1.0
    labels = [
        {"name": name, "kind": label.kind, "members": graph.get_indices(getattr(label, "member_names", ()))}
        for name, label in graph.labels.items()
    ]
    workflows = (_encode_workflow(forecast, kind, truth, inputs) for kind in graph.workflow_kinds)
    return {
        "labels": labels,
        "times": _encode_array(times_s, "float64"),
        "stepS": step_s,
        "events": forecast.events and _encode_events(forecast, forecast.events, truth, step_s),
        "timeToEvent": forecast.time_to_event and _encode_time_to_event(forecast, forecast.time_to_event, truth),
        "workflows": [workflow for workflow in workflows if workflow],
        "remaining": _encode_remaining(forecast, truth),
        "boxes": _encode_boxes(forecast, truth, inputs),
    }


def _encode_array(values: Array, dtype: str) -> Json:
    content = np.ascontiguousarray(values, np.dtype(dtype).newbyteorder("<")).tobytes()
    return {"dtype": dtype, "deflate": base64.b64encode(zlib.compress(content, 3)).decode()}


def _convert_to_percent(probability: Array) -> Array:
    """Round so that a value is above 50 exactly if the probability is above one half, as in the scores."""
    percent = np.round(100 * probability)
    percent[(probability > 0.5) & (percent == 50)] = 51
    return np.nan_to_num(percent, nan=_UNKNOWN_BYTE).astype(np.uint8)


def _find_steps(recording: Recording, times_s: Array) -> Array:
    """Return the step of `recording` that covers each of `times_s`, or -1."""
    times_s = times_s + get_tolerance_s(recording.rate_hz)
    steps = recording.times_s.searchsorted(times_s, "right") - 1
    return np.where(times_s < recording.times_s.max(initial=-np.inf) + 1 / recording.rate_hz, steps, -1)


def _sample(values: Array, steps: Array, fill_value: int) -> Array:
    """Return `values[steps]`, with `fill_value` where a step is -1."""
    return np.concatenate([values, np.full((1, *values.shape[1:]), fill_value, values.dtype)])[steps]


def _encode_states(forecast: Forecast, names: Sequence[str], truth: Recording | None) -> Json:
    """Encode [names, T]: 1 for on, 0 for off, and `_UNKNOWN_BYTE`."""
    if truth is None:
        return _encode_array(np.full((len(names), len(forecast.times_s)), _UNKNOWN_BYTE, np.uint8), "uint8")
    states = truth.states[:, truth.graph.get_indices(names)]
    codes = np.where(states.known, states.on, np.uint8(_UNKNOWN_BYTE))
    return _encode_array(_sample(codes, _find_steps(truth, forecast.times_s), _UNKNOWN_BYTE).T, "uint8")


def _encode_events(forecast: Forecast, events: Probabilities, truth: Recording | None, step_s: float) -> Json:
    horizons = [
        {
            "seconds": round(float(horizon_s), 3),
            "stepCount": round(horizon_s / step_s),
            "percent": _encode_array(_convert_to_percent(events.probability[:, index]).T, "uint8"),
        }
        for index, horizon_s in enumerate(events.horizons_s)
    ]
    return {
        "labels": forecast.graph.get_indices(events.names),
        "headlineColumns": select_headline_labels(forecast.graph, events).tolist(),
        "horizons": horizons,
        "truth": _encode_states(forecast, events.names, truth),
    }


def _encode_time_to_event(forecast: Forecast, output: TimesToEvent, truth: Recording | None) -> Json:
    horizon_s = float(output.horizons_s[-1])
    levels = np.ceil(output.seconds[:, -1] / horizon_s * _TIME_TO_EVENT_LEVELS).clip(0, _TIME_TO_EVENT_LEVELS)
    return {
        "labels": forecast.graph.get_indices(output.names),
        "horizonS": horizon_s,
        "levelCount": _TIME_TO_EVENT_LEVELS,
        "levels": _encode_array(np.nan_to_num(levels, nan=_UNKNOWN_BYTE).T, "uint8"),
        "truth": _encode_states(forecast, output.names, truth),
    }


def _find_stages(recording: Recording | None, names: Sequence[str], times_s: Array) -> tuple[Array, Array]:
    """Return the present and the next stage at `times_s`: indices into `names`, `NONE` or `_UNKNOWN_STAGE`."""
    if recording is None or not set(names) <= set(recording.graph.names):
        return (np.full(len(times_s), _UNKNOWN_STAGE),) * 2
    states = recording.states[:, recording.graph.get_indices(names)]
    segments, is_known = Segments.from_recording(recording, names), states.known.any(1)
    present = np.where(states.on.any(1), segments.get_latest(), np.where(is_known, NONE, _UNKNOWN_STAGE))
    is_next_known = is_known & ((segments.get_next() != NONE) | recording.is_complete)
    following, steps = np.where(is_next_known, segments.get_next(), _UNKNOWN_STAGE), _find_steps(recording, times_s)
    return _sample(present, steps, _UNKNOWN_STAGE), _sample(following, steps, _UNKNOWN_STAGE)


def _find_model_stages(forecast: Forecast, names: Sequence[str], inputs: Recording | None) -> Array:
    """Return [T]: the present stage as the model has it: its own estimate if it makes one, or else its input."""
    events = forecast.events
    if not events or events.horizons_s[0] > 0 or not set(names) <= set(events.names):
        return _find_stages(inputs, names, forecast.times_s)[0]
    probability = np.stack([events.of(name, 0) for name in names], 1)
    return np.where(np.isnan(probability).any(1), _UNKNOWN_STAGE, probability.argmax(1))


def _encode_workflow(forecast: Forecast, kind: str, truth: Recording | None, inputs: Recording | None) -> Json | None:
    names, output = forecast.graph.workflow_kinds[kind], forecast.next
    true_stage, true_next = _find_stages(truth, names, forecast.times_s)
    model_stage = _find_model_stages(forecast, names, inputs)
    probability = np.full((len(names), len(forecast.times_s)), np.nan)
    for row, name in enumerate(names):
        if output and name in output.names:
            probability[row] = output.of(name)
    has_forecast = ~np.isnan(probability).all(0)
    if not (has_forecast.any() or (true_stage >= 0).any() or (model_stage >= 0).any()):
        return None
    likeliest = np.where(has_forecast, np.nan_to_num(probability).argmax(0), _UNKNOWN_STAGE)
    stages = {"trueStage": true_stage, "trueNext": true_next, "modelStage": model_stage, "likeliestNext": likeliest}
    return {
        "kind": kind,
        "labels": forecast.graph.get_indices(names),
        "nextPercent": _encode_array(_convert_to_percent(probability), "uint8") if has_forecast.any() else None,
        **{key: _encode_array(values, "int16") for key, values in stages.items()},
    }


def _encode_remaining(forecast: Forecast, truth: Recording | None) -> Json | None:
    if forecast.remaining is None:
        return None
    data: Json = {"trueEndS": None}
    for key in ("remaining", "lower", "upper"):
        data[f"{key}S"] = _encode_array(forecast.remaining.of(f"{key}_s").round(), "float32")
    if truth is not None and truth.is_complete and (is_labelled := truth.states.known.any(1)).any():
        data["trueEndS"] = float(truth.times_s[is_labelled][-1])
    return data


def _encode_box_table(boxes: Boxes, values: Array, source_steps: Array) -> Json:
    """Encode `values` [rows, width]. Step t of the page shows the rows whose step is `source_steps[t]`."""
    return {
        "start": _encode_array(boxes.step.searchsorted(source_steps, "left"), "int32"),
        "stop": _encode_array(boxes.step.searchsorted(source_steps, "right"), "int32"),
        "label": _encode_array(boxes.concept, "int32"),
        "values": _encode_array(np.round(_BOX_SCALE * np.nan_to_num(values).clip(-16, 16)), "int16"),
        "width": values.shape[1],
    }


def _encode_boxes(forecast: Forecast, truth: Recording | None, inputs: Recording | None) -> Json | None:
    motion, times_s, data = forecast.motion, forecast.times_s, {}
    all_steps = np.arange(len(times_s))
    if inputs is not None and inputs.boxes:
        data["inputs"] = _encode_box_table(inputs.boxes, inputs.boxes.xywh, _find_steps(inputs, times_s))
    elif motion:
        data["inputs"] = _encode_box_table(motion.boxes, motion.boxes.xywh, all_steps)
    if motion:
        radius = np.zeros(len(motion.boxes)) if motion.radius is None else motion.radius[:, -1]
        centers = motion.xywh[..., :2].reshape(len(radius), 2 * len(motion.horizons_s))
        data["paths"] = _encode_box_table(motion.boxes, np.c_[radius, motion.boxes.xywh[:, :2], centers], all_steps)
        if truth is not None and truth.boxes:
            boxes = truth.boxes[np.isin(truth.boxes.concept, motion.boxes.concept)]
            target_steps = _find_steps(truth, times_s + motion.horizons_s[-1])
            data["trueCenters"] = _encode_box_table(boxes, boxes.xywh[:, :2], target_steps)
    return {"scale": _BOX_SCALE, **data} if data else None
