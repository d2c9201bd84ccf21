"""A recording in the terms of annotation tools: ranges of frames, and tracks of keyframes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from surggraph.data.arrays import Array
from surggraph.data.recording import Recording
from surggraph.data.resampling import get_tolerance_s
from surggraph.data.visits import find_visits
from surggraph.data.writers.tables import get_given_states


class FrameRange(NamedTuple):
    label: str
    start: int
    stop: int
    """The frame after the last one."""


class Keyframe(NamedTuple):
    frame: int
    xywh: Sequence[float]
    score: float
    is_last: bool
    """Whether the object is not in view at the next step. Otherwise the tool interpolates up to the next keyframe."""


class Track(NamedTuple):
    label: str
    keyframes: Sequence[Keyframe]


@dataclass(frozen=True)
class VideoAnnotations:
    """Frames count from 0."""

    name: str
    fps: float
    frame_count: int
    """Up to the last step's frame. The video may end before the next step, and tools reject frames past its end."""
    state_labels: Sequence[str]
    box_classes: Sequence[str]
    ranges: Sequence[FrameRange]
    tracks: Sequence[Track]

    @classmethod
    def from_recording(cls, recording: Recording, fps: float) -> VideoAnnotations:
        frames = np.floor((recording.times_s + get_tolerance_s(fps)) * fps).astype(int)
        bounds = np.r_[frames, frames[-1] + 1].tolist()
        visits = zip(*find_visits(_decide_states(recording)), strict=True)
        ranges = [FrameRange(recording.given[column], bounds[start], bounds[stop]) for column, start, stop in visits]
        tracks = _build_tracks(recording, frames)
        return cls(recording.name, fps, bounds[-1], recording.given, recording.box_classes, ranges, tracks)


def _decide_states(recording: Recording) -> Array:
    """Return [T, given]: scores above 0.5 or, in an exclusive kind whose scores sum to more, the highest one."""
    scores = np.nan_to_num(get_given_states(recording))
    is_on = scores > 0.5
    for names in recording.graph.exclusive_kinds.values():
        if columns := [column for column, name in enumerate(recording.given) if name in names]:
            is_highest = scores[:, columns].argmax(1)[:, None] == np.arange(len(columns))
            is_on[:, columns] = is_highest & (scores[:, columns].sum(1, keepdims=True) > 0.5)
    return is_on


def _build_tracks(recording: Recording, frames: Array) -> list[Track]:
    if not (boxes := recording.boxes):
        return []
    object_ids, tracks = boxes.object_id, []
    order = np.argsort(object_ids, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(object_ids[order])) + 1):
        track = boxes[rows]
        is_last = np.diff(track.step, append=-1) != 1
        columns = (array.tolist() for array in (frames[track.step], track.xywh, track.score, is_last))
        tracks.append(Track(recording.graph.names[track.concept[0]], list(map(Keyframe, *columns, strict=True))))
    return tracks


def collect_labels(videos: Sequence[VideoAnnotations]) -> tuple[list[str], list[str]]:
    """Return the state labels and the box classes of all videos."""
    state_labels = dict.fromkeys(name for video in videos for name in video.state_labels)
    return list(state_labels), list(dict.fromkeys(name for video in videos for name in video.box_classes))
