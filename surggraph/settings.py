"""The settings of the built-in models and of the training loop. They are validated without importing torch."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, TypeAdapter, ValidationError

from surggraph.errors import InputError, format_names, suggest_name
from surggraph.graph import Control

Fraction = Annotated[float, Field(ge=0, lt=1)]


@dataclass(frozen=True)
class EmptyConfig:
    """The configuration of a model without settings."""


@dataclass(frozen=True)
class TransformerConfig:
    width: Annotated[int, Field(ge=4)] = 32
    """The size of a node embedding."""
    depth: PositiveInt = 2
    window: NonNegativeInt = 8
    """The steps that attention covers. 0 turns it off."""
    dropout: Fraction = 0.1
    lane_width: PositiveInt = 256
    """The size of a track embedding."""
    lane_dropout: Fraction = 0.2
    evidence_s: NonNegativeFloat = 30.0
    """The active time in training at which a label's forecast relies about half on persistence. 0 turns that off."""


@dataclass(frozen=True)
class WorkflowConfig:
    example_count: PositiveInt = 1024
    """The moments of the training operations that the remaining time attends to."""


@dataclass(frozen=True)
class RolloutConfig:
    rollout_stride: PositiveInt = 1
    """In training, the steps between the starts of rollouts. Adjacent rollouts cost as much, and teach little more."""


@dataclass(frozen=True)
class HgtConfig(RolloutConfig):
    width: PositiveInt = 32
    window: PositiveInt = 8
    """The steps that the transformer attends to."""
    nodes_first: Fraction = 0.2
    """The fraction of training in which only concepts have a loss."""


@dataclass(frozen=True)
class RssmConfig(RolloutConfig):
    width: PositiveInt = 128
    latent: PositiveInt = 64
    divergence: NonNegativeFloat = 0.01
    """The weight of the KL term, which trains the prior to predict the next posterior."""
    reconstruction: NonNegativeFloat = 0.0
    """The weight of the loss for reconstructing input labels of which some were switched on at random."""


@dataclass(frozen=True)
class BoxTransformerConfig:
    window: PositiveInt = 64
    layers: PositiveInt = 6
    dropout: Fraction = 0.1
    direction: NonNegativeFloat = 0.5
    """λ, the weight of the direction loss."""
    center: bool = False
    """Give the boxes as offsets from the instruments' mean boxes in the window, which differ between cameras."""
    recency: NonNegativeFloat = 0.0
    """A frame's weights in the first linear layer are scaled by (1 + age) ** -recency, so recent ones learn first."""


MODEL_CONFIGS: dict[str, type] = {
    "default": TransformerConfig,
    "workflow": WorkflowConfig,
    "hgt": HgtConfig,
    "graph-lstm": HgtConfig,
    "rssm": RssmConfig,
    "box-transformer": BoxTransformerConfig,
}


@dataclass(frozen=True)
class TrainingConfig:
    """A model overrides these defaults in `Encoder.get_training_defaults`."""

    graph: Control = "given"
    """'none' and 'shuffled' are controls for what the graph contributes."""
    preset: Literal["default", "paper"] = "default"
    """'paper' trains a published model as its paper describes. Other settings override it."""
    false_alarms_per_hour: NonNegativeFloat = 2.0
    """The budget within which each rule's threshold is chosen."""
    refit: bool = True
    """After validation and calibration, train again with the validation operations included."""
    warm_start: bool = False
    """The refit continues from the validated weights. Each fit then takes half of the updates, so it adds no time."""
    workflow: bool = True
    """Add the heads for the next step, the remaining time and the time to each event."""
    epochs: PositiveInt | None = None
    """By default, as many as give about `updates` updates."""
    max_epochs: PositiveInt = 60
    updates: PositiveInt = 700
    learning_rate: PositiveFloat = 6e-3
    batch: PositiveInt = 8
    """Windows per update."""
    stretch: PositiveInt = 16
    """Steps per window. Each has a loss."""
    muon: bool = False
    """Update weight matrices with Muon, and only the other parameters with AdamW."""
    weight_decay: NonNegativeFloat | None = None
    """By default it starts high if there is little data, and decays over the first half of training."""
    warmup: Fraction = 0.05
    """The fraction of training over which the learning rate rises from 0."""
    decay: bool = True
    """Whether the learning rate then falls to 0."""
    averaging: Fraction = 0.1
    """The time constant of the weights' moving average, as a fraction of training."""
    patience: PositiveFloat = 0.3
    """In the second half, stop after this fraction of the epochs without a better validation loss."""
    tolerance: Fraction = 0.0
    """Keep the latest epoch whose validation loss is within this fraction of the lowest."""
    mixed_precision: bool = False
    """Train in bfloat16 if the processor supports it."""
    threads: PositiveInt | None = None
    """The most CPU threads. By default torch's setting."""
    resample: bool = False
    """Draw windows with rare labels more often."""


def check_model_name(model: str) -> None:
    if model not in MODEL_CONFIGS:
        hint = suggest_name(model, MODEL_CONFIGS)
        raise InputError(f"no model {model!r}.{hint} The models are {format_names(MODEL_CONFIGS)}.")


def parse_settings(model_config_class: type, settings: Mapping[str, Any]) -> tuple[Any, TrainingConfig]:
    """Return the model's configuration and the training configuration. Values may be text, as from a command line."""
    config_classes = (model_config_class, TrainingConfig)
    names = [field.name for config_class in config_classes for field in fields(config_class)]
    for name in settings:
        if name not in names:
            raise InputError(
                f"this model has no setting {name!r}.{suggest_name(name, names)} It has {format_names(names, 30)}."
            )
    return _build_config(model_config_class, settings), _build_config(TrainingConfig, settings)


def _build_config(config_class: type, settings: Mapping[str, Any]) -> Any:
    values = {field.name: settings[field.name] for field in fields(config_class) if field.name in settings}
    try:
        return TypeAdapter(config_class).validate_python(values)
    except ValidationError as failure:
        error = failure.errors()[0]
        raise InputError(f"setting {error['loc'][0]}={error['input']}: {error['msg']}.") from None
