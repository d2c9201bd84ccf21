"""Frames by timestamp, ViT features, YOLO detections and their cache."""

from surggraph.vision.detection import Detections, Detector
from surggraph.vision.extractor import Extractor
from surggraph.vision.inputs import collect_inputs, collect_labels, read_video
from surggraph.vision.precompute import extract
from surggraph.vision.settings import Vision

__all__ = ["Detections", "Detector", "Extractor", "Vision", "collect_inputs", "collect_labels", "extract", "read_video"]
