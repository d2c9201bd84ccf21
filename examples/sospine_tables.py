"""Turn the SOSpine annotations into box tables: sospine_tables.py sospine_bbox.csv OUT

Then:
    surggraph train examples/dural_repair.yaml OUT/train --groups OUT/surgeons.csv --out runs/dura
    surggraph evaluate runs/dura OUT/test
"""

import sys
from pathlib import Path

import pandas as pd

import surggraph as sg

if len(sys.argv) != 3:
    sys.exit(__doc__)
options = sg.ReadOptions(fps=1, frame_size=(1920, 1080), columns={"trial_frame": "image"})
trials = sg.read(Path(__file__).with_name("dural_repair.yaml"), sys.argv[1], options=options)

names = pd.Series([trial.name for trial in trials])
surgeons = pd.DataFrame({"video": names, "surgeon": names.str.extract(r"(S\d+|Clip)")[0]})
test_surgeons = sorted(set(surgeons.surgeon))[1::3]
for trial, surgeon in zip(trials, surgeons.surgeon, strict=True):
    directory = Path(sys.argv[2], "test" if surgeon in test_surgeons else "train")
    directory.mkdir(parents=True, exist_ok=True)
    trial.boxes_to_frame().to_csv(directory / f"{trial.name}.csv", index=False)
surgeons.to_csv(Path(sys.argv[2], "surgeons.csv"), index=False)
