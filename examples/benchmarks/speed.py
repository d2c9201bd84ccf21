"""Print the table of speed ratios: whole commands, inner steps and, if there is one, the GPU.

Each row times both sides in this run, so use an idle machine. Needs the `yolo` extra.
"""

import argparse
import os
import platform
import shutil
import tempfile
import time
from pathlib import Path

import av
import numpy as np
import plain
import speed_commands
import timm
import torch
from common import measure_seconds
from events import read_training_videos
from safetensors.torch import save_file

import surggraph as sg

EQUAL_SIZE = {"window": plain.WINDOW, "workflow": False, "refit": False}
BACKBONE = "vit_small_patch16_224.dino"


class UpdateCounter:
    update_count = 0

    def on_train_batch_end(self, step, loss):
        self.update_count = step


def time_training(arguments):
    operations = sg.read("cholect50", arguments.data / "cholect50")[:5]
    graph, operations[0] = operations[0].graph, operations[0].until(200)
    split = sg.Split(tuple(recording.name for recording in operations[1:]), (operations[0].name,))
    model, states = plain.WindowModel(graph), torch.from_numpy(operations[1].states.values)
    for autocast in (False, True):
        plain.train(model, states, 16, autocast=autocast)
    plain_s = (
        min(measure_seconds(plain.train, model, states, 800, autocast=autocast) for autocast in (False, True)) / 800
    )
    options = {"split": split, "settings": EQUAL_SIZE, "device": "cpu"}
    sg.train(graph, operations, epochs=1, **options)
    # Ours is timed whole: with its set-up, validation and calibration.
    counter, started = UpdateCounter(), time.perf_counter()
    config = sg.train(graph, operations, epochs=2, callbacks=[counter], **options).metadata.training_config
    step_s = (time.perf_counter() - started) / (counter.update_count * config["batch"] * config["stretch"])
    yield "training, per forecast step", "a window per step", plain_s, step_s, ""


def time_live_step(arguments):
    *train_set, test = sg.read("cholect50", arguments.data / "cholect50")[:4]
    predictor = sg.train(test.graph, train_set, epochs=1, settings=EQUAL_SIZE, device="cpu")
    rows = test.to_frame()[list(test.graph.relations)].to_dict("records")
    model, states = plain.WindowModel(test.graph).eval(), torch.from_numpy(test.states.values)
    with torch.inference_mode():
        plain_s = np.median([measure_seconds(model, states[None, t : t + plain.WINDOW]) for t in range(1000)])
    # Ours is timed whole: from named scores, through derived labels, to a calibrated forecast.
    stream = predictor.stream()
    steps_ms = 1000 * np.array([measure_seconds(stream.step, t, scores=rows[t % len(rows)]) for t in range(3 * 3600)])
    first_ms, last_ms, tail_ms = np.median(steps_ms[:60]), np.median(steps_ms[7200:]), np.percentile(steps_ms, 99)
    note = f"first minute {first_ms:.2f} ms; third hour {last_ms:.2f}; 99th percentile {tail_ms:.2f}"
    yield "live step", "recompute the window", plain_s, np.median(steps_ms) / 1000, note


def time_uncached(work, *positional, **options):
    """Return the seconds of `work`, with the networks ready but no video in the cache."""
    for manifest in list(Path(os.environ["SURGGRAPH_CACHE"]).glob("*/entry.json")):
        shutil.rmtree(manifest.parent)
    return measure_seconds(work, *positional, **options)


def time_video(arguments):
    clips = sorted((arguments.data / "clips").glob("*.mp4"))
    operations = sg.simulate("cholect50", 3, seconds=31)
    labels = [recording.to_frame().assign(video=clip.stem) for recording, clip in zip(operations, clips, strict=False)]
    vit = timm.create_model(BACKBONE, pretrained=True, num_classes=0).eval()
    plain_s = np.median([measure_seconds(plain.extract_features, vit, clip) for clip in clips])
    for int8 in (False, True):
        vision = sg.Vision(BACKBONE, int8=int8)
        predictor = sg.train("cholect50", labels, inputs=clips[:3], vision=vision, epochs=1, device="cpu")
        clip_s = np.median([time_uncached(predictor.predict, clip) for clip in clips])
        yield "32 s clip to forecast, 1 Hz" + ", int8" * int8, "OpenCV and timm", plain_s, clip_s, ""


def time_motion(arguments):
    clips, weights = sorted((arguments.data / "clips").glob("*.mp4")), arguments.data / "detector/yolo11n-chole.pt"
    graph, thread_count = Path(__file__).parents[1] / "chole_detections.yaml", torch.get_num_threads()
    predictor = sg.train(graph, clips[:3], vision=sg.Vision(detector=weights), epochs=1, device="cpu")
    clip_s = np.median([time_uncached(predictor.predict, clip) for clip in clips[:3]])
    from ultralytics import YOLO  # Training has imported it, offline.

    yolo = YOLO(weights)
    yolo.predict(np.zeros((224, 224, 3), np.uint8), imgsz=224, device="cpu", verbose=False)
    torch.set_num_threads(thread_count)  # Ultralytics would leave a core unused.
    plain_s = np.median([measure_seconds(plain.forecast_motion, yolo, clip, 224) for clip in clips[:3]])
    yield "32 s clip to motion, 25 Hz", "ultralytics' loop", plain_s, clip_s, ""


