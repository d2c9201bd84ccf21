"""Heads map embeddings to forecasts. Each owns its targets, output layer, loss and calibration."""

from surggraph.heads.base import Embeddings, EmbeddingSpec, Head, HeadClass
from surggraph.heads.motion import MotionHead
from surggraph.heads.next_step import NextStepHead
from surggraph.heads.onset import OnsetHead
from surggraph.heads.remaining import RemainingTimeHead
from surggraph.heads.state import StateHead
from surggraph.heads.time_to_event import TimeToEventHead

__all__ = [
    "DEFAULT_HEADS",
    "EmbeddingSpec",
    "Embeddings",
    "Head",
    "HeadClass",
    "MotionHead",
    "NextStepHead",
    "OnsetHead",
    "RemainingTimeHead",
    "StateHead",
    "TimeToEventHead",
]

DEFAULT_HEADS: tuple[HeadClass, ...] = (StateHead, OnsetHead, MotionHead)
