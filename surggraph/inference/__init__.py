"""Predictors, run directories, live streams, rule monitoring and export."""

from surggraph.inference.predictor import Predictor, load_predictor
from surggraph.inference.step_inputs import Box

__all__ = ["Box", "Predictor", "load_predictor"]
