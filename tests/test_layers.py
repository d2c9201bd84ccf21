import numpy as np
import pandas as pd
import pytest
import torch

import surggraph as sg
from surggraph.data.pairing import LabeledRecording
from surggraph.datasets import Batch, SequenceDataset, Task
from surggraph.datasets.sequences import Window
from surggraph.heads import EmbeddingSpec, StateHead
from surggraph.models import MODELS, Network
from surggraph.models.network import FrameNormalizer
from surggraph.models.papers.box_transformer import compute_trajectory_loss
from surggraph.models.probes import fit_probes
from surggraph.nn import CausalAttention, Hyperedges, RoleHypergraphConv, StateHistory
from surggraph.settings import TransformerConfig


@pytest.mark.parametrize("name", ["cvs", "cholecystectomy", "pituitary"])
def test_dense_path_equals_pyg_in_values_and_gradients(name):
    torch.manual_seed(0)
    edges = Hyperedges.of(sg.load_graph(name))
    dense, sparse = (RoleHypergraphConv(8, edges, dense=flag) for flag in (True, False))
    sparse.load_state_dict(dense.state_dict())
    x = torch.randn(2, edges.num_nodes, 3, 8, requires_grad=True)
    results = [
        (y := layer(x), torch.autograd.grad(y.square().sum(), [x, *layer.parameters()])) for layer in (dense, sparse)
    ]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_convolution_distinguishes_roles_and_stays_within_relations():
    torch.manual_seed(0)
    graph = sg.load_graph(
        {"concepts": {"thing": ["a", "b", "alone"]}, "relations": {"r": {"tool": "a", "target": "b"}}}
    )
    layer, x = RoleHypergraphConv(8, Hyperedges.of(graph)), torch.randn(1, 4, 1, 8)
    assert not torch.allclose(layer(x)[:, 3], layer(x[:, [1, 0, 2, 3]])[:, 3])
    torch.testing.assert_close(layer(x.index_fill(1, torch.tensor([2]), 9)), layer(x))


def test_attention_covers_exactly_its_window():
    torch.manual_seed(0)
    x = torch.randn(1, 1, 12, 4, requires_grad=True)
    CausalAttention(4, window=3)(x)[0][0, 0, 8].sum().backward()
    assert x.grad.any(-1).flatten().nonzero().flatten().tolist() == [6, 7, 8]


def test_attention_equals_the_textbook_form():
    torch.manual_seed(0)
    layer, x = CausalAttention(8, heads=2, window=4), torch.randn(1, 1, 4, 8)
    query, key, value = (p.view(4, 2, 4).transpose(0, 1) for p in (layer.query(x), *layer.key_value(x).chunk(2, -1)))
    mixed = torch.nn.functional.scaled_dot_product_attention(query[:, 3:], key, value, layer.lag_bias.flip(1)[:, None])
    torch.testing.assert_close(layer(x)[0][0, 0, 3], layer.out(mixed.flatten()))


def test_history_ignores_values_that_are_unknown():
    torch.manual_seed(0)
    values, known = torch.rand(1, 2, 30), torch.rand(1, 2, 30) < 0.6
    torch.testing.assert_close(StateHistory()(values, known), StateHistory()(values * known, known))


def test_direction_loss_is_finite_when_nothing_moves():
    forecast = torch.zeros(2, 9, 4, requires_grad=True)
    loss = compute_trajectory_loss(forecast, torch.zeros(2, 9, 4), torch.ones(2, 9), 0.5)
    loss.backward()
    assert loss == 0
    assert forecast.grad.isfinite().all()


def test_probe_penalty_falls_for_a_signal_under_strong_shared_noise():
    rng, graph = np.random.default_rng(0), sg.load_graph({"concepts": {"event": ["cut"]}})
    direction, noise_basis = rng.normal(size=128), rng.normal(size=(24, 128))
    recordings = []
    for index in range(5):
        is_on, times_s = rng.random(40) < 0.5, np.arange(40)
        features = rng.normal(size=(40, 24)) @ noise_basis + 0.5 * is_on[:, None] * direction
        [labels] = sg.read(graph, pd.DataFrame({"video": f"case{index}", "time_s": times_s, "cut": is_on}))
        recordings.append(LabeledRecording(sg.from_features(graph, labels.name, features, times_s), labels))
    task = Task.from_recordings(recordings, [0])
    head = StateHead(task, EmbeddingSpec(4, 0, None))
    dataset = SequenceDataset(task, recordings[:4], {head.name: head.build_targets}, window_size=16)
    normalizer = FrameNormalizer(128)
    normalizer.initialize(dataset)
    scores = normalizer(torch.from_numpy(features).float()) @ fit_probes(dataset, normalizer)[0]
    assert np.corrcoef(scores[:, 0], is_on)[0, 1] > 0.9


def test_memory_of_each_window_equals_one_pass_over_its_operation(graph):
    lengths_s = [90, 150, 150, 700]
    operations = [sg.simulate(graph, 1, seconds=length_s, seed=seed)[0] for seed, length_s in enumerate(lengths_s)]
    recordings = [LabeledRecording(recording, recording) for recording in operations]
    network = Network(Task.from_recordings(recordings), MODELS["default"], TransformerConfig(), [StateHead])
    dataset = SequenceDataset(network.task, recordings, {"events": network.heads["events"].build_targets}, 16)
    starts = [(3, 650), (0, 16), (1, 16), (2, 16), (1, 32), (2, 37), (1, 16), (0, 32), (3, 16)]
    windows = dataset.attach_states([Window(*start) for start in starts], network.update_state)

    assert [window[:2] for window in windows] == starts
    for window in windows:
        inputs = dataset.operations[window.operation].inputs.get_window(0, window.start)
        expected = {name: x[0].numpy() for name, x in network.update_state(Batch.from_arrays([inputs]), {}).items()}
        torch.testing.assert_close(window.state, expected)
