"""Computes detections and features of videos, through the cache."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from surggraph.data.arrays import Array, Boxes
from surggraph.data.joining import join_sources
from surggraph.data.recording import Recording
from surggraph.data.resampling import get_tolerance_s
from surggraph.data.sources import BoxSource, Coverage, FeatureSource, Provenance, SourceData
from surggraph.devices import DeviceLike, resolve_device
from surggraph.errors import InputError, format_names
from surggraph.graph import KnowledgeGraph, LabelMatcher
from surggraph.vision.cache import Arrays
from surggraph.vision.concurrency import count_decoders
from surggraph.vision.decoding import Frame
from surggraph.vision.detection import Detections, Detector, Tracker
from surggraph.vision.pipeline import FrameJob, map_frames
from surggraph.vision.settings import Vision
from surggraph.vision.video import VideoSource

if TYPE_CHECKING:  # That module imports torch.
    from surggraph.vision.backbone import Backbone, TrainableBlocks

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class VideoProvenance:
    """How a recording was computed from a video, so that a run can do the same at prediction."""

    path: Path
    settings: Vision
    backbone_key: str | None
    has_parts: bool = False
    """Whether the video was recorded in parts. `path` is then the first."""


class Extractor:
    """The backbone and the detector of one `Vision` configuration. Each is loaded on first use."""

    def __init__(self, settings: Vision, detector: Detector | None = None, device: DeviceLike = "auto") -> None:
        self.has_detector = bool(detector or settings.detector)
        settings = replace(settings, backbone=settings.select_backbone(self.has_detector))
        self.settings, self.custom_detector = settings, detector
        self.device = resolve_device(device)
        self.decoder_count = count_decoders()

    @cached_property
    def backbone(self) -> Backbone | None:
        from surggraph.vision.backbone import Backbone

        return Backbone(self.settings, self.device) if self.settings.backbone else None

    @cached_property
    def detector(self) -> Detector:
        from surggraph.vision.yolo import YoloDetector

        settings = self.settings
        return self.custom_detector or YoloDetector(
            str(settings.detector), settings.detector_size, settings.confidence, self.device
        )

    def build_trainable_blocks(self) -> TrainableBlocks | None:
        return self.backbone.build_trainable_blocks() if self.backbone and self.settings.finetune else None

    def resize_for_backbone(self, frame: Frame) -> Array:
        return frame.to_rgb((self.settings.size, self.settings.size))

    def resize_for_detector(self, frame: Frame) -> Array:
        width, height = frame.size
        scale = (self.detector.size or max(width, height)) / max(width, height)
        return frame.to_rgb((round(width * scale), round(height * scale)), "BILINEAR")

    def create_tracker(self, rate_hz: float) -> Tracker:
        create_association = getattr(self.detector, "association", None)
        return Tracker(create_association and create_association(rate_hz))

    def match_classes(self, graph: KnowledgeGraph) -> dict[str, str]:
        """Return the graph's concept for each of the detector's classes that has one."""
        if not self.has_detector:
            return {}
        matcher, classes = LabelMatcher(graph, "detector"), self.detector.names
        concepts = {word: name for word in classes if (name := matcher.get(word)) and name in graph.concepts}
        remedy = "Map them in the graph, as in 'aliases: {detector: {Forceps: grasper}}'."
        if not concepts:
            raise InputError(
                f"graph {graph.name!r} has none of the detector's classes ({format_names(classes)}). {remedy}"
            )
        if unmatched := [word for word in classes if word not in matcher]:
            log.warning("Graph %r lacks the detector's classes %s. %s", graph.name, format_names(unmatched), remedy)
        return concepts

    def extract_detections(self, video: VideoSource, rate_hz: float) -> Arrays:
        """Return `time_s` and the box `count` of each frame, and all `boxes` as rows of class, box and score."""

        def detect(times_s: Array, frames: Sequence[Array]) -> Arrays:
            rows = [detections.to_rows() for detections in self.detector(frames)]
            return {"count": np.array([len(frame_rows) for frame_rows in rows]), "boxes": np.concatenate(rows)}

        runner = None if self.custom_detector else getattr(self.detector, "runner", None)
        job = FrameJob((self.detector.key,), self.resize_for_detector, detect, runner)
        return map_frames(video, rate_hz, job, self.decoder_count)

    def extract_features(self, video: VideoSource, rate_hz: float, box_times_s: Array, xywh: Array) -> Arrays:
        """Return `time_s` and `features` of each frame, and `patches` for each box `row` that has a frame."""
        from surggraph.vision.backbone import pool_boxes

        backbone = self.backbone
        assert backbone is not None
        earliest_s, period_s = box_times_s - get_tolerance_s(rate_hz), 1 / rate_hz

        def embed(times_s: Array, frames: Sequence[Array]) -> Arrays:
            features, patches = backbone(frames)
            rows = np.arange(*np.searchsorted(earliest_s, [times_s[0] - period_s, times_s[-1]]))
            frame_index = np.searchsorted(times_s, earliest_s[rows])  # the first frame at or after each box
            has_frame = times_s[frame_index] - earliest_s[rows] < period_s
            pooled = pool_boxes(patches, frame_index[has_frame], xywh[rows[has_frame]])
            return {"features": features, "row": rows[has_frame], "patches": pooled}

        box_digest = hashlib.sha256(box_times_s.tobytes() + xywh.tobytes()).hexdigest()
        job = FrameJob((backbone.key, box_digest), self.resize_for_backbone, embed, backbone.runner)
        return map_frames(video, rate_hz, job, self.decoder_count)

    def read_recording(
        self,
        video: VideoSource,
        graph: KnowledgeGraph,
        rate_hz: float,
        class_names: dict[str, str],
        other_sources: Sequence[SourceData] = (),
    ) -> Recording:
        """Join the video's detections and features with `other_sources`. Boxes gain the features inside them."""
        video_provenance = VideoProvenance(video.path, self.settings, self.backbone.key if self.backbone else None)
        provenance = Provenance(paths=(str(video.path),), formats=("detector",), video=video_provenance)
        sources = list(other_sources)
        if self.has_detector:
            sources.append(self._read_boxes(video, rate_hz, provenance).rename_labels(class_names))
        if not self.backbone:
            return replace(join_sources(graph, sources, rate_hz), name=video.name)
        boxes, box_times_s = Boxes.create_empty(), np.zeros(0)
        if sources and (recording := join_sources(graph, sources, rate_hz)).boxes:
            boxes, box_times_s = recording.boxes, recording.times_s[recording.boxes.step]
        arrays = self.extract_features(video, rate_hz, box_times_s, boxes.xywh)
        if boxes:
            patches = np.zeros((len(boxes), arrays["patches"].shape[1]), np.float32)
            patches[arrays["row"]] = arrays["patches"]
            sources = replace(recording, boxes=replace(boxes, features=patches)).to_sources()
        times_s = np.array(arrays["time_s"])
        features = FeatureSource(
            coverage=Coverage.from_samples(video.name, (), times_s, rate_hz),
            provenance=provenance,
            times_s=times_s,
            rows=arrays["features"],
            row_index=np.arange(len(times_s)),
        )
        return replace(join_sources(graph, [features, *sources], rate_hz), name=video.name)

    def _read_boxes(self, video: VideoSource, rate_hz: float, provenance: Provenance) -> BoxSource:
        arrays, tracker = self.extract_detections(video, rate_hz), self.create_tracker(rate_hz)
        frame_rows = np.split(np.array(arrays["boxes"]), arrays["count"].cumsum()[:-1])
        times_s = np.array(arrays["time_s"])
        return BoxSource(
            coverage=Coverage.from_samples(video.name, tuple(self.detector.names), times_s, rate_hz),
            provenance=provenance,
            times_s=times_s,
            boxes=tracker.track_frames([Detections.from_rows(rows) for rows in frame_rows]),
        )
