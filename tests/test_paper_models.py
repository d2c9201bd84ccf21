"""What the papers' models do beyond the contract: their rollouts and their schedules."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import surggraph as sg
from surggraph.data.pairing import LabeledRecording
from surggraph.datasets import SequenceDataset
from surggraph.models.papers.box_transformer import center_boxes
from surggraph.models.papers.temporal import TemporalLstm, TemporalTransformer, fold_rollouts


@pytest.mark.parametrize("temporal_class", [TemporalTransformer, TemporalLstm])
def test_rollout_steps_equal_encoding_the_longer_sequence(temporal_class):
    torch.manual_seed(0)
    temporal, x = temporal_class(8, 4), torch.randn(2, 3, 14, 8)
    states = [None] * temporal.layer_count
    expected = temporal(x, states, slice(None))[0]
    memory = temporal(x[:, :, :9], states, slice(0, None, 4))[2]
    for lead in range(1, 6):
        steps = slice(lead, lead + 9, 4)
        actual, memory = temporal.advance(fold_rollouts(x[:, :, steps]).flatten(0, 1), memory)
        torch.testing.assert_close(actual, fold_rollouts(expected[:, :, steps]).flatten(0, 1))


@pytest.mark.parametrize("model", ["hgt", "rssm"])
def test_loss_uses_exactly_the_forecasts_of_the_steps_that_start_a_rollout(graph, operations, model):
    recording = operations[0].until(40)
    settings = {"width": 8, "stretch": 8, "rollout_stride": 4, "workflow": False}
    network = sg.train(graph, recording, model=model, horizons_s=[2], epochs=1, settings=settings).network
    head = network.heads["events"]
    dataset = SequenceDataset(network.task, [LabeledRecording(recording, recording)], {"events": head.build_targets}, 8)
    batch, state = dataset.collate(dataset.list_windows()[0][:2])

    strided, full = (network(inputs, state)[0]["events"] for inputs in (batch, replace(batch, targets={})))
    torch.testing.assert_close(strided[:, :, [3, 7]], full[:, :, [3, 7]])
    y_true, weight = batch.targets["events"]
    expected_loss = 4 * head.compute_cross_entropy(*(x[:, :, [3, 7]] for x in (full, y_true, weight)))
    torch.testing.assert_close(head.compute_loss(strided, batch.targets["events"], batch), expected_loss)


def test_center_boxes_uses_only_present_boxes_and_keeps_the_position_of_anatomy():
    instrument_x, anatomy_x = torch.tensor([0.2, 0, 0.4]), torch.tensor([0.6, 0.6, 0])
    x = torch.stack([instrument_x, anatomy_x], 1)[None]
    windows = torch.stack([(x > 0).float(), x, x, x, x], -1)
    centered = center_boxes(windows, torch.tensor([[True], [False]]))
    torch.testing.assert_close(centered[0, ..., 1], torch.tensor([[-2, 0.6], [0, 0.6], [2, 0]]))
    assert torch.equal(centered[..., 0], windows[..., 0])


def test_rssm_reproduces_an_input_label_that_training_never_shows():
    graph, rng = {"concepts": {"cue": ["common", "other", "unseen"]}}, np.random.default_rng(0)
    test_table = pd.DataFrame(rng.random((100, 3)) < 0.3, columns=graph["concepts"]["cue"]).assign(time_s=range(100))
    settings = {"width": 16, "latent": 8, "stretch": 4, "learning_rate": 0.02, "workflow": False}
    train_table = test_table.assign(unseen=False)
    predictor = sg.train(graph, train_table, model="rssm", horizons_s=[0], epochs=20, settings=settings)
    probability = predictor.predict(test_table).events.of("unseen", 0)
    assert probability[test_table.unseen].min() > 2 * probability[~test_table.unseen].max()


def test_paper_preset_selects_the_published_schedule(graph, operations):
    settings = {"preset": "paper", "window": 4, "layers": 1}
    predictor = sg.train(graph, operations[0].until(20), model="box-transformer", epochs=1, settings=settings)
    config = predictor.metadata.training_config
    assert (config["learning_rate"], config["warmup"], config["decay"], config["muon"]) == (1e-4, 60 / 75, False, False)
    assert not predictor.metadata.model_config["center"]
