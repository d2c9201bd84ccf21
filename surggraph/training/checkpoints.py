"""The state of a training run between epochs, as a safetensors file."""

import json
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from surggraph.errors import InputError
from surggraph.files import write_atomically

type EpochMetrics = dict[str, float]


@dataclass
class TrainingState:
    modules: nn.ModuleList
    optimizers: list[torch.optim.Optimizer]
    history: list[EpochMetrics]

    def save(self, path: Path) -> None:
        tensors = dict(self.modules.state_dict())
        for index, optimizer in enumerate(self.optimizers):
            for parameter, moments in optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer{index}/{parameter}/{name}": value for name, value in moments.items()}
        tensors = {name: tensor.contiguous().clone() for name, tensor in tensors.items()}
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(save(tensors, {"history": json.dumps(self.history)}))

    def load(self, path: Path) -> None:
        try:
            with safe_open(path, "pt") as file:
                self.history = json.loads(file.metadata()["history"])
            tensors = load_file(path)
        except SafetensorError:
            raise InputError(f"{path}: this checkpoint is damaged. Delete it to train from the start.") from None
        for index, optimizer in enumerate(self.optimizers):
            moments: dict[int, dict[str, Tensor]] = {}
            for key in [key for key in tensors if key.startswith(f"optimizer{index}/")]:
                _, parameter, name = key.split("/")
                moments.setdefault(int(parameter), {})[name] = tensors.pop(key)
            optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
        self.modules.load_state_dict(tensors)
