"""AdamW, and Muon for weight matrices."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from surggraph.models import Network
from surggraph.settings import TrainingConfig

_MIN_MUON_SIZE = 16  # A matrix with a shorter side is left to AdamW.
_MAX_BACKBONE_LEARNING_RATE = 5e-5


def build_optimizers(network: Network, config: TrainingConfig, dtype: torch.dtype) -> list[torch.optim.Optimizer]:
    """Each parameter group has its peak learning rate as `initial_lr`. `dtype` is that of Muon's iteration."""
    pretrained, matrices, others = [], [], []
    for name, parameter in network.named_parameters():
        is_matrix = name.endswith(("weight", "roles")) and parameter.ndim > 1
        if ".pretrained." in name:
            pretrained.append(parameter)
        elif config.muon and is_matrix and min(parameter.shape[-2:]) >= _MIN_MUON_SIZE:
            matrices.append(parameter)
        else:
            others.append(parameter)
    groups = [
        {"params": others, "initial_lr": config.learning_rate},
        {"params": pretrained, "initial_lr": min(config.learning_rate, _MAX_BACKBONE_LEARNING_RATE)},
    ]
    adamw = torch.optim.AdamW([group for group in groups if group["params"]], betas=(0.9, 0.98), fused=True)
    return [adamw, Muon(matrices, {"initial_lr": config.learning_rate, "dtype": dtype})] if matrices else [adamw]


class Muon(torch.optim.Optimizer):
    """Momentum with its singular values made about equal (Jordan et al., 2024), scaled to AdamW's update size.

    `torch.optim.Muon` computes the same, but always in bfloat16, which is many times slower on processors that lack it.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            # Matrices of one shape are orthogonalised together, because small products cost mostly their call.
            by_shape: dict[torch.Size, list[Tensor]] = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    by_shape[weight.shape[-2:]].append(weight)
            for shape, weights in by_shape.items():
                directions = [self._update_momentum(weight).reshape(-1, *shape) for weight in weights]
                updates = (
                    _orthogonalize(torch.cat(directions).to(group["dtype"])).float().split([len(x) for x in directions])
                )
                for weight, update in zip(weights, updates, strict=True):
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
                    weight.sub_(update.view_as(weight), alpha=group["lr"] * 0.2 * max(shape) ** 0.5)

    def _update_momentum(self, weight: Tensor) -> Tensor:
        """Return the Nesterov direction."""
        assert weight.grad is not None
        state = self.state[weight]
        if not state:
            state["momentum"] = torch.zeros_like(weight)
        return weight.grad.lerp(state["momentum"].lerp_(weight.grad, 0.05), 0.95)


def _orthogonalize(matrices: Tensor) -> Tensor:
    """Keep the singular vectors of [B, rows, columns], and move the singular values towards 1 (Newton-Schulz)."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalize(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x
