"""Trains once for each fold, and scores every operation with the model that never saw it."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from surggraph.data.operation_names import get_operation_key
from surggraph.data.pairing import check_labels_are_informative
from surggraph.data.reading import Sources
from surggraph.data.recording import Recording
from surggraph.data.splits import (
    Groups,
    Split,
    check_copies_are_together,
    make_folds,
    merge_groups_of_copies,
)
from surggraph.errors import InputError, format_names
from surggraph.evaluation.combining import merge_setups, replace_tables, stack_scores
from surggraph.evaluation.folds import CONTROLS, FoldRunner
from surggraph.evaluation.results import Evaluation
from surggraph.evaluation.samples import MODEL
from surggraph.files import PathLike
from surggraph.graph import GraphLike, load_graph
from surggraph.outputs import OutputDirectory
from surggraph.training import TrainOptions
from surggraph.training.entry_point import check_model_options, check_plain_options, load_init
from surggraph.training.loading import read_extra_labels, read_labeled_data

log = logging.getLogger(__name__)


def cross_validate(
    graph: GraphLike,
    labels: Sources,
    config: TrainOptions | None = None,
    *,
    folds: int | str | Sequence[Split] | None = None,
    leave_out: Sequence[str] = (),
    trees: bool = False,
    seeds: Sequence[int] = (),
    training_sizes: Sequence[int] = (),
    ablation: bool = False,
    **options: Any,
) -> Evaluation:
    """Train once for each fold, and score every operation with the model that never saw it.

    Args:
        config, options: as for `train`. `out` gets each fold's run and the scores; finished folds are reused.
            With `groups`, there are also scores by group.
        folds: a number; 'groups' to leave out one group at a time; 'cholect50' or 'cholect45' for their official
            folds; or your own splits. By default 5, or the number of groups if that is smaller.
        leave_out: labels not to score, with the relations that they are members of.
        trees: also fit trees on each fold.
        seeds: repeat with each seed on the same folds, and average the scores.
        training_sizes: for a learning curve, repeat with these numbers of training operations, drawn by the seed.
        ablation: repeat with no graph and with a shuffled graph.
    """
    graph, config = load_graph(graph), replace(config or TrainOptions(), **options)
    seeds = list(dict.fromkeys(seeds)) or [config.seed]
    check_plain_options(replace(config, seed=min(seeds)))
    init = load_init(graph, config)
    check_options = partial(check_model_options, config, init)
    if ablation and (init or "graph" in (config.settings or {})):
        raise InputError("ablation chooses the setting 'graph' for new runs. Leave out that setting, and init.")
    graph = init.graph if init else graph
    data = read_labeled_data(graph, labels, config, init, check_options)
    all_labels = [recording.labels for recording in data.recordings]
    splits = _resolve_splits(all_labels, folds, config.groups)
    sizes = _check_training_sizes(training_sizes, splits)
    init_names = [r.name for r in all_labels if init and init.metadata.operations.find_subset(r)]
    if len(init_names) == len(all_labels):
        raise InputError("the init run was trained on all of these operations, so none can test it. Give others.")
    notes = [
        f"{len(splits)}-fold cross-validation" + f", with the seeds {format_names(seeds)}" * (len(seeds) > 1) + "."
    ]
    notes += _note_unscored_data(all_labels, init_names)
    runner = FoldRunner(
        data, read_extra_labels(graph, data, config), config, init, init_names, splits, leave_out, trees
    )
    study_id = runner.compute_id()
    if config.out is not None:
        _check_output_directory(config.out, study_id)
    check_options()

    methods = [MODEL, *CONTROLS] if ablation else [MODEL]
    by_size = {size: runner.score_methods(methods, size, seeds) for size in (*sizes, None)}
    evaluation = by_size.pop(None)
    if sizes:
        full_size = float(np.mean([len(split.train + split.validation) for split in splits]))
        curve = stack_scores({**by_size, full_size: evaluation}, "training_operations")
        setup = merge_setups([evaluation, *by_size.values()])
        evaluation = replace_tables(evaluation, {"learning_curve": curve}, setup=setup)
    evaluation = replace(
        evaluation,
        notes=(*notes, *evaluation.notes),
        run_id=study_id,
        input_paths=tuple(path for r in data.recordings for x in (r.labels, r.inputs) for path in x.provenance.paths),
    )
    if config.out is not None:
        evaluation.save(config.out)
    return evaluation


def _check_output_directory(path: PathLike, study_id: str) -> None:
    """Refuse before training what `Evaluation.save` would refuse after it. A study has no option to overwrite."""
    try:
        OutputDirectory(path, study_id).check(["evaluation.json"])
    except InputError:
        raise InputError(f"{path} holds output from other data or settings. Choose another --out.") from None


def _resolve_splits(
    all_labels: Sequence[Recording], folds: int | str | Sequence[Split] | None, groups: Groups
) -> Sequence[Split]:
    names = [recording.name for recording in all_labels]
    if folds is None or isinstance(folds, int | str):
        folds = make_folds(names, folds, merge_groups_of_copies(all_labels, groups))
    keys = set(map(get_operation_key, names))
    used_names = dict.fromkeys(name for split in folds for name in (*split.train, *split.validation, *split.test))
    if missing := [name for name in used_names if get_operation_key(name) not in keys]:
        raise InputError(f"the folds name operations that are not in the data: {format_names(missing)}.")
    test_counts = Counter(get_operation_key(name) for split in folds for name in split.test)
    if not test_counts:
        raise InputError("the folds have no test operations. Give them as Split(train, test=...).")
    if repeated := [name for name in names if test_counts[get_operation_key(name)] > 1]:
        raise InputError(
            f"several folds test {format_names(repeated)}, so the intervals would be too narrow. Test each operation "
            "once. To repeat the training, use seeds or training_sizes."
        )
    for split in folds:
        check_copies_are_together(all_labels, split)
    return folds


def _check_training_sizes(sizes: Sequence[int], splits: Sequence[Split]) -> list[int]:
    """Return the sizes in order, without one that equals all of the training operations."""
    counts = {len(split.train + split.validation) for split in splits}
    if invalid := [size for size in sizes if not 1 <= size <= min(counts)]:
        raise InputError(
            f"training_sizes has {invalid[0]}, but a fold has only {min(counts)} training operations. "
            f"Choose sizes from 1 to {min(counts)}."
        )
    return sorted(size for size in set(sizes) if {size} != counts)


def _note_unscored_data(all_labels: Sequence[Recording], init_names: Sequence[str]) -> list[str]:
    notes = [f"Not scored, because the init run learned from them: {format_names(init_names)}."] * bool(init_names)
    try:
        check_labels_are_informative(all_labels)
    except InputError as error:
        log.warning("%s They get no score.", error)
        notes.append(f"{error} They get no score.")
    return notes
