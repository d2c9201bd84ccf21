"""Forecast where instruments go in pituitary surgery, and which structure they reach, from box tables alone.

Videos need no labels: with --videos and --detector, the model learns from the detector's boxes.
"""

from argparse import Namespace

from predictor_steps import read_operations, run_example, train_or_load, write_results

import surggraph as sg
from surggraph import viz


def main(arguments: Namespace) -> None:
    operations = read_operations(arguments, "pituitary")
    if not arguments.labels and not arguments.videos:  # The simulator also gives steps and actions.
        operations = sg.read("pituitary", [r.boxes_to_frame().assign(video=r.name) for r in operations])
    if operations and not any(recording.boxes for recording in operations):
        raise sg.InputError(f"{operations[0].source_path}: these labels have no boxes. Give box tables.")
    predictor, test_set = train_or_load(arguments, "pituitary", operations, horizons_s=[2, 4, 8])
    motion = next(iter(write_results(arguments, predictor, test_set, viz.plot_motion).values())).motion

    print(f"\n{motion.to_frame().head(3)}")
    print("Probabilities of right, down, left and up, given a large move:", motion.directions(0.1)[0].round(2))
    print("Where three sampled futures end:", motion.sample(3)[0, :, -1].round(2).tolist())


if __name__ == "__main__":
    run_example(main, __doc__, "pituitary_motion")
