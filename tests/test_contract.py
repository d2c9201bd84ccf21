"""What every built-in model must do."""

import numpy as np
import pandas as pd
import pytest
import torch

import surggraph as sg
from surggraph.datasets import Batch, EncodedRecording
from surggraph.models import MODELS

SMALL = {"box-transformer": {"window": 8, "layers": 1}, "hgt": {"width": 8}, "graph-lstm": {"width": 8}}


@pytest.fixture(scope="module")
def inputs(graph, operations):
    """States, boxes and frame features together."""
    rng = np.random.default_rng(0)
    features = [sg.from_features(graph, r.name, rng.normal(size=(len(r), 6)), r.times_s) for r in operations]
    return [recording.until(69) for recording in sg.read(graph, [*operations, *features])]


@pytest.fixture(scope="module", params=MODELS)
def trained(request, graph, inputs):
    name = request.param
    return sg.train(graph, inputs[:3], model=name, horizons_s=[0, 2], epochs=1, settings=SMALL.get(name))


def assert_tables_equal(expected, actual):
    assert expected.keys() == actual.keys()
    for name, table in expected.items():
        # The median of a flat hazard magnifies rounding errors.
        tolerance = 1 if name == "time_to_event" else 2e-5
        pd.testing.assert_frame_equal(table, actual[name], atol=tolerance, check_dtype=False)


def test_model_passes_check_model(trained, inputs):
    assert sg.check_model(trained, inputs) is None


def test_forecast_of_a_prefix_is_the_prefix_of_the_forecast(trained, inputs):
    expected = {name: table[table.time_s <= 40] for name, table in trained.predict(inputs[4]).tables().items()}
    assert_tables_equal(expected, trained.predict(inputs[4].until(40)).tables())


def test_stream_equals_predict(trained, inputs):
    recording, stream, steps = inputs[4], trained.stream(), []
    boxes, states = recording.boxes_to_frame(), recording.to_frame().set_index("time_s")[list(recording.given)]
    for row, (time_s, scores) in enumerate(states.iterrows()):
        detections = [sg.Box(*box) for box in boxes[boxes.time_s == time_s].values[:, 1:]]
        features = recording.features.rows[row]
        steps.append(stream.step(time_s, scores=dict(scores), boxes=detections, features=features).tables())
    live = {name: pd.concat([step[name] for step in steps], ignore_index=True) for name in steps[0]}
    assert_tables_equal(trained.predict(recording).tables(), live)


@pytest.mark.parametrize("name", ["default", "hgt", "graph-lstm"])
def test_graph_model_learns_a_dependency_between_members(name):
    """Each relation is on two steps after its own cue. The cues are random, and are the only input."""
    cues = [f"cue{index}" for index in range(3)]
    graph = {"concepts": {"cue": cues}, "relations": {f"after_{cue}": {"cause": cue} for cue in cues}}
    inputs = pd.DataFrame(np.random.default_rng(0).random((800, 3)) < 0.3, columns=cues)
    index = {"time_s": np.arange(800) % 200, "video": np.arange(800) // 200}
    labels = sg.read(graph, inputs.shift(2, fill_value=False).add_prefix("after_").assign(**index))
    inputs = inputs.assign(**index)
    predictor = sg.train(graph, labels[:3], inputs=inputs, model=name, horizons_s=[2], epochs=12)
    evaluation = sg.evaluate(predictor, labels[3:], inputs=inputs)
    assert evaluation.value("mAP", labels="relation") > 90
    assert evaluation.value("mAP", labels="relation", method="chance") < 40


def test_hgt_samples_label_rollouts(graph, inputs):
    hgt = sg.train(graph, inputs[:3], model="hgt", horizons_s=[3], epochs=1, settings=SMALL["hgt"])
    batch = Batch.from_arrays([EncodedRecording(hgt.task, inputs[0]).get_window(0, 40)])
    first, second = (hgt.network.encoder.sample(batch, {})[0] for _ in range(2))
    assert first.unique().tolist() == [0, 1]
    assert not torch.equal(first, second)
