"""Scores a predictor, or another model's forecast tables, beside the baselines."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from surggraph.data.forecast import Forecast, Probabilities
from surggraph.data.operation_names import get_operation_key
from surggraph.data.pairing import LabeledRecording
from surggraph.data.readers import ReadOptions
from surggraph.data.readers.forecasts import read_forecasts
from surggraph.data.reading import Sources
from surggraph.data.splits import Groups, Split
from surggraph.errors import InputError, format_names
from surggraph.evaluation.building import build_evaluation
from surggraph.evaluation.provenance import describe_run
from surggraph.evaluation.results import Evaluation
from surggraph.evaluation.samples import MODEL, EvaluationSample
from surggraph.files import PathLike
from surggraph.graph import GraphLike, load_graph
from surggraph.inference import Predictor, load_predictor
from surggraph.inference.forecaster import ModalityError
from surggraph.outputs import identify_producer
from surggraph.training.loading import read_labeled_data
from surggraph.training.options import DataOptions

# In order of preference: the subset of the run's operations, and the caveat for its scores.
_SUBSET_CAVEATS = {
    None: "",
    "validation": "; the run's VALIDATION operations, which chose its weights",
    "train": "; the run's TRAINING operations, so the scores say nothing about new ones",
}


def evaluate(
    predictor: Predictor | PathLike,
    labels: Sources,
    *,
    inputs: Sources | None = None,
    leave_out: Sequence[str] = (),
    trees: bool = False,
    options: ReadOptions | None = None,
    allow_training: bool = False,
    groups: Groups = None,
    device: str = "auto",
) -> Evaluation:
    """Score a predictor beside the baselines, on the operations in `labels` that it has not been trained on.

    Args:
        predictor: a predictor or a run directory.
        inputs: what the model sees, if it was trained with separate inputs.
        leave_out: labels not to score, with the relations that they are members of, such as ["null_verb"].
        trees: also fit trees, on the run's training operations among `labels`.
        options: what the files do not declare.
        allow_training: if there are no other operations, score the training ones instead of raising `InputError`.
        groups: each operation's surgeon or centre, for scores by group.
        device: where a run directory is loaded.
    """
    predictor = predictor if isinstance(predictor, Predictor) else load_predictor(predictor, device=device)
    task, metadata = predictor.task, predictor.metadata
    # Recordings that were joined with their features beforehand need no separate inputs.
    if inputs is None and not task.inputs_are_labels and (task.input_labels or task.box_classes):
        modalities = format_names(metadata.input_schema.modalities)
        raise InputError(
            f"this run forecasts from separate inputs ({modalities}), not from labels. Give them with --inputs."
        )
    try:
        recordings = read_labeled_data(
            predictor.graph, labels, DataOptions(inputs=inputs, options=options), predictor
        ).recordings
    except ModalityError as error:
        raise (InputError(f"{error} Use --inputs.") if inputs is None else error) from None

    subset_of = {recording: metadata.operations.find_subset(recording.labels) for recording in recordings}
    subset = next(subset for subset in _SUBSET_CAVEATS if subset in subset_of.values())
    if subset == "train" and not allow_training:
        names = format_names(recording.name for recording in recordings)
        raise InputError(
            f"the run was trained on operations with the labels or the names of {names}. "
            "Give other operations, rename them if they only share names, or add --allow-training."
        )
    excluded = format_names(recording.name for recording in recordings if subset_of[recording] != subset)
    notes = [f"Left out, because the run learned from operations with their labels or names: {excluded}."]
    subsets = {name: [r for r in recordings if subset_of[r] == name] for name in _SUBSET_CAVEATS}
    samples = forecast_samples(predictor, subsets[subset], subsets["train"], trees)
    split = Split(*(tuple(r.name for r in subsets[name]) for name in ("train", "validation", None)))
    evaluation = build_evaluation(samples, leave_out, groups, [describe_run(predictor, split)], predictor.run_id)
    return replace(
        evaluation,
        notes=(*(notes if excluded else ()), *evaluation.notes),
        data=evaluation.data + _SUBSET_CAVEATS[subset],  # Every saved table has `data`.
    )


def forecast_samples(
    predictor: Predictor, recordings: Sequence[LabeledRecording], train_set: Sequence[LabeledRecording], trees: bool
) -> list[EvaluationSample]:
    """Forecast `recordings` with the predictor and, if `trees` is set, with trees that are fitted on `train_set`."""
    methods = {MODEL: predictor.forecast}
    if trees:
        from surggraph.evaluation.trees import TreeBaseline  # scikit-learn takes long to import.

        if not train_set:
            raise InputError("the trees learn from the run's training operations. Give those too; they are not scored.")
        methods["trees"] = TreeBaseline(predictor.task, train_set, predictor.network.output_heads).forecast
    references = list(dict.fromkeys(recording.labels for recording in train_set))  # `train_set` may have repeats.
    return [
        EvaluationSample(
            recording.inputs,
            recording.labels,
            {name: predict(recording.inputs) for name, predict in methods.items()},
            references,
            inputs_are_labels=predictor.task.inputs_are_labels,
        )
        for recording in recordings
    ]


def score(
    graph: GraphLike,
    forecasts: Sources,
    labels: Sources,
    *,
    inputs: Sources | None = None,
    rate_hz: float | None = None,
    leave_out: Sequence[str] = (),
    options: ReadOptions | None = None,
    groups: Groups = None,
    recognition: bool = False,
) -> Evaluation:
    """Score forecast tables from any model.

    Args:
        forecasts: a table, or a directory such as `predict` writes.
        inputs: what the baselines see. By default, the labels so far.
        rate_hz: steps per second. By default, the rate of the labels.
        leave_out: labels not to score, with the relations that they are members of.
        groups: each operation's surgeon or centre, for scores by group.
        recognition: `forecasts` holds a recognizer's estimate of the present, in any format that labels may have.
    """
    graph = load_graph(graph)
    path = Path(forecasts).expanduser() if isinstance(forecasts, str | os.PathLike) else None
    if path is None and not recognition:
        raise InputError("forecasts must be the path of a table or directory. Write a forecast with Forecast.save.")
    if recognition and inputs is not None:
        raise InputError("a recognizer's output is scored against the labels alone. Leave --inputs out.")
    data_options = DataOptions(inputs=forecasts if recognition else inputs, rate_hz=rate_hz, options=options)
    recordings = read_labeled_data(graph, labels, data_options).recordings
    if path and not recognition:
        samples, notes = _read_samples(path, recordings)
    else:
        samples, notes = [_convert_recognition(recording) for recording in recordings], []
    evaluation = build_evaluation(samples, leave_out, groups, (), identify_producer(path) if path else "")
    notes = ["Every method is scored only on the rows that the forecast tables have.", *notes]
    return replace(evaluation, notes=(*notes, *evaluation.notes))


def _convert_recognition(recording: LabeledRecording) -> EvaluationSample:
    """Treat the states of the inputs as a forecast with the horizon 0."""
    estimate, graph = recording.inputs, recording.inputs.graph
    probability = estimate.states[:, graph.get_indices(estimate.given)].to_nan()[:, None]
    events = Probabilities(estimate.times_s, np.zeros(1), estimate.given, probability)
    forecast = Forecast(recording.name, graph, estimate.times_s, {"events": events})
    return EvaluationSample(estimate, recording.labels, {MODEL: forecast}, has_present_state=False)


def _read_samples(path: Path, recordings: Sequence[LabeledRecording]) -> tuple[list[EvaluationSample], list[str]]:
    """Return the operations that have forecast tables, and notes. The others are their references."""
    recording_of = {get_operation_key(recording.name): recording for recording in recordings}
    tables, skipped_paths = read_forecasts(path, {key: r.labels for key, r in recording_of.items()})
    layouts = {
        frozenset(
            (name, output.names, tuple(getattr(output, "horizons_s", ()))) for name, output in table.outputs.items()
        )
        for table in tables
    }
    if len(layouts) > 1:
        raise InputError(f"{path}: the tables differ in their labels or horizons. Give all operations the same.")
    scored = {recording_of[get_operation_key(table.name)]: table for table in tables}
    unscored = [recording.labels for recording in recordings if recording not in scored]
    notes = []
    if unscored:
        notes.append(f"Not scored, because they have no forecast: {format_names(r.name for r in unscored)}.")
    if skipped_paths:
        notes.append(
            f"Not scored, because they have no labels or no metric: {format_names(p.name for p in skipped_paths)}."
        )
    return [EvaluationSample(r.inputs, r.labels, {MODEL: table}, unscored) for r, table in scored.items()], notes
