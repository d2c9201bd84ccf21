"""The inputs and the targets of a network."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from surggraph.data.arrays import Array
from surggraph.data.pairing import LabeledRecording
from surggraph.data.recording import Recording
from surggraph.data.resampling import convert_horizons_to_steps
from surggraph.errors import InputError, format_names
from surggraph.graph import Control, Hyperedges, KnowledgeGraph, Relation, apply_control
from surggraph.graph.workflow_checks import MAX_STAGES_PER_KIND

EVENT_HORIZONS_S = (0, 4, 8, 12)
MOTION_STEPS = tuple(range(1, 9))


@dataclass(frozen=True)
class Task:
    """What a network sees and forecasts. All label tuples are in graph order."""

    graph: KnowledgeGraph
    rate_hz: float
    input_labels: tuple[str, ...] = ()
    """The labels whose states or scores are inputs, derived ones included."""
    box_classes: tuple[str, ...] = ()
    """The concepts whose boxes are inputs."""
    feature_shape: tuple[int, ...] = ()
    """The shape of one frame's features."""
    box_feature_size: int = 0
    event_labels: tuple[str, ...] = ()
    """The labels that are forecast."""
    event_steps: tuple[int, ...] = ()
    """Their horizons, in steps."""
    motion_classes: tuple[str, ...] = ()
    """The concepts whose motion is forecast."""
    motion_steps: tuple[int, ...] = ()
    inputs_are_labels: bool = False
    control: Control = "given"
    """'none' or 'shuffled' replaces the graph's structure everywhere but in the definition of the targets."""
    control_seed: int = 0
    has_context_nodes: bool = True
    """Whether a relation that only connects labels in use has a node. Either way, its hyperedge joins its members."""

    @classmethod
    def from_recordings(
        cls,
        recordings: Sequence[LabeledRecording],
        horizons_s: Sequence[float] | None = None,
        control: Control = "given",
        control_seed: int = 0,
    ) -> Task:
        """Return the task with every input and every target that `recordings` have."""
        graph, rate_hz = recordings[0].inputs.graph, recordings[0].inputs.rate_hz
        task = cls(graph, rate_hz, control=control, control_seed=control_seed)
        inputs, labels = [r.inputs for r in recordings], [r.labels for r in recordings]
        box_classes = graph.sort_labels(name for recording in inputs for name in recording.box_classes)
        labelled_classes = {name for recording in labels for name in recording.box_classes}.intersection(graph.moving)
        event_labels = _find_known_labels(labels)
        motion_classes = tuple(name for name in box_classes if name in labelled_classes)
        if not event_labels and not motion_classes:
            raise InputError(_explain_missing_targets(recordings[0], bool(labelled_classes)))
        event_steps = convert_horizons_to_steps(EVENT_HORIZONS_S if horizons_s is None else horizons_s, rate_hz)
        motion_steps = MOTION_STEPS if horizons_s is None else event_steps
        box_features = [r.boxes.features for r in inputs if r.boxes and r.boxes.features is not None]
        return replace(
            task,
            input_labels=_find_known_labels([task.apply_control(recording) for recording in inputs]),
            box_classes=box_classes,
            feature_shape=_find_feature_shape(inputs),
            box_feature_size=max((features.shape[1] for features in box_features), default=0),
            event_labels=event_labels,
            event_steps=event_steps if event_labels else (),
            motion_classes=motion_classes,
            motion_steps=motion_steps if motion_classes else (),
            inputs_are_labels=all(recording.inputs is recording.labels for recording in recordings),
        )

    @classmethod
    def from_dict(cls, graph: KnowledgeGraph, values: Mapping[str, Any]) -> Task:
        arguments: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in values.items()}
        return cls(graph, **arguments)

    def to_dict(self) -> dict[str, Any]:
        """Return all fields but the graph."""
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name != "graph"}

    def extend(self, other: Task) -> Task:
        """Return this task with the labels and classes of `other` added. The modalities of its inputs stay."""
        merge = self.graph.sort_labels
        box_classes = merge(self.box_classes + other.box_classes) if self.box_classes else ()
        motion_classes = merge(name for name in self.motion_classes + other.motion_classes if name in box_classes)
        return replace(
            self,
            input_labels=merge(self.input_labels + other.input_labels) if self.input_labels else (),
            box_classes=box_classes,
            event_labels=merge(self.event_labels + other.event_labels),
            event_steps=self.event_steps or other.event_steps,
            motion_classes=motion_classes,
            motion_steps=(self.motion_steps or other.motion_steps) if motion_classes else (),
            inputs_are_labels=other.inputs_are_labels,
        )

    @cached_property
    def model_graph(self) -> KnowledgeGraph:
        """The graph that models and heads may use: `graph`, or its control."""
        return apply_control(self.graph, self.control, self.control_seed)

    def apply_control(self, recording: Recording) -> Recording:
        """Return `recording` with its labels derived through `model_graph`."""
        return recording if self.control == "given" else replace(recording, graph=self.model_graph)

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        """The N axis of the network: the labels in use, their members, and the relations that connect them."""
        relations, used = self.model_graph.relations, {*self.input_labels, *self.box_classes, *self.event_labels}
        for name, relation in reversed(list(relations.items())):
            if name in used and relation.derive != "overlap":
                used.update(relation.member_names)
        for name, relation in relations.items():
            if self.has_context_nodes and _connects_labels(relation, used):
                used.add(name)
        return self.graph.sort_labels(used)

    @cached_property
    def stages(self) -> dict[str, tuple[str, ...]]:
        """For each kind that has a next step, its concepts among the forecast labels."""
        labels = set(self.event_labels)
        kinds = {kind: tuple(filter(labels.__contains__, names)) for kind, names in self.graph.workflow_kinds.items()}
        return {kind: names for kind, names in kinds.items() if 1 < len(names) <= MAX_STAGES_PER_KIND}

    @cached_property
    def hyperedges(self) -> Hyperedges:
        """The hypergraph over `nodes`."""
        relations, nodes = self.model_graph.relations, set(self.nodes)
        context = {name for name, relation in relations.items() if _connects_labels(relation, nodes)}
        return Hyperedges.of(self.model_graph, self.nodes, context)

    def get_node_indices(self, names: Iterable[str]) -> list[int]:
        index = {name: node for node, name in enumerate(self.nodes)}
        return [index[name] for name in names]

    @cached_property
    def input_columns(self) -> Array:
        """The indices of `input_labels` in a recording's states."""
        return np.array(self.graph.get_indices(self.input_labels), int)

    @cached_property
    def class_ids(self) -> Array:
        """For each label of the graph, its number from 1 among `box_classes`, or 0."""
        class_ids = np.zeros(len(self.graph.names), int)
        class_ids[self.graph.get_indices(self.box_classes)] = range(1, len(self.box_classes) + 1)
        return class_ids

    @cached_property
    def is_motion_class(self) -> Array:
        """For each label of the graph, whether its motion is forecast."""
        return np.isin(self.graph.names, self.motion_classes)

    def convert_to_seconds(self, steps: Sequence[int]) -> Array:
        return np.array(steps) / self.rate_hz


