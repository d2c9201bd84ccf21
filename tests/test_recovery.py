"""Nothing finished is lost, and nothing half-written is read as whole."""

import errno
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import surggraph as sg
from surggraph.vision.cache import load_or_compute


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run, tmp_path / "run")


@pytest.mark.parametrize("name", ["run.json", "graph.yaml", "weights.safetensors"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_truncated_run_file_is_named(copy, name, kept):
    content = (copy / name).read_bytes()
    (copy / name).write_bytes(content[: int(kept * len(content))])
    with pytest.raises(sg.InputError, match=name):
        sg.load_predictor(copy)


def test_run_from_a_later_release_asks_for_an_upgrade(copy):
    (copy / "run.json").write_text(json.dumps(json.loads((copy / "run.json").read_text()) | {"format": 99}))
    with pytest.raises(sg.InputError, match="upgrade"):
        sg.load_predictor(copy)


def test_run_is_replaced_only_on_request_and_notes_in_it_stay(copy, predictor):
    (copy / "notes.txt").write_text("mine")
    with pytest.raises(sg.InputError, match="already exists"):
        predictor.save(copy)
    predictor.save(copy, overwrite=True)
    assert (copy / "notes.txt").read_text() == "mine"
    with pytest.raises(sg.InputError, match="not a run"):
        predictor.save(copy.parent, overwrite=True)


def test_full_disk_leaves_the_old_run_and_no_forecast(copy, graph_file, tables, tmp_path, cli, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = {path: path.read_bytes() for path in copy.iterdir()}
    monkeypatch.setattr(os, "fsync", full)
    assert "free space" in cli("train", graph_file, tables, "--out", copy, "--overwrite", "--epochs", 1, fails=True)
    assert "free space" in cli("predict", copy, tables, "--out", tmp_path / "out", fails=True)
    assert {
        path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".lock"
    } == before


class Frames:
    """Six frames in chunks of two, which notes each frame that it computes."""

    def __init__(self, fails_at=None):
        self.computed, self.fails_at = [], fails_at

    def __call__(self, done):
        for start in range(done, 6, 2):
            if start == self.fails_at:
                raise KeyboardInterrupt
            self.computed += [start, start + 1]
            yield {"time_s": np.array([start, start + 1.0])}


def test_interrupted_extraction_resumes_from_its_last_complete_chunk(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        load_or_compute(tmp_path / "entry", Frames(fails_at=4))
    (tmp_path / "entry.work/1.npz").write_bytes(b"PK")
    frames = Frames()
    assert load_or_compute(tmp_path / "entry", frames)["time_s"].tolist() == list(range(6))
    assert frames.computed == [2, 3, 4, 5]


def test_damaged_cache_entry_is_computed_again(tmp_path):
    load_or_compute(tmp_path / "entry", Frames())
    file = tmp_path / "entry/time_s.npy"
    file.write_bytes(file.read_bytes()[:-1] + b"\x7f")
    assert load_or_compute(tmp_path / "entry", Frames())["time_s"].tolist() == list(range(6))


def test_two_extractions_on_one_cache_compute_once(tmp_path):
    frames = Frames()
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(load_or_compute, [tmp_path / "entry"] * 2, [frames] * 2))
    assert [arrays["time_s"].tolist() for arrays in results] == [frames.computed] * 2


def test_one_bad_video_does_not_stop_the_others(videos, tiny_vit, write, tmp_path):
    write("bad.mp4", "not a video")
    shutil.copy(next(videos.iterdir()), tmp_path / "good.mp4")
    with pytest.raises(sg.InputError, match=r"bad\.mp4") as error:
        sg.extract(tmp_path, vision=tiny_vit)
    assert "good" not in str(error.value)
