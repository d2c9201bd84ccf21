import json
import os
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import surggraph as sg
from surggraph.data.forecast import StepValues
from surggraph.models import Network
from surggraph.training.fitting import Trainer
from surggraph.training.optimizers import Muon


def get_subsets(predictor, recordings):
    return [predictor.metadata.operations.find_subset(recording) for recording in recordings]


def load_weights(directory):
    return load_file(directory / "weights.safetensors")


def test_model_beats_the_baselines_on_a_new_operation(predictor, operations):
    evaluation = sg.evaluate(predictor, operations, trees=True)
    assert evaluation.operations == (operations[4].name,)
    assert evaluation.data == "simulated"
    for metric, labels, sign in (("mAP", "relation", 1), ("onset mAP", "relation", 1), ("final error", "all", -1)):
        naive = evaluation.value(metric, labels=labels, method="persistence")
        for method in ("model", "trees"):
            assert sign * evaluation.value(metric, labels=labels, method=method) > sign * naive


def test_truncated_copy_of_a_training_operation_is_not_scored(predictor, operations):
    assert sg.evaluate(predictor, [operations[0].until(100), operations[4]]).operations == (operations[4].name,)


def test_saved_tables_keep_every_digit_and_leave_unknown_values_empty(graph, tmp_path):
    values = np.array([[1 / 3, 1e-12], [np.nan, 0.99999994]], np.float32)
    output = StepValues(np.array([0, 0.04]), ("a, b", "c"), values)
    (path,) = sg.Forecast("case", graph, output.times_s, {"values": output}).save(tmp_path)
    table = pd.read_csv(path, index_col="time_s", na_values="", keep_default_na=False, dtype=np.float32)
    assert list(table) == ["a, b", "c"]
    np.testing.assert_array_equal(table, values)


def test_saved_forecasts_score_as_the_run_does(predictor, operations, tmp_path):
    predictor.predict(operations[4]).save(tmp_path)
    direct, tabled = sg.evaluate(predictor, operations[4]), sg.score(predictor.graph, tmp_path, operations[4])
    for metric, labels in (("mAP", "relation"), ("final error", "all")):
        assert tabled.value(metric, labels=labels) == pytest.approx(direct.value(metric, labels=labels), rel=1e-3)


def test_warm_start_trains_on_the_validation_operations_without_more_updates(graph, operations, monkeypatch):
    fits, run = [], Trainer._run

    def record_fit(self, network, dataset, validation, schedule):
        initial_embedding = network.encoder.embedding.detach().clone()
        history = run(self, network, dataset, validation, schedule)
        embeddings = initial_embedding, network.encoder.embedding.detach().clone()
        fits.append((len(dataset.operations), schedule.update_count, embeddings))
        return history

    monkeypatch.setattr(Trainer, "_run", record_fit)
    labels = [recording.only(graph.relations).until(60) for recording in operations[:4]]
    for settings in ({"refit": False}, {}):
        sg.train(graph, labels, epochs=4, settings={"workflow": False} | settings)
    operation_counts, (whole_count, *half_counts), (_, first, second) = zip(*fits, strict=True)
    assert operation_counts == (3, 3, 4)
    assert half_counts == [whole_count / 2] * 2
    torch.testing.assert_close(second[0], first[1])