def repeat_clip(clip, repeat_count, path):
    """Write `clip` over and over without encoding it again, and return the number of frames."""
    frame_count = 0
    with av.open(path, "w") as output:
        for index in range(repeat_count):
            with av.open(clip) as source:
                stream = source.streams.video[0]
                if index == 0:
                    output_stream = output.add_stream_from_template(stream)
                for packet in filter(lambda packet: packet.size, source.demux(stream)):
                    packet.pts, packet.dts = packet.pts + index * stream.duration, packet.dts + index * stream.duration
                    packet.stream = output_stream
                    output.mux(packet)
                    frame_count += 1
    return frame_count


def time_gpu_video(arguments):
    """The weights are random, which does not change the speed. The plain loop's rate is that of a shorter video."""
    clip, short, long = (
        arguments.data / "clips/clip-c.mp4",
        *(arguments.scratch / f"{n}.mp4" for n in ("short", "long")),
    )
    short_count, long_count = repeat_clip(clip, 2, short), repeat_clip(clip, 30, long)
    vit = timm.create_model(BACKBONE, num_classes=0).eval()
    save_file(vit.state_dict(), arguments.scratch / "vit.safetensors")
    options = {"vision": sg.Vision(BACKBONE, arguments.scratch / "vit.safetensors"), "device": "cuda"}
    plain.extract_features(vit.cuda(), clip)
    sg.extract(clip, rate_hz=25, **options)
    for rate_hz in (1, 25):
        plain_s = measure_seconds(plain.extract_features, vit, short, rate_hz) / short_count
        frame_s = np.median([time_uncached(sg.extract, long, rate_hz=rate_hz, **options) for _ in range(3)])
        frame_s /= long_count
        note = f"{1 / plain_s:,.0f} and {1 / frame_s:,.0f} video frames/s"
        yield f"GPU: video to features, {rate_hz} Hz", "OpenCV and timm", plain_s, frame_s, note


def time_gpu_training(arguments):
    operations, thread_count = read_training_videos(arguments.data), torch.get_num_threads()
    torch.set_num_threads(2)
    for device in ("cpu", "cuda"):
        sg.train("cholect50", [recording.until(99) for recording in operations[:3]], epochs=1, device=device)
    cpu_s, gpu_s = (measure_seconds(sg.train, "cholect50", operations, device=device) for device in ("cpu", "cuda"))
    torch.set_num_threads(thread_count)
    yield "GPU: train on triplets", "2 CPU threads", cpu_s, gpu_s, ""


BENCHMARKS = {
    **speed_commands.BENCHMARKS,
    "training": time_training,
    "live": time_live_step,
    "video": time_video,
    "motion": time_motion,
    "gpu-video": time_gpu_video,
    "gpu-training": time_gpu_training,
}


def describe_machine():
    has_bfloat16 = torch.cpu.get_capabilities().get("avx512_bf16")
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    return (
        f"{os.process_cpu_count()} {platform.machine()} cores {'with' if has_bfloat16 else 'without'} bfloat16, "
        f"{torch.get_num_threads()} torch threads; {gpu}; Python {platform.python_version()}, torch {torch.__version__}"
    )


def format_duration(duration_s):
    return f"{duration_s:.2f} s" if duration_s >= 0.1 else f"{1000 * duration_s:.3g} ms"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of data sets; docs/benchmarks.md gives its layout")
    parser.add_argument("names", nargs="*", metavar="BENCHMARK", help=", ".join(BENCHMARKS))
    parser.add_argument("--previous", type=Path, metavar="DIR", help="a checkout of 0.1.0, for `train` and `demo`")
    arguments = parser.parse_args()
    arguments.data = arguments.data.absolute()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"no benchmark {unknown.pop()!r}")
    names = arguments.names or [name for name in BENCHMARKS if torch.cuda.is_available() or "gpu" not in name]

    print(f"{describe_machine()}\n\n| work | reference | its time | surggraph | ratio | note |\n{'| --- ' * 6}|")
    with tempfile.TemporaryDirectory() as scratch:
        arguments.scratch = Path(scratch)
        os.environ["SURGGRAPH_CACHE"] = str(arguments.scratch / "cache")
        for name in names:
            for work, reference, reference_s, actual_s, note in BENCHMARKS[name](arguments):
                comparison = ["-", format_duration(actual_s), "-"]
                if reference_s:
                    comparison[::2] = format_duration(reference_s), f"{reference_s / actual_s:.2f}×"
                print(f"| {' | '.join([work, reference, *comparison, note])} |", flush=True)


if __name__ == "__main__":
    main()
