"""Forecasts during an operation, one step at a time, at constant cost."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from surggraph.data.arrays import Array
from surggraph.data.forecast import Alert, Forecast
from surggraph.data.recording import Recording
from surggraph.datasets import Batch, EncodedRecording
from surggraph.datasets.encoding import CHUNK_SIZE
from surggraph.datasets.track_slots import PREFERRED_SLOT_COUNT, TrackSlotAllocator
from surggraph.errors import InputError
from surggraph.inference.chunked_inference import convert_to_arrays
from surggraph.inference.export import CompiledStep
from surggraph.inference.forecaster import Forecaster
from surggraph.inference.step_inputs import Box, StepReader
from surggraph.vision.decoding import Frame

MAX_GAP_S = 3600


class Stream:
    """One operation in progress. Its forecasts equal those of `Predictor.predict` on the same inputs."""

    def __init__(self, forecaster: Forecaster, name: str, compiled_step: CompiledStep | None) -> None:
        self.forecaster, self.name, self.rate_hz = forecaster, name, forecaster.task.rate_hz
        self._compiled_step, self._reader = compiled_step, StepReader(forecaster, name)
        self.reset()

    def reset(self) -> None:
        """Clear all memory, for the next operation."""
        self._reader.reset()
        self._state: Mapping[str, Array | torch.Tensor] = {}
        self._allocator, self._monitors = TrackSlotAllocator(), self.forecaster.create_monitors()
        self._step_count = 0
        self._last_step_s = self._last_input_s = -math.inf

    def step(
        self,
        time_s: float,
        *,
        scores: Mapping[str, float] | None = None,
        boxes: Sequence[Box | tuple[Any, ...]] | None = None,
        features: ArrayLike | None = None,
        frame: Array | Frame | None = None,
    ) -> Forecast | None:
        """Return the forecast at `time_s`. Steps that were skipped count as unknown.

        Args:
            time_s: seconds since the start of the operation.
            scores: from 0 to 1, by label. Leave out what is unknown.
            boxes: all detections in the frame.
            features: the frame's features [size].
            frame: an RGB image [height, width, 3] of uint8.

        Returns:
            None if the input is late or comes before the next step is due, so a 25 fps source can feed a 1 Hz run.
        """
        if not math.isfinite(time_s) or (self._step_count and time_s - self._last_step_s > MAX_GAP_S):
            raise InputError(
                f"{self.name}: {time_s} s does not follow {self._last_step_s:g} s. For a new operation, call reset()."
            )
        elapsed_steps = self._count_elapsed_steps(time_s)
        if elapsed_steps < 1:
            self._last_input_s = max(self._last_input_s, time_s)
            return None
        recording = self._reader.read(time_s, scores, boxes, features, frame)
        gap_warnings = self._skip_steps(elapsed_steps - 1)
        self._last_step_s = self._last_step_s + elapsed_steps / self.rate_hz if self._step_count else time_s
        self._last_input_s = time_s
        forecast = self._advance(recording)
        self._reader.update_latch(recording)
        return replace(forecast, warnings=(*gap_warnings, *(forecast.warnings or ()))) if gap_warnings else forecast

    def _count_elapsed_steps(self, time_s: float) -> int:
        if not self._step_count:
            return 1
        if time_s <= self._last_input_s:
            return 0
        # An input may be early by its jitter, but not by so much that the next input would be closer to the step.
        tolerance_s = min(0.3 / self.rate_hz, (time_s - self._last_input_s) / 2)
        return math.floor((time_s - self._last_step_s + tolerance_s) * self.rate_hz)

    def _skip_steps(self, step_count: int) -> list[Alert]:
        """Advance over steps without input, and return their warnings."""
        chunk_size = 1 if self._compiled_step else CHUNK_SIZE
        warnings: list[Alert] = []
        for start in range(0, step_count, chunk_size):
            times_s = self._last_step_s + (1 + np.arange(start, min(start + chunk_size, step_count))) / self.rate_hz
            warnings += self._advance(self._reader.create_recording(times_s)).warnings or ()
        return warnings

    def _advance(self, recording: Recording) -> Forecast:
        network = self.forecaster.network
        inputs = EncodedRecording(network.task, recording, self._allocator, self._step_count)
        if self._compiled_step and inputs.slot_count <= PREFERRED_SLOT_COUNT:
            inputs.slot_count = PREFERRED_SLOT_COUNT
            predictions, self._state = self._compiled_step(inputs.get_window(0, 1), self._state)
        else:
            state = {name: torch.as_tensor(tensor) for name, tensor in self._state.items()}
            with torch.inference_mode():
                batch = Batch.from_arrays([inputs.get_window(0, len(recording))], network.device)
                tensors, self._state = network.predict(batch, state)
            predictions = convert_to_arrays(tensors)
        self._step_count += len(recording)
        return self.forecaster.build_forecast(inputs, [(0, predictions)], self._monitors)
