"""Warn of clipping before the Critical View of Safety is achieved, from CholecT50 and Cholec80-CVS labels together."""

from argparse import Namespace

from predictor_steps import read_operations, run_example, train_or_load, write_results

import surggraph as sg
from surggraph import viz


def main(arguments: Namespace) -> None:
    all_operations = read_operations(arguments, "clipping_cvs", operations=16, boxes=False)
    operations = [
        recording for recording in all_operations if {"clipper", "cvs_two_structures"} <= set(recording.given)
    ]
    if all_operations and not operations:
        raise sg.InputError("no operation has both triplet and CVS labels. Give the directories of both data sets.")
    if skipped_count := len(all_operations) - len(operations):
        print(f"Left out {skipped_count} operations that lack the triplet or the CVS labels.")
    predictor, test_set = train_or_load(
        arguments, "clipping_cvs", operations, horizons_s=[0, 4, 8], settings={"false_alarms_per_hour": 2}
    )
    forecasts = write_results(arguments, predictor, test_set, viz.plot_events)

    print("\nWarnings:")
    for forecast in forecasts.values():
        for warning in forecast.warnings:
            print(f"{forecast.name} at {warning.time_s:.0f} s: {warning.message}")


if __name__ == "__main__":
    run_example(main, __doc__, "clipping_warning")
