"""What each command imports, and the cache of converted live steps."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch_geometric.nn import HypergraphConv

import surggraph as sg
from surggraph import models
from surggraph.data import reading
from surggraph.inference import step_cache
from surggraph.inference.deferred import open_predictor
from surggraph.inference.step_cache import load_or_convert_step
from surggraph.settings import MODEL_CONFIGS

MODELS = Path(__file__).parent / "stored/format1/models"
SCRIPT = """
import contextlib, io, json, sys
from surggraph.cli import main

results = []
for command in sys.argv[1:]:
    with contextlib.redirect_stderr(io.StringIO()) as stderr, contextlib.redirect_stdout(io.StringIO()):
        try:
            status = main(command.split())
        except SystemExit as error:
            status = error.code
    results.append({"status": status, "stderr": stderr.getvalue(), "modules": list(sys.modules)})
print(json.dumps(results))
"""
REFUSALS = {
    "train cataract missing --out new": "no such file",
    "train cataract malformed.csv --out new --epochs 1": "no label",
    "train cataract labels.csv --inputs missing --out new": "no such file",
    "train invalid.yaml labels.csv --out new": "invalid.yaml",
    "train cataract labels.csv --out used": "already exists",
    "train run/graph.yaml missing --init run --out new": "no such file",
    "train cataract labels.csv --groups missing.csv --out new": "missing.csv",
    "train cataract labels.csv --model htg --out new": "no model 'htg'",
    "train cataract labels.csv --set widht=8 --out new": "no setting 'widht'",
    "train cataract labels.csv --model rssm --set latent=0 --out new": "latent=0",
    "train cataract labels.csv --epochs 0 --out new": "epochs=0",
    "train cataract labels.csv --horizons -1 --out new": "horizons_s",
    "train cataract labels.csv --device gpu --out new": "device='gpu'",
    "crossval cataract labels.csv --folds 2 --seeds -1": "seed must be",
    "predict run inputs --device gpu --out new": "device='gpu'",
    "evaluate cataract labels.csv --groups missing.csv": "missing.csv",
    "crossval cataract missing": "no such file",
    "crossval cataract labels.csv --folds 2 --out used": "Choose another --out",
    "predict missing labels.csv --out new": "not a run directory",
    "predict run missing --out new": "no such file",
    "predict run malformed.csv --out new": "no label",
    "predict run inputs/case.boxes.csv --out new": "this run forecasts from",
    "predict run inputs --out used": "another run's output",
    "predict cataract labels.csv --out used": "another run's output",
    "evaluate run missing --inputs inputs": "no such file",
    "evaluate run inputs --out used": "another run's output",
    "evaluate cataract malformed.csv": "no label",
    "compare run copy --labels missing --inputs inputs": "no such file",
    "score cataract missing labels.csv": "missing",
    "export run --out step.txt": ".onnx",
    "live run missing.mp4": "no such file",
    "extract missing": "no videos",
    "convert cataract missing --out new": "no such file",
    "draft missing": "no such file",
}


def run_commands(commands, directory):
    """Run `commands` in one new process. Return each one's status, stderr and the modules imported so far."""
    result = subprocess.run([sys.executable, "-c", SCRIPT, *commands], capture_output=True, text=True, cwd=directory)
    assert result.returncode == 0, result.stderr
    return dict(zip(commands, json.loads(result.stdout), strict=True))


@pytest.fixture
def workspace(tmp_path, write):
    for source, name in (("default/run", "run"), ("default/run", "copy"), ("inputs", "inputs")):
        shutil.copytree(MODELS / source, tmp_path / name)
    first, second = sg.load_graph("cataract").of_kind("phase")[:2]
    rows = [f"{name},0,{end},{first}\n{name},{end},20,{second}\n" for name, end in (("a", 5), ("b", 9))]
    write("labels.csv", "video,start_s,end_s,label\n" + "".join(rows))
    write("malformed.csv", "start_s,end_s,label\n0,5,unknown_label\n")
    write("invalid.yaml", "concepts: 3\n")
    write("used/case.events.csv", "time_s,horizon_s\n")
    return tmp_path


def test_graph_commands_start_without_heavy_imports(tmp_path):
    for result in run_commands(["--help", "validate cholecystectomy"], tmp_path).values():
        assert result["status"] == 0
        assert not {"torch", "pandas", "numpy"}.intersection(result["modules"])


def test_summary_and_refusals_do_not_import_torch(workspace):
    results = run_commands(["summary cataract labels.csv", *REFUSALS], workspace)
    assert results["summary cataract labels.csv"]["status"] == 0
    assert [command for command, cause in REFUSALS.items() if cause not in results[command]["stderr"]] == []
    assert [command for command, result in results.items() if "torch" in result["modules"]] == []


