"""Forecast the next step and the remaining time of a gastric bypass, from MultiBypass140 labels.

The graph's workflow gives the next step without any training, and is scored for comparison.
"""

from argparse import Namespace

import pandas as pd
from matplotlib.figure import Figure
from predictor_steps import read_operations, run_example, train_or_load, write_results

import surggraph as sg


def plot_remaining_time(forecast: sg.Forecast, labels: sg.Recording | None, path) -> None:
    table = forecast.remaining.to_frame() / 60
    axes = Figure(figsize=(8, 4), layout="constrained").subplots()
    axes.fill_between(table.time_s, table.lower_s, table.upper_s, alpha=0.25, label="80% interval")
    axes.plot(table.time_s, table.remaining_s, label="forecast")
    if labels is not None:
        axes.plot(labels.times_s / 60, (labels.times_s[-1] - labels.times_s) / 60, "k--", label="true")
    axes.set(title=forecast.name, xlabel="time (minutes)", ylabel="remaining time (minutes)")
    axes.legend()
    axes.figure.savefig(path)


def main(arguments: Namespace) -> None:
    operations = read_operations(arguments, "gastric_bypass", seconds=1200, boxes=False)
    model = "default" if arguments.videos else "workflow"  # 'workflow' sees only labels.
    predictor, test_set = train_or_load(arguments, "gastric_bypass", operations, model=model)
    forecast = next(iter(write_results(arguments, predictor, test_set, plot_remaining_time).values()))

    next_stages = forecast.next.to_frame().set_index("time_s")
    steps = next_stages.filter(predictor.graph.of_kind("step"))
    kind, stages = ("phase", next_stages) if steps.empty else ("step", steps)
    summary = pd.DataFrame({f"next_{kind}": stages.idxmax(axis=1), "probability": stages.max(axis=1)})
    summary = summary.join(forecast.remaining.to_frame().set_index("time_s"))
    print(f"\n{forecast.name}:\n{summary.iloc[:: max(1, len(summary) // 6)].round(2).to_string()}")

    if test_set:
        untrained = sg.Predictor.from_graph("gastric_bypass", test_set[0].rate_hz)
        accuracy = sg.evaluate(untrained, test_set).value("next-step accuracy", labels=kind)
        print(f"\nFrom the true labels so far, the graph alone names the next {kind} {accuracy:.1f}% of the time.")


if __name__ == "__main__":
    run_example(main, __doc__, "workflow")
