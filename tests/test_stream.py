import numpy as np
import pandas as pd
import pytest

import surggraph as sg

BOX = sg.Box("grasper", 0.5, 0.5, 0.1, 0.1)


def step(stream, time_s, boxes=(BOX,)):
    return stream.step(time_s, scores={"grasper": time_s % 2}, boxes=boxes)


def test_dropped_steps_are_unknown_as_they_are_offline(predictor):
    times_s, stream = [0, 1, 2, 3, 90, 91], predictor.stream()
    live = [step(stream, time_s).events.probability[0] for time_s in times_s]
    states = pd.DataFrame({"time_s": times_s, "grasper": np.array(times_s) % 2})
    offline = predictor.predict([states, pd.DataFrame([BOX] * 6).assign(time_s=times_s)])
    np.testing.assert_allclose(live, offline.events.probability[times_s], atol=1e-5)


def test_compiled_stream_equals_eager_stream_with_many_track_slots(predictor):
    streams = predictor.stream(compiled=False), predictor.stream()
    for time_s, count in ((0, 1), (1, 2), (2, 1), (9, 1), (10, 14), (11, 1), (14, 1)):
        boxes = [BOX._replace(cx=track / 20 + time_s / 99, track=track) for track in range(count)]
        plain, compiled = (step(stream, time_s, boxes).tables() for stream in streams)
        for name, table in plain.items():
            # A median that falls between two modes magnifies rounding errors.
            pd.testing.assert_frame_equal(table, compiled[name], atol=1 if name == "time_to_event" else 1e-4)


def test_graph_too_large_for_the_dense_product_streams_too(capfd):
    graph = {"concepts": {"thing": ["a", "b"]}, "relations": {f"r{n}": {"role": "ab"[n % 2]} for n in range(610)}}
    table = pd.DataFrame(np.random.default_rng(0).random((30, 610)) < 0.1, columns=list(graph["relations"]))
    *train_set, test = sg.read(graph, table.assign(time_s=np.arange(30) % 6, video=np.arange(30) // 6))
    predictor = sg.train(graph, train_set, horizons_s=[1], epochs=1, settings={"width": 4, "depth": 1, "window": 0})
    live = predictor.stream().step(0, scores=dict(table.iloc[24]))
    np.testing.assert_allclose(live.events.probability[0], predictor.predict(test).events.probability[0], atol=1e-5)
    assert not capfd.readouterr().out


def test_late_and_early_input_is_not_used(predictor):
    stream = predictor.stream()
    assert [step(stream, time_s) is not None for time_s in (0, 1, 0, 1)] == [True, True, False, False]
    stream.reset()
    taken = [time_s for time_s in np.arange(76) / 25 if stream.step(time_s, scores={"grasper": 1}, boxes=[])]
    assert taken == [0, 1, 2, 3]


def test_instrument_that_leaves_has_no_path(predictor):
    stream = predictor.stream()
    assert [len(step(stream, t, boxes).motion.boxes) for t, boxes in enumerate([[BOX], [], [BOX]])] == [1, 0, 1]


def test_streams_are_independent_and_reset_clears_state(predictor):
    first, second = predictor.stream(), predictor.stream()
    start = step(first, 0).events.probability
    step(first, 1)
    np.testing.assert_array_equal(step(second, 0).events.probability, start)
    first.reset()
    np.testing.assert_array_equal(step(first, 0).events.probability, start)


def test_state_size_is_bounded_while_tracks_change(predictor):
    stream, sizes = predictor.stream(), []
    for time_s in range(200):
        step(stream, time_s, [BOX._replace(track=time_s)])
        sizes.append(sum(np.prod(x.shape) for x in stream._state.values()))
    assert sizes[199] == sizes[50]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"scores": {"grasperr": 1}, "boxes": []}, "Did you mean 'grasper'"),
        ({"scores": {"grasper": np.nan}, "boxes": []}, "0 to 1"),
        ({"scores": {"grasper": 1}, "boxes": [BOX._replace(cx=320)]}, "pixels"),
        ({}, "has no scores"),
        ({"frame": np.zeros((8, 8, 3), np.uint8)}, "not trained on videos"),
    ],
)
def test_stream_rejects_invalid_input_and_continues(predictor, given, cause):
    stream = predictor.stream()
    with pytest.raises(sg.InputError, match=cause):
        stream.step(0, **given)
    assert step(stream, 0) is not None
