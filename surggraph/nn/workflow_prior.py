"""What the workflow predicts for one kind of stages, as a function of the labels' history. It has no parameters."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surggraph.data.segments import Segments
from surggraph.data.stage_statistics import estimate_stage_statistics
from surggraph.graph import KnowledgeGraph
from surggraph.nn.state_history import LabelMemory
from surggraph.nn.utils import register_index_buffer

REASONS = ("order", "earlier", "return", "anytime", "other")
"""Why a stage may be next: it lies ahead, was skipped or may repeat, was interrupted, or may occur at any time."""

_EARLIER_WEIGHT, _RETURN_WEIGHT, _ANYTIME_WEIGHT, _OTHER_WEIGHT = 0.15, 0.3, 0.05, 0.002
_UNMET_REQUIREMENT_FACTOR = 0.3
_PACE_EXPONENT = 0.7
_MAX_FOLD_COUNT = 10


class Progress(NamedTuple):
    """The position of M samples in the order of K stages. Each field is [M, K], with the values 0 and 1."""

    is_done: Tensor
    latest: Tensor
    previous: Tensor
    """The stage before the latest."""
    anchor: Tensor
    """The latest stage that was in the order, as opposed to interrupting it."""
    is_ahead: Tensor
    is_anytime: Tensor
    is_blocked: Tensor
    """Whether one of its requirements has not been on."""


class KindForecast(NamedTuple):
    progress: Progress
    reasons: Tensor
    """[M, K, REASONS]: the terms of the probability that each stage is next."""
    remaining_s: Tensor
    """[M, 1]"""
    stage_features: Tensor
    """[M, K, STAGE_FEATURE_COUNT]"""
    summary: Tensor
    """[M, SUMMARY_SIZE]"""


STAGE_FEATURE_COUNT, SUMMARY_SIZE = 9, 6


class WorkflowPrior(nn.Module):
    """Passes the labels' history along the workflow's typed edges, with weights that all stages share.

    The next stage is the first one ahead that is not skipped: p_j = q_j Π_{i before j} (1 - q_i), where q is the
    probability that a stage occurs. The remaining time is Σ_j q_j d_j over the durations d of the pending stages,
    scaled by the pace of the operation so far.

    Args:
        graph: the graph whose workflow is used.
        names: the K stages of one kind.
        nodes: the labels of the memory's N axis.
        rate_hz: steps per second.
    """

    node_indices: Tensor
    statistics: Tensor
    fold_statistics: Tensor
    is_ordered: Tensor
    is_anytime: Tensor
    precedes: Tensor
    same_position: Tensor
    same_phase: Tensor
    proximity: Tensor
    extra_steps: Tensor
    requirements: Tensor

    def __init__(self, graph: KnowledgeGraph, names: Sequence[str], nodes: Sequence[str], rate_hz: float) -> None:
        super().__init__()
        self.workflow, self.names, self.rate_hz = graph.workflow, names, rate_hz
        workflow, node_index = graph.workflow, {name: index for index, name in enumerate(nodes)}
        register_index_buffer(self, "node_indices", [node_index[name] for name in names])

        def build_incidence(pairs: Iterable[tuple[str, str]]) -> Tensor:
            matrix, stage_index = torch.zeros(len(nodes), len(names)), {name: i for i, name in enumerate(names)}
            for node, stage in pairs:
                if node in node_index and stage in stage_index:
                    matrix[node_index[node], stage_index[stage]] = 1
            return matrix

        rank = torch.tensor([workflow.ranks.get(name, -1) for name in names])
        phases = [workflow.parents.get(name) for name in names]
        phase = torch.tensor([phases.index(phase) for phase in phases])
        extra_steps = [(stage.name, step) for stage in workflow.stages.values() for step in stage.extra_steps]
        # Without labels of a phase, its extra steps may occur at any time.
        unlocated = {step for phase, step in extra_steps if phase not in node_index}
        structure = {
            "is_ordered": rank >= 0,
            "is_anytime": torch.tensor([workflow[name].anytime or name in unlocated for name in names]),
            "precedes": (rank[:, None] < rank) & (rank[:, None] >= 0),
            "same_position": ((rank[:, None] == rank) & (rank >= 0)) | torch.eye(len(names), dtype=torch.bool),
            "same_phase": (phase[:, None] == phase) & (rank >= 0),
            "proximity": 0.7 ** (rank[:, None] - rank).abs(),
            "extra_steps": build_incidence(extra_steps),
            "requirements": build_incidence((r, name) for name in names for r in workflow[name].requires),
        }
        for name, tensor in structure.items():
            self.register_buffer(name, tensor.float(), persistent=False)
        self.register_buffer("statistics", self._estimate([]))
        self.register_buffer("fold_statistics", self.statistics[None], persistent=False)

    def _estimate(self, operations: Sequence[Segments]) -> Tensor:
        fields = estimate_stage_statistics(self.workflow, self.names, operations)
        return torch.stack([torch.from_numpy(field) for field in fields]).float()

    def fit(self, operations: Sequence[Segments]) -> None:
        """Update the statistics. A training sample uses those without its operation, as a new operation would."""
        self.statistics = self._estimate(operations)
        fold_count = min(len(operations), _MAX_FOLD_COUNT)
        folds = [[s for i, s in enumerate(operations) if i % fold_count != fold] for fold in range(fold_count)]
        self.fold_statistics = torch.stack([self._estimate(fold or operations) for fold in folds])

    @property
    def length_s(self) -> Tensor:
        """The expected length of an operation."""
        probability, phase_probability, _, total_s, _ = self.statistics
        return (probability * phase_probability * total_s).sum()

    def forward(self, memory: Tensor, operation_index: Tensor | None = None) -> KindForecast:
        """Map `StateHistory`'s state [M, N, channels] to the forecast. `operation_index` [M] marks training samples."""
        statistics = self.statistics[:, None]
        if operation_index is not None:
            statistics = self.fold_statistics[operation_index % len(self.fold_statistics)].transpose(0, 1)
        probability, phase_probability, repeat_probability, total_s, visit_s = statistics
        stages = LabelMemory.unpack(memory.index_select(1, self.node_indices))
        progress = self._locate(LabelMemory.unpack(memory), stages)
        is_done, latest = progress.is_done, progress.latest
        has_phase_started = (is_done * self.is_ordered) @ self.same_phase > 0
        occurrence = probability * torch.where(has_phase_started, 1, phase_probability)
        occurrence = torch.where(is_done @ self.same_position > 0, 0.1 * occurrence, occurrence)
        reasons = self._compute_reasons(progress, torch.where(is_done > 0, 0.5 * repeat_probability, occurrence))

        is_behind = self.is_ordered - progress.is_ahead
        pending = torch.where(is_done > 0, 0.15 * repeat_probability, occurrence * (1 - 0.7 * is_behind))
        elapsed_s = stages.step[:, 0] / self.rate_hz
        in_visit_s = ((stages.step[..., 0] - stages.last_steps[..., 2] + 1) * latest).sum(1, True) / self.rate_hz
        typical_visit_s = (visit_s * latest).sum(1, True) + 1e-3
        visit_left_s = typical_visit_s * (0.35 + 0.65 * torch.exp(-1.3 * in_visit_s / typical_visit_s))
        # Skipped stages count as expected time, so an operation that skips some is expected to skip more.
        passed = is_done - latest + (1 - is_done) * (probability * phase_probability - pending).clamp(min=0)
        expected_s = (passed * total_s).sum(1, True) + torch.minimum(in_visit_s, typical_visit_s)
        length_s = self.length_s
        pace = (elapsed_s + 0.12 * length_s) / (expected_s + 0.12 * length_s)
        remaining_s = ((pending * total_s).sum(1, True) + visit_left_s) * pace**_PACE_EXPONENT

        until_start_s = visit_left_s + (pending * total_s * progress.is_ahead) @ self.precedes
        stage_features = [
            *(latest, progress.anchor, progress.is_ahead, progress.is_anytime, progress.is_blocked, pending),
            torch.log(reasons.sum(-1) + 1e-3) / 3 + 1,
            torch.log(until_start_s / 300 + 0.05) / 2 * progress.is_ahead,
            torch.log(stages.totals[..., 0] / self.rate_hz / total_s + 0.05) / 2 * is_done,
        ]
        summary = [
            torch.log(4 * remaining_s / length_s + 0.02),
            2 * torch.log(pace),
            torch.log(in_visit_s / typical_visit_s + 0.05) / 2,
            torch.log(visit_left_s / 100 + 0.05) / 2,
            torch.log(in_visit_s / 60 + 0.05) / 2,
            2 * elapsed_s / (elapsed_s + remaining_s) - 1,
        ]
        return KindForecast(progress, reasons, remaining_s, torch.stack(stage_features, -1), torch.cat(summary, 1))

    def _locate(self, labels: LabelMemory, stages: LabelMemory) -> Progress:
        last_on, last_start = stages.last_steps[..., 0], stages.last_steps[..., 2]
        is_current = labels.last_steps[..., 0] >= last_on.amax(1, True).clamp(min=1)
        is_in_phase = is_current.float() @ self.extra_steps > 0
        is_anytime = torch.maximum(self.is_anytime, is_in_phase.float())
        anchor = _select_latest(last_on * self.is_ordered * (1 - is_anytime), last_start)
        latest = _select_latest(last_on, last_start)
        return Progress(
            is_done=(last_on > 0).float(),
            latest=latest,
            previous=_select_latest(last_on * (1 - latest), last_start),
            anchor=anchor,
            is_ahead=self.is_ordered * (1 - anchor @ (self.same_position + self.precedes.T)),
            is_anytime=is_anytime,
            is_blocked=((labels.last_steps[..., 0] == 0).float() @ self.requirements).clamp(max=1),
        )

    def _compute_reasons(self, progress: Progress, occurrence: Tensor) -> Tensor:
        is_done, latest, _, anchor, is_ahead, is_anytime, is_blocked = progress
        occurrence = occurrence * (1 - latest)
        position_probability = ((occurrence * is_ahead) @ self.same_position).clamp(max=0.97)
        log_skip = torch.log(1 - position_probability) / self.same_position.sum(0)
        closeness = (1 + anchor @ self.same_phase) * torch.where(is_done > 0, anchor @ self.proximity, 1)
        terms = [
            occurrence * is_ahead * torch.exp(log_skip @ self.precedes),
            _EARLIER_WEIGHT * occurrence * (self.is_ordered - is_ahead) * closeness,
            _RETURN_WEIGHT * anchor,
            _ANYTIME_WEIGHT * is_anytime,
            _OTHER_WEIGHT * (1 - is_done / 2),
        ]
        factor = (1 - latest) * (1 - (1 - _UNMET_REQUIREMENT_FACTOR) * is_blocked)
        reasons = torch.stack(terms, -1) * factor[..., None]
        return reasons / reasons.sum((1, 2), True)


def _select_latest(last_on: Tensor, last_start: Tensor) -> Tensor:
    """Return [M, K]: one-hot, or zeros if no stage has been on. A tie goes to the stage that started last."""
    is_latest = (last_on == last_on.amax(1, True)) & (last_on > 0)
    return F.one_hot((last_start * is_latest).argmax(1), last_on.shape[1]).float() * is_latest