@pytest.mark.parametrize("interrupted_epoch", [2, 4], ids=["fit", "refit"])
def test_interrupted_training_resumes_to_the_same_weights(graph, operations, tmp_path, interrupted_epoch):
    class Interrupter:
        def __init__(self, last_epoch):
            self.epoch_count, self.last_epoch = 0, last_epoch

        def on_epoch_end(self, **_):
            self.epoch_count += 1
            if self.epoch_count == self.last_epoch:
                raise KeyboardInterrupt

    operations, interrupter = [recording.until(60) for recording in operations], Interrupter(interrupted_epoch)
    settings = {"muon": True, "refit": True, "workflow": False}  # Both optimizers have a state.
    train = partial(sg.train, graph, operations, epochs=3, settings=settings)
    counter = Interrupter(None)
    train(out=tmp_path / "whole", callbacks=[counter])
    with pytest.raises(KeyboardInterrupt):
        train(out=tmp_path / "resumed", callbacks=[interrupter])
    assert not (tmp_path / "resumed").exists()
    train(out=tmp_path / "resumed", callbacks=[interrupter])
    assert interrupter.epoch_count == counter.epoch_count
    torch.testing.assert_close(load_weights(tmp_path / "resumed"), load_weights(tmp_path / "whole"), atol=0, rtol=0)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["resumed", "whole"]


def test_named_validation_operations_are_not_trained_on(graph, operations):
    names = tuple(recording.name for recording in operations[:3])
    chosen, automatic = (
        sg.train(graph, operations[:3], split=split, epochs=1) for split in (sg.Split(names[:2], names[2:]), None)
    )
    assert get_subsets(chosen, operations[:4]) == ["train", "train", "validation", None]
    assert get_subsets(automatic, operations[:4]) == ["train", "train", "train", None]


def build_partly_labelled_operations():
    """The recognizer sees only the instrument. That a cut comes with the scissors is in the extra labels alone."""
    graph, rng = {"concepts": {"instrument": ["scissors", "hook"], "verb": ["cut"]}}, np.random.default_rng(0)
    on = (rng.random((200, 2)) < 0.4).repeat(8, 0)
    inputs = pd.DataFrame(on, columns=["scissors", "hook"]).assign(
        time_s=np.arange(1600) % 200, video=np.arange(1600) // 200
    )
    truth = inputs.assign(
        cut=inputs.scissors.astype(float).where(inputs.video > 2, np.where(inputs.time_s == 0, 0, np.nan))
    )
    return graph, sg.read(graph, truth), inputs[(inputs.video < 3) | (inputs.video == 7)]


def test_extra_labels_also_train_the_trees():
    graph, labels, scored = build_partly_labelled_operations()
    fold = sg.Split(tuple(recording.name for recording in labels[:3]), test=(labels[7].name,))
    options = {"inputs": scored, "horizons_s": [0], "epochs": 1, "settings": {"workflow": False}}
    evaluation = sg.cross_validate(
        graph, [*labels[:3], labels[7]], extra_labels=labels[3:7], folds=[fold], trees=True, **options
    )
    assert evaluation.value("mAP", labels="verb", method="trees") > 95


def test_extra_labels_train_labels_that_the_other_operations_lack():
    graph, labels, scored = build_partly_labelled_operations()
    given = {"inputs": scored, "horizons_s": [0], "epochs": 6}
    alone, helped = (sg.train(graph, labels[:3], extra_labels=extra, **given) for extra in (None, labels[:7]))
    scores = [
        sg.evaluate(recording, labels[7], inputs=scored).value("mAP", labels="verb") for recording in (alone, helped)
    ]
    assert scores[1] > max(scores[0], 95)
    assert get_subsets(helped, labels) == ["train"] * 7 + [None]


@pytest.mark.parametrize("shape", [(24, 40), (40, 24)])
def test_muon_matches_torch(shape):
    torch.manual_seed(0)
    start, settings = torch.randn(shape), {"lr": 0.1, "weight_decay": 0.2}
    actual, reference = (start.clone().requires_grad_() for _ in range(2))
    both = (
        Muon([actual], settings | {"dtype": torch.float32}),
        torch.optim.Muon([reference], adjust_lr_fn="match_rms_adamw", **settings),
    )
    for gradient in torch.randn(5, *shape):
        for weight, optimizer in zip((actual, reference), both, strict=True):
            weight.grad = gradient.clone()
            optimizer.step()
    assert (actual - reference).norm() < 0.03 * (reference - start).norm()  # Theirs is in bfloat16.