def test_settings_are_validated_with_the_configuration_of_each_model():
    assert {name: model.config_class for name, model in models.MODELS.items()} == MODEL_CONFIGS


def test_training_exits_without_leak_reports(workspace):
    command = [sys.executable, "-m", "surggraph", "train", "cataract", "labels.csv", "--epochs", "1", "--out", "new"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=workspace)
    assert (result.returncode, "leaked" in result.stderr) == (0, False), result.stderr


def test_predict_imports_no_training_or_graph_library(workspace):
    commands = ["predict run inputs --out forecasts", "predict cataract labels.csv --out untrained"]
    for result in run_commands(commands, workspace).values():
        assert result["status"] == 0
        unused = {"torch_geometric", "torch._dynamo", "sympy", "scipy", "sklearn", "matplotlib", "lightning_fabric"}
        assert not unused.intersection(result["modules"])


def test_deferred_predictor_equals_loaded_predictor():
    loaded, deferred = sg.load_predictor(MODELS / "default/run"), open_predictor(MODELS / "default/run")
    expected, actual = (predictor.predict(MODELS / "inputs") for predictor in (loaded, deferred))
    np.testing.assert_array_equal(actual.events.probability, expected.events.probability)
    assert actual.run_id == expected.run_id
    assert deferred.network.state_dict().keys() == loaded.network.state_dict().keys()
    assert any(isinstance(module, HypergraphConv) for module in loaded.network.modules())


def test_run_id_is_the_same_before_and_after_saving(tmp_path):
    loaded = sg.load_predictor(MODELS / "default/run")
    predictor = sg.Predictor(loaded.network, loaded.metadata)
    predictor.save(tmp_path / "run")
    assert open_predictor(tmp_path / "run").run_id == predictor.run_id


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_graph_alone_reads_its_files_once(command, workspace, cli, monkeypatch):
    calls, read_sources = [], reading.read_sources
    monkeypatch.setattr(reading, "read_sources", lambda *arguments: calls.append(1) or read_sources(*arguments))
    cli(command, "cataract", workspace / "labels.csv", *(["--out", workspace / "out"] if command == "predict" else []))
    assert len(calls) == 1


def test_invalid_setting_is_refused_before_videos_are_read(workspace, write):
    video = write("videos/a.mp4", "not a video")
    with pytest.raises(sg.InputError, match="no setting 'widht'"):
        sg.train("cataract", workspace / "labels.csv", inputs=video, settings={"widht": 8})


class CountingConverter:
    def __init__(self):
        self.call_count = 0

    def __call__(self, forecaster):
        self.call_count += 1
        return f"model {self.call_count}".encode()


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("SURGGRAPH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_step_cache_key_is_the_run_content_and_the_versions(workspace, cache_directory, monkeypatch):
    convert, predictor = CountingConverter(), sg.load_predictor(workspace / "run")
    assert load_or_convert_step(predictor, convert) == b"model 1"
    assert load_or_convert_step(open_predictor(workspace / "copy"), convert) == b"model 1"
    with torch.no_grad():
        next(predictor.network.parameters()).add_(1)
    assert load_or_convert_step(predictor, convert) == b"model 2"
    monkeypatch.setattr(step_cache, "version", lambda package: "99")
    assert load_or_convert_step(predictor, convert) == b"model 3"


@pytest.mark.parametrize("kept_size", [0, 32, -1])
def test_corrupt_step_cache_entry_is_replaced(cache_directory, kept_size):
    convert, predictor = CountingConverter(), sg.load_predictor(MODELS / "default/run")
    load_or_convert_step(predictor, convert)
    (entry,) = cache_directory.iterdir()
    entry.write_bytes(entry.read_bytes()[:kept_size])
    assert [load_or_convert_step(predictor, convert) for _ in range(2)] == [b"model 2"] * 2


def test_step_is_converted_if_the_cache_is_unusable(cache_directory):
    cache_directory.write_text("a file in place of the directory")
    assert load_or_convert_step(sg.load_predictor(MODELS / "default/run"), CountingConverter()) == b"model 1"


def test_step_with_custom_module_is_not_cached(cache_directory):
    class CustomModule(torch.nn.Module):
        pass

    convert, predictor = CountingConverter(), sg.load_predictor(MODELS / "default/run")
    predictor.network.encoder.custom = CustomModule()
    assert [load_or_convert_step(predictor, convert) for _ in range(2)] == [b"model 1", b"model 2"]
