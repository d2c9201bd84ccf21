"""The motion benchmarks: 8 steps ahead, both instruments, every third surgeon for testing."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import parse_arguments, print_report

import surggraph as sg

EXAMPLES = Path(__file__).parents[1]
SURGPOSE = {
    "name": "two_arms",
    "concepts": {"instrument": ["first", "second"]},
    "relations": {"together": {"instrument": ["first", "second"]}},
    "aliases": {"table": {"0": "first", "1": "second"}},
}


def read_sospine(data):
    options = sg.ReadOptions(fps=1, frame_size=(1920, 1080), columns={"trial_frame": "image"})
    return sg.read(EXAMPLES / "dural_repair.yaml", data / "sospine", options=options)


def read_sospine_without_anatomy(data):
    return [trial.only(["instrument", "accessory"]) for trial in read_sospine(data)]


def read_socal(data):
    boxes = pd.read_csv(data / "socal/socal.csv", names=["image", "x1", "y1", "x2", "y2", "label"])
    sizes = pd.read_csv(data / "socal/socal_trial_outcomes.csv", index_col="trial_id")
    trial = boxes.image.str.split("_").str[0]
    boxes = boxes.assign(frame_w=trial.map(sizes.trial_video_width), frame_h=trial.map(sizes.trial_video_height))
    return sg.read(
        EXAMPLES / "carotid_injury.yaml",
        boxes.dropna(subset="frame_w"),
        options=sg.ReadOptions(fps=1, ignore=["drill", "scalpel", "tool"]),
    )


def read_surgpose(data):
    return sg.read(
        SURGPOSE, data / "surgpose", options=sg.ReadOptions(fps=30, columns={"sequence": "video", "row": "label"})
    )


def simulate_trials(_data, has_anatomy=True):
    """Each scene is rotated at random, so only the anatomy shows where an instrument is heading."""
    rng, tables = np.random.default_rng(0), []
    for operation in sg.simulate("pituitary", 36, seconds=200):
        boxes = operation.boxes_to_frame().assign(video=operation.name)
        offsets = (boxes.cx - 0.5 + 1j * (boxes.cy - 0.5)) * 0.7 * np.exp(2j * np.pi * rng.random())
        tables.append(boxes.assign(cx=0.5 + np.real(offsets), cy=0.5 + np.imag(offsets)))
    trials = sg.read("pituitary", pd.concat(tables))
    return trials if has_anatomy else [trial.only(["instrument"]) for trial in trials]


def get_surgeons(trials):
    """Each trial's surgeon. SurgPose and the simulator have none, so there each trial stands for one."""
    pattern = re.compile(r"S\d+|Clip|simulated-.+")
    return {t.name: int(t.name) if t.name.isdigit() else pattern.match(t.name)[0] for t in trials}


def split_by_surgeon(trials):
    surgeon = get_surgeons(trials)
    tested = sorted(set(surgeon.values()))[1::3]
    return [[trial for trial in trials if (surgeon[trial.name] in tested) == side] for side in (False, True)]


def score_held_out(trials, training, trees):
    train_set, _ = split_by_surgeon(trials)
    predictor = sg.train(trials[0].graph, train_set, groups=get_surgeons(train_set), **training)
    return select_last_horizon(sg.evaluate(predictor, trials, trees=trees).scores)


def score_cross_validated(trials, training, trees):
    return select_last_horizon(
        sg.cross_validate(trials[0].graph, trials, folds=4, groups=get_surgeons(trials), trees=trees, **training).scores
    )


def select_last_horizon(scores):
    scores = scores[scores.task == "motion"]
    return scores[(scores.horizon_s == scores.horizon_s.max()) & (scores.metric != "mean error")]


BENCHMARKS = {
    "sospine": (read_sospine, score_held_out),
    "socal": (read_socal, score_held_out),
    "surgpose": (read_surgpose, score_held_out),
    "sospine-without-anatomy": (read_sospine_without_anatomy, score_held_out),
    "simulated": (simulate_trials, score_held_out),
    "simulated-without-anatomy": (partial(simulate_trials, has_anatomy=False), score_held_out),
    "sospine-coverage": (read_sospine, score_cross_validated),
    "socal-coverage": (read_socal, score_cross_validated),
}

if __name__ == "__main__":
    arguments = parse_arguments(__doc__, BENCHMARKS)
    for name in arguments.names:
        read, protocol = BENCHMARKS[name]
        data = "simulated" if name.startswith("simulated") else "real"
        print_report(name, arguments, partial(protocol, read(arguments.data)), data)
