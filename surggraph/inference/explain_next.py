"""Splits a next-step forecast into the knowledge and the training examples behind it."""

import pandas as pd
import torch

from surggraph.data.recording import Recording
from surggraph.datasets import EncodedRecording, State
from surggraph.errors import InputError, suggest_name
from surggraph.graph import KnowledgeGraph
from surggraph.heads import NextStepHead
from surggraph.heads.next_step import TERMS
from surggraph.heads.workflow import WorkflowState
from surggraph.inference.forecaster import Forecaster
from surggraph.models import Network
from surggraph.models.cascade import WorkflowStage
from surggraph.nn.workflow_prior import REASONS, Progress


def explain_next_step(forecaster: Forecaster, recording: Recording, label: str, time_s: float) -> pd.DataFrame:
    """Return one row for each reason why `label` may be next. Their probabilities sum to the forecast."""
    head = forecaster.network.output_heads.get(NextStepHead.name)
    if not isinstance(head, NextStepHead):
        raise InputError("this run does not forecast the next step. Give horizon_s to explain an event.")
    if label not in head.columns:
        hint = suggest_name(label, head.columns)
        raise InputError(f"{label!r} is not a phase or step of this run.{hint} Give horizon_s to explain an event.")
    inputs = EncodedRecording(forecaster.task, recording.until(time_s))
    if not len(inputs):
        raise InputError(f"{recording.source_path}: it has no step at or before {time_s:g} s.")
    kind_index, names = next((index, names) for index, names in enumerate(head.kinds) if label in names)
    column = names.index(label)
    with torch.inference_mode():
        workflow = _describe_last_chunk(forecaster.network, inputs)
        terms = head.compute_terms(workflow, kind_index, None)[-1, column].cpu().numpy()
    if not workflow.is_observed[-1, kind_index]:
        raise InputError(f"{recording.source_path}: it says nothing about the kind of {label!r} up to {time_s:g} s.")
    progress = Progress(*(field[-1].cpu() for field in workflow.kinds[kind_index].progress))
    descriptions = _describe_reasons(head.task.model_graph, names, column, progress)
    table = pd.DataFrame(
        {
            "reason": TERMS,
            "source": ["graph" if term in REASONS else "training" for term in TERMS],
            "probability": terms,
            "description": [descriptions[term] for term in TERMS],
        }
    )
    return table[table.probability > 0].sort_values("probability", ascending=False, ignore_index=True)


def _describe_last_chunk(network: Network, inputs: EncodedRecording) -> WorkflowState:
    """Forecast `inputs`, and return what the workflow's encoder passed to its heads last."""
    stage = network.second_stage
    encoder = stage.network.encoder if isinstance(stage, WorkflowStage) else network.encoder
    latest: dict[str, WorkflowState] = {}
    state: State = {}
    with encoder.register_forward_hook(lambda _module, _inputs, output: latest.update(context=output[0].context)):
        for _, batch in inputs.iterate_chunks(network.device, encoder.chunk_size):
            state = network.predict(batch, state)[1]
    return latest["context"]


def _describe_reasons(graph: KnowledgeGraph, names: tuple[str, ...], column: int, progress: Progress) -> dict[str, str]:
    workflow, label = graph.workflow, names[column]
    latest, anchor = (names[int(x.argmax())] if x.any() else "the start" for x in (progress.latest, progress.anchor))
    ranks = workflow.ranks
    skipped = [
        name + (" (optional)" if workflow[name].optional else "")
        for index, name in enumerate(names)
        if progress.is_ahead[index] and ranks[name] < ranks.get(label, 0)
    ]
    order = f"the order has {label} after {anchor}" + (f", if {', '.join(skipped)} is skipped" if skipped else "")
    earlier = f"{label} comes earlier in the order, and has not been done"
    if progress.is_done[column]:
        earlier = f"{label} is repeatable" if workflow[label].repeatable else f"{label} was done, and rarely repeats"
    descriptions = {
        "order": order,
        "earlier": earlier,
        "return": f"{latest} interrupted {label}",
        "anytime": f"{label} may occur at any time" + ("" if workflow[label].anytime else " in this phase"),
        "other": "any stage is possible",
    }
    if progress.is_blocked[column]:
        note = f"; lowered, because it requires {' and '.join(workflow[label].requires)}"
        descriptions = {reason: text + note for reason, text in descriptions.items()}
    return descriptions | {
        "examples": f"{label} came next at similar moments of the training operations",
        "network": "learned from all transitions of the training operations",
    }
