"""Forecasts of the next step, the remaining time and the time to each event."""

import numpy as np
import pandas as pd
import pytest
import torch

import surggraph as sg
from surggraph.datasets import Batch, Task
from surggraph.heads import EmbeddingSpec, RemainingTimeHead, TimeToEventHead
from surggraph.nn.successor_network import SUCCESSOR_FEATURE_COUNT, SuccessorInputs, SuccessorNetwork

STEPS = ["a", "b", "c", "d"]


def build_graph(order=STEPS, **workflow):
    kinds = {"step": {"exclusive": True, "order": list(order)}}
    return sg.load_graph({"concepts": {"step": [*STEPS, "e"]}, "kinds": kinds, "workflow": workflow})


def build_intervals(sequence, duration_s=30, video="case"):
    starts_s = duration_s * np.arange(len(sequence))
    return pd.DataFrame({"video": video, "label": list(sequence), "start_s": starts_s, "end_s": starts_s + duration_s})


def build_operations(sequence, count):
    return pd.concat(build_intervals(sequence, 28 + index, f"case{index}") for index in range(count))


def get_likeliest(forecast, time_s):
    return forecast.next.names[forecast.next.values[time_s].argmax()]


def forecast_untrained(graph, sequence):
    return sg.Predictor.from_graph(graph).predict(build_intervals(sequence))


def test_order_alone_gives_the_next_step():
    forecast = forecast_untrained(build_graph(), "abcd")
    assert [get_likeliest(forecast, time_s) for time_s in (10, 40, 70)] == ["b", "c", "d"]
    assert forecast.next.values.sum(1) == pytest.approx(1)
    assert forecast.next.of("b")[40] == 0
    assert forecast.remaining is None
    assert get_likeliest(forecast_untrained(build_graph("abdc"), "abcd"), 40) == "d"


def test_optional_step_may_be_skipped():
    required, optional = (forecast_untrained(build_graph(b={"optional": flag}), "a") for flag in (False, True))
    assert optional.next.of("c")[10] > 2 * required.next.of("c")[10]


def test_order_resumes_after_an_interruption():
    assert get_likeliest(forecast_untrained(build_graph(e={"anytime": True}), "abe"), 70) == "c"


def test_unmet_requirement_lowers_the_probability():
    plain, required = (build_graph(b={"optional": True}, d={"requires": names}) for names in ([], ["b"]))
    assert forecast_untrained(required, "ac").next.of("d")[40] < forecast_untrained(plain, "ac").next.of("d")[40]


def test_durations_give_the_remaining_time():
    graph = build_graph(**{name: {"duration": "30 s"} for name in STEPS})
    remaining_s, lower_s, upper_s = forecast_untrained(graph, "abcd").remaining.values.T
    expected_s = np.arange(120)[::-1]
    assert np.abs(remaining_s - expected_s).mean() < 12
    assert ((lower_s <= expected_s) & (expected_s <= upper_s)).mean() > 0.8


def test_predict_command_takes_a_graph(cli, tmp_path, write):
    graph_path, labels_path = write("g.yaml", build_graph().to_yaml()), tmp_path / "case.csv"
    build_intervals("abcd").to_csv(labels_path, index=False)
    cli("predict", graph_path, labels_path, "--out", tmp_path / "out")
    table = pd.read_csv(tmp_path / "out/case.next.csv", index_col="time_s")
    assert (len(table), table.loc[40].idxmax()) == (120, "c")
    unordered_path = write("unordered.yaml", "concepts: {step: [a, b, c, d]}")
    assert "no order" in cli("predict", unordered_path, labels_path, "--out", tmp_path / "other", fails=True)


def test_data_overrules_a_wrong_order():
    predictor = sg.train(build_graph(), build_operations("acbd", 4), model="workflow", epochs=2)
    forecast = predictor.predict(build_intervals("acbd"))
    assert [get_likeliest(forecast, time_s) for time_s in (10, 40, 70)] == ["c", "b", "d"]
    assert predictor.explain(build_intervals("acbd"), "c", time_s=10).source[0] == "training"


