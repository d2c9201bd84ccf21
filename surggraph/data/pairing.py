"""Pairs the inputs of each operation with its labels, on the same steps."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surggraph.data.reading import SourceCollection
from surggraph.data.recording import Recording
from surggraph.data.sources import PUBLIC_DATA_SETS
from surggraph.errors import InputError, format_names

log = logging.getLogger(__name__)

SIMULATED = "simulated"
_LENGTH_TOLERANCE_S = 2.0


@dataclass(frozen=True, eq=False)
class LabeledRecording:
    """`inputs` is `labels` if the model sees the labels so far."""

    inputs: Recording
    labels: Recording

    @property
    def name(self) -> str:
        return self.labels.name

    def replace_inputs(self, inputs: Recording) -> LabeledRecording:
        return LabeledRecording(inputs, inputs if self.labels is self.inputs else self.labels)


def pair_recordings(
    labels: SourceCollection, inputs: SourceCollection | None, rate_hz: float | None
) -> list[LabeledRecording]:
    """Match by operation. The default rate is that of the labels, or of the inputs if they are slower."""
    if inputs is None:
        return [LabeledRecording(recording, recording) for recording in labels.join_all(rate_hz)]
    unmatched_names = [labels.get_name(key) for key in labels.keys if key not in inputs]
    if len(unmatched_names) == len(labels.keys):
        raise InputError(
            f"no input is named like a labelled operation. Inputs: {format_names(map(inputs.get_name, inputs.keys))}. "
            f"Labels: {format_names(unmatched_names)}. Name each file after its operation."
        )
    if unmatched_names:
        log.warning("Left out, because they have labels but no inputs: %s.", format_names(unmatched_names))
    rate_hz = min(labels.infer_rate(), inputs.infer_rate()) if rate_hz is None else rate_hz
    labels.check_size(rate_hz)
    inputs.check_size(rate_hz)
    return [_pair_operation(labels, inputs, key, rate_hz) for key in labels.keys if key in inputs]


def _pair_operation(labels: SourceCollection, inputs: SourceCollection, key: str, rate_hz: float) -> LabeledRecording:
    labels_last_s = labels.get_last_time(key, rate_hz)
    # If the inputs' intervals ended at their last row, the end of the inputs would reveal that no more follow.
    input_recording = inputs.join(key, rate_hz, operation_last_s=labels_last_s)
    label_recording = labels.join(key, rate_hz, times_s=input_recording.times_s)
    inputs_last_s = input_recording.times_s.max(initial=0)
    if abs(labels_last_s - inputs_last_s) > max(_LENGTH_TOLERANCE_S, 2 / rate_hz):
        video = input_recording.provenance.video
        lengths = (
            f"{video.path if video else input_recording.source_path} lasts {inputs_last_s:.0f} s, but the labels of "
            f"{label_recording.name} in {label_recording.source_path} last {labels_last_s:.0f} s"
        )
        if labels_last_s > inputs_last_s and (video or input_recording.features):
            raise InputError(f"{lengths}. Check that the video is complete, and that both have the same frame rate.")
        log.warning("%s. Only the time that both cover is used.", lengths)
    return LabeledRecording(input_recording, label_recording)


def check_labels_are_informative(recordings: Sequence[Recording]) -> None:
    """Raise `InputError` for labels that are never off, which would train a constant forecast.

    A label that is on throughout is accepted beside others. One that is either on or empty lacks its zeros.
    """
    graph = recordings[0].graph
    is_on, is_off, has_gaps = np.zeros((3, len(graph.names)), bool)
    for recording in recordings:
        states, columns = recording.states, graph.get_indices(recording.given)
        is_on |= states.on.any(0)
        is_off |= states.off.any(0)
        has_gaps[columns] |= ~states.known[states.known.any(1)].all(0)[columns]
    is_invalid = is_on & ~is_off & (has_gaps | ~is_off.any())
    if is_invalid.any() and any(recording.given for recording in recordings):
        names = format_names(np.array(graph.names)[is_invalid])
        raise InputError(
            f"{recordings[0].source_path}: these labels are never off: {names}. "
            "An empty cell means unknown. Write 0 where a label is off, or use --ignore."
        )


def describe_data(recordings: Sequence[Recording]) -> str:
    """Say whether the data is simulated or real, as far as the files show."""
    descriptions = set()
    for recording in recordings:
        if recording.name.startswith(SIMULATED):
            descriptions.add(SIMULATED)
            continue
        for format_name in recording.provenance.formats:
            data_set = PUBLIC_DATA_SETS.get(format_name)
            descriptions.add(f"real ({data_set} layout)" if data_set else "your own (not from the simulator)")
    return ", ".join(sorted(descriptions))
