"""Training. Data flows one way: read, split, dataset, fit, calibrate, save."""

from surggraph.training.entry_point import train
from surggraph.training.options import TrainOptions

__all__ = ["TrainOptions", "train"]
