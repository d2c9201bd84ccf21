"""What the accuracy benchmarks share: their options, and their table."""

import argparse
import time
from pathlib import Path

import pandas as pd

DIGITS = {"final error": 4, "calibration error": 2, "MAE": 2, "remaining-time error": 2}


def get_digit_count(metric):
    return next((count for suffix, count in DIGITS.items() if metric.endswith(suffix)), 1)


def parse_arguments(description, names):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the directory of data sets; docs/benchmarks.md gives its layout")
    parser.add_argument("names", nargs="*", default=list(names), metavar="BENCHMARK", help=", ".join(names))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--model", default="default")
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME=VALUE", help="for ablations, such as graph=none")
    parser.add_argument("--trees", action="store_true", help="also fit gradient-boosted trees")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(names):
        parser.error(f"no benchmark {unknown.pop()!r}")
    return arguments


def select_by_number(operations, numbers):
    return [recording for recording in operations if int("".join(filter(str.isdigit, recording.name))) in numbers]


def print_report(name, arguments, run, data="real"):
    """Print the mean and standard deviation over seeds of the rows that `run(training, trees)` picks from `scores`."""
    tables, started = [], time.perf_counter()
    for seed in arguments.seeds:
        training = {"model": arguments.model, "seed": seed, "settings": dict(s.split("=") for s in arguments.set)}
        tables.append(run(training, arguments.trees and seed == arguments.seeds[0]))
    each_s = (time.perf_counter() - started) / len(tables)
    values = pd.concat(tables).groupby(["method", "metric", "horizon_s"], sort=False)["value"].agg(["mean", "std"])
    cells = [
        f"{mean:.{get_digit_count(metric)}f}" + (f" ± {spread:.{get_digit_count(metric)}f}" if spread > 1e-9 else "")
        for (_, metric, _), (mean, spread) in values.iterrows()
    ]
    table = pd.Series(cells, values.index).unstack("method", sort=False).fillna("-").sort_index()
    model = " ".join([arguments.model, *arguments.set])
    print(f"\n{name}: {data} data; {model}; seeds {arguments.seeds}; {each_s:.0f} s each")
    print(table.to_string(), flush=True)


def measure_seconds(work, *arguments, **options):
    started = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - started
