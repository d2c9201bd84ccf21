"""A two-centre study on MultiBypass140 (Lavanchy et al., IJCARS 2024; CC BY-NC-SA 4.0), from its labels to a paper.

    git clone https://github.com/CAMMA-public/MultiBypass140
    python multibypass_study.py MultiBypass140 --out study

It forecasts the next step and the remaining time within each centre and across the two, with and without the graph.
If it is interrupted, run the same command again: finished runs and scores are reused.
"""

import argparse
import logging
from pathlib import Path

import surggraph as sg
from surggraph import viz

GRAPH = "gastric_bypass"
CENTRES = ("bern", "strasbourg")

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("download", type=Path, help="the directory that holds labels/bern and labels/strasbourg")
parser.add_argument("--out", type=Path, default=Path("study"))
parser.add_argument("--folds", type=int, default=5, help="within each centre")
parser.add_argument("--seeds", type=int, nargs="+", default=[0])
parser.add_argument("--training-sizes", type=int, nargs="*", default=[1, 2, 5], help="for the learning curve")
parser.add_argument("--operations", type=int, help="use only the first few of each centre, for a trial")
parser.add_argument("--trees", action="store_true", help="also fit forests")
arguments = parser.parse_args()
logging.basicConfig(format="%(message)s")
logging.getLogger("surggraph").setLevel(logging.INFO)

recordings, centre_of, within_folds = [], {}, []
for centre in CENTRES:
    operations = sg.read(GRAPH, arguments.download / "labels" / centre / "labels_by70")[: arguments.operations]
    names = [recording.name for recording in operations]
    recordings += operations
    centre_of |= dict.fromkeys(names, centre)
    within_folds += sg.make_folds(names, arguments.folds)

design = {
    "model": "workflow",
    "groups": centre_of,
    "seeds": arguments.seeds,
    "trees": arguments.trees,
    "ablation": True,
}
out = arguments.out
within = sg.cross_validate(
    GRAPH, recordings, folds=within_folds, training_sizes=arguments.training_sizes, out=out / "within", **design
)
across = sg.cross_validate(GRAPH, recordings, folds="groups", out=out / "across", **design)

# Both designs test every operation once, so their differences are paired.
comparison = sg.compare({"within": within, "across": across})
for name, evaluation in {"within": within, "across": across, "comparison": comparison}.items():
    evaluation.save(out / name)
    viz.write_plots(evaluation, out / name)
print(comparison.to_markdown("by_group", metrics=["next-step accuracy", "remaining-time error"]))

# One operation, as forecast by the two runs that were not trained on it.
example = recordings[0]
forecasts = {}
for name, evaluation in {"within": within, "across": across}.items():
    run = next(run for run in evaluation.setup["runs"] if example.name in run["split"]["test"])
    forecasts[name] = sg.load_predictor(out / name / run["directory"]).predict(example)
viz.plot_ribbons(forecasts, example, out / "next-phase.pdf", labels="phase", output="next")
viz.plot_remaining_time(forecasts["across"], example, out / "remaining-time.pdf")
print(f"Wrote the tables (tables.tex, tables.md, CSV) and figures to {out}.")
