"""Long memory at constant cost, without parameters."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn


class RunningMeans(nn.Module):
    """Exponential moving averages: m_t = a m_{t-1} + (1 - a) x_t, with a = exp(-1 / τ).

    Args:
        scales: the S time constants τ, in steps.
    """

    decay_rates: Tensor

    def __init__(self, scales: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("decay_rates", 1 / torch.tensor(scales, dtype=torch.float32), persistent=False)

    def forward(self, x: Tensor, before: Tensor) -> Tensor:
        """Map [B, N, T] and the means [B, N, S] of the previous step to [B, N, T, S]."""
        if x.shape[-1] == 1:  # the cheaper form for a live step
            return torch.lerp(x[..., None], before[:, :, None], torch.exp(-self.decay_rates))
        return self._compute_at(x, before, torch.arange(x.shape[-1], device=x.device))

    def compute_last(self, x: Tensor, before: Tensor) -> Tensor:
        """Return only the last step's means [B, N, S], in time linear in T."""
        return self._compute_at(x, before, torch.tensor([x.shape[-1] - 1], device=x.device))[:, :, 0]

    def _compute_at(self, x: Tensor, before: Tensor, steps: Tensor) -> Tensor:
        lag = (steps - torch.arange(x.shape[-1], device=x.device)[:, None])[..., None]
        weights = torch.exp(-self.decay_rates * lag.clamp(min=0)) * (1 - torch.exp(-self.decay_rates)) * (lag >= 0)
        with torch.autocast(x.device.type, enabled=False):
            contributions = (x @ weights.flatten(1)).unflatten(-1, weights.shape[1:])
        return torch.addcmul(contributions, before[:, :, None], torch.exp(-self.decay_rates * (steps[:, None] + 1)))


def compute_running_max(x: Tensor) -> Tensor:
    """Along the time axis, 2. ONNX has no cummax, and a live step needs none."""
    return x if x.shape[2] == 1 else x.cummax(2).values


class LabelMemory(NamedTuple):
    """The channels of `StateHistory`'s state. Steps count from 1, and 0 means never."""

    value: Tensor  # [..., 1]: the last known value
    step: Tensor  # [..., 1]
    last_steps: Tensor  # [..., 3]: when it was last on, was last off, and last started
    totals: Tensor  # [..., 2]: the steps on, and the number of starts
    means: Tensor  # [..., S]

    @classmethod
    def unpack(cls, state: Tensor) -> LabelMemory:
        return cls(*state.split([1, 1, 3, 2, state.shape[-1] - 7], -1))


class StateHistory(nn.Module):
    """Summarises each label's whole past in `size` values: running means, times since its changes, and counts.

    An unknown step repeats the last known value, and is flagged.

    Args:
        rate_hz: steps per second.
    """

    SCALES_S = (1.5, 4, 10, 30, 100, 300, 1000)
    size = len(SCALES_S) + 14

    def __init__(self, rate_hz: float = 1.0) -> None:
        super().__init__()
        self.rate_hz = rate_hz
        self.means = RunningMeans([scale_s * rate_hz for scale_s in self.SCALES_S])

    def forward(self, values: Tensor, known: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Map values and their mask [B, N, T] to features [B, N, T, size] and the next state."""
        states = self.compute_states(values, known, state)
        return self.compute_features(states, known), states[:, :, -1].clone()

    def compute_features(self, states: Tensor, known: Tensor) -> Tensor:
        """Map the result of `compute_states` to [..., size], with values of the order of 1."""
        memory = LabelMemory.unpack(states)
        elapsed_s = memory.step / self.rate_hz
        age_s, has_occurred = (memory.step - memory.last_steps) / self.rate_hz, memory.last_steps > 0
        last_duration_s = (memory.last_steps[..., :1] - memory.last_steps[..., 2:]) / self.rate_hz
        features = [
            memory.value,
            known[..., None].to(states.dtype),
            torch.log(1 + elapsed_s) / 2 - 3,
            elapsed_s / (3600 + elapsed_s) * 3 - 1,
            torch.where(has_occurred, 1.5 - torch.log(1 + age_s) / 6, 0),
            torch.where(has_occurred, 8 / (8 + age_s), 0),
            torch.log1p(memory.totals[..., :1] / self.rate_hz) / 3,
            torch.log1p(memory.totals[..., 1:]),
            has_occurred[..., :1].to(states.dtype),
            torch.log1p(last_duration_s) / 2,
            2 * torch.sqrt(memory.means + 1e-4),
        ]
        return torch.cat(features, -1)

    def compute_states(self, values: Tensor, known: Tensor, state: Tensor | None = None) -> Tensor:
        """Return the `LabelMemory` channels after each step: [B, N, T, channels]."""
        memory, filled, flags, steps = self._prepare(values, known, state)
        last_steps = torch.maximum(memory.last_steps[:, :, None], compute_running_max(flags * steps))
        totals = memory.totals[:, :, None] + flags[..., ::2].cumsum(2)
        return torch.cat([filled[..., None], steps, last_steps, totals, self.means(filled, memory.means)], -1)

    def update_state(self, values: Tensor, known: Tensor, state: Tensor | None = None) -> Tensor:
        """Return only the state after the last step, which is much cheaper than `forward`."""
        memory, filled, flags, steps = self._prepare(values, known, state)
        last_steps = torch.maximum(memory.last_steps, (flags * steps).amax(2))
        totals = memory.totals + flags[..., ::2].sum(2)
        means = self.means.compute_last(filled, memory.means)
        return torch.cat([filled[..., -1:], steps[:, :, -1], last_steps, totals, means], -1)

    def _prepare(
        self, values: Tensor, known: Tensor, state: Tensor | None
    ) -> tuple[LabelMemory, Tensor, Tensor, Tensor]:
        """Return the memory, the forward-filled values, the flags (on, off, start) and the step numbers."""
        if state is None:
            state = values.new_zeros(*values.shape[:2], 7 + len(self.SCALES_S))
        memory = LabelMemory.unpack(state)
        offsets = torch.arange(1, values.shape[2] + 1, device=values.device)
        filled = torch.cat([memory.value, values], 2).gather(2, compute_running_max(offsets * known))
        is_on = filled > 0.5
        is_start = is_on & (torch.cat([memory.value, filled[..., :-1]], 2) <= 0.5)
        flags = torch.stack([is_on, ~is_on, is_start], -1).to(values.dtype)
        return memory, filled, flags, (memory.step + offsets)[..., None]
