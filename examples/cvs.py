"""Forecast the Critical View of Safety and its three criteria 4 and 12 s ahead, from Cholec80-CVS labels."""

from argparse import Namespace

from predictor_steps import read_operations, run_example, train_or_load, write_results

from surggraph import viz


def main(arguments: Namespace) -> None:
    operations = read_operations(arguments, "cvs", operations=12, boxes=False)
    predictor, test_set = train_or_load(arguments, "cvs", operations, horizons_s=[4, 12])
    forecasts = write_results(arguments, predictor, test_set, viz.plot_events)

    print("\nWhen the CVS is first more likely than not to hold 12 s later:")
    for forecast in forecasts.values():
        times_s = forecast.times_s[forecast.events.of("cvs", 12) > 0.5]
        print(f"{forecast.name}: {f'at {times_s[0]:.0f} s' if len(times_s) else 'never'}")


if __name__ == "__main__":
    run_example(main, __doc__, "cvs")
