import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from safetensors.torch import save_file

import surggraph as sg
from surggraph.cli import main

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
# The models here are too small to gain from more threads, also in subprocesses.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)

DURA = """\
name: dural_repair
concepts:
  instrument: [needle_driver, grasper]
  verb: [grasp, suture]
  anatomy: [durotomy]
relations:
  close_dura: {instrument: needle_driver, verb: suture, target: durotomy}
  hold_dura: {instrument: [grasper, needle_driver], target: durotomy}
"""


@pytest.fixture(scope="session", autouse=True)
def use_temporary_cache(tmp_path_factory):
    os.environ["SURGGRAPH_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def graph_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("graph") / "dura.yaml"
    path.write_text(DURA)
    return path


@pytest.fixture(scope="session")
def graph(graph_file):
    return sg.load_graph(graph_file)


@pytest.fixture(scope="session")
def operations(graph):
    return sg.simulate(graph, 5, seconds=150)


@pytest.fixture(scope="session")
def tables(operations, tmp_path_factory):
    """A directory with the operations' state and box tables."""
    directory = tmp_path_factory.mktemp("tables")
    for recording in operations:
        recording.to_frame()[["time_s", *recording.given]].to_csv(
            directory / f"{recording.name}.states.csv", index=False
        )
        recording.boxes_to_frame().to_csv(directory / f"{recording.name}.boxes.csv", index=False)
    return directory


@pytest.fixture(scope="session")
def run(graph, operations, tmp_path_factory):
    """A run directory for events and motion, which was not trained on the last operation."""
    directory = tmp_path_factory.mktemp("runs") / "dura"
    sg.train(graph, operations[:4], out=directory, epochs=25, settings={"refit": False})
    return directory


@pytest.fixture(scope="session")
def predictor(run):
    return sg.load_predictor(run)


@pytest.fixture(scope="session")
def tiny_vit(tmp_path_factory):
    """An untrained backbone, so that nothing is downloaded."""
    import timm

    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("backbone") / "vit.safetensors"
    save_file(timm.create_model("test_vit", img_size=32, num_classes=0).state_dict(), path)
    return sg.Vision("test_vit", path, size=32)


@pytest.fixture(scope="session")
def videos(operations, tmp_path_factory):
    from surggraph.viz import render_video

    directory = tmp_path_factory.mktemp("videos")
    for recording in operations:
        render_video(recording, directory / f"{recording.name}.mp4")
    return directory


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


@pytest.fixture
def cli(capsys):
    """Runs a command and returns what it printed: to stdout, or to stderr if it is meant to fail."""

    def cli(*words, fails=False):
        status = main([str(word) for word in words])
        out, err = capsys.readouterr()
        assert bool(status) == fails, err
        return err if fails else out

    return cli


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("SURGGRAPH_DATA"):
        pytest.skip("set SURGGRAPH_DATA to the directory of real data sets")
    return Path(os.environ["SURGGRAPH_DATA"])
