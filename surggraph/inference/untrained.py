"""A run that has only the graph's knowledge."""

import hashlib
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

from surggraph.data.fingerprints import OperationRegistry
from surggraph.datasets import Task
from surggraph.errors import InputError
from surggraph.graph import KnowledgeGraph
from surggraph.inference.run import InputSchema, RunMetadata, Vocabulary, compute_run_id

if TYPE_CHECKING:
    from surggraph.models import Network


def describe_untrained_run(graph: KnowledgeGraph, rate_hz: float) -> tuple[Task, RunMetadata, str]:
    """Return the task, the metadata without the model's part, and the run ID. This needs no torch."""
    workflow = graph.workflow
    kinds = [names for names in graph.workflow_kinds.values() if not workflow.ranks.keys().isdisjoint(names)]
    if not kinds:
        raise InputError(
            f"the graph {graph.name!r} has no order to forecast from. Add 'kinds: {{KIND: {{exclusive: true, "
            "order: [...]}}', or train a run."
        )
    stages = graph.sort_labels(name for names in kinds for name in names)
    inputs = graph.sort_labels([*stages, *(name for stage in stages for name in workflow[stage].requires)])
    task = Task(graph, rate_hz, input_labels=inputs, event_labels=stages, event_steps=(0,), inputs_are_labels=True)
    metadata = RunMetadata(
        model="workflow",
        heads=(),
        task=task.to_dict(),
        model_config={},
        training_config={},
        seed=0,
        input_schema=InputSchema(("states",), stages, rate_hz=0),
        label_vocabulary=Vocabulary((), ()),
        vision=None,
        data="none",
        operations=OperationRegistry(salt=""),
        training_key=hashlib.sha256(graph.to_yaml().encode()).hexdigest()[:12],
    )
    return task, metadata, compute_run_id(metadata.training_key, f"untrained at {rate_hz:g} Hz")


def build_untrained_network(task: Task, metadata: RunMetadata) -> tuple[Network, RunMetadata]:
    """Return the network, and `metadata` with the model's part."""
    import torch

    from surggraph.heads import HeadClass, NextStepHead, RemainingTimeHead
    from surggraph.models import Network
    from surggraph.models.workflow import WorkflowEncoder
    from surggraph.settings import WorkflowConfig

    head_classes: list[HeadClass] = [NextStepHead]
    if any(task.graph.workflow[name].duration for name in task.event_labels):
        head_classes.append(RemainingTimeHead)
    config = WorkflowConfig(example_count=1)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)  # A training that continues from this run starts from these weights.
        network = Network(task, WorkflowEncoder, config, head_classes)
    training_config = {"learning_rate": 3 * WorkflowEncoder.get_training_defaults(task)["learning_rate"]}
    return network, replace(
        metadata, heads=tuple(network.heads), model_config=asdict(config), training_config=training_config
    )
