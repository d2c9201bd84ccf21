"""The checks that every model must pass, for built-in and custom models alike."""

import copy
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from surggraph.data.reading import Sources
from surggraph.datasets import Batch, EncodedRecording, State
from surggraph.errors import InputError
from surggraph.inference import Predictor, load_predictor
from surggraph.models import Network

_MAX_STEPS = 40
_TOLERANCE = 2e-4


def check_model(predictor: Predictor, sources: Sources) -> None:
    """Raise `AssertionError` unless a trained model is causal, independent of its batch and chunks, and reloads.

    Args:
        predictor: from `train`. One epoch is enough.
        sources: inputs like those it was trained on, such as its training recordings.
    """
    batch = _build_batch(predictor, sources)
    network = copy.deepcopy(predictor.network)
    with torch.no_grad(), torch.random.fork_rng():
        expected = network.eval()(batch, {})[0]
        _check_batch_independence(network, batch, expected)
        _check_causality(network, batch)
        _check_single_steps(network.eval(), batch, expected)
        _check_reloading(predictor, batch, expected)


def _build_batch(predictor: Predictor, sources: Sources) -> Batch:
    """Return the first and the last steps of the longest operation, as two sequences."""
    inputs = EncodedRecording(predictor.task, max(predictor.read(sources), key=len))
    step_count = min(_MAX_STEPS, len(inputs) // 2)
    if step_count < 4:
        raise InputError(f"check_model needs an operation with at least 8 steps, not {len(inputs)}.")
    windows = [inputs.get_window(start, step_count) for start in (0, len(inputs) - step_count)]
    return Batch.from_arrays(windows, predictor.network.device)


def _assert_equal(actual: Mapping[str, Tensor], expected: Mapping[str, Tensor], problem: str) -> None:
    for name, tensor in expected.items():
        if not torch.allclose(actual[name], tensor, _TOLERANCE, _TOLERANCE):
            raise AssertionError(f"{problem}: {name!r} differs by up to {(actual[name] - tensor).abs().max():.3g}.")


def _check_batch_independence(network: Network, batch: Batch, expected: dict[str, Tensor]) -> None:
    single = network(batch.map(lambda x: x[1:]), {})[0]
    _assert_equal(single, {name: x[1:] for name, x in expected.items()}, "a forecast depends on the rest of the batch")


def _check_causality(network: Network, batch: Batch) -> None:
    """Replace the second half of the steps. In training mode, `BatchNorm` lets a step see them."""
    half = batch.num_steps // 2
    changed = batch.map(lambda x: torch.cat([x[:, :, :half], x.flip(0)[:, :, half:] * 0], 2).to(x.dtype))
    for mode in ("eval", "train"):
        outputs = []
        for inputs in (batch, changed):
            torch.manual_seed(0)
            result = copy.deepcopy(network).train(mode == "train")(inputs, {})[0]
            outputs.append({name: x[:, :, :half] for name, x in result.items()})
        _assert_equal(outputs[1], outputs[0], f"in {mode} mode, a forecast depends on later steps")


def _check_single_steps(network: Network, batch: Batch, expected: dict[str, Tensor]) -> None:
    state: State = {}
    steps = []
    for step in range(batch.num_steps):
        outputs, state = network(batch.get_steps(step, step + 1), state)
        steps.append(outputs)
    live = {name: torch.cat([outputs[name] for outputs in steps], 2) for name in expected}
    _assert_equal(live, expected, "a live forecast differs from the offline one")


def _check_reloading(predictor: Predictor, batch: Batch, expected: dict[str, Tensor]) -> None:
    network = predictor.network
    classes: dict[str, Any] = {"model": type(network.encoder), "heads": [type(head) for head in network.heads.values()]}
    with tempfile.TemporaryDirectory() as directory:
        predictor.save(Path(directory, "run"))
        reloaded = load_predictor(Path(directory, "run"), device=str(network.device), **classes).network
    problem = "the reloaded run differs; store all fitted values in parameters or buffers"
    _assert_equal(reloaded(batch, {})[0], expected, problem)
    for name, tensors in network.predict(batch, {})[0].items():
        _assert_equal(reloaded.predict(batch, {})[0][name], tensors, problem)