def test_extra_labels_never_hold_a_test_operation(graph, operations, tmp_path):
    labels = [sg.read(graph, recording.to_frame().assign(video=recording.name))[0] for recording in operations]
    extra = [replace(labels[0], name="a copy"), labels[1], labels[4]]
    fold = sg.Split(tuple(recording.name for recording in labels[1:4]), test=(labels[0].name,))
    sg.cross_validate(graph, labels[:4], inputs=labels, extra_labels=extra, folds=[fold], epochs=1, out=tmp_path)
    assert get_subsets(sg.load_predictor(tmp_path / "fold1"), labels) == [None] + ["train"] * 4
    surgeon = {recording.name: f"S{number % 4}" for number, recording in enumerate(labels)}
    by_surgeon = sg.train(graph, labels[:4], inputs=labels, extra_labels=extra, split=fold, groups=surgeon, epochs=1)
    assert get_subsets(by_surgeon, labels[4:]) == [None]
    with pytest.raises(sg.InputError, match="recognizer's scores"):
        sg.train(graph, labels[:3], extra_labels=labels[3:])


def test_mixed_precision_learns_as_full_precision_does(graph, operations):
    labels = [recording.to_frame().assign(video=recording.name) for recording in operations]
    mixed, full = (
        sg.train(graph, labels, epochs=4, settings={"mixed_precision": flag, "refit": False}) for flag in (True, False)
    )
    assert mixed.metadata.history[-1]["validation"] == pytest.approx(full.metadata.history[-1]["validation"], rel=0.05)


def test_two_processes_train_as_one_does(graph_file, tables, tmp_path, cli):
    command = ["train", graph_file, tables, "--epochs", "1", "--set", "dropout=0", "lane_dropout=0", "batch=4"]
    command += ["refit=false", "--out"]
    cli(*command, tmp_path / "one")
    slurm_job = {"SLURM_NTASKS": "8", "SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_NODEID": "0"}
    parallel = [sys.executable, "-m", "surggraph", *command, tmp_path / "two", "--devices", "2"]
    subprocess.run(parallel, check=True, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""} | slurm_job, timeout=200)
    single, double = (json.loads((tmp_path / name / "run.json").read_text())["history"][0] for name in ("one", "two"))
    assert double["validation"] == pytest.approx(single["validation"], rel=1e-3)


def test_training_preserves_the_global_random_state(graph, operations):
    before = torch.get_rng_state()
    sg.train(graph, operations, epochs=1)
    assert torch.equal(before, torch.get_rng_state())


def test_continuing_starts_from_the_trained_weights(graph, predictor):
    elsewhere = sg.simulate(graph, 3, seconds=100, seed=1)
    continued, afresh = (sg.train(graph, elsewhere, init=start, epochs=1) for start in (predictor, None))
    assert continued.metadata.history[0]["validation"] < 0.9 * afresh.metadata.history[0]["validation"]


def test_cross_validation_by_surgeon(graph, operations, write, tmp_path):
    more = operations + sg.simulate(graph, 1, seconds=150, seed=1)
    surgeon = {recording.name: f"S{number // 2}" for number, recording in enumerate(more)}
    table = write("surgeons.csv", "Video;Surgeon\n" + "".join(f"{v};{s}\n" for v, s in surgeon.items()))
    evaluation = sg.cross_validate(graph, more, folds=3, groups=table, epochs=1, out=tmp_path / "folds")
    assert sorted(evaluation.operations) == sorted(surgeon)
    subsets = get_subsets(sg.load_predictor(tmp_path / "folds/fold1"), more)
    assert subsets[::2] == subsets[1::2]
    assert subsets.count(None) == 2
    saved = pd.read_csv(tmp_path / "folds/scores.csv").dropna()
    assert (saved.low <= saved.high).all()


