"""Runs a network over a whole operation, in chunks of bounded memory."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch

from surggraph.data.arrays import Array
from surggraph.data.recording import Recording
from surggraph.datasets import EncodedRecording, State
from surggraph.models import Network
from surggraph.models.workflow import WorkflowEncoder

type Predictions = Mapping[str, Mapping[str, Array]]
"""Each head's calibrated arrays [rows, T, ...] for one chunk of one operation."""


def predict_chunks(network: Network, inputs: EncodedRecording) -> Iterator[tuple[int, Predictions]]:
    """Yield each chunk's first step and its predictions."""
    state: State = {}
    for start, batch in inputs.iterate_chunks(network.device, WorkflowEncoder.chunk_size):
        with torch.inference_mode():
            predictions, state = network.predict(batch, state)
        yield start, convert_to_arrays(predictions)


def embed_nodes(network: Network, recording: Recording) -> Array:
    """Return [T, N, D]."""
    state: State = {}
    chunks = []
    for _, batch in EncodedRecording(network.task, recording).iterate_chunks(network.device):
        with torch.inference_mode():
            embeddings, state = network.embed(batch, state)
        chunks.append(embeddings.nodes[0].transpose(0, 1).cpu().numpy())
    return np.concatenate(chunks)[: len(recording)]


def convert_to_arrays(predictions: Mapping[str, Mapping[str, torch.Tensor]]) -> Predictions:
    """Remove the batch axis of a batch of one."""
    return {name: {key: x[0].cpu().numpy() for key, x in tensors.items()} for name, tensors in predictions.items()}
