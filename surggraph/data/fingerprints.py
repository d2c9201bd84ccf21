"""Recognises an operation by its content or its name, without storing either."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from surggraph.data.operation_names import get_operation_key
from surggraph.data.recording import Recording

_PREFIX_CHANGE_COUNT = 16
_NAME_HASH_ITERATIONS = 5000
_NAME_HASH_BYTES = 3  # so short that many record numbers share each hash


def compute_fingerprints(labels: Recording, min_change_count: int = 1) -> list[str]:
    """Return hashes that copies of an operation share: of all its labels and, for truncated copies, of their start.

    States that change fewer than `min_change_count` times may be equal by chance, and give no hash.
    """
    is_on = labels.states.on
    change_steps = np.flatnonzero((is_on[1:] != is_on[:-1]).any(1))
    if len(change_steps) < min_change_count and not labels.boxes:
        return []
    digest = hashlib.sha256(np.packbits(is_on).tobytes())
    if labels.boxes is not None:
        digest.update(labels.boxes.xywh.round(3).tobytes())
    fingerprints = [digest.hexdigest()[:16]]
    if len(change_steps) >= _PREFIX_CHANGE_COUNT:
        prefix = is_on[: change_steps[_PREFIX_CHANGE_COUNT - 1] + 2]
        fingerprints.append(hashlib.sha256(np.packbits(prefix).tobytes()).hexdigest()[:16])
    return fingerprints


def hash_content(recording: Recording) -> str:
    """Return a hash of everything in a recording that can affect training."""
    digest = hashlib.sha256(repr((recording.rate_hz, recording.is_complete, recording.box_classes)).encode())
    arrays = [recording.times_s, recording.box_mask]
    if recording.stated is not None:
        arrays += [recording.states.values, recording.states.known]
    if recording.boxes is not None:
        arrays += [column for column in vars(recording.boxes).values() if column is not None]
    if recording.features is not None:
        arrays += [recording.features.index, recording.features.rows]
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


@dataclass(frozen=True)
class OperationRegistry:
    """The operations that a run has used. Each hash maps to 'train' or 'validation'."""

    salt: str
    fingerprints: dict[str, str] = field(default_factory=dict)
    name_hashes: dict[str, str] = field(default_factory=dict)

    def hash_name(self, name: str) -> str:
        key = get_operation_key(name).encode()
        return hashlib.pbkdf2_hmac("sha256", key, self.salt.encode(), _NAME_HASH_ITERATIONS, _NAME_HASH_BYTES).hex()

    def add(self, recordings: Iterable[Recording], subset: str) -> OperationRegistry:
        recordings = list(recordings)
        fingerprints = (key for recording in recordings for key in compute_fingerprints(recording))
        name_hashes = (self.hash_name(recording.name) for recording in recordings)
        return OperationRegistry(
            self.salt,
            _add_keys(self.fingerprints, fingerprints, subset),
            _add_keys(self.name_hashes, name_hashes, subset),
        )

    def find_subset(self, labels: Recording) -> str | None:
        """Return 'train' or 'validation' if the run used an operation with these labels or this name."""
        subsets = {self.fingerprints.get(key) for key in compute_fingerprints(labels)}
        subsets.add(self.name_hashes.get(self.hash_name(labels.name)))
        return next((subset for subset in ("train", "validation") if subset in subsets), None)


def _add_keys(subsets: Mapping[str, str], keys: Iterable[str], subset: str) -> dict[str, str]:
    return dict(subsets) | {key: subset for key in keys if subsets.get(key) != "train"}
