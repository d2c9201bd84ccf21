"""From real frames, through the default backbone, by cross-validation over videos."""

from functools import partial

from common import parse_arguments, print_report

import surggraph as sg


def triplet_frames(data, training, trees, vision=None):
    directory = data / "cholect50-frames"
    labels, inputs = sg.read("cholect50", directory), []
    for truth, video in zip(labels, sg.read_video("cholect50", directory, vision=vision), strict=True):
        # The protocol uses the labelled frames alone.
        times_s = truth.times_s[truth.states.known.any(1)]
        inputs.append(
            sg.from_features(
                "cholect50", video.name, video.features[:].values[video.times_s.searchsorted(times_s)], times_s
            )
        )
    scores = sg.cross_validate("cholect50", labels, inputs=inputs, folds=5, **training).scores
    return scores[(scores["labels"] == "relation") & (scores.metric == "mAP") & (scores.horizon_s <= 4)]


def cvs_frames(data, training, trees, vision=None):
    options = sg.ReadOptions(fps=25, columns={"vid": "video"}, ignore=["split"], source="endoscapes")
    labels = sg.read("cvs", data / "endoscapes/cvs.csv", options=options)
    names = [recording.name for recording in labels]
    tests = [tuple(names[fold::5]) for fold in range(5)]
    folds = [sg.Split(tuple(name for name in names if name not in test), test=test) for test in tests]
    frames = data / "endoscapes/frames"
    scores = sg.cross_validate(
        "cvs", labels, inputs=frames, folds=folds, horizons_s=[0], options=options, vision=vision, **training
    ).scores
    return scores[(scores["labels"] == "criterion") & (scores.metric == "pooled mAP")]


BENCHMARKS = {
    "triplet-frames": triplet_frames,
    "triplet-frames-int8": partial(triplet_frames, vision=sg.Vision(int8=True)),
    "cvs-frames": cvs_frames,
}

if __name__ == "__main__":
    arguments = parse_arguments(__doc__, BENCHMARKS)
    for name in arguments.names:
        print_report(name, arguments, partial(BENCHMARKS[name], arguments.data))
