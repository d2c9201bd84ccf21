"""A user's own model, head, loss, callbacks and logger, and the graph controls."""

import numpy as np
import pandas as pd
import pytest
from lightning_fabric.loggers import CSVLogger
from torch import nn
from torch_geometric.nn import HypergraphConv

import surggraph as sg


class WindowModel(nn.Module):
    window_size = 4

    def __init__(self):
        super().__init__()
        self.encode, self.conv = nn.LazyLinear(16), HypergraphConv(16, 16)

    def forward(self, batch):
        x = self.encode(batch.x.flatten(1)).relu()
        return x + self.conv(x, batch.hyperedge_index).relu()


class LeakingModel(WindowModel):
    def forward(self, batch):
        x = super().forward(batch)
        return x - x.mean(0)


class CountHead(sg.Head):
    """The number of labels that are on."""

    name = "count"

    def __init__(self, task, spec):
        super().__init__(task, spec)
        self.linear = nn.Linear(spec.width, 1)

    def build_targets(self, inputs, labels):
        return sg.MaskedArray(labels.states.on.sum(1, keepdims=True), labels.observed_mask[:, None])

    def forward(self, embeddings, batch):
        return self.linear(embeddings.nodes).sum(1, keepdim=True)[..., 0]

    def compute_loss(self, output, target, batch):
        return ((output - target.values).abs() * target.weight).sum()


@pytest.fixture(scope="module")
def labels(graph):
    return sg.simulate(graph, 4, seconds=150, boxes=False)


def test_custom_model_trains_evaluates_reloads_and_streams(graph, operations, tmp_path):
    sg.train(graph, operations[:4], model=WindowModel, epochs=10, out=tmp_path / "run")
    with pytest.raises(sg.InputError, match="model=WindowModel"):
        sg.load_predictor(tmp_path / "run")
    predictor, test = sg.load_predictor(tmp_path / "run", model=WindowModel), operations[4]
    sg.check_model(predictor, test)
    evaluation = sg.evaluate(predictor, test)
    assert evaluation.value("mAP", 0, labels="relation") > 90
    assert evaluation.value("final error", labels="all") < evaluation.value(
        "final error", labels="all", method="persistence"
    )
    stream, boxes = predictor.stream(), test.boxes_to_frame()
    for time_s, scores in test.to_frame().set_index("time_s")[list(test.given)][:9].iterrows():
        live = stream.step(time_s, scores=dict(scores), boxes=list(boxes[boxes.time_s == time_s].values[:, 1:]))
    np.testing.assert_allclose(live.events.probability[0], predictor.predict(test).events.probability[8], atol=1e-5)


def test_check_model_detects_a_leak(graph, labels):
    with pytest.raises(AssertionError, match="rest of the batch"):
        sg.check_model(sg.train(graph, labels, model=LeakingModel, epochs=1), labels)


def test_model_with_the_wrong_output_shape_is_rejected(graph, labels):
    class Identity(nn.Module):
        def forward(self, batch):
            return batch.x

    with pytest.raises(sg.InputError, match="one embedding per node"):
        sg.train(graph, labels, model=Identity)


def test_custom_head_is_trained_saved_and_streamed(graph, labels, tmp_path):
    sg.train(graph, labels[:3], heads=[CountHead], epochs=15, out=tmp_path / "run")
    with pytest.raises(sg.InputError, match="heads="):
        sg.load_predictor(tmp_path / "run")
    predictor, test = sg.load_predictor(tmp_path / "run", heads=[CountHead]), labels[3]
    forecast, expected = predictor.predict(test), test.states.on.sum(1)
    assert (
        np.abs(forecast.outputs["count"].of("count") - expected).mean()
        < 0.3 * np.abs(expected - expected.mean()).mean()
    )
    assert f"{test.name}.count.csv" in [path.name for path in forecast.save(tmp_path / "forecasts")]
    live = predictor.stream().step(0, scores=dict(test.to_frame()[list(test.given)].iloc[0]))
    assert live.outputs["count"].values[0] == pytest.approx(forecast.outputs["count"].values[0], abs=1e-4)


def test_custom_loss_callback_and_logger_are_called(graph, labels, tmp_path):
    epochs = []

    class Callback:
        def on_epoch_end(self, epoch, metrics, network):
            epochs.append((epoch, metrics["training"]))

    def compute_zero_loss(output, target):
        return 0 * output.sum()

    losses, logger = dict.fromkeys(["events", "onsets"], compute_zero_loss), CSVLogger(tmp_path, "", "")
    sg.train(
        graph, labels, epochs=2, losses=losses, callbacks=[Callback()], loggers=[logger], settings={"refit": False}
    )
    assert epochs == [(1, 0), (2, 0)]
    assert pd.read_csv(tmp_path / "metrics.csv")["loss/validation"].count() == 2


def test_embeddings_are_indexed_by_name_and_time(predictor, operations):
    embeddings = predictor.embed(operations[4])
    assert embeddings.of("close_dura").shape == (150, 32)
    np.testing.assert_allclose(embeddings.at(40.5), predictor.embed(operations[4].until(40)).at(40), atol=1e-5)


def test_graph_none_makes_no_use_of_the_graph():
    """Two graphs with the same labels, but other relations, kinds and orders, give the same weights."""
    on = (np.random.default_rng(0).random((60, 4)) < 0.4).repeat(5, 0)
    table = pd.DataFrame(on, columns=["a", "b", "c", "r"]).assign(
        time_s=np.arange(300) % 100, video=np.arange(300) // 100
    )
    first = {
        "concepts": {"x": ["a", "b", "c"]},
        "relations": {"r": {"role": "a"}},
        "kinds": {"x": {"order": ["a", "b"]}},
    }
    second = {"concepts": {"x": ["a"], "y": ["b", "c"]}, "relations": {"r": {"role": ["b", "c"]}}}
    for control, is_equal in (("none", True), ("given", False)):
        predictors = [sg.train(graph, table, epochs=1, settings={"graph": control}) for graph in (first, second)]
        probabilities = [predictor.predict(table[table.video == 0]).events.probability for predictor in predictors]
        assert np.array_equal(*probabilities) == is_equal


def test_graph_shuffled_depends_on_the_seed_and_reloads(tmp_path):
    operations = sg.simulate("clipping_cvs", 3, seconds=40, boxes=False)
    options = {"epochs": 1, "settings": {"graph": "shuffled"}}
    predictors = [
        sg.train("clipping_cvs", operations, seed=seed, out=tmp_path / str(seed), **options) for seed in (0, 1)
    ]
    first, second = (predictor.task.model_graph for predictor in predictors)
    assert first != second
    assert sg.load_predictor(tmp_path / "1").task.model_graph == second
