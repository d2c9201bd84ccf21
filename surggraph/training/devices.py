"""Processes, devices and threads for training."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning_fabric.strategies import DDPStrategy

from surggraph.devices import resolve_device
from surggraph.errors import InputError
from surggraph.training.options import TrainOptions


def launch_fabric(options: TrainOptions) -> Fabric:
    """Start `options.devices` GPUs or CPU processes on each machine that torchrun has started."""
    device, machine_count = torch.device(resolve_device(options.device)), int(os.environ.get("GROUP_WORLD_SIZE", 1))
    has_gpu = device.type == "cuda"
    # Each process of a distributed run must list the same GPUs, so only an explicit index moves the first.
    first_index = device.index if has_gpu and ":" in str(options.device) else 0
    if options.devices < 1 or (has_gpu and first_index + options.devices > torch.cuda.device_count()):
        raise InputError(
            f"cannot train on {options.devices} devices. Choose 1 or more, and no more than there are GPUs."
        )
    is_distributed = options.devices * machine_count > 1
    # By default Fabric takes the world size from a SLURM or MPI job, and waits for processes that do not exist.
    is_torchrun = is_distributed and TorchElasticEnvironment.detect()
    ddp = DDPStrategy(find_unused_parameters=True, process_group_backend=None if has_gpu else "gloo")
    fabric = Fabric(
        accelerator=device.type,
        devices=list(range(first_index, first_index + options.devices)) if has_gpu else options.devices,
        num_nodes=machine_count,
        strategy=ddp if is_distributed else "auto",
        plugins=TorchElasticEnvironment() if is_torchrun else LightningEnvironment(),
        callbacks=list(options.callbacks),
        loggers=list(options.loggers),
    )
    if is_distributed:
        fabric.launch()
    return fabric


def create_cpu_fabric() -> Fabric:
    return Fabric(accelerator="cpu", devices=1, plugins=LightningEnvironment())


@contextmanager
def limit_threads(max_count: int | None) -> Iterator[None]:
    thread_count = torch.get_num_threads()
    torch.set_num_threads(min(thread_count, max_count or thread_count))
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


def raise_allocator_thresholds() -> None:
    """Make glibc reuse the memory of activations, instead of returning it to the system after every update.

    Its mmap and trim thresholds rise to the largest block of up to 32 MB that was freed. See `man mallopt`.
    """
    torch.empty(30_000_000, dtype=torch.uint8)
