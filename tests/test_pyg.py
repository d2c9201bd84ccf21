"""Graphs and recordings as PyG and networkx data."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Batch
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GCNConv, HypergraphConv

import surggraph as sg

ORDERED = {
    "concepts": {"phase": ["open", "repair", "close"], "instrument": ["needle"]},
    "kinds": {"phase": {"exclusive": True, "order": ["open", "repair", "close"]}},
    "relations": {"suturing": {"phase": "close", "instrument": "needle"}},
}


def get_hyperedges(data):
    nodes, hyperedges = data.hyperedge_index
    return [{data.names[node] for node in nodes[hyperedges == index]} for index in range(data.num_hyperedges)]


def test_to_pyg_has_relations_and_order():
    data = sg.load_graph(ORDERED).to_pyg()
    assert get_hyperedges(data) == [{"suturing", "close", "needle"}, {"open", "repair"}, {"repair", "close"}]
    assert data.is_undirected()


def test_to_pyg_batches_with_as_many_hyperedges_as_nodes():
    graph = sg.load_graph(ORDERED | {"concepts": {"phase": ["open", "repair", "close"]}, "relations": {}})
    single, batch = graph.to_pyg(), Batch.from_data_list([graph.to_pyg()] * 2)
    second = batch.hyperedge_index[:, single.hyperedge_index.shape[1] :]
    assert (second - single.hyperedge_index).unique(dim=1).tolist() == [[3], [2]]


def test_hetero_data_has_a_type_for_each_kind_and_role():
    data = sg.load_graph(ORDERED).to_hetero_data()
    assert data.validate()
    assert data["phase"].names == ["open", "repair", "close"]
    assert data["phase", "after", "phase"].edge_index.tolist() == [[0, 1], [1, 2]]
    assert data["relation", "phase", "phase"].edge_index.tolist() == [[0], [2]]


@pytest.mark.parametrize("name", sg.builtin_graphs())
def test_networkx_round_trip_is_lossless(name):
    graph = sg.load_graph(name)
    network, data = graph.to_networkx(), graph.to_pyg()
    assert sg.from_networkx(network) == graph
    assert 2 * network.number_of_edges() == data.num_edges


def test_from_networkx_accepts_a_plain_graph():
    graph = sg.from_networkx(nx.Graph([("hook", "liver")]))
    assert [set(relation.member_names) for relation in graph.relations.values()] == [{"hook", "liver"}]


def test_sample_has_the_window_and_the_future_with_masks():
    table = pd.DataFrame({"time_s": range(6), "needle": [0, 1, np.nan, 1, 0, 1]})
    dataset = sg.GraphSequenceDataset(sg.read(ORDERED, table), window_s=3, horizons_s=[1, 4])
    needle, first, third = dataset.graph.index["needle"], dataset[0], dataset[2]
    assert third.x[needle].tolist() == [[1, 1], [0, 0], [1, 1]]
    assert first.x_mask[needle].tolist() == [False, False, True]
    assert (first.y[needle].tolist(), first.y_mask[needle].tolist()) == ([1, 0], [True, True])
    assert (third.time_s.item(), third.y_mask[needle].tolist()) == (3, [True, False])
    assert not first.y_mask[dataset.graph.index["open"]].any()


@pytest.mark.parametrize("worker_count", [0, 1])
def test_data_loader_batches_work_with_stock_layers(graph, operations, worker_count):
    features = [sg.from_features(graph, r.name, np.ones((len(r), 3)), r.times_s) for r in operations]
    dataset = sg.GraphSequenceDataset(sg.read(graph, [*operations, *features]), window_s=4, stride_s=20)
    context = "fork" if worker_count else None  # A new interpreter would take seconds to import torch.
    batch = next(iter(DataLoader(dataset, batch_size=3, num_workers=worker_count, multiprocessing_context=context)))
    node_count, size = len(graph.names), 4 * dataset.num_node_features
    assert batch.x.shape == (3 * node_count, 4, 2 + 5 + 3 + 1)
    assert batch.y_boxes_mask.any()
    for layer, index_name in ((HypergraphConv(size, 2), "hyperedge_index"), (GCNConv(size, 2), "edge_index")):
        single = layer(dataset[2].x.flatten(1), dataset[2][index_name])
        torch.testing.assert_close(layer(batch.x.flatten(1), batch[index_name])[-node_count:], single)
