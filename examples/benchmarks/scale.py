"""Time and memory on large generated inputs. Each runs in a process of its own; memory is read on Linux."""

import argparse
import multiprocessing
import os
import re
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import measure_seconds

import surggraph as sg

RNG = np.random.default_rng(0)


def get_memory_mb():
    """What the process holds, without files that are merely mapped and that the system can drop."""
    return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) // 1024


def measure_peak_mb(work, *arguments, **options):
    thread, peak = threading.Thread(target=work, args=arguments, kwargs=options), 0
    thread.start()
    while thread.is_alive():
        peak = max(peak, get_memory_mb())
        time.sleep(0.02)
    return peak


def build_states(names, steps):
    """Labels that are on for a twentieth of the time, ten seconds at once."""
    values = (RNG.random((steps // 10, len(names))) < 0.05).astype(np.int8).repeat(10, 0)
    return pd.DataFrame(values, columns=list(names)).rename_axis("time_s")


def measure_labels(directory):
    for number in range(100):
        build_states(sg.load_graph("cholect50").relations, 3600).to_csv(directory / f"{number}.csv")
    elapsed_s = measure_seconds(lambda: [recording.states for recording in sg.read("cholect50", directory)])
    print(f"100 hours of 100 labels load in {elapsed_s:.1f} s")


def measure_graph(directory):
    concepts = {kind: [f"{kind}{n}" for n in range(250)] for kind in ("instrument", "verb", "target", "phase")}
    relations = {
        f"r{n}": {kind: str(RNG.choice(names)) for kind, names in list(concepts.items())[:3]} for n in range(10_000)
    }
    path = directory / "large.yaml"
    path.write_text(sg.load_graph({"concepts": concepts, "relations": relations}).to_yaml())
    elapsed_s, tables = (
        measure_seconds(sg.load_graph, path),
        [build_states(relations, 130).assign(video=n) for n in range(3)],
    )
    peak = measure_peak_mb(sg.train, path, tables, epochs=1)
    print(f"1,000 concepts and 10,000 relations validate in {elapsed_s:.1f} s and train in {peak} MB")


def measure_length(directory):
    predictor = sg.train("cholect50", sg.simulate("cholect50", 3, boxes=False), epochs=1)
    tables = [build_states(predictor.metadata.input_schema.labels, steps) for steps in (3600, 36_000)]
    short, long = np.median([[measure_seconds(predictor.predict, table) for table in tables] for _ in range(5)], 0)
    print(f"predicting 1 hour takes {short:.2f} s, and 10 hours {long / short:.1f} times that")


def measure_stream(directory):
    graph = sg.load_graph(Path(__file__).parents[1] / "chole_detections.yaml")
    tables = [
        recording.boxes_to_frame().assign(video=recording.name, time_s=lambda t: t.time_s / 25)
        for recording in sg.simulate(graph, 3)
    ]
    live = sg.train(graph, tables, epochs=1).stream()
    for hour in range(3):
        elapsed_s = []
        for step in range(hour * 90_000, (hour + 1) * 90_000):
            boxes = [sg.Box(name, *RNG.random(2), 0.1, 0.1, track=step // 500) for name in ("grasper", "hook", "liver")]
            elapsed_s.append(1000 * measure_seconds(live.step, step / 25, boxes=boxes))
        median, tail = np.percentile(elapsed_s, [50, 99])
        print(f"hour {hour + 1} at 25 fps: median {median:.2f} ms, 99th percentile {tail:.2f} ms, {get_memory_mb()} MB")


def measure_video(directory):
    from surggraph.viz import render_video

    for minutes in (1, 10, 120):
        render_video(
            sg.simulate("cholect50", 1, seconds=60 * minutes, seed=minutes)[0], directory / "case.mp4", (854, 480)
        )
        peak = measure_peak_mb(sg.read_video, "cholect50", directory / "case.mp4", vision=sg.Vision(size=64))
        print(f"features of a {minutes}-minute video: {peak} MB" + " (with the backbone's export)" * (minutes == 1))


def measure_features(directory):
    graph, rows = sg.load_graph("clipping"), RNG.standard_normal((3600, 768)).astype(np.float16)
    for hours in (100, 1000):
        for number in range(hours):
            np.save(directory / f"{number}.npy", np.roll(rows, number, 0))
        tables = [build_states(graph.relations, 3600).assign(video=number) for number in range(hours)]
        options, started = sg.ReadOptions(fps=1), time.perf_counter()
        settings = {"epochs": 1, "stretch": 64, "refit": False}
        peak = measure_peak_mb(sg.train, graph, tables, inputs=directory, options=options, settings=settings)
        elapsed_s = time.perf_counter() - started
        print(
            f"one epoch on {hours} hours of features ({hours * rows.nbytes / 1e9:.1f} GB): {elapsed_s:.0f} s, {peak} MB"
        )


if __name__ == "__main__":
    functions = (measure_labels, measure_graph, measure_length, measure_stream, measure_video, measure_features)
    benchmarks = {function.__name__.removeprefix("measure_"): function for function in functions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=benchmarks, help=", ".join(benchmarks))
    for name in parser.parse_args().names:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["SURGGRAPH_CACHE"] = str(Path(scratch, ".cache"))
            process = multiprocessing.get_context("spawn").Process(target=benchmarks[name], args=(Path(scratch),))
            process.start()
            process.join()
