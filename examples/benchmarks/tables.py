"""Write a motion benchmark as train.csv, test.csv and surgeons.csv, for the command line and the papers' scripts."""

import argparse
from pathlib import Path

import pandas as pd
from motion import BENCHMARKS, get_surgeons, split_by_surgeon

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("name", choices=["sospine", "socal", "surgpose"])
parser.add_argument("out", type=Path)
arguments = parser.parse_args()

trials = BENCHMARKS[arguments.name][0](arguments.data)
arguments.out.mkdir(parents=True, exist_ok=True)
for name, side in zip(("train", "test"), split_by_surgeon(trials), strict=True):
    pd.concat(t.boxes_to_frame().assign(video=t.name) for t in side).to_csv(arguments.out / f"{name}.csv", index=False)
pd.Series(get_surgeons(trials), name="surgeon").rename_axis("video").to_csv(arguments.out / "surgeons.csv")
