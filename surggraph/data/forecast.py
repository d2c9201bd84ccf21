"""The outputs of a model for one operation."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from surggraph.data.arrays import Array, Boxes
from surggraph.errors import InputError, format_names, suggest_name
from surggraph.files import PathLike, write_atomically
from surggraph.graph import KnowledgeGraph
from surggraph.outputs import OutputDirectory

_DIRECTION_CHUNK_SIZE = 20_000


class Output(Protocol):
    """The result of one head."""

    def to_frame(self) -> pd.DataFrame: ...


def find_horizon(horizons_s: Array, horizon_s: float, step_s: float) -> int:
    """Return the index of the horizon that `horizon_s` rounds to, or raise `InputError` if it was not forecast."""
    distance_s = np.abs(horizons_s - horizon_s)
    if not distance_s.min() <= 0.501 * step_s:
        listed = format_names((f"{value:g}" for value in horizons_s), 12)
        raise InputError(f"horizon_s={horizon_s:g} was not forecast. The horizons are {listed} s.")
    return int(distance_s.argmin())


def _find_name(names: tuple[str, ...], name: str) -> int:
    if name not in names:
        raise InputError(f"this output has no {name!r}.{suggest_name(name, names)}")
    return names.index(name)


@dataclass(frozen=True, eq=False)
class StepValues:
    """`values[t, n]` is computed at `times_s[t]` for `names[n]`."""

    times_s: Array
    names: tuple[str, ...]
    values: Array

    def of(self, name: str) -> Array:
        """Return [T, ...]: the values of one name."""
        return self.values[:, _find_name(self.names, name)]

    def to_frame(self) -> pd.DataFrame:
        """Return one row per step. A name with several values gets the columns `name_0`, `name_1` and so on."""
        value_count = int(np.prod(self.values.shape[2:]))
        columns = [
            name if value_count == 1 else f"{name}_{index}" for name in self.names for index in range(value_count)
        ]
        table = pd.DataFrame(self.values.reshape(len(self.times_s), len(columns)), columns=columns)
        table.insert(0, "time_s", self.times_s)
        return table


class NodeEmbeddings(StepValues):
    """`values` is [T, nodes, width], and `of(name)` is [T, width]."""

    def at(self, time_s: float) -> pd.DataFrame:
        """Return the embeddings [nodes, width], indexed by name, at the latest step up to `time_s`."""
        step = int(self.times_s.searchsorted(time_s, "right")) - 1
        if step < 0:
            raise InputError(f"there is no step at or before time_s={time_s:g}.")
        return pd.DataFrame(self.values[step], index=self.names)


@dataclass(frozen=True, eq=False)
class Probabilities:
    """`probability[t, h, n]` is forecast at `times_s[t]`, for `names[n]` and the horizon `horizons_s[h]`."""

    times_s: Array
    horizons_s: Array
    names: tuple[str, ...]
    probability: Array
    step_s: float = 1.0

    def of(self, name: str, horizon_s: float) -> Array:
        """Return [T]: one label's probability at one of the horizons, which are rounded to whole steps."""
        return self.probability[:, find_horizon(self.horizons_s, horizon_s, self.step_s), _find_name(self.names, name)]

    def to_frame(self) -> pd.DataFrame:
        return build_horizon_table(self.times_s, self.horizons_s, self.names, self.probability)


def build_horizon_table(times_s: Array, horizons_s: Array, names: tuple[str, ...], values: Array) -> pd.DataFrame:
    """Convert [T, H, N] to a table with one row per time and horizon."""
    index = pd.DataFrame({"time_s": times_s.repeat(len(horizons_s)), "horizon_s": np.tile(horizons_s, len(times_s))})
    return pd.concat([index, pd.DataFrame(values.reshape(-1, len(names)), columns=names)], axis=1)


@dataclass(frozen=True, eq=False)
class Onsets(Probabilities):
    """The probability that a label turns on within each horizon."""

    def expected_wait_s(self) -> Array:
        """Return [T, N]: the expected time until each label next turns on, capped at the last horizon."""
        survival = 1 - self.probability
        previous_survival = np.concatenate([np.ones_like(survival[:, :1]), survival[:, :-1]], 1)
        return np.einsum("thn,h->tn", (previous_survival + survival) / 2, np.diff(self.horizons_s, prepend=0))


