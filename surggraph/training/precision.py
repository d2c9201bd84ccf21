"""Training in bfloat16, with the weights kept in float32."""

import torch
from torch import Tensor, nn

from surggraph.vision.backbone import TrainableBlocks


class Bfloat16Wrapper(nn.Module):
    """Autocast alone returns to float32 wherever a parameter is added, so this also casts the parameters."""

    def __init__(self, module: nn.Module, device: torch.device) -> None:
        super().__init__()
        self.module, self.device_type = module, device.type
        # Blocks that recompute their activations in the backward pass would see the float32 parameters there.
        excluded_modules = (child for child in module.modules() if isinstance(child, nn.LayerNorm | TrainableBlocks))
        excluded = {parameter for child in excluded_modules for parameter in child.parameters()}
        self.cast_parameters = {name: p for name, p in module.named_parameters() if p not in excluded}

    def forward(self, *arguments: object) -> Tensor:
        parameters = {name: parameter.bfloat16() for name, parameter in self.cast_parameters.items()}
        with torch.autocast(self.device_type, torch.bfloat16):
            return torch.func.functional_call(self.module, parameters, arguments, tie_weights=False)


def supports_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
