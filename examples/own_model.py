"""Train your own PyG model with surggraph's heads, calibration and evaluation: own_model.py [CHOLECT50_DIRECTORY]"""

import sys

from torch import nn
from torch_geometric.nn import HypergraphConv

import surggraph as sg


class MyModel(nn.Module):
    """Maps batch.x [nodes, steps, features] to embeddings [nodes, width]."""

    window_size = 8

    def __init__(self, spec, width=16):
        super().__init__()
        self.encode = nn.Linear(spec.window_size * spec.num_node_features, width)
        self.conv = HypergraphConv(width, width)

    def forward(self, batch):
        x = self.encode(batch.x.flatten(1)).relu()
        return x + self.conv(x, batch.hyperedge_index).relu()


if __name__ == "__main__":
    graph = sg.load_graph("cholect50")
    *train_set, test = sg.read(graph, sys.argv[1]) if sys.argv[1:] else sg.simulate(graph, 5, boxes=False)
    predictor = sg.train(graph, train_set, model=MyModel, out="runs/own_model", existing="replace")
    sg.check_model(predictor, test)
    print(sg.evaluate(sg.load_predictor("runs/own_model", model=MyModel), test))
