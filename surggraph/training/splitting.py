"""The second stage of training: selects the training and validation operations."""

from collections.abc import Sequence
from dataclasses import dataclass

from surggraph.data.fingerprints import compute_fingerprints
from surggraph.data.operation_names import get_operation_key
from surggraph.data.pairing import LabeledRecording
from surggraph.data.recording import Recording
from surggraph.data.splits import (
    Split,
    check_copies_are_together,
    exclude_groups,
    merge_groups_of_copies,
    split_train_validation,
)
from surggraph.errors import InputError, format_names
from surggraph.training.options import SplitOptions

_MIN_OPERATIONS_TO_VALIDATE = 3


@dataclass(frozen=True)
class Subsets:
    train: list[LabeledRecording]
    validation: list[LabeledRecording]
    extra: list[LabeledRecording]
    """Training operations without inputs."""
    is_fixed: bool
    """Whether the user named the validation operations, so that nothing may be trained on them."""


def split_recordings(
    recordings: Sequence[LabeledRecording], extra_recordings: Sequence[LabeledRecording], options: SplitOptions
) -> Subsets:
    recording_of = {get_operation_key(recording.name): recording for recording in recordings}

    def look_up(names: Sequence[str]) -> list[LabeledRecording]:
        if missing := [name for name in names if get_operation_key(name) not in recording_of]:
            raise InputError(f"the split names operations that are not in the data: {format_names(missing)}.")
        return [recording_of[get_operation_key(name)] for name in names]

    split = options.split or Split(tuple(recording.name for recording in recordings))
    check_copies_are_together([recording.labels for recording in recordings], split)
    train, validation = look_up(split.train), look_up(split.validation)
    if not train:
        raise InputError("the split leaves no operation to train on.")
    if not validation:
        inner_split = _select_validation([recording.labels for recording in train], options)
        train, validation = look_up(inner_split.train), look_up(inner_split.validation)
    held_out_names = [*(recording.name for recording in validation), *split.test]
    extra = _select_extra(extra_recordings, recordings, held_out_names, options)
    return Subsets(train, validation, extra, is_fixed=bool(split.validation))


def _select_validation(recordings: Sequence[Recording], options: SplitOptions) -> Split:
    """Hold out whole groups or, from a single group, operations. With fewer than three, none is held out."""
    names = [recording.name for recording in recordings]
    if len(names) < _MIN_OPERATIONS_TO_VALIDATE:
        return Split(tuple(names))
    candidates = (merge_groups_of_copies(recordings, groups) for groups in (options.groups, None))
    return split_train_validation(names, next((g for g in candidates if len(set(g.values())) > 1), None), options.seed)


def _select_extra(
    candidates: Sequence[LabeledRecording],
    recordings: Sequence[LabeledRecording],
    held_out_names: list[str],
    options: SplitOptions,
) -> list[LabeledRecording]:
    """Keep the candidates that are new by name and by content, and share no group with a held-out operation."""
    if not candidates:
        return []

    def get_keys(recording: LabeledRecording) -> list[str]:
        return [get_operation_key(recording.name), *compute_fingerprints(recording.labels)]

    used_keys = {key for recording in recordings for key in get_keys(recording)}
    new = [candidate for candidate in candidates if used_keys.isdisjoint(get_keys(candidate))]
    if not new:
        path = candidates[0].labels.source_path
        raise InputError(f"{path}: these operations are all in the data. Leave --extra-labels out.")
    kept_names = exclude_groups([candidate.name for candidate in new], held_out_names, options.groups)
    return [candidate for candidate in new if candidate.name in kept_names]
