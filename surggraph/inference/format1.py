"""Loads the weights of format 1, which release 0.1.0 wrote. The files themselves are never changed."""

import re
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from surggraph.datasets import Task
from surggraph.graph.hyperedges import Membership
from surggraph.heads.constraints import list_implications
from surggraph.models import Encoder
from surggraph.models.transformer import HypergraphTransformer
from surggraph.settings import TransformerConfig

# The first matching prefix is replaced. All other tensors belong to the encoder.
_WEIGHT_PREFIXES = {
    r"backbone_tail\.": "backbone_blocks.",
    r"frame_(mean|scale)": r"normalizer.\1",
    r"token_to_lane\.": "head_modules.motion.node_to_track.",
    r"motion_head\.": "head_modules.motion.mlp.",
    r"decoder\.(weight|bias)": r"head_modules.motion.decoder.\1",
    r"boxes\.lane\.": "encoder.tracks.mlp.",
    r"boxes\.lane_to_token\.": "encoder.boxes.track_to_node.",
    r"frames\.blend": "encoder.frames.view_weights",
    r"(blocks\.\d+)\.mixing\.": r"encoder.\1.conv.",
    r"(blocks\.\d+)\.summary\.": r"encoder.\1.global_context.",
    r"(blocks\.\d+)\.peers\.": r"encoder.\1.kind_context.",
    r"": "encoder.",
}
# The old name, the new name, and the axis along which the outputs of the state and onset heads were concatenated.
_OUTPUT_LAYER = (
    ("event_head.weight", "linear.weight", 0),
    ("event_head.bias", "linear.bias", 0),
    ("event_bias", "bias", 2),
)


@dataclass(frozen=True)
class PartialControlConfig(TransformerConfig):
    hyperedges: str = "none"


class PartialControlTransformer(HypergraphTransformer):
    """In format 1, `graph=none` and `graph=shuffled` changed only the hyperedges of message passing."""

    config_class = PartialControlConfig

    def __init__(self, task: Task, config: PartialControlConfig) -> None:
        table = torch.tensor(task.hyperedges.memberships, dtype=torch.long).reshape(-1, 3)
        generator = torch.Generator().manual_seed(0)
        for role in set(table[:, 0].tolist()) - {0}:
            rows = torch.nonzero(table[:, 0] == role)[:, 0]
            table[rows, 1] = table[rows[torch.randperm(len(rows), generator=generator)], 1]
        memberships = tuple(map(Membership._make, table.tolist())) if config.hyperedges == "shuffled" else ()
        super().__init__(task, config, replace(task.hyperedges, memberships=memberships))


FORMAT1_MODELS: dict[str, type[Encoder]] = {"format1-control": PartialControlTransformer}


def migrate_weights(weights: dict[str, Tensor], document: dict[str, Any], task: Task) -> dict[str, Tensor]:
    """Format 1 had one module for the encoder and all heads, and stored the calibration in `run.json`."""
    old, calibration = dict(weights), document["calibration"]
    prevalence, unit, ridge_weights, frame_count = map(old.pop, ("prevalence", "motion_unit", "probes", "frame_count"))
    del old["event_weight"], old["motion_weight"]
    new, is_default = {}, document["model"] == "default"
    if is_default and task.box_classes:
        new["encoder.tracks.unit"] = unit
    if is_default and task.feature_shape:
        new["encoder.frames.ridge_weights"] = ridge_weights.reshape(task.feature_shape[-1], ridge_weights.shape[1])
        new["encoder.frames.frame_count"] = frame_count
    if task.motion_classes:
        new["head_modules.motion.unit"] = unit
    if task.motion_classes and is_default:
        new["head_modules.motion.radius_scale"] = torch.tensor(calibration["radius"] or [1.5] * len(task.motion_steps))
    if task.event_labels:
        heads = {"events": _migrate_state_calibration(calibration, task, is_default) | {"prevalence": prevalence}}
        if is_default:
            heads["onsets"] = {"platt_parameters": torch.tensor(calibration["hazards"]).T, "prevalence": prevalence}
            sizes = [len(task.event_steps), len(calibration["hazards"])]
            for old_name, name, axis in _OUTPUT_LAYER:
                heads["events"][name], heads["onsets"][name] = old.pop(old_name).split(sizes, axis)
        else:
            new["encoder.prevalence"] = prevalence
        new |= {f"head_modules.{head}.{name}": x for head, tensors in heads.items() for name, x in tensors.items()}
    for name, tensor in old.items():
        match, prefix = next((m, p) for pattern, p in _WEIGHT_PREFIXES.items() if (m := re.match(pattern, name)))
        new[match.expand(prefix) + name[match.end() :]] = tensor
    return new


def _migrate_state_calibration(calibration: dict[str, Any], task: Task, is_default: bool) -> dict[str, Tensor]:
    # The rollout models have an output for every step up to the longest horizon.
    trained_steps = task.event_steps if is_default else range(task.event_steps[-1] + 1)
    platt_parameters = dict(zip(task.event_steps, calibration["events"], strict=True))
    implied: dict[str, set[str]] = {}
    for relation, member in calibration["implications"]:  # A relation comes after any that is its member.
        implied.setdefault(relation, set()).update({member}, implied.get(member, ()))
    return {
        "platt_parameters": torch.tensor([platt_parameters.get(step, (1.0, 0.0)) for step in trained_steps]).T,
        "shrinkage_weights": torch.tensor([calibration["doubts"].get(name, 0.0) for name in task.event_labels]),
        "persistence_prior": torch.tensor(calibration["lasting"] or [0.0] * len(task.event_steps)),
        "constraints.is_implied": torch.tensor([float(m in implied.get(r, ())) for r, m in list_implications(task)]),
    }
