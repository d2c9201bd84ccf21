"""The whole library on simulated operations."""

from argparse import Namespace
from pathlib import Path

import surggraph as sg
from surggraph.cli.parsing import Commands, add_command
from surggraph.files import write_text

_MARKER_NAME = "SIMULATED.txt"
_SETTINGS = {"epochs": 5, "batch": 8, "lane_width": 64, "refit": False}  # A small, short training suits simulated data.
_NOTE = "All data here is simulated. The scores show that the software runs, and say nothing about real surgery."


def run_demo(arguments: Namespace) -> None:
    """Simulate two procedures, train, score, and write forecasts, plots and a review page."""
    out = arguments.out
    if (
        any((out / name).exists() for name in ("report.html", "cholecystectomy", "pituitary"))
        and not (out / _MARKER_NAME).exists()
    ):
        raise sg.InputError(f"{out} holds files that the demo would replace. Choose another --out.")
    write_text(out / _MARKER_NAME, _NOTE + "\n")
    print(_NOTE, flush=True)
    from surggraph import viz

    for graph, page in (("cholecystectomy", "report.html"), ("pituitary", "pituitary/review.html")):
        print(f"\n=== {graph} (simulated) ===", flush=True)
        directory, operations = out / graph, sg.simulate(graph, 11, seconds=300)
        train, test = operations[:8], operations[8:]
        for recording in operations:
            subset = "test" if recording in test else "train"
            write_text(
                directory / subset / f"{recording.name}.states.csv",
                recording.to_frame()[["time_s", *recording.given]].to_csv(index=False),
            )
            write_text(
                directory / subset / f"{recording.name}.boxes.csv", recording.boxes_to_frame().to_csv(index=False)
            )
        predictor = sg.train(graph, train, out=directory / "run", settings=_SETTINGS, existing="replace")
        evaluation = sg.evaluate(predictor, test)
        print(evaluation)
        evaluation.save(directory, overwrite=True)
        viz.write_run_report(evaluation, directory / "evaluation.html", predictor)
        forecasts = list(predictor.predict_all(test))
        for forecast in forecasts:
            forecast.save(directory / "forecasts", overwrite=True)
        forecast, truth = max(zip(forecasts, test, strict=True), key=lambda pair: bool(pair[0].warnings))
        viz.plot_events(forecast, truth, directory / "events.png")
        viz.plot_motion(forecast, truth, directory / "motion.png")
        viz.write_review(forecast, out / page, truth=truth, inputs=truth)
    print(f"\n{_NOTE}\nOpen {out / 'report.html'}. Tables, runs, forecasts and plots are beside it.")


def add_commands(commands: Commands) -> None:
    add_command(commands, run_demo).add_argument("--out", type=Path, default=Path("surggraph-demo"), metavar="DIR")