@dataclass(frozen=True, eq=False)
class TimesToEvent:
    """`seconds[t, h, n]` is the time until `names[n]` is next on: 0 while it is, and at most `horizons_s[h]`."""

    times_s: Array
    horizons_s: Array
    names: tuple[str, ...]
    seconds: Array

    def of(self, name: str, horizon_s: float) -> Array:
        """Return [T]: one label's time for one of the horizons."""
        return self.seconds[:, find_horizon(self.horizons_s, horizon_s, 1), _find_name(self.names, name)]

    def to_frame(self) -> pd.DataFrame:
        return build_horizon_table(self.times_s, self.horizons_s, self.names, self.seconds)


@dataclass(frozen=True, eq=False)
class Motion:
    """For each detection in `boxes`, the box `xywh[row, h]` that is expected `horizons_s[h]` later."""

    times_s: Array
    horizons_s: Array
    names: tuple[str, ...]
    """What `boxes.concept` indexes."""
    boxes: Boxes
    xywh: Array
    in_view: Array | None = None
    """[rows, H]: the probability that the object is in view."""
    radius: Array | None = None
    """[rows, H]: the radius around the expected centre that holds the true one 90% of the time."""
    mixture: tuple[Array, Array, Array] | None = None
    """The centre's displacement as Gaussian paths: weights [rows, M], and means and deviations [rows, M, H, 2]."""

    def sample(self, futures: int, seed: int = 0) -> Array:
        """Return [rows, futures, H, 2]: paths of the centre, drawn from the mixture."""
        weights, means, deviations = self._get_mixture()
        rng, rows = np.random.default_rng(seed), np.arange(len(weights))[:, None]
        component = (rng.random((len(weights), futures, 1)) > weights.cumsum(1)[:, None, :-1]).sum(-1)
        noise = rng.standard_normal((len(weights), futures, 1, 2))
        return self.boxes.xywh[:, None, None, :2] + means[rows, component] + noise * deviations[rows, component]

    def directions(self, least_move: float = 0.0) -> Array:
        """Return [rows, 4]: the probabilities of right, down, left and up at the last horizon.

        They are conditional on a displacement of more than `least_move`, as a fraction of the frame.
        """
        weights, means, deviations = self._get_mixture()
        rank = np.arange(64) + 0.5  # A sunflower spiral samples a Gaussian evenly.
        radius, angle = np.sqrt(-2 * np.log(1 - rank / 64)), np.pi * (3 - 5**0.5) * rank
        noise = np.stack([radius * np.cos(angle), radius * np.sin(angle)])
        mass = np.full((len(weights), 4), 1e-9)
        for start in range(0, len(weights), _DIRECTION_CHUNK_SIZE):
            rows = slice(start, start + _DIRECTION_CHUNK_SIZE)
            x, y = np.moveaxis(means[rows, :, -1, :, None] + deviations[rows, :, -1, :, None] * noise, 2, 0)
            point_weights = weights[rows, :, None] * (np.hypot(x, y) > least_move)
            quadrants = (x > abs(y), y >= abs(x), -x > abs(y), -y >= abs(x))
            mass[rows] += np.stack([(point_weights * quadrant).sum((1, 2)) for quadrant in quadrants], 1)
        return mass / mass.sum(1, keepdims=True)

    def _get_mixture(self) -> tuple[Array, Array, Array]:
        if self.mixture is None:
            raise InputError("this model forecasts one path, not a distribution. The default model gives both.")
        return self.mixture

    def to_frame(self) -> pd.DataFrame:
        boxes, horizon_count = self.boxes, len(self.horizons_s)
        columns = {
            "time_s": self.times_s[boxes.step].repeat(horizon_count),
            "horizon_s": np.tile(self.horizons_s, len(boxes)),
            "label": np.array(self.names, object)[boxes.concept].repeat(horizon_count),
            "track": boxes.track.repeat(horizon_count),
            **dict(zip(("cx", "cy", "w", "h"), self.xywh.reshape(-1, 4).T, strict=True)),
        }
        optional = {"in_view": self.in_view, "radius": self.radius}
        return pd.DataFrame(columns | {name: array.ravel() for name, array in optional.items() if array is not None})


