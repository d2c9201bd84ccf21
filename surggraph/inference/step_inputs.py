"""Converts the arguments of one live step to a recording."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from surggraph.data.arrays import Array, Boxes, Features
from surggraph.data.joining import drop_repeated_boxes
from surggraph.data.recording import Recording, StatedLabels
from surggraph.data.sources import Provenance, merge_columns
from surggraph.errors import InputError, suggest_name
from surggraph.graph import LabelMatcher
from surggraph.inference.forecaster import Forecaster
from surggraph.vision.decoding import Frame
from surggraph.vision.extractor import VideoProvenance


class Box(NamedTuple):
    """One detection for a stream. The centre and the size are fractions of the frame."""

    label: str
    cx: float
    cy: float
    w: float
    h: float
    score: float = 1.0
    track: int = 0


class StepReader:
    """Validates and matches the inputs of one operation's steps, as the file readers do offline."""

    def __init__(self, forecaster: Forecaster, name: str) -> None:
        self.forecaster, self.name, self.task, self.graph = forecaster, name, forecaster.task, forecaster.graph
        self._matchers = {source: LabelMatcher(self.graph, source) for source in ("table", "detector")}
        self._match_cached = lru_cache(maxsize=4096)(self._match_label)
        self._match_scores_cached = lru_cache(maxsize=256)(self._match_scores)
        self._validated_layout: tuple[object, ...] | None = None
        self._provenance = Provenance(paths=(name,))
        extractor = forecaster.extractor
        self._class_names = extractor.match_classes(self.graph) if extractor else {}
        self._box_classes = self.graph.sort_labels([*self.task.box_classes, *self._class_names.values()])
        self.reset()

    def reset(self) -> None:
        extractor = self.forecaster.extractor
        self._tracker = extractor.create_tracker(self.task.rate_hz) if extractor and extractor.has_detector else None
        self._latch: Array | None = None

    def create_recording(self, times_s: Array, **content: Any) -> Recording:
        """Without `content`, all steps are unknown."""
        content.setdefault("provenance", self._provenance)
        return Recording(
            name=self.name,
            graph=self.graph,
            rate_hz=self.task.rate_hz,
            times_s=times_s,
            initial_latch=self._latch,
            **content,
        )

    def update_latch(self, recording: Recording) -> None:
        if self.graph.latch:
            self._latch = recording.states[-1, self.graph.get_indices(self.graph.latch)].to_nan()

    def read(
        self,
        time_s: float,
        scores: Mapping[str, float] | None,
        boxes: Sequence[Box | tuple[Any, ...]] | None,
        features: ArrayLike | None,
        frame: Array | Frame | None,
    ) -> Recording:
        if scores is None and boxes is None and features is None and frame is None:
            raise InputError(f"{self.name}: the step at {time_s:g} s has no scores, boxes, features or frame.")
        content: dict[str, Any] = {}
        if scores is not None:
            content["stated"] = self._read_scores(time_s, scores)
        if boxes is not None:
            content["boxes"] = self._read_boxes(time_s, boxes)
        if features is not None:
            with np.errstate(over="ignore"):
                content["features"] = Features(np.asarray(features, np.float32)[None], np.zeros(1, int))
            if not np.isfinite(content["features"].rows).all():
                raise InputError(f"{self.name}: the features at {time_s:g} s hold NaN or infinity.")
        if frame is not None:
            self._extract_frame(content, frame if isinstance(frame, Frame) else Frame.from_rgb(frame))
        if "boxes" in content:
            content |= {"box_classes": self._box_classes, "box_mask": np.ones((1, len(self._box_classes)), bool)}
        recording = self.create_recording(np.array([float(time_s)]), **content)
        # Most steps have the layout of the previous one, which needs no second check.
        layout = (
            *content,
            recording.stated and recording.stated.names,
            recording.features and recording.features.rows.shape,
        )
        if layout != self._validated_layout:
            self.forecaster.validate_inputs(recording)
            self._validated_layout = layout
        return recording

    def _match_label(self, spelling: str, source: str) -> str | None:
        if spelling not in self._matchers[source]:
            hint = suggest_name(spelling, self.graph.names)
            raise InputError(f"{self.name}: graph {self.graph.name!r} has no label {spelling!r}.{hint}")
        return self._matchers[source].get(spelling)

    def _match_scores(self, spellings: tuple[str, ...]) -> tuple[tuple[str, ...], Array]:
        """Return the matched labels, and each spelling's index among them, or -1."""
        names = [self._match_cached(spelling, "table") for spelling in spellings]
        labels = tuple(dict.fromkeys(filter(None, names)))
        return labels, np.array([labels.index(name) if name else -1 for name in names], int)

    def _read_scores(self, time_s: float, scores: Mapping[str, float]) -> StatedLabels:
        labels, indices = self._match_scores_cached(tuple(scores))
        row = np.array([list(scores.values())], float)
        if not (((row >= 0) & (row <= 1)) | (indices < 0)).all():
            raise InputError(f"{self.name}: scores at {time_s:g} s must run from 0 to 1. Leave out what is unknown.")
        return StatedLabels(labels, merge_columns(row.clip(0, 1).astype(np.float32), indices))

    def _read_boxes(self, time_s: float, boxes: Sequence[Box | tuple[Any, ...]]) -> Boxes:
        matched = [(self._match_cached(box[0], "detector") or "", Box(*box)) for box in boxes]
        matched = [(name, box) for name, box in matched if name in self.task.box_classes]
        rows = np.array([box[1:] for _, box in matched], float).reshape(-1, 6)
        if not (np.abs(rows[:, :5] - 0.5) <= 1).all():
            raise InputError(f"{self.name}: boxes at {time_s:g} s must be fractions of the frame, not pixels or NaN.")
        concept = np.array(self.graph.get_indices(name for name, _ in matched), int)
        xywh, score = rows[:, :4].astype(np.float32), rows[:, 4].astype(np.float32)
        return drop_repeated_boxes(Boxes(np.zeros_like(concept), concept, rows[:, 5].astype(int), xywh, score))

    def _extract_frame(self, content: dict[str, Any], frame: Frame) -> None:
        extractor = self.forecaster.extractor
        if extractor is None:
            raise InputError(f"{self.name}: this run was not trained on videos. Give scores, boxes or features.")
        if self._tracker:
            boxes = self._tracker.track_frames(extractor.detector([extractor.resize_for_detector(frame)]))
            concepts = [self.graph.index.get(self._class_names.get(word, ""), -1) for word in extractor.detector.names]
            boxes = replace(boxes, concept=np.array(concepts)[boxes.concept])
            given_boxes = [content["boxes"]] if "boxes" in content else []
            content["boxes"] = drop_repeated_boxes(Boxes.concatenate([boxes[boxes.concept >= 0], *given_boxes]))
        if extractor.backbone:
            from surggraph.vision.backbone import pool_boxes  # That module imports torch.

            features, patches = extractor.backbone(extractor.resize_for_backbone(frame)[None])
            if "boxes" in content:
                boxes = content["boxes"]
                content["boxes"] = replace(boxes, features=pool_boxes(patches, boxes.step, boxes.xywh))
            video = VideoProvenance(Path(self.name), extractor.settings, extractor.backbone.key)
            content["features"] = Features(features, np.zeros(1, int))
            content["provenance"] = replace(self._provenance, video=video)
