"""The one training loop, on Lightning Fabric."""

import copy
import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import batched
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import torch
from lightning_fabric import Fabric
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel
from torch.utils.data import DataLoader

from surggraph.datasets import Batch, SequenceDataset, State
from surggraph.errors import InputError
from surggraph.models import Network
from surggraph.models.network import LossFunction
from surggraph.settings import TrainingConfig
from surggraph.training.checkpoints import EpochMetrics, TrainingState
from surggraph.training.devices import raise_allocator_thresholds
from surggraph.training.optimizers import build_optimizers
from surggraph.training.precision import Bfloat16Wrapper, supports_bfloat16
from surggraph.training.progress import Progress
from surggraph.training.schedule import Schedule

log = logging.getLogger(__name__)

_MAX_VALIDATION_STEPS = 16_384
_VALIDATION_BATCH_STEPS = 256
_WARM_START_RATE_FACTOR = 0.7

type Batches = Iterable[tuple[Batch, State]]


class FitResult(NamedTuple):
    history: list[EpochMetrics]
    schedule: Schedule
    initial_parameters: dict[str, Tensor]
    """Empty unless a refit will start from them."""


class _Objective(nn.Module):
    """Distributed training synchronises gradients only through `forward`."""

    def __init__(self, network: Network, losses: Mapping[str, LossFunction]) -> None:
        super().__init__()
        self.network, self.losses = network, losses

    def forward(self, batch: Batch, state: State) -> Tensor:
        return self.network.compute_loss(batch, state, self.losses)


