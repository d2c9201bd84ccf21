"""The detector protocol, and the assignment of track numbers to its boxes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from surggraph.data.arrays import Array, Boxes


@dataclass(frozen=True)
class Detections:
    """The boxes of one frame."""

    label: Array
    """[boxes]: indices into the detector's `names`."""
    xywh: Array
    """[boxes, 4]: centre and size as fractions of the frame."""
    score: Array
    """[boxes]: confidences from 0 to 1."""

    @classmethod
    def from_rows(cls, rows: Array) -> Detections:
        return cls(rows[:, 0].astype(int), rows[:, 1:5], rows[:, 5])

    def to_rows(self) -> Array:
        return np.column_stack([self.label, np.reshape(self.xywh, (-1, 4)), self.score]).astype(np.float32)


@runtime_checkable
class Detector(Protocol):
    """An object detector. Any object with these members can be passed as `detector=`."""

    key: str
    """Must change whenever the output would, because detections are cached under it."""
    names: Sequence[str]
    size: int | None
    """The longer side to which frames are resized, or None to keep their size."""

    def __call__(self, frames: Sequence[Array]) -> list[Detections]:
        """Detect objects in RGB frames [height, width, 3]."""
        ...


type Association = Callable[[Detections], Array]
"""Called on each frame in turn, it returns the object ID of each box, or -1 where it is unknown."""


class _Track(NamedTuple):
    object_id: int
    center: complex


class Tracker:
    """Numbers the objects of each class 0, 1, ... causally, and keeps every box.

    A box keeps its number while `associate` follows it. Otherwise, as after a gap or at a low frame rate, it takes
    the free number whose last position is nearest.
    """

    def __init__(self, associate: Association | None = None) -> None:
        self.associate = associate
        self.tracks_by_class: dict[int, list[_Track]] = {}

    def track_frames(self, frames: Sequence[Detections]) -> Boxes:
        """Return the boxes of consecutive frames. `step` indexes `frames`, and `concept` the detector's classes."""
        rows = np.concatenate([detections.to_rows() for detections in frames])
        step = np.repeat(np.arange(len(frames)), [len(detections.label) for detections in frames])
        track = np.concatenate([self.update(detections) for detections in frames])
        return Boxes(step, rows[:, 0].astype(int), track, rows[:, 1:5], rows[:, 5])

    def update(self, detections: Detections) -> Array:
        """Return the track number of each box of the next frame."""
        object_ids = self.associate(detections).tolist() if self.associate else [-1] * len(detections.label)
        centers = [complex(x, y) for x, y in np.reshape(detections.xywh, (-1, 4))[:, :2].tolist()]
        numbers = np.full(len(object_ids), -1)
        for label in set(detections.label.tolist()):
            rows = np.flatnonzero(detections.label == label).tolist()
            tracks = self.tracks_by_class.setdefault(label, [])
            candidates = sorted(
                (
                    object_ids[row] < 0 or object_ids[row] != track.object_id,
                    abs(centers[row] - track.center),
                    row,
                    number,
                )
                for row in rows
                for number, track in enumerate(tracks)
            )
            used_numbers = set()
            for *_, row, number in candidates:
                if numbers[row] < 0 and number not in used_numbers:
                    numbers[row] = number
                    used_numbers.add(number)
            for row in rows:
                if numbers[row] < 0:
                    numbers[row] = len(tracks)
                    tracks.append(_Track(-1, 0))
                object_id = object_ids[row] if object_ids[row] >= 0 else tracks[numbers[row]].object_id
                tracks[numbers[row]] = _Track(object_id, centers[row])
        return numbers
