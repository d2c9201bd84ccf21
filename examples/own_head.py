"""Add a forecast target from outside the library: own_head.py [PITVIS_DIRECTORY]"""

import sys

import numpy as np
from torch import nn

import surggraph as sg

HORIZON_S = 60


class ExchangeHead(sg.Head):
    """The expected number of instrument insertions in the next minute, by Poisson regression."""

    name = "exchanges"

    def __init__(self, task, spec):
        super().__init__(task, spec)
        self.linear = nn.Linear(spec.width, 1)

    def build_targets(self, inputs, labels):
        return count_insertions(labels)

    def forward(self, embeddings, batch):
        return self.linear(embeddings.nodes.mean(1, keepdim=True))[..., 0]  # [batch, 1, steps]

    def compute_loss(self, output, target, batch):
        return ((output.exp() - target.values * output) * target.weight).sum()

    def predict(self, output, batch):
        return {self.name: output.exp()}


def count_insertions(labels):
    """Return [steps, 1]. The count is unknown where the horizon passes the end of the labels."""
    is_on = labels.states.on[:, labels.graph.get_indices(labels.graph.of_kind("instrument"))]
    totals = np.r_[0, (is_on[1:] & ~is_on[:-1]).sum(1).cumsum()]
    future_steps = np.arange(len(labels)) + round(HORIZON_S * labels.rate_hz)
    counts = totals[future_steps.clip(max=len(labels) - 1)] - totals
    return sg.MaskedArray(counts[:, None], future_steps[:, None] < len(labels))


if __name__ == "__main__":
    graph = sg.load_graph("pituitary")
    *train_set, test = sg.read(graph, sys.argv[1]) if sys.argv[1:] else sg.simulate(graph, 6, boxes=False)
    forecast = sg.train(graph, train_set, heads=[ExchangeHead]).predict(test)
    target = count_insertions(test)
    mean_count = np.mean([counts.values[counts.known].mean() for counts in map(count_insertions, train_set)])
    print(f"Insertions in the next {HORIZON_S} s of {test.name}, mean absolute error:")
    for method, predicted in (("model", forecast.outputs["exchanges"].values), ("training mean", mean_count)):
        print(f"  {method}: {np.abs(predicted - target.values)[target.known].mean():.2f}")
