"""The options of `train`, grouped by the stage that uses them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from surggraph.data.readers import ReadOptions
from surggraph.data.reading import Sources
from surggraph.data.splits import Groups, Split
from surggraph.devices import DeviceLike
from surggraph.files import PathLike
from surggraph.inference import Predictor
from surggraph.vision import Detector, Vision

if TYPE_CHECKING:
    from surggraph.heads import HeadClass
    from surggraph.models import ModelLike
    from surggraph.models.network import LossFunction


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    inputs: Sources | None = None
    """What the model sees, matched to the labels by operation. By default, the labels so far."""
    extra_labels: Sources | None = None
    """If the inputs are a recognizer's scores: further operations that have only labels."""
    rate_hz: float | None = None
    """Steps per second. By default, the rate of the data."""
    options: ReadOptions | None = None
    """What the files do not declare, such as their frame rate."""
    vision: Vision | None = None
    """How videos become inputs."""
    detector: Detector | None = None
    """A detector of your own, in place of YOLO weights."""
    device: DeviceLike = "auto"
    """Where to extract and train: 'cpu', 'cuda', 'cuda:N' or 'mps'. By default, a GPU if there is one."""


@dataclass(frozen=True, kw_only=True)
class SplitOptions:
    split: Split | None = None
    """The operations to train and validate on. Validation operations that it names are never trained on."""
    groups: Groups = None
    """Each operation's surgeon or centre. No group is on two sides of a split."""
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    model: ModelLike = "default"
    """A built-in model's name, or your own `nn.Module` class."""
    heads: Sequence[HeadClass] = ()
    """Your own `Head` classes. One with the name of a built-in head replaces it."""
    horizons_s: Sequence[float] | None = None
    """By default 0, 4, 8 and 12 s for events, and the next 8 steps for motion."""
    epochs: int | None = None
    settings: Mapping[str, Any] | None = None
    """Changes to the model's and the training configuration, such as {"width": 64}."""
    init: Predictor | PathLike | None = None
    """A trained run to continue from. It fixes the model, the rate, the horizons and the kind of inputs."""

    @property
    def all_settings(self) -> dict[str, Any]:
        """`settings`, with `epochs`."""
        return dict(self.settings or {}) | ({} if self.epochs is None else {"epochs": self.epochs})


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    losses: Mapping[str, LossFunction] = field(default_factory=dict)
    """Replaces the loss of the named heads, such as {"events": focal_loss}."""
    callbacks: Sequence[object] = ()
    """Fabric callbacks: objects with `on_train_batch_end(step, loss)` or `on_epoch_end(epoch, metrics, network)`."""
    loggers: Sequence[Any] = ()
    """Fabric loggers, such as `CSVLogger`. They receive the losses of each epoch."""
    devices: int = 1
    """The number of GPUs, from that of `device` on, or of CPU processes."""


@dataclass(frozen=True, kw_only=True)
class TrainOptions(DataOptions, SplitOptions, ModelOptions, FitOptions):
    """All options of `train`. Each field is also one of its keyword arguments."""

    out: PathLike | None = None
    """The run directory. With it, the same call resumes an interrupted training."""
    existing: Literal["refuse", "replace", "reuse"] = "refuse"
    """What to do if `out` holds a run. 'reuse' returns it, if the same training made it."""
