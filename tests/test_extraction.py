"""Extraction overlaps its stages in threads, resumes, and shares videos among torchrun's processes."""

import itertools
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

import surggraph as sg
from surggraph.vision import pipeline, precompute
from surggraph.vision.concurrency import count_decoders, map_in_threads
from surggraph.vision.runtime import NetworkRunner


def test_map_in_threads_keeps_the_order_and_reads_a_bounded_number_ahead():
    def sleep_and_return(index):
        time.sleep(0.02 * (index % 3 == 0))
        return index

    items = itertools.count()
    assert list(itertools.islice(map_in_threads(sleep_and_return, items, 4), 10)) == list(range(10))
    assert next(items) <= 10 + 7


def test_decoders_are_shared_among_the_processes_of_a_machine(monkeypatch):
    monkeypatch.setattr("os.process_cpu_count", lambda: 16)
    assert (count_decoders(), count_decoders(3), count_decoders(99)) == (16, 5, 1)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    assert count_decoders() == 4


class InterruptedDetector:
    names, size = ("grasper",), None

    def __init__(self, key, max_frame_count=np.inf):
        self.key, self.max_frame_count, self.frame_count, self.threads = key, max_frame_count, 0, set()

    def __call__(self, frames):
        self.threads.add(threading.current_thread())
        self.frame_count += len(frames)
        if self.frame_count > self.max_frame_count:
            raise KeyboardInterrupt
        return [sg.Detections(np.zeros(1, int), np.full((1, 4), f.std() / 255), np.ones(1)) for f in frames]


def test_interrupted_extraction_resumes_at_the_right_frame(graph, videos, monkeypatch):
    monkeypatch.setattr(pipeline, "_CHUNK_SIZE", 40)
    path, thread_count = min(videos.iterdir()), threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        sg.read_video(graph, path, detector=InterruptedDetector("resumed", 100))
    assert threading.active_count() <= thread_count + 1  # tqdm's monitor
    detector = InterruptedDetector("resumed")
    (resumed,), (whole,) = (sg.read_video(graph, path, detector=d) for d in (detector, InterruptedDetector("whole")))
    assert (detector.frame_count, detector.threads) == (150 - 80, {threading.current_thread()})
    assert resumed.boxes_to_frame().equals(whole.boxes_to_frame())


def test_int8_output_does_not_depend_on_later_frames():
    class Projection(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = nn.Linear(3, 8)

        def forward(self, pixels):
            return (self.linear(pixels.float().sqrt()),)

    runner = NetworkRunner(Projection, "projection", "cpu", int8=True)
    frame = np.arange(12, dtype=np.uint8).reshape(2, 2, 3)
    assert torch.equal(runner([frame, frame])[0][0], runner([frame, 20 * frame])[0][0])


def test_torchrun_processes_extract_each_video_once_and_all_report_errors(videos, tmp_path, monkeypatch):
    store = torch.distributed.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    environment = {"TORCHELASTIC_USE_AGENT_STORE": True, "TORCHELASTIC_RESTART_COUNT": 0, "RANK": 1}
    for name, value in (environment | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": store.port}).items():
        monkeypatch.setenv(name, str(value))
    for index in range(4):
        shutil.copy(min(videos.iterdir()), tmp_path / f"case{index}.mp4")
    extracted, barrier = [], threading.Barrier(2, timeout=20)

    def extract_video(video, request):
        barrier.wait()  # It passes only if both processes have a video.
        extracted.append(video.name)
        return "case2 is damaged" if video.name == "case2" else ""

    monkeypatch.setattr(precompute, "_extract_video", extract_video)
    monkeypatch.setattr(precompute, "_call_counter", itertools.repeat(0))  # Two threads stand for two processes.
    with ThreadPoolExecutor(2) as pool:
        futures = [pool.submit(sg.extract, tmp_path, device="cpu") for _ in range(2)]
    assert [str(future.exception()) for future in futures] == ["case2 is damaged"] * 2
    assert sorted(extracted) == ["case0", "case1", "case2", "case3"]


def test_extract_command_rejects_an_absent_device(videos, cli, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert "device='cuda' is not available" in cli("extract", videos, "--device", "cuda", fails=True)


def test_torch_path_in_float16_agrees_with_float32_and_survives_overflow():
    """The code path of a GPU, run on the CPU."""

    class Amplifier(nn.Module):
        def forward(self, pixels):
            return (pixels.float() @ torch.full((3, 1), 1000.1),)

    runner = NetworkRunner(Amplifier, "amplifier", "cpu")
    runner.uses_onnx, runner.float16 = False, True
    small, large = (runner(np.full((2, 4, 4, 3), value, np.uint8))[0].unique().item() for value in (1, 200))
    assert (small, large) == (3000, pytest.approx(600_060))
