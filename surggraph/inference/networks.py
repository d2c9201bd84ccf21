"""Builds the network and the extractor of a stored run."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

from surggraph.devices import DeviceLike, resolve_device
from surggraph.errors import InputError, format_names
from surggraph.files import PathLike
from surggraph.heads import HeadClass
from surggraph.inference.format1 import FORMAT1_MODELS
from surggraph.inference.run import RunMetadata, StoredRun
from surggraph.models import MODELS, Encoder, Network, get_encoder_class, get_head_classes
from surggraph.models.cascade import WorkflowStage
from surggraph.vision import Detector, Extractor, Vision


def load_network(
    run: StoredRun,
    device: DeviceLike,
    detector: Detector | PathLike | None,
    model: type[nn.Module] | None,
    heads: Sequence[HeadClass],
) -> tuple[Network, Extractor | None]:
    """`load_predictor` describes the arguments."""
    directory, metadata, task = run.directory, run.metadata, run.task
    encoder_class = _resolve_encoder_class(directory, metadata, model)
    head_classes = {head_class.name: head_class for head_class in get_head_classes(encoder_class, heads)}
    if missing := [
        name for name in metadata.custom_heads if name not in head_classes or not head_classes[name].is_custom()
    ]:
        raise InputError(f"{directory}: it has the custom heads {format_names(missing)}. Pass their classes as heads=.")
    resolved_device = resolve_device(device)
    extractor = _create_extractor(directory, metadata, detector, resolved_device)
    try:
        config = encoder_class.config_class(**metadata.model_config)
        with torch.random.fork_rng([]):
            blocks = extractor.build_trainable_blocks() if extractor else None
            network = Network(task, encoder_class, config, [head_classes[name] for name in metadata.heads], blocks)
            network.second_stage = WorkflowStage(task) if metadata.has_workflow_stage else None
        network.load_state_dict(run.load_weights())
    except (TypeError, KeyError, RuntimeError) as error:
        remedy = "Pass the classes as they were in training." if model or heads else "Restore it from a copy."
        raise InputError(f"{directory}: its weights do not fit the model. {remedy}") from error
    is_automatic = device in ("auto", None) and blocks is None
    return network.to("cpu" if is_automatic else resolved_device), extractor


def _resolve_encoder_class(directory: Path, metadata: RunMetadata, model: type[nn.Module] | None) -> type[Encoder]:
    if model is not None:
        return get_encoder_class(model)
    if metadata.model not in MODELS | FORMAT1_MODELS:
        raise InputError(
            f"{directory}: it has the custom model {metadata.model}. "
            f"In Python, call load_predictor(path, model={metadata.model})."
        )
    return (MODELS | FORMAT1_MODELS)[metadata.model]


def _create_extractor(
    directory: Path, metadata: RunMetadata, detector: Detector | PathLike | None, device: str
) -> Extractor | None:
    if detector and metadata.vision and metadata.vision.detector:
        raise InputError(f"{directory}: this run has the detector that it was trained with. Leave the other out.")
    vision = metadata.vision or Vision(backbone=None)
    if isinstance(detector, str | os.PathLike):
        return Extractor(replace(vision, detector=Path(detector)), device=device)
    return Extractor(vision, detector, device) if metadata.vision or detector else None
