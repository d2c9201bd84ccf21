"""A causal hidden Markov filter over the stages of one exclusive kind."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_MIN_PROBABILITY = 1e-4


class StageFilter(nn.Module):
    """b_t ∝ (b_{t-1} A) p_t^g, where p is a recognizer's probability and A the transition matrix per step.

    A recognizer's errors come in runs, so its evidence is tempered by g. The last of the K + 1 states is 'no stage'.
    The output is b^c, normalised, which calibrates the belief and keeps its likeliest stage.

    Args:
        stage_count: K.
    """

    transitions: Tensor
    evidence_exponent: Tensor
    output_exponent: Tensor

    def __init__(self, stage_count: int) -> None:
        super().__init__()
        self.register_buffer("transitions", torch.eye(stage_count + 1))
        self.register_buffer("evidence_exponent", torch.tensor(1.0))
        self.register_buffer("output_exponent", torch.tensor(1.0))

    def forward(self, probability: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Map [B, K, T] to the same shape. The state is the belief [B, K + 1]."""
        beliefs = self.compute_beliefs(probability, state)
        return F.normalize(beliefs**self.output_exponent, 1, 1)[:, :-1], beliefs[..., -1]

    def compute_beliefs(self, probability: Tensor, state: Tensor | None = None) -> Tensor:
        """Return [B, K + 1, T]."""
        probability = torch.cat([probability, 1 - probability.sum(1, True)], 1).clamp(min=_MIN_PROBABILITY)
        belief, beliefs = torch.zeros_like(probability[..., 0]) if state is None else state, []
        # A state of zeros starts an operation, with the first step's probability as the prior.
        belief = torch.where(belief.sum(1, True) > 0, belief, probability[..., 0])
        for evidence in (probability**self.evidence_exponent).unbind(2):
            belief = belief @ self.transitions * evidence
            belief = belief / belief.sum(1, True)
            beliefs.append(belief)
        return torch.stack(beliefs, 2)
