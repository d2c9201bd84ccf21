"""Knowledge in place of data: next-step accuracy against the number of annotated operations, on MultiBypass140.

Each size has up to five disjoint training sets from Strasbourg's operations 1-35, and is tested on 36-50.
"""

import argparse
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from workflow import read_bypasses, select_scores

import surggraph as sg

CURVES = {
    "given": ("surggraph, with the graph", {"color": "#0b5cad", "marker": "o", "linewidth": 2.5}),
    "none": ("surggraph, no graph", {"color": "#c75b00", "marker": "s", "linestyle": "--"}),
    "trees": ("extra trees", {"color": "#555555", "marker": "^", "linestyle": ":"}),
}


def score_training_set(train_set, test, control, seed):
    """The model 'workflow' is the part of the default model that makes these forecasts."""
    if train_set:
        predictor = sg.train("gastric_bypass", train_set, model="workflow", seed=seed, settings={"graph": control})
    else:
        predictor = sg.Predictor.from_graph("gastric_bypass")
    evaluation = sg.evaluate(predictor, train_set + test, trees=bool(train_set) and control == "given")
    scores = select_scores(evaluation.scores, ["step"], ["next-step accuracy"])[["method", "metric", "value"]]
    scores = scores if control == "given" and train_set else scores[scores.method == "model"]
    return scores.replace({"method": {"model": control}}).assign(operations=len(train_set), seed=seed)


def compute_scores(data, sizes, directory):
    """Each result is saved in `directory`, so an interrupted command resumes."""
    operations, test = read_bypasses(data, "S", range(1, 36)), read_bypasses(data, "S", range(36, 51))
    tables = []
    for size in sizes:
        for control in ("given", "none", "shuffled") if size else ("given",):
            for index in range(min(5, len(operations) // size) if size else 1):
                path = directory / f"{size}-{control}-{index}.csv"
                if not path.exists():
                    train_set = operations[index * size : (index + 1) * size]
                    score_training_set(train_set, test, control, seed=index).to_csv(path, index=False)
                tables.append(pd.read_csv(path))
    return pd.concat(tables)


def plot_curves(scores, path):
    accuracy = scores[scores.metric == "step next-step accuracy"].pivot_table("value", "operations", "method")
    figure = Figure(figsize=(6.4, 3.4), layout="constrained")
    axes = figure.subplots()
    for method, (label, style) in CURVES.items():
        axes.plot(accuracy.index.astype(str), accuracy[method], label=label, **style)
    axes.set(xlabel="annotated operations", ylabel="next-step accuracy (%)")
    axes.set_title("Gastric bypass, 46 steps: real operations, from true labels", loc="left", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=130)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of data sets; docs/benchmarks.md gives its layout")
    parser.add_argument("--sizes", type=int, nargs="+", default=[0, 1, 2, 5, 35], metavar="N")
    parser.add_argument("--out", type=Path, default=Path("knowledge-benchmark"), metavar="DIR")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    scores = compute_scores(arguments.data, arguments.sizes, arguments.out)
    print("Real data: the mean and the standard deviation over training sets.")
    print(scores.pivot_table("value", ["metric", "operations"], "method", ["mean", "std"]).round(1).to_string())
    plot_curves(scores, arguments.out / "knowledge.png")
    print(f"Wrote {arguments.out / 'knowledge.png'}.")
