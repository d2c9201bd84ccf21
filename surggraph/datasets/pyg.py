"""Recordings as a dataset of PyG graphs."""

import copy
import operator
from collections.abc import Sequence

import numpy as np
import torch
from torch.utils.data import Dataset

from surggraph.data.arrays import Array
from surggraph.data.pairing import pair_recordings
from surggraph.data.reading import SourceCollection, Sources
from surggraph.data.recording import Recording
from surggraph.datasets.batch import Batch
from surggraph.datasets.encoding import EncodedRecording
from surggraph.datasets.node_features import append_frame_features, build_node_features
from surggraph.datasets.task import Task
from surggraph.errors import InputError
from surggraph.graph.pyg import HypergraphData


class GraphSequenceDataset(Dataset[HypergraphData]):
    """One PyG graph for each step that has a target, for use with `torch_geometric.loader.DataLoader`.

    A sample has a node for each of `graph.names`, the attributes of `KnowledgeGraph.to_pyg`, and:

    - `x` [nodes, steps, features]: the window that ends at the sample's step. Its channels are (value, is known) if
      there are states, (is present, cx, cy, w, h) if there are boxes, and the frame features and (has frame) if there
      are features. Steps before the start of the operation are unknown.
    - `x_mask` [nodes, steps]: whether the node has any input.
    - `y`, `y_mask` [nodes, horizons]: the state of each label at each horizon, and whether it is known.
    - `y_boxes` [nodes, horizons, 4], `y_boxes_mask`: if the labels have boxes, each concept's mean box.
    - `time_s` and `operation`, an index into `operations`.

    Args:
        recordings: the labels, from `read`.
        window_s: the length of the input window, in seconds.
        horizons_s: the forecast horizons, in seconds.
        inputs: the model's inputs, matched to `recordings` by operation. By default, the labels themselves.
        stride_s: the time between samples. By default, one step.
    """

    def __init__(
        self,
        recordings: Recording | Sequence[Recording],
        window_s: float = 16,
        horizons_s: Sequence[float] = (4, 12),
        *,
        inputs: Sources | None = None,
        stride_s: float | None = None,
    ) -> None:
        recordings = [recordings] if isinstance(recordings, Recording) else list(recordings)
        if not recordings or not all(isinstance(recording, Recording) for recording in recordings):
            raise InputError("recordings must be one or more results of surggraph.read(graph, sources).")
        if not window_s > 0 or (stride_s is not None and not stride_s > 0):
            raise InputError(f"window_s and stride_s must be above 0, not {window_s} and {stride_s}.")
        self.graph = graph = recordings[0].graph
        input_sources = None if inputs is None else SourceCollection(graph, inputs)
        pairs = pair_recordings(SourceCollection(graph, recordings), input_sources, None)
        self.task = task = Task.from_recordings(pairs, horizons_s)
        self.operations = [pair.name for pair in pairs]
        self.window_size = max(1, round(window_s * task.rate_hz))
        self.horizon_steps = np.array([int(horizon_s * task.rate_hz + 0.5) for horizon_s in horizons_s])
        self._inputs = [EncodedRecording(task, pair.inputs) for pair in pairs]
        self._labels = [pair.labels for pair in pairs]
        self._has_box_labels = any(labels.boxes is not None for labels in self._labels)
        self._structure = graph.to_pyg()
        del self._structure.names, self._structure.role_names  # Collating them would cost more than the tensors.

        stride = max(1, round((stride_s or 0) * task.rate_hz))
        steps = [np.flatnonzero(self._find_steps_with_targets(p.inputs, p.labels))[::stride] for p in pairs]
        self._operation_index = np.repeat(np.arange(len(pairs)), [len(operation_steps) for operation_steps in steps])
        self._steps = np.concatenate(steps)

    def _find_steps_with_targets(self, inputs: Recording, labels: Recording) -> Array:
        is_labelled = np.pad(labels.observed_mask, (0, int(self.horizon_steps.max())))
        return is_labelled[np.arange(len(labels))[:, None] + self.horizon_steps].any(1) & inputs.observed_mask

    @property
    def num_node_features(self) -> int:
        return self[0].x.shape[-1]

    def __len__(self) -> int:
        return len(self._steps)

    def __getitem__(self, index: int) -> HypergraphData:
        operation, step = int(self._operation_index[operator.index(index)]), int(self._steps[index])
        labels, data = self._labels[operation], copy.copy(self._structure)
        data.x, data.x_mask = self._build_inputs(self._inputs[operation], step)
        future_steps = step + self.horizon_steps
        is_inside = future_steps < len(labels)
        states = labels.states[future_steps.clip(max=len(labels) - 1)]
        data.y = torch.from_numpy((states.values * is_inside[:, None]).T.copy())
        data.y_mask = torch.from_numpy((states.known & is_inside[:, None]).T.copy())
        if self._has_box_labels:
            data.y_boxes, data.y_boxes_mask = self._build_box_targets(labels, future_steps)
        data.time_s, data.operation = torch.tensor([labels.times_s[step]]), torch.tensor([operation])
        return data

    def _build_inputs(self, inputs: EncodedRecording, step: int) -> tuple[torch.Tensor, torch.Tensor]:
        step_count, task = min(self.window_size, step + 1), self.task
        batch = Batch.from_arrays([inputs.get_window(step + 1 - step_count, step_count)])
        x = build_node_features(batch, task, self.graph.names)
        mask_channels = [1] * bool(task.input_labels) + [x.shape[-1] - 5] * bool(task.box_classes)
        if batch.frames is not None and batch.frame_mask is not None:
            x = append_frame_features(x, batch.frames.flatten(3), batch.frame_mask)
            mask_channels.append(-1)
        x = torch.nn.functional.pad(x[0], (0, 0, self.window_size - step_count, 0))
        return x, x[..., mask_channels].any(-1)

    def _build_box_targets(self, labels: Recording, future_steps: Array) -> tuple[torch.Tensor, torch.Tensor]:
        totals = np.zeros((len(self.graph.names), len(future_steps), 5), np.float32)
        for horizon, future_step in enumerate(future_steps):
            if labels.boxes:
                boxes = labels.boxes[slice(*labels.boxes.step.searchsorted([future_step, future_step + 1]))]
                np.add.at(totals[:, horizon], boxes.concept, np.c_[boxes.xywh, np.ones(len(boxes))])
        return torch.from_numpy(totals[..., :4] / totals[..., 4:].clip(min=1)), torch.from_numpy(totals[..., 4] > 0)
