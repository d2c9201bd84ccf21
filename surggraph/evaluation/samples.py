"""The input and the output of scoring."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from surggraph.data.arrays import Array
from surggraph.data.forecast import Forecast
from surggraph.data.recording import Recording

MODEL = "model"
TRUE_LABELS = "true labels"
"""The method under which a statistic of the labels themselves is listed."""


@dataclass(frozen=True, eq=False)
class EvaluationSample:
    """One operation, with the forecast of each learned method."""

    inputs: Recording
    labels: Recording
    forecasts: Mapping[str, Forecast]
    references: Sequence[Recording] = ()
    """The labels of other operations, from which the naive baselines take their statistics."""
    has_present_state: bool = True
    """False if the task is to recognize the present state, so that a baseline which copies it is an oracle."""
    inputs_are_labels: bool = False
    """Whether the run was trained with its labels as inputs, which decides what meets a rule's requirement."""

    def get_outputs(self, name: str) -> dict[str, Any]:
        """Return the output `name` of each method that has it."""
        return {method: f.outputs[name] for method, f in self.forecasts.items() if name in f.outputs}


class MetricResult(NamedTuple):
    task: str
    labels: str
    metric: str
    horizon_s: float
    method: str
    values: Array
    """The value for each row of the operation weights, or only for the first row."""


@dataclass
class MetricResults:
    """Collects the means over classes, and the results for single classes, whose `task` is their group."""

    scores: list[MetricResult] = field(default_factory=list)
    per_class: list[MetricResult] = field(default_factory=list)
    confusion: list[tuple[str, float, str, str, str, int]] = field(default_factory=list)


def select_present_states(samples: Sequence[EvaluationSample], names: Sequence[str]) -> tuple[list[Recording], str]:
    """Return the recordings in which a baseline sees the present state of `names`, and a suffix for its name."""
    columns = samples[0].labels.graph.get_indices(names)
    if any(sample.has_present_state and sample.inputs.states.known[:, columns].any() for sample in samples):
        return [sample.inputs for sample in samples], ""
    # From pixels, the only present state to copy is the true one, which no deployed system has.
    return [sample.labels for sample in samples], " (oracle)"


def get_name_indices(names: Sequence[str], selected_names: Sequence[str]) -> list[int]:
    index_of = {name: index for index, name in enumerate(names)}
    return [index_of[name] for name in selected_names]


def select_columns(values: Array, names: Sequence[str], selected_names: Sequence[str]) -> Array:
    """Map [T, names] to [T, selected_names], with NaN for those that `names` lacks."""
    return pd.DataFrame(values, columns=list(names)).reindex(columns=list(selected_names)).to_numpy()
