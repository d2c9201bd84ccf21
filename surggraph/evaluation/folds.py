"""Trains and scores the folds of a cross-validation, for each control graph, training size and seed."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from surggraph.data.fingerprints import hash_content
from surggraph.data.operation_names import get_operation_key
from surggraph.data.pairing import LabeledRecording
from surggraph.data.splits import (
    Split,
    look_up_groups,
    subsample_training_set,
)
from surggraph.data.synthesis import add_extra_operations
from surggraph.errors import format_names
from surggraph.evaluation.building import build_evaluation
from surggraph.evaluation.combining import average_seeds, join_models
from surggraph.evaluation.provenance import describe_run, get_versions
from surggraph.evaluation.results import Evaluation, load_evaluation
from surggraph.evaluation.samples import MODEL
from surggraph.evaluation.scoring import forecast_samples
from surggraph.files import write_text
from surggraph.inference import Predictor
from surggraph.inference.run import check_run_directory
from surggraph.training import TrainOptions
from surggraph.training.loading import LabeledData
from surggraph.training.splitting import Subsets, split_recordings

log = logging.getLogger(__name__)

CONTROLS = {"no graph": "none", "shuffled graph": "shuffled"}
_SCORE_CACHE_NAME = ".fold-scores.json"


@dataclass(frozen=True)
class FoldRunner:
    """Holds what all repetitions share. With `config.out`, finished runs and their scores are reused."""

    data: LabeledData
    extra_recordings: Sequence[LabeledRecording]
    config: TrainOptions
    init: Predictor | None
    init_names: Sequence[str]
    splits: Sequence[Split]
    leave_out: Sequence[str]
    trees: bool

    def score_methods(self, methods: Sequence[str], size: int | None, seeds: Sequence[int]) -> Evaluation:
        """Return the mean over `seeds` for each method, from `size` training operations or from all."""
        evaluations = {}
        for method in methods:
            # The trees are fitted once, unless each seed draws its own `size` training operations.
            tree_seeds = (seeds if size else seeds[:1]) if self.trees and method == MODEL else ()
            by_seed = {seed: self._score_folds(method, size, seed, seed in tree_seeds) for seed in seeds}
            evaluations[method] = average_seeds(by_seed)
        return join_models(evaluations) if len(methods) > 1 else evaluations[MODEL]

    def _score_folds(self, method: str, size: int | None, seed: int, trees: bool) -> Evaluation:
        config, subdirectory = replace(self.config, seed=seed, existing="reuse"), Path()
        if method in CONTROLS:
            config = replace(config, settings={**(config.settings or {}), "graph": CONTROLS[method]})
            subdirectory /= f"graph-{CONTROLS[method]}"
        subdirectory = subdirectory / (f"size{size}" if size else "") / (f"seed{seed}" * (seed != self.config.seed))
        directory = None if config.out is None else Path(config.out).expanduser() / subdirectory
        splits = [subsample_training_set(split, size, seed) if size else split for split in self.splits]
        predictors, extra_sets, runs = [], [], []
        for number, split in enumerate(splits, 1):
            variant = f" ({', '.join(subdirectory.parts)})" if subdirectory.parts else ""
            log.info("Fold %d of %d%s: testing on %s.", number, len(splits), variant, format_names(split.test))
            fold_config = replace(config, split=split, out=directory and directory / f"fold{number}")
            subsets = split_recordings(self.data.recordings, self.extra_recordings, fold_config)
            predictor = self._train_fold(fold_config)
            predictors.append(predictor)
            extra_sets.append(subsets.extra)
            location = {"directory": (subdirectory / f"fold{number}").as_posix()} if directory else {}
            runs.append(describe_run(predictor, _build_used_split(subsets, split)) | location)

        key = self._hash_scoring(runs, trees)
        cache_path = directory and directory / _SCORE_CACHE_NAME
        if cache_path and cache_path.is_file() and (cached := load_evaluation(cache_path)).run_id == key:
            return cached
        samples = []
        for predictor, split, extra in zip(predictors, splits, extra_sets, strict=True):
            test = [r for r in self._look_up(split.test) if r.name not in self.init_names]
            test = [recording.replace_inputs(predictor.validate_inputs(recording.inputs)) for recording in test]
            train_set = add_extra_operations(self._look_up(split.train), extra, seed)
            samples += forecast_samples(predictor, test, train_set, trees)
        evaluation = build_evaluation(samples, self.leave_out, config.groups, runs, run_id=key)
        if cache_path:
            write_text(cache_path, evaluation.to_json())
        return evaluation

    def _train_fold(self, config: TrainOptions) -> Predictor:
        from surggraph.training.pipeline import train_on_data  # That module imports torch.

        if config.out is not None:
            check_run_directory(Path(config.out), overwrite=True)
        return train_on_data(self.data, self.extra_recordings, config, self.init)

    def _look_up(self, names: Sequence[str]) -> list[LabeledRecording]:
        recording_of = {get_operation_key(recording.name): recording for recording in self.data.recordings}
        return [recording_of[get_operation_key(name)] for name in names]

    @cached_property
    def _content_hashes(self) -> list[str]:
        pairs = self.data.recordings
        return [hash_content(recording) for pair in pairs for recording in dict.fromkeys((pair.inputs, pair.labels))]

    def compute_id(self) -> str:
        """Further seeds, sizes and controls extend a study and may replace its tables, so they do not change its ID."""
        config = self.config
        return _hash_values(self._content_hashes, list(self.splits), config.model, config.epochs, config.settings or {})

    def _hash_scoring(self, runs: Sequence[dict[str, Any]], trees: bool) -> str:
        """Return a hash of everything that determines the scores of `runs`."""
        group_of = look_up_groups([recording.name for recording in self.data.recordings], self.config.groups)
        return _hash_values(runs, self._content_hashes, group_of, list(self.leave_out), trees, get_versions())


def _build_used_split(subsets: Subsets, split: Split) -> Split:
    """Return `split` with the extra and validation operations that training selected."""
    train, validation = (tuple(r.name for r in s) for s in (subsets.train + subsets.extra, subsets.validation))
    return Split(train, validation, split.test)


def _hash_values(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]
