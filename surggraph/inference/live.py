"""Follows a live source of frames or JSON lines, and converts each forecast to JSON."""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from surggraph.data.arrays import Array
from surggraph.data.forecast import Forecast, StepValues
from surggraph.errors import InputError
from surggraph.inference.live_lines import iterate_lines, parse_line
from surggraph.inference.live_video import iterate_latest_frames, read_first_frame
from surggraph.inference.predictor import Predictor

log = logging.getLogger(__name__)

VIDEO_TIMEOUT_S = 10.0
LINE_TIMEOUT_S = 60.0
RECONNECTS = 2
_MAX_UNCOMPILED_RATE_HZ = 10
"""Up to this rate, torch keeps up with JSON lines, and the first forecast need not wait for the ONNX conversion."""


def follow_source(
    predictor: Predictor,
    address: str,
    container_format: str | None = None,
    *,
    timeout_s: float = VIDEO_TIMEOUT_S,
    reconnects: int = RECONNECTS,
) -> Iterator[dict[str, Any]]:
    """Yield a JSON-ready forecast for each step of a video. Steps that it falls behind on are counted in `skipped`.

    `delay_s` runs from the frame's arrival to its forecast. A forecast is `stale` if that exceeds two steps.
    """
    _check_timeout(timeout_s)
    is_file = Path(address).is_file()
    if container_format is None and ":" not in address and not Path(address).exists():
        raise InputError(f"{address}: no such file. Give a video, a stream's address, or a device with --format.")
    # The first frame loads the models, which must not count as delay.
    first_frame = read_first_frame(address) if is_file else np.zeros((480, 854, 3), np.uint8)
    if predictor.extractor is None:
        raise InputError("this forecaster does not read video. Give - as the source, and JSON lines on standard input.")
    stream, rate_hz, last_step = predictor.stream(), predictor.task.rate_hz, -1
    stream.step(0, frame=first_frame)
    stream.reset()
    with closing(iterate_latest_frames(address, container_format, rate_hz, timeout_s, reconnects)) as frames:
        for step, time_s, frame, arrival_s in frames:
            forecast = stream.step(step / rate_hz, frame=frame)
            assert forecast is not None
            delay_s = time.monotonic() - arrival_s
            timing = {"time_s": round(time_s, 3), "delay_s": round(delay_s, 3), "stale": delay_s > 2 / rate_hz}
            yield timing | {"skipped": step - last_step - 1} | convert_to_json(forecast)
            last_step = step


def follow_lines(
    predictor: Predictor, file_descriptor: int, *, timeout_s: float = LINE_TIMEOUT_S
) -> Iterator[dict[str, Any]]:
    """Yield a JSON-ready forecast for each line that starts a step. An invalid line is logged and skipped."""
    _check_timeout(timeout_s)
    name = "standard input"
    rate_hz = predictor.task.rate_hz
    stream = predictor.stream(name, compiled=rate_hz > _MAX_UNCOMPILED_RATE_HZ)
    last_time_s, invalid_count, unused_count = math.nan, 0, 0
    for line_number, line in enumerate(iterate_lines(file_descriptor, name, timeout_s), 1):
        if line.isspace():
            continue
        try:
            time_s, inputs = parse_line(line)
            if time_s <= last_time_s:
                raise InputError(f"time_s={time_s:g} does not follow the last step, at {last_time_s:g} s.")
            forecast = stream.step(time_s, **inputs)
        except InputError as error:
            log.warning("%s:%d: skipped: %s", name, line_number, str(error).removeprefix(f"{name}: "))
            invalid_count += 1
            continue
        if forecast is None:
            unused_count += 1
            continue
        skipped_count = 0 if math.isnan(last_time_s) else max(0, round((time_s - last_time_s) * rate_hz) - 1)
        yield {"time_s": time_s, "skipped": skipped_count} | convert_to_json(forecast)
        last_time_s = time_s
    if unused_count:
        log.info("%s: %d lines lay between two steps at %g Hz, and were not used.", name, unused_count, rate_hz)
    if invalid_count and math.isnan(last_time_s):
        raise InputError(f"{name}: none of its {invalid_count} lines is valid.")


def _check_timeout(timeout_s: float) -> None:
    if not timeout_s > 0:
        raise InputError(f"the timeout must be above 0 seconds, not {timeout_s:g}.")


def convert_to_json(forecast: Forecast) -> dict[str, Any]:
    """Convert the forecast of one step. Unknown values become None."""

    def key_by_horizon(horizons_s: Array, rows: Sequence[Any]) -> dict[str, Any]:
        return {f"{horizon_s:g}": row for horizon_s, row in zip(horizons_s, rows, strict=True)}

    def key_by_name(names: Sequence[str], values: Array) -> dict[str, Any]:
        return dict(zip(names, _convert_to_list(values), strict=True))

    document: dict[str, Any] = {}
    if events := forecast.events:
        rows = [key_by_name(events.names, row) for row in events.probability[0]]
        document["events"] = key_by_horizon(events.horizons_s, rows)
    if motion := forecast.motion:
        tracks = zip(motion.boxes.concept, motion.boxes.track.tolist(), _convert_to_list(motion.xywh), strict=True)
        document["motion"] = [
            {"label": motion.names[concept], "track": track, "boxes": key_by_horizon(motion.horizons_s, boxes)}
            for concept, track, boxes in tracks
        ]
    for name, output in forecast.outputs.items():
        if isinstance(output, StepValues):
            document[name] = key_by_name(output.names, output.values[0])
    if times := forecast.time_to_event:
        rows = [key_by_name(times.names, row) for row in times.seconds[0]]
        document["time_to_event"] = key_by_horizon(times.horizons_s, rows)
    return document | {"warnings": [vars(alert) for alert in forecast.warnings or ()]}


def _convert_to_list(array: Array) -> list[Any]:
    return np.where(np.isfinite(array), array.astype(float).round(4), np.array(None)).tolist()
