"""What an evaluation records, so that it can be repeated and compared: versions, settings, seeds and splits."""

import hashlib
import platform
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np

from surggraph.data.splits import Split
from surggraph.evaluation.samples import MODEL, EvaluationSample
from surggraph.evaluation.tables import RESAMPLE_COUNT
from surggraph.inference import Predictor

_PACKAGES = ("surggraph", "torch", "torch-geometric", "numpy", "pandas", "scikit-learn")
_ARRAY_NAMES = {"events": "probability", "next": "values", "remaining": "values", "time_to_event": "seconds"}


def get_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {package: version(package) for package in _PACKAGES}


def describe_run(predictor: Predictor, split: Split) -> dict[str, Any]:
    metadata = predictor.metadata
    return {
        "run_id": predictor.run_id,
        "model": metadata.model,
        "seed": metadata.seed,
        "settings": metadata.model_config | metadata.training_config,
        "split": {subset: list(names) for subset, names in asdict(split).items()},
    }


def describe_scoring(samples: Sequence[EvaluationSample], leave_out: Sequence[str]) -> dict[str, Any]:
    graph = samples[0].labels.graph
    return {
        "versions": get_versions(),
        "graph": {"name": graph.name, "sha256": hashlib.sha256(graph.to_yaml().encode()).hexdigest()},
        "rate_hz": samples[0].labels.rate_hz,
        "leave_out": sorted(graph.expand(leave_out)),
        "bootstrap_resamples": RESAMPLE_COUNT,
        "covered_s": {sample.labels.name: _measure_coverage(sample) for sample in samples},
    }


def _measure_coverage(sample: EvaluationSample) -> dict[str, float]:
    """Return, for each output, the seconds that have both labels and a forecast."""
    mask, coverage = sample.labels.observed_mask & sample.inputs.observed_mask, {}
    for name, output in sample.forecasts[MODEL].outputs.items():
        if name in _ARRAY_NAMES:
            values = getattr(output, _ARRAY_NAMES[name])
            has_forecast = ~np.isnan(values).all(tuple(range(1, values.ndim)))
            coverage[name] = float((mask & has_forecast).sum() / sample.labels.rate_hz)
    return coverage