def _connects_labels(relation: Relation, names: set[str]) -> bool:
    """Return whether `relation` has several of `names` as members, in several roles if it has more than one."""
    role_count = sum(not names.isdisjoint(members) for members in relation.members.values())
    return role_count >= min(2, len(relation.members)) and len(names.intersection(relation.member_names)) > 1


def _find_known_labels(recordings: Sequence[Recording]) -> tuple[str, ...]:
    is_known = np.any([recording.states.known.any(0) for recording in recordings], 0)
    return tuple(np.array(recordings[0].graph.names)[is_known].tolist())


def _find_feature_shape(recordings: Sequence[Recording]) -> tuple[int, ...]:
    paths = {r.features.rows.shape[1:]: r.source_path for r in recordings if r.features}
    if len(paths) > 1:
        raise InputError(f"features differ in size: {format_names(f'{s} in {path}' for s, path in paths.items())}.")
    return next(iter(paths), ())


def _explain_missing_targets(recording: LabeledRecording, has_moving_boxes: bool) -> str:
    inputs, labels = recording.inputs, recording.labels
    if has_moving_boxes:
        return f"{inputs.source_path}: motion needs boxes. Give detections as inputs, or videos with --detector."
    if labels.box_classes:
        return (
            f"{labels.source_path}: it has boxes of {format_names(labels.box_classes)}, but motion is forecast for "
            "the kind 'instrument'. Add 'kinds: {KIND: {motion: true}}' to the graph."
        )
    return f"{labels.source_path}: there are no labels to learn from. Give states, intervals or boxes as labels."
