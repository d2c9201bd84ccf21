"""The rows of `speed.py` that time whole commands: from the shell, with default settings and start-up included."""

import os
import signal
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import yaml
from common import measure_seconds

import surggraph as sg

ANTICIPATION_TEST = {7, 8, 11, 14, 19, 23, 26, 27, 28, 30, 33, 35, 40, 54, 57, 59}  # Rivoir et al. 2020, within 1-60
PROJECT = Path(sg.__file__).parents[1]
TIME_SLICES_S = (3, 1)  # For 0.1.0 and this checkout, so that both end at about the same time.


class Job(NamedTuple):
    process: subprocess.Popen
    log_path: Path


def start_python(arguments, *words, checkout=PROJECT, **variables):
    """Start Python on the CPU in an empty directory, with surggraph imported from `checkout`."""
    environment = os.environ | {"PYTHONPATH": str(checkout.absolute()), "CUDA_VISIBLE_DEVICES": ""} | variables
    directory = Path(tempfile.mkdtemp(dir=arguments.scratch))
    with (directory / "log").open("w") as log:
        command = [sys.executable, *map(str, words)]
        return Job(subprocess.Popen(command, cwd=directory, env=environment, stdout=log, stderr=log), Path(log.name))


def run_python(arguments, *words, check=True, **options):
    """Return the output."""
    job = start_python(arguments, *words, **options)
    job.process.wait()
    if check:
        check_status(job)
    return job.log_path.read_text()


def check_status(job):
    if job.process.returncode:
        sys.exit(f"{' '.join(job.process.args)} failed:\n{job.log_path.read_text()}")


def time_against_previous(arguments, words, previous_words):
    """Return the seconds of 0.1.0, or None without `--previous`, and those of this checkout.

    The speed of a shared machine drifts, so the two commands take turns. Each has all cores while the other is stopped.
    """
    if not arguments.previous:
        return None, time_command(arguments, *words)
    jobs = [
        start_python(arguments, "-m", "surggraph", *previous_words, checkout=arguments.previous),
        start_python(arguments, "-m", "surggraph", *words),
    ]
    totals_s = [0.0, 0.0]
    try:
        for job in jobs:
            job.process.send_signal(signal.SIGSTOP)
        while any(job.process.returncode is None for job in jobs):
            for index, job in enumerate(jobs):
                totals_s[index] += measure_seconds(run_time_slice, job.process, TIME_SLICES_S[index])
                check_status(job)
    finally:
        for job in jobs:
            job.process.kill()
    return totals_s


def run_time_slice(process, duration_s):
    process.send_signal(signal.SIGCONT)
    try:
        process.wait(duration_s)
    except subprocess.TimeoutExpired:
        process.send_signal(signal.SIGSTOP)


def time_command(arguments, *words, **options):
    return measure_seconds(run_python, arguments, "-m", "surggraph", *words, **options)


def write_training_tables(arguments, name):
    """Return the graph and a directory of the benchmark's training operations, in a form that 0.1.0 reads too."""
    graph, directory_name, numbers = {
        "anticipation": ("cholecystectomy", "cholec80", set(range(1, 61)) - ANTICIPATION_TEST),
        "bypass": ("gastric_bypass", "multibypass140", range(1, 36)),
        "pituitary": ("pituitary", "pitvis", range(1, 16)),
    }[name]
    directory = arguments.scratch / name
    if not directory.exists():
        directory.mkdir()
        for recording in sg.read(graph, arguments.data / directory_name):
            if int("".join(filter(str.isdigit, recording.name))) in numbers:
                table = recording.to_frame()[["time_s", *recording.given]]
                table.to_csv(directory / f"{recording.name}.csv", index=False, float_format="%g")
    return graph, directory


def write_previous_bypass_graph(path):
    """0.1.0 has no graph of this procedure, and no workflow language."""
    labels = sg.load_graph("gastric_bypass").labels
    concepts = {kind: [name for name, label in labels.items() if label.kind == kind] for kind in ("phase", "step")}
    path.write_text(yaml.safe_dump({"concepts": concepts, "kinds": {kind: {"exclusive": True} for kind in concepts}}))
    return path


def time_train(name, arguments):
    graph, tables = write_training_tables(arguments, name)
    previous_graph = write_previous_bypass_graph(arguments.scratch / "bypass.yaml") if name == "bypass" else graph
    commands = [("train", graph_name, tables, "--out", "run") for graph_name in (graph, previous_graph)]
    yield f"`train` on {name}", "0.1.0", *time_against_previous(arguments, *commands), ""


def time_demo(arguments):
    yield "`demo`", "0.1.0", *time_against_previous(arguments, ["demo"], ["demo"]), ""


def time_busy_machine(arguments):
    command = ("train", *write_training_tables(arguments, "pituitary"), "--out", "run")
    one_thread_s = time_command(arguments, *command, OMP_NUM_THREADS="1")
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy_process:
        try:
            busy_s = time_command(arguments, *command)
        finally:
            busy_process.kill()
    yield (
        "`train` beside a busy process",
        "one thread, idle",
        one_thread_s,
        busy_s,
        format_overhead(busy_s, one_thread_s),
    )


def time_startup(arguments):
    graph, tables = write_training_tables(arguments, "pituitary")
    run_directory, table = arguments.scratch / "startup-run", min(tables.iterdir())
    time_command(arguments, "train", graph, tables, "--epochs", 1, "--out", run_directory)
    predict = ("predict", run_directory, table, "--out", "forecasts")
    pairs = [  # They alternate, because the speed of a shared machine drifts.
        (measure_seconds(run_python, arguments, "-c", "import torch"), time_command(arguments, *predict))
        for _ in range(5)
    ]
    torch_s, predict_s = map(statistics.median, zip(*pairs, strict=True))
    yield "`predict` on one table", "`import torch`", torch_s, predict_s, format_overhead(predict_s, torch_s)

    for work, command in {
        "`--help`": ["--help"],
        "`validate`": ["validate", graph],
        "`summary`": ["summary", graph, table],
        "a refused input": ["train", graph, "absent.csv", "--out", "run"],
    }.items():
        imports = run_python(arguments, "-X", "importtime", "-m", "surggraph", *command, check=False)
        imports_torch = any(line.endswith(" torch") for line in imports.splitlines())
        note = "imports torch" if imports_torch else "torch is not imported"
        yield work, "`import torch`", torch_s, time_command(arguments, *command, check=False), note


def format_overhead(actual_s, reference_s):
    return f"{actual_s / reference_s:.2f} times as long"


BENCHMARKS = {
    **{f"train-{name}": partial(time_train, name) for name in ("anticipation", "bypass", "pituitary")},
    "demo": time_demo,
    "busy": time_busy_machine,
    "startup": time_startup,
}