def test_labels_are_learned_from_frame_features(graph, operations):
    rng, inputs = np.random.default_rng(0), []
    code = rng.normal(size=(len(graph.names), 40))
    for recording in operations:
        inputs.append(
            sg.from_features(
                graph, recording.name, recording.states.values @ code + rng.normal(size=(150, 40)), recording.times_s
            )
        )
    labels = [recording.only(graph.relations) for recording in operations]
    predictor = sg.train(graph, labels[:4], inputs=inputs, horizons_s=[0], epochs=2)
    assert sg.evaluate(predictor, labels[4], inputs=inputs).value("mAP", labels="relation") > 90


@pytest.mark.parametrize(
    ("count", "arguments", "cause"),
    [
        (3, {"model": "hgtt"}, "Did you mean 'hgt'"),
        (3, {"settings": {"widht": 8}}, "Did you mean 'width'"),
        (3, {"epochs": 0}, "epochs=0"),
        (3, {"horizons_s": [-1]}, "horizons"),
        (3, {"horizons_s": [9000]}, "nothing to forecast"),
    ],
)
def test_train_rejects_invalid_arguments(graph, operations, count, arguments, cause):
    with pytest.raises(sg.InputError, match=cause):
        sg.train(graph, operations[:count], **arguments)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_gpu_forecasts_as_the_cpu_does(run, predictor, operations):
    on_gpu = sg.load_predictor(run, device="cuda").predict(operations[4])
    np.testing.assert_allclose(
        on_gpu.events.probability, predictor.predict(operations[4]).events.probability, atol=1e-3
    )


def test_gradients_of_both_optimizers_are_clipped(graph, operations, monkeypatch):
    norms, step = [], Muon.step

    def record_norm(optimizer, *arguments, **options):
        gradients = [p.grad for p in optimizer.param_groups[0]["params"] if p.grad is not None]
        norms.append(float(torch.nn.utils.get_total_norm(gradients)))
        return step(optimizer, *arguments, **options)

    monkeypatch.setattr(Muon, "step", record_norm)
    monkeypatch.setattr(Network, "compute_loss", lambda *arguments, loss=Network.compute_loss: 1000 * loss(*arguments))
    sg.train(graph, operations, epochs=1, settings={"muon": True})
    assert 0.1 < max(norms) <= 1.001


def test_read_options_of_the_training_apply_at_prediction(write, tmp_path):
    graph = {"concepts": {"step": ["a", "b"]}, "kinds": {"step": {"exclusive": True}}}
    path = write("case.csv", "name,start_frame,end_frame\na,0,250\nb,250,500\n")
    options = sg.ReadOptions(fps=25, columns={"name": "label"})
    sg.train(graph, path, model="workflow", epochs=1, rate_hz=1, options=options, out=tmp_path / "run")
    predictor = sg.load_predictor(tmp_path / "run")
    assert len(predictor.predict(path).times_s) == 20
    assert len(predictor.predict(path, options=sg.ReadOptions(fps=50)).times_s) == 10


def test_training_from_few_labelled_operations_stops_before_its_update_budget(graph, operations):
    labels = [recording.only(graph.relations).until(60) for recording in operations[:2]]
    predictor = sg.train(graph, labels, settings={"workflow": False})
    assert len(predictor.metadata.history) == 16


@pytest.mark.parametrize("has_boxes", [False, True])
def test_relation_without_labels_has_a_node_only_if_it_has_an_input(has_boxes, tmp_path):
    operations = sg.simulate("pituitary", 2, seconds=60, boxes=has_boxes)
    predictor = sg.train("pituitary", operations, epochs=1, settings={"workflow": False}, out=tmp_path / "run")
    for task in (predictor.task, sg.load_predictor(tmp_path / "run").task):
        assert ("during_dural_sealant" in task.nodes) == has_boxes
        members = defaultdict(set)
        for _, node, hyperedge in task.hyperedges.memberships:
            members[hyperedge].add(task.nodes[node])
        assert any({"dural_sealant", "tissue_glue"} <= names for names in members.values())
