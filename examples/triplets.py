"""Forecast instrument-verb-target triplets 4 and 12 s ahead, from CholecT45 or CholecT50 labels."""

from argparse import Namespace

from predictor_steps import read_operations, run_example, train_or_load, write_results

from surggraph import viz


def main(arguments: Namespace) -> None:
    operations = read_operations(arguments, "cholect50", boxes=False)
    predictor, test_set = train_or_load(arguments, "cholect50", operations, horizons_s=[4, 12])
    recording = next(iter(write_results(arguments, predictor, test_set, viz.plot_events)))

    if recording.given:  # Frame features have no labels to explain a forecast with.
        time_s = recording.times_s[len(recording) // 4]
        print(f"\nWhat drove the forecast of the grasper {time_s:.0f} s into {recording.name}:")
        print(predictor.explain(recording, "grasper", time_s=time_s, horizon_s=4).head())


if __name__ == "__main__":
    run_example(main, __doc__, "triplets")