def test_one_operation_trains_and_the_graph_supplies_unseen_steps():
    predictor = sg.train(build_graph("abecd"), build_operations("abcd", 1), epochs=1)
    forecast = predictor.predict(build_intervals("abecd"))
    assert forecast.next.of("e")[40] > 0.2
    assert get_likeliest(forecast, 70) == "c"
    remaining_s, lower_s, upper_s = forecast.remaining.values[0]
    assert lower_s < 0.7 * remaining_s and upper_s > 1.4 * remaining_s


def test_time_to_event_is_zero_while_on_and_falls_towards_the_onset():
    predictor = sg.train(build_graph(), build_operations("abcd", 5), model="workflow", epochs=12)
    seconds = predictor.predict(build_intervals("abcd")).time_to_event.of("c", 120)
    assert seconds[:60] == pytest.approx(60 - np.arange(60), abs=15)
    assert (seconds[60:90] == 0).all()
    assert seconds[95:] == pytest.approx(120)


def test_explanation_sums_to_the_forecast_and_names_the_knowledge():
    graph, labels = build_graph(b={"optional": True}), build_intervals("acd")
    table = sg.Predictor.from_graph(graph).explain(labels, "c", time_s=10)
    assert table.probability.sum() == pytest.approx(forecast_untrained(graph, "acd").next.of("c")[10])
    assert table.description[0] == "the order has c after a, if b (optional) is skipped"


def test_filter_removes_the_flicker_of_a_recognizer():
    graph, rng = build_graph(), np.random.default_rng(0)
    labels, tables = sg.read(graph, build_operations("abcd", 7)), []
    for recording in labels:
        classes = recording.states.values.argmax(1)
        noisy = np.where(rng.random(len(classes)) < 0.25, rng.integers(4, size=len(classes)), classes)
        tables.append(
            pd.DataFrame(np.eye(4)[noisy], columns=STEPS).assign(video=recording.name, time_s=recording.times_s)
        )
    predictor = sg.train(graph, labels[:6], inputs=pd.concat(tables), epochs=8, settings={"depth": 1})
    forecast = predictor.predict(tables[6])
    predicted = forecast.events.probability[:, 0].argmax(1)
    assert np.count_nonzero(np.diff(predicted)) < np.count_nonzero(np.diff(noisy)) / 3
    assert (predicted == classes).mean() > (noisy == classes).mean() + 0.05
    assert get_likeliest(forecast, 50) == "c"
    assert sg.check_model(predictor, tables[6]) is None


def test_bypass_graph_forecasts_real_operations_without_training(data):
    operations = sg.read("gastric_bypass", sorted((data / "multibypass140").rglob("SBP0[1-2].mp4.json")))
    evaluation = sg.evaluate(sg.Predictor.from_graph("gastric_bypass"), operations)
    assert evaluation.value("next-step accuracy", labels="step") > 55


@pytest.mark.parametrize(
    ("probability", "inputs_are_labels", "is_zero"), [(0.7, True, True), (0.7, False, False), (0.95, False, True)]
)
def test_time_to_event_is_zero_only_for_a_confident_estimate(probability, inputs_are_labels, is_zero):
    task = Task(build_graph(), 1, input_labels=("a",), event_labels=("a",), inputs_are_labels=inputs_are_labels)
    head = TimeToEventHead(task, EmbeddingSpec(4, 0, None))
    batch = Batch(states=torch.full((1, 1, 1), probability))
    seconds = head.predict(torch.zeros_like(head.bias)[None], batch)["time_to_event"]
    assert (seconds == 0).all() == is_zero


def test_previous_stage_decides_the_next_step():
    rng = np.random.default_rng(0)
    # After 'a', the stages 'b' and 'c' alternate, for any number of rounds.
    operations = [build_intervals("abac" * rng.integers(2, 5) + "d", 20 + index, f"case{index}") for index in range(8)]
    forecast = sg.train(build_graph(), operations, model="workflow").predict(build_intervals("abac" * 3 + "d", 24))
    assert [get_likeliest(forecast, 24 * visit + 12) for visit in range(2, 12, 2)] == list("cbcbc")


