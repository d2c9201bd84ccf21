"""CPU time and peak memory of each command on generated labels: a usual study, and ten times its size on one axis."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

# The number of operations, the hours of each, and the number of labels.
SIZES = {"usual": (100, 1, 20), "operations": (1000, 1, 20), "hours": (10, 10, 20), "labels": (10, 1, 1000)}
PHASES = [f"phase_{letter}" for letter in "abcdefgh"]
COMMANDS = {
    "validate": "validate graph.yaml",
    "summary": "summary graph.yaml train",
    "draft": "draft train",
    "convert": "convert graph.yaml test --out tables",
    "train": "train graph.yaml train --out run --set updates=50",
    "predict": "predict run test --out forecasts",
    "review": "predict run test/case0.csv --labels test/case0.csv --out review --review",
    "evaluate": "evaluate run test --out evaluation",
    "score": "score graph.yaml forecasts test",
    "export": "export run --out step.onnx",
}


def build_intervals(instruments, duration_s, rng):
    """Return the phases in order, and 200 uses of an instrument an hour."""
    edges_s = np.r_[0, rng.dirichlet([5] * len(PHASES)).cumsum() * duration_s].round()
    phases = pd.DataFrame({"label": PHASES, "start_s": edges_s[:-1], "end_s": edges_s[1:]})
    starts_s = np.arange(0, duration_s - 18, 18)
    ends_s = starts_s + rng.integers(3, 18, len(starts_s))
    uses = pd.DataFrame({"label": rng.choice(instruments, len(starts_s)), "start_s": starts_s, "end_s": ends_s})
    return pd.concat([phases, uses])


def write_study(directory, operation_count, hours, label_count):
    """A fifth of the operations are for testing."""
    instruments, rng = [f"tool_{index}" for index in range(label_count - len(PHASES))], np.random.default_rng(0)
    graph = {
        "concepts": {"phase": PHASES, "instrument": instruments},
        "kinds": {"phase": {"exclusive": True, "order": list(PHASES)}},
    }
    (directory / "graph.yaml").write_text(yaml.safe_dump(graph))
    for index in range(operation_count):
        path = directory / ("train" if index % 5 else "test") / f"case{index}.csv"
        path.parent.mkdir(exist_ok=True)
        build_intervals(instruments, 3600 * hours, rng).to_csv(path, index=False)


def measure_command(command, directory):
    """Return the CPU seconds and the peak resident memory in MB, as Linux reports it."""
    log_path = directory / "command.log"
    with log_path.open("w") as log:
        words = [sys.executable, "-m", "surggraph", *command.split()]
        process = subprocess.Popen(words, cwd=directory, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"surggraph {command} failed:\n{log_path.read_text()}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", default=list(SIZES), choices=list(SIZES), metavar="SIZE", help=", ".join(SIZES)
    )
    for name in parser.parse_args().names:
        print("{}: {} operations of {} h, with {} labels".format(name, *SIZES[name]))
        with tempfile.TemporaryDirectory() as scratch:
            write_study(Path(scratch), *SIZES[name])
            for command_name, command in COMMANDS.items():
                cpu_s, peak_mb = measure_command(command, Path(scratch))
                print(f"  {command_name:10}{cpu_s:7.1f} s{peak_mb:7.0f} MB", flush=True)
