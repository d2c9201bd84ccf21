"""What is fitted on the validation operations after the weights: each head's calibration, and warning thresholds."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surggraph.data.arrays import Array, MaskedArray
from surggraph.data.pairing import LabeledRecording
from surggraph.data.rules import find_triggers
from surggraph.datasets import Target
from surggraph.heads import Head
from surggraph.inference import Predictor
from surggraph.inference.rule_monitor import CANDIDATE_THRESHOLDS, HIGH_RISK, Alarm, compute_risk
from surggraph.metrics import count_alarms
from surggraph.models import Network
from surggraph.training.fitting import Batches

_MAX_CALIBRATION_VALUES = 30_000_000
_MAX_THRESHOLD_OPERATIONS = 50


def calibrate_heads(network: Network, batches: Batches) -> None:
    for name, (output, target) in collect_outputs(network, batches).items():
        network.heads[name].calibrate(output, target)


def recalibrate_heads(
    network: Network, validation_batches: Batches, get_training_batches: Callable[[], Batches]
) -> None:
    """Call `Head.recalibrate`. The passes over the data are skipped if no head implements it."""
    heads = {name: head for name, head in network.heads.items() if type(head).recalibrate is not Head.recalibrate}
    if heads:
        validation = collect_outputs(network, validation_batches)
        training = collect_outputs(network, get_training_batches())
        for name, head in heads.items():
            head.recalibrate(validation[name], training[name])


@torch.no_grad()
def collect_outputs(network: Network, batches: Batches) -> dict[str, tuple[Tensor, Target]]:
    """Return each head's raw output and its target, concatenated over `batches`."""
    tensors: dict[str, list[tuple[Tensor, ...]]] = defaultdict(list)
    value_count = 0
    for batch, state in batches:
        for name, output in network.eval()(batch, state)[0].items():
            tensors[name].append((output, *batch.targets[name]))
            value_count += output.numel()
        if value_count > _MAX_CALIBRATION_VALUES:
            break
    outputs = {}
    for name in list(tensors):
        output, values, weight = map(_concatenate_padded, zip(*tensors.pop(name), strict=True))
        outputs[name] = output, Target(values, weight)
    return outputs


def _concatenate_padded(tensors: Sequence[Tensor]) -> Tensor:
    """Concatenate batches whose second axis, such as the track slots, differs in size."""
    row_count = max(x.shape[1] for x in tensors)
    return torch.cat([F.pad(x, (0, 0) * (x.ndim - 2) + (0, row_count - x.shape[1])) for x in tensors])


def choose_thresholds(
    predictor: Predictor,
    validation: Sequence[LabeledRecording],
    training: Sequence[LabeledRecording],
    false_alarms_per_hour: float,
) -> dict[str, float]:
    """Return a threshold for each rule that has a trigger among the forecast labels.

    A few validation operations have too few events and hours, so `training` counts too. It does not with frames or
    boxes as inputs, which a network memorises more easily than states.
    """
    graph, task, recordings = predictor.graph, predictor.task, list(validation)
    if validation and not task.feature_shape and not task.box_classes:
        recordings += training[:_MAX_THRESHOLD_OPERATIONS]
    rules = [rule for rule in graph.rules.values() if not set(rule.when).isdisjoint(task.event_labels)]
    samples = defaultdict(list)
    for recording in recordings if rules else ():
        forecast = predictor.forecast(recording.inputs)
        for rule in rules:
            risk = compute_risk(forecast, recording.inputs, rule).max(1)
            samples[rule.name].append((forecast.times_s, risk, find_triggers(graph, rule, recording.labels.states)))
    return {rule.name: _choose_threshold(samples[rule.name], false_alarms_per_hour) for rule in rules}


def _choose_threshold(samples: list[tuple[Array, Array, MaskedArray]], false_alarms_per_hour: float) -> float:
    """Within the false-alarm budget, return the threshold that warns of the most events, and then the earliest."""

    def score_threshold(threshold: float) -> tuple[float, int, float]:
        counts = [
            count_alarms(times_s, times_s[Alarm(threshold).update(times_s, risk)], triggers)
            for times_s, risk, triggers in samples
        ]
        false_alarm_count = sum(count.false_alarm_count for count in counts)
        # A few hours give an uncertain rate, so for a low threshold its upper 84% limit (Gehrels, 1986) must fit.
        margin = 1 + np.sqrt(false_alarm_count + 0.75) if threshold < HIGH_RISK else 0
        excess = false_alarm_count + margin - false_alarms_per_hour * sum(count.hours for count in counts)
        lead_times_s = np.concatenate([count.lead_times_s for count in counts])
        return -max(excess, 0), len(lead_times_s), lead_times_s.sum()

    if not any(triggers.on.any() for _, _, triggers in samples):
        return HIGH_RISK
    scores = {threshold: score_threshold(threshold) for threshold in CANDIDATE_THRESHOLDS}
    best_thresholds = [threshold for threshold, score in scores.items() if score == max(scores.values())]
    # At either end of a tie, the same event in a new operation may fall on the other side.
    return round(best_thresholds[len(best_thresholds) // 2], 4)