@dataclass(frozen=True)
class Alert:
    """A warning that a safety rule is about to be violated."""

    time_s: float
    rule: str
    probability: float
    message: str


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """The forecasts at every step of one operation. An output that the model lacks is None."""

    name: str
    graph: KnowledgeGraph
    times_s: Array
    outputs: Mapping[str, Any] = field(default_factory=dict)
    """The output of each head by its name, custom heads included."""
    warnings: tuple[Alert, ...] | None = None
    run_id: str = ""
    """Identifies the run that made the forecast."""
    input_paths: tuple[str, ...] = ()

    @property
    def events(self) -> Probabilities | None:
        """The probability that each label is on at each horizon."""
        return self.outputs.get("events")

    @property
    def onsets(self) -> Onsets | None:
        """The probability that each label starts within each horizon."""
        return self.outputs.get("onsets")

    @property
    def motion(self) -> Motion | None:
        """The future boxes of each instrument."""
        return self.outputs.get("motion")

    @property
    def next(self) -> StepValues | None:
        """In each exclusive kind, the probability that each stage is the next one."""
        return self.outputs.get("next")

    @property
    def remaining(self) -> StepValues | None:
        """The median time until the end, `remaining_s`, and its 80% interval from `lower_s` to `upper_s`."""
        return self.outputs.get("remaining")

    @property
    def time_to_event(self) -> TimesToEvent | None:
        """The time until each label is next on."""
        return self.outputs.get("time_to_event")

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return each output as a DataFrame."""
        tables = {name: output.to_frame() for name, output in self.outputs.items()}
        if self.warnings is not None:
            tables["warnings"] = pd.DataFrame(map(asdict, self.warnings), columns=[f.name for f in fields(Alert)])
        return tables

    @property
    def file_names(self) -> list[str]:
        """The names of the files that `save` writes."""
        return [f"{self.name}.{name}.csv" for name in [*self.outputs, *["warnings"] * (self.warnings is not None)]]

    def save(self, folder: PathLike, *, overwrite: bool = False) -> list[Path]:
        """Write `<name>.events.csv`, `<name>.motion.csv` and so on, and return their paths.

        The directory may not hold another run's output, unless `overwrite` is set, which deletes that output.
        """
        directory = OutputDirectory(folder, self.run_id, overwrite=overwrite, input_paths=self.input_paths)
        paths = directory.reserve(f"{self.name} tables", self.file_names)
        for path, table in zip(paths, self.tables().values(), strict=True):
            with write_atomically(path) as temporary_path:
                _write_csv(table, temporary_path)
        return paths

    def __repr__(self) -> str:
        outputs, warning_count = " + ".join(self.outputs), len(self.warnings or ())
        return f"Forecast({self.name!r}, {len(self.times_s)} steps, {outputs}, {warning_count} warnings)"

    def _repr_html_(self) -> str:
        tables = self.tables().items()
        return "".join(f"<h4>{name}</h4>{table.to_html(max_rows=6, max_cols=10)}" for name, table in tables)


def _write_csv(table: pd.DataFrame, path: Path) -> None:
    if not all(map(pd.api.types.is_float_dtype, table.dtypes)):
        table.round(6).to_csv(path, index=False)
        return
    import polars as pl  # It formats floats much faster than pandas. Only saving pays for its import.

    # Whole times read back as integers, which can index. Small probabilities keep their digits, and so their order.
    whole_times = [name for name in table.filter(["time_s", "horizon_s"]) if (table[name] % 1 == 0).all()]
    table = table.astype(dict.fromkeys(whole_times, int))
    columns = [pl.Series(str(name), values.to_numpy(), nan_to_null=True) for name, values in table.items()]
    pl.DataFrame(columns).write_csv(path)
