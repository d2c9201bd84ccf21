import pytest
import torch

import surggraph as sg
from surggraph.devices import resolve_device


@pytest.fixture
def set_gpu_count(monkeypatch):
    def set_count(gpu_count):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: gpu_count > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: gpu_count)

    return set_count


@pytest.mark.parametrize(
    ("gpu_count", "device", "expected"),
    [
        (0, "auto", "cpu"),
        (0, None, "cpu"),
        (2, "auto", "cuda:0"),
        (2, " CPU", "cpu"),
        (2, torch.device("cuda", 1), "cuda:1"),
    ],
)
def test_resolve_device(set_gpu_count, gpu_count, device, expected):
    set_gpu_count(gpu_count)
    assert resolve_device(device) == expected


@pytest.mark.parametrize(
    ("gpu_count", "device", "message"),
    [
        (0, "cuda", "'cuda' is not available: torch"),
        (2, "cuda:2", "last GPU here is cuda:1"),
        (2, "gpu", "Choose auto"),
    ],
)
def test_absent_or_unknown_device_is_rejected(set_gpu_count, gpu_count, device, message):
    set_gpu_count(gpu_count)
    with pytest.raises(sg.InputError, match=message):
        resolve_device(device)


def test_torchrun_processes_take_the_gpus_in_turn(set_gpu_count, monkeypatch):
    set_gpu_count(2)
    monkeypatch.setenv("LOCAL_RANK", "3")
    assert [resolve_device(device) for device in ("auto", "cuda", "cuda:0")] == ["cuda:1", "cuda:1", "cuda:0"]
