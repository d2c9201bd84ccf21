"""A recurrent state-space model (Hafner et al., 2019): the HGT paper's baseline without a graph."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributions import Normal, kl_divergence
from torch.nn import functional as F

from surggraph.datasets import Batch, State, Task
from surggraph.heads import Embeddings
from surggraph.models.papers.rollout import ObservationEncoder, RolloutEncoder
from surggraph.nn.utils import build_mlp, register_index_buffer
from surggraph.settings import RssmConfig


def _build_normal(parameters: Tensor) -> Normal:
    mean, deviation = parameters.chunk(2, -1)
    return Normal(mean, F.softplus(deviation - 2) + 0.01, validate_args=False)


class Rssm(RolloutEncoder):
    """h_t = GRU(h_{t-1}, z_{t-1}), with z_t from q(h_t, input) at an input step, and from p(h_t) in the future."""

    config_class = RssmConfig
    has_node_embeddings = False

    copied_inputs: Tensor
    copied_outputs: Tensor

    @classmethod
    def get_training_defaults(cls, task: Task) -> Mapping[str, Any]:
        if task.feature_shape:  # Few frames may have labels, so every step starts a rollout.
            return cls.get_paper_settings(task)
        return {
            "rollout_stride": 4,
            "reconstruction": 0.3,
            "batch": 16,
            "updates": 800,
            "muon": True,
            "refit": False,
            "weight_decay": 0.1,
            "averaging": 0.2,
            "tolerance": 0.04,
        }

    @classmethod
    def get_paper_settings(cls, task: Task) -> Mapping[str, Any]:
        """The HGT paper gives only its importance sampling."""
        return {"stretch": 32, "updates": 1500, "learning_rate": 2e-3, "weight_decay": 0.05, "resample": True}

    def __init__(self, task: Task, config: RssmConfig) -> None:
        super().__init__(task, config)
        width, latent = config.width, config.latent
        self.observation = ObservationEncoder(task, width, per_node=False)
        self.cell = nn.GRUCell(latent, width)
        self.prior, self.posterior = build_mlp(width, width, 2 * latent), build_mlp(2 * width, width, 2 * latent)
        self.projector = build_mlp(width + latent, width, len(task.event_labels))
        copied_labels = [name for name in task.event_labels if task.inputs_are_labels and name in task.input_labels]
        register_index_buffer(self, "copied_inputs", [task.input_labels.index(name) for name in copied_labels])
        register_index_buffer(self, "copied_outputs", [task.event_labels.index(name) for name in copied_labels])

    def _sample_latent(self, parameters: Tensor) -> Tensor:
        """Return a sample in training, and otherwise the mean."""
        return _build_normal(parameters).rsample() if self.training else parameters.chunk(2, -1)[0]

    def _decode(self, hidden: Tensor, latent: Tensor) -> Tensor:
        return self.projector(torch.cat([hidden, latent], -1)) + self.get_prior_logits()

    def forward(self, batch: Batch, state: State) -> tuple[Embeddings, State]:
        observations, sizes = self.observation(batch)[:, 0], [self.config.width, self.config.latent]
        h, z = state.get("belief", observations.new_zeros(batch.batch_size, sum(sizes))).split(sizes, -1)
        steps = []
        for observation in observations.unbind(1):
            h = self.cell(z, h)
            parameters = self.posterior(torch.cat([h, observation], -1))
            z = self._sample_latent(parameters)
            steps.append((h, z, parameters))
        hidden, latent, posterior = (torch.stack(tensors, 1) for tensors in zip(*steps, strict=True))
        starts, beliefs = self.get_starts(batch), torch.cat([hidden, latent], -1)
        logits = self._roll_out(hidden[:, starts], latent[:, starts])
        loss = self._compute_auxiliary_loss(batch, hidden, posterior) if self.training and batch.targets else None
        return Embeddings(beliefs[:, None], label_logits=logits, auxiliary_loss=loss), {"belief": beliefs[:, -1]}

    def _roll_out(self, hidden: Tensor, latent: Tensor) -> Tensor:
        """Map the beliefs [B, S, ...] at the starts to logits [B, event_labels, S, rollout steps]."""
        steps = [(hidden.flatten(0, 1), latent.flatten(0, 1))]
        for _ in range(self.rollout_length):
            h = self.cell(steps[-1][1], steps[-1][0])
            steps.append((h, self._sample_latent(self.prior(h))))
        logits = self._decode(*(torch.stack(tensors, 1) for tensors in zip(*steps, strict=True)))
        return logits.unflatten(0, hidden.shape[:2]).permute(0, 3, 1, 2)

    def _compute_auxiliary_loss(self, batch: Batch, hidden: Tensor, posterior: Tensor) -> Tensor:
        divergence = kl_divergence(_build_normal(posterior), _build_normal(self.prior(hidden))).sum(-1)
        # The first nat is free, so that the posterior can carry new information.
        loss = self.config.divergence * divergence.clamp(min=1).sum()
        if not self.config.reconstruction or not len(self.copied_inputs):
            return loss
        return loss + self.config.reconstruction * self._compute_reconstruction_loss(batch, hidden)

    def _compute_reconstruction_loss(self, batch: Batch, hidden: Tensor) -> Tensor:
        """Each label has its own weights, so one that training never shows could not otherwise pass the latent."""
        assert batch.states is not None and batch.state_mask is not None
        is_added = torch.rand_like(batch.states) < 1 / (1 + batch.states.shape[1])
        states = torch.where(is_added & batch.state_mask, 1, batch.states)
        observations = self.observation(batch.replace_inputs(states=states))[:, 0]
        logits = self._decode(hidden, self._sample_latent(self.posterior(torch.cat([hidden, observations], -1))))
        y_true, is_known = (x[:, self.copied_inputs].mT for x in (states, batch.state_mask))
        errors = F.binary_cross_entropy_with_logits(logits[..., self.copied_outputs].float(), y_true, reduction="none")
        return (errors * is_known).sum()