def test_learned_order_resumes_after_an_interruption_at_a_new_position():
    # In training, 'd' follows 'b' against the graph's order, and 'e' interrupts only after 'a'.
    predictor = sg.train(build_graph(e={"anytime": True}), build_operations("aebdc", 4), model="workflow", epochs=1)
    assert get_likeliest(predictor.predict(build_intervals("abe")), 70) == "d"


def test_network_generalises_to_a_position_without_examples():
    # In training, 'e' follows every ordered stage but 'd', which is always the last.
    predictor = sg.train(build_graph(), build_operations("aebeced", 12), model="workflow", epochs=1)
    labels = build_intervals("aebed")
    forecast, table = predictor.predict(labels), predictor.explain(labels, "e", time_s=130)
    assert table.reason[0] == "network" and "examples" not in set(table.reason)
    assert table.probability.sum() == pytest.approx(forecast.next.of("e")[130])
    assert forecast.next.values.sum(1) == pytest.approx(1)
    assert forecast.next.of("d")[130] == 0


@pytest.mark.parametrize("initial_bias", [0, 10])
def test_network_weights_each_visit_equally_from_any_initial_weights(initial_bias):
    torch.manual_seed(0)
    # 10 visits of 30 samples precede stage 0, and 40 visits of one sample precede stage 1.
    visits = torch.arange(50).repeat_interleave(torch.tensor([30] * 10 + [1] * 40))
    shapes = [(4,), (1,), (2, SUCCESSOR_FEATURE_COUNT), (2,)]
    inputs = SuccessorInputs(*(torch.zeros(len(visits), *shape) for shape in shapes))
    network = SuccessorNetwork(stage_count=2, history_size=1)
    network.to_logits.bias[0] = initial_bias
    network.fit(inputs, (visits >= 10).long(), visits)
    assert network(inputs)[0].argmax() == 1


@pytest.fixture
def interval_fits(monkeypatch):
    """The arguments of each call of `RemainingTimeHead.fit_interval`."""
    fit_interval, calls = RemainingTimeHead.fit_interval, []

    def record_call(*arguments):
        calls.append(arguments)
        fit_interval(*arguments)

    monkeypatch.setattr(RemainingTimeHead, "fit_interval", record_call)
    return calls


def test_interval_holds_80_percent_of_the_errors_before_and_after_training(interval_fits):
    durations_s = np.random.default_rng(0).lognormal(3, 0.6, (60, len(STEPS))).round()
    operations = [
        pd.DataFrame({"video": f"case{index}", "label": STEPS, "start_s": row.cumsum() - row, "end_s": row.cumsum()})
        for index, row in enumerate(durations_s)
    ]
    sg.train(build_graph(), operations, model="workflow", epochs=1)
    [(head, initial_output, output, target, _)] = interval_fits
    assert not torch.equal(initial_output, output)
    coverages = []
    for medians in (initial_output, output):
        _, lower_s, upper_s = head.predict(medians, None)["remaining"].split(1, 1)
        coverages.append(np.average((lower_s <= target.values) & (target.values <= upper_s), weights=target.weight))
    assert np.mean(coverages) == pytest.approx(0.81, abs=0.015)


def test_extra_labels_do_not_calibrate_the_interval(interval_fits):
    graph = build_graph()
    labels = sg.read(graph, build_operations("abcd", 7))
    scores = [recording.to_frame().replace({0: 0.1, 1: 0.9}) for recording in labels[:3]]
    inputs = [table.assign(video=r.name, time_s=r.times_s) for table, r in zip(scores, labels, strict=False)]
    sg.train(graph, labels[:3], inputs=inputs, extra_labels=labels[3:], epochs=1)
    [(*_, target, operation_count)] = interval_fits
    assert operation_count == 3
    assert target.values.max() == len(labels[2]) - 1


def test_five_operations_constrain_the_prior_weight_less_than_the_metric():
    head = sg.Predictor.from_graph(build_graph()).network.heads["next"]
    head.operation_count = 5
    attention, batch = head.attentions[0], Batch(states=torch.zeros(1, 4, 1))
    scalar_penalty = head.compute_penalty([attention], torch.ones(1), batch)
    attention.group_offsets.data[0] = 1
    assert scalar_penalty < head.compute_penalty([attention], torch.zeros(1), batch)
