"""The `device` option of everything that computes. torch is imported only to look for an accelerator."""

import os
import re
from typing import TYPE_CHECKING

from surggraph.errors import InputError

if TYPE_CHECKING:
    import torch

type DeviceLike = str | torch.device | None

DEVICE_HELP = "cpu, cuda, cuda:N or mps (default: auto, which is cuda if there is a GPU, and cpu otherwise)"


def parse_device(device: DeviceLike) -> str:
    """Return the device's name in lower case, or raise `InputError` if it is unknown. None means 'auto'."""
    name = "auto" if device is None else str(device).strip().lower()
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,4})?|mps(:0)?", name):
        raise InputError(f"device={str(device)!r} is unknown. Choose auto, cpu, cuda, cuda:N or mps.")
    return name


def resolve_device(device: DeviceLike = "auto") -> str:
    """Return 'cpu', 'cuda:N' or 'mps', or raise `InputError` if `device` is unknown or absent.

    Under torchrun, 'auto' and 'cuda' give each process of a machine its own GPU.
    """
    name = parse_device(device)
    if name == "cpu":
        return name

    import torch

    if name.startswith("mps"):
        if not torch.backends.mps.is_available():
            raise InputError("device='mps' is not available: it needs a Mac with a Metal GPU. Choose device 'cpu'.")
        return "mps"
    if not torch.cuda.is_available():
        if name == "auto":
            return "cpu"
        cause = "finds no GPU (check nvidia-smi and CUDA_VISIBLE_DEVICES)"
        if not torch.backends.cuda.is_built():
            cause = "was built without CUDA"
        raise InputError(f"device={name!r} is not available: torch {torch.__version__} {cause}. Choose device 'cpu'.")
    gpu_count = torch.cuda.device_count()
    index = int(name.partition(":")[2] or int(os.environ.get("LOCAL_RANK", 0)) % gpu_count)
    if index >= gpu_count:
        raise InputError(f"device={name!r} is not available: the last GPU here is cuda:{gpu_count - 1}.")
    return f"cuda:{index}"