class Trainer:
    """Fits networks. With a `checkpoint_prefix`, it saves its state after each epoch, and resumes from it."""

    def __init__(
        self, fabric: Fabric, seed: int, losses: Mapping[str, LossFunction], checkpoint_prefix: Path | None
    ) -> None:
        self.fabric, self.seed, self.losses, self.checkpoint_prefix = fabric, seed, losses, checkpoint_prefix
        self.checkpoint_paths: list[Path] = []

    def delete_checkpoints(self) -> None:
        for path in self.checkpoint_paths:
            path.unlink(missing_ok=True)

    def build_validation_batches(self, network: Network, dataset: SequenceDataset) -> Batches:
        """Return all windows of a small dataset, or a fixed sample of a large one."""
        if not dataset.operations:
            return []
        windows, max_count = dataset.list_windows()[0], _MAX_VALIDATION_STEPS // dataset.window_size
        if len(windows) > max_count:
            windows = dataset.sample_windows(max_count, np.random.default_rng(0))
        groups = batched(
            dataset.attach_states(windows, network.update_state),
            max(1, _VALIDATION_BATCH_STEPS // dataset.window_size),
            strict=False,
        )
        # Groups are collated on access, because frame features would not fit in memory.
        return DataLoader(list(groups), batch_size=None, collate_fn=dataset.collate)  # type: ignore[arg-type]

    def fit(self, network: Network, dataset: SequenceDataset, validation: Batches, config: TrainingConfig) -> FitResult:
        """Train `network` in place. It ends with the averaged weights of the best epoch."""
        schedule = Schedule.from_dataset(dataset, config, self.fabric.world_size)
        will_refit, initial_parameters = bool(validation) and config.refit, {}
        if will_refit and config.warm_start:
            schedule = schedule.halve()
        elif will_refit:
            initial_parameters = {name: parameter.detach().clone() for name, parameter in network.named_parameters()}
        return FitResult(self._run(network, dataset, validation, schedule), schedule, initial_parameters)

    def refit(self, network: Network, dataset: SequenceDataset, first_fit: FitResult, *, initialize: bool) -> None:
        """Train on a larger dataset. With `initialize`, the network first takes its statistics from that dataset.

        A warm start runs the schedule of `first_fit` once more, from the present weights. Otherwise `first_fit` is
        repeated up to its best epoch, so that its calibration stays valid.
        """
        history, first_schedule, initial_parameters = first_fit
        config = first_schedule.config
        if config.warm_start:
            config = replace(config, learning_rate=_WARM_START_RATE_FACTOR * config.learning_rate)
            schedule = replace(first_schedule, config=config)
        else:
            network.load_state_dict(initial_parameters, strict=False)  # The calibration is in buffers, so it stays.
            config = replace(config, epochs=first_schedule.epoch_count)
            best_epoch = len(history) - first_schedule.count_epochs_since_best(history)
            schedule = replace(Schedule.from_dataset(dataset, config, self.fabric.world_size), last_epoch=best_epoch)
        if initialize:
            network.initialize(dataset)
        self._run(network, dataset, [], schedule)

    def _run(
        self, network: Network, dataset: SequenceDataset, validation: Batches, schedule: Schedule
    ) -> list[EpochMetrics]:
        fabric, config = self.fabric, schedule.config
        raise_allocator_thresholds()

        def update_average(averages: Sequence[Tensor], values: Sequence[Tensor], count: Tensor | int) -> None:
            if averages[0].is_floating_point():
                torch._foreach_lerp_(list(averages), list(values), schedule.get_averaging_weight(int(count)))

        # `network` stays on the CPU, where the dataset computes its memory.
        model = copy.deepcopy(network).to(fabric.device).train()
        average, best = AveragedModel(model, multi_avg_fn=update_average, use_buffers=True).eval(), copy.deepcopy(model)
        averaged_model = cast(Network, average.module)
        is_bfloat16 = config.mixed_precision and supports_bfloat16(fabric.device)
        optimizers = build_optimizers(model, config, torch.bfloat16 if is_bfloat16 else torch.float32)
        state = TrainingState(nn.ModuleList([model, average, best]), optimizers, [])
        objective: nn.Module = _Objective(model, self.losses)
        if is_bfloat16:
            objective = Bfloat16Wrapper(objective, fabric.device)
        objective = fabric.setup_module(objective)
        checkpoint_path = self._resume(state)

        update_count = (schedule.last_epoch or schedule.epoch_count) * schedule.updates_per_epoch
        progress = Progress(update_count, len(state.history) * schedule.updates_per_epoch, fabric.is_global_zero)
        while not schedule.is_finished(state.history):
            epoch, total_loss = len(state.history), torch.zeros((), device=fabric.device)
            batches = self._iterate_batches(network, dataset, schedule, epoch)
            for update, (batch, memory) in enumerate(batches, epoch * schedule.updates_per_epoch):
                loss = objective(replace(batch, progress=(update + 1) / schedule.update_count), memory)
                loss = loss * (fabric.world_size / (schedule.batch_size * dataset.window_size))
                fabric.backward(loss)
                nn.utils.clip_grad_norm_(model.parameters(), 1.0)  # Fabric's clips the parameters of one optimizer.
                for optimizer in state.optimizers:
                    for group in optimizer.param_groups:
                        group["lr"] = group["initial_lr"] * schedule.get_learning_rate_factor(update)
                        group["weight_decay"] = schedule.get_weight_decay(update)
                    optimizer.step()
                    optimizer.zero_grad()
                average.update_parameters(model)
                total_loss += loss.detach()
                progress.advance()
                fabric.call("on_train_batch_end", step=update + 1, loss=loss.detach())
            metrics = {"training": float(total_loss) / schedule.updates_per_epoch}
            if validation:
                metrics["validation"] = fabric.broadcast(compute_validation_loss(averaged_model, validation))
            if not math.isfinite(sum(metrics.values())):
                raise InputError("training diverged. Lower the rate with --set learning_rate=0.0005.")
            state.history.append(metrics)
            if schedule.count_epochs_since_best(state.history) == 0:
                best.load_state_dict(averaged_model.state_dict())
            if checkpoint_path and fabric.is_global_zero:
                state.save(checkpoint_path)
            progress.show_metrics(metrics)
            fabric.log_dict({f"loss/{name}": value for name, value in metrics.items()}, step=epoch + 1)
            fabric.call("on_epoch_end", epoch=epoch + 1, metrics=metrics, network=averaged_model)
        progress.close()
        for logger in fabric.loggers:
            logger.finalize("success")
        network.load_state_dict(best.state_dict())
        return state.history

    def _resume(self, state: TrainingState) -> Path | None:
        """Return the checkpoint path of this fit, and load it if it exists."""
        if self.checkpoint_prefix is None:
            return None
        path = Path(f"{self.checkpoint_prefix}.{len(self.checkpoint_paths) + 1}.checkpoint")
        self.checkpoint_paths.append(path)
        if path.exists():
            state.load(path)
            log.info("Resuming after epoch %d.", len(state.history))
        return path

    def _iterate_batches(
        self, network: Network, dataset: SequenceDataset, schedule: Schedule, epoch: int
    ) -> Iterator[tuple[Batch, State]]:
        """Yield this process's part of each batch. The seed depends on the epoch, so a resumed run is identical."""
        fabric, rng = self.fabric, np.random.default_rng([self.seed, epoch])
        torch.manual_seed(int(rng.integers(2**31)) + fabric.global_rank)
        sample_count, shard = schedule.updates_per_epoch * schedule.batch_size, (fabric.global_rank, fabric.world_size)
        for sample in dataset.iterate_batches(
            network.update_state,
            sample_count,
            schedule.batch_size,
            rng,
            favor_rare_labels=schedule.config.resample,
            shard=shard,
        ):
            yield move_to_device(*sample, fabric.device)


def move_to_device(batch: Batch, state: State, device: torch.device) -> tuple[Batch, State]:
    def move_tensor(tensor: Tensor) -> Tensor:
        # A copy from pageable memory would wait for the previous update.
        return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)

    return batch.map(move_tensor), {name: move_tensor(tensor) for name, tensor in state.items()}


@torch.no_grad()
def compute_validation_loss(network: Network, batches: Batches) -> float:
    """Return the mean per step."""
    total, step_count = 0.0, 0
    for sample in batches:
        batch, state = move_to_device(*sample, network.device)
        outputs = network(batch, state)[0]
        for name, head in network.heads.items():
            total += float(head.compute_validation_loss(outputs[name], batch.targets[name], batch))
        step_count += batch.batch_size * batch.num_steps
    return total / step_count
