"""The bootstrap over operations, as weights, so that a metric sorts its scores once for all resamples."""

import numpy as np

from surggraph.data.arrays import Array


def draw_bootstrap_weights(operation_count: int, resample_count: int = 200, seed: int = 0) -> Array:
    """Return [1 + resample_count, operations]: how often each is drawn. Row 0 has each once, for the metric itself."""
    probabilities = np.full(operation_count, 1 / operation_count)
    draws = np.random.default_rng(seed).multinomial(operation_count, probabilities, resample_count)
    return np.vstack([np.ones(operation_count), draws])


def divide(numerator: Array, denominator: Array) -> Array:
    """Return NaN where the denominator is 0."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def compute_nan_mean(values: Array, weights: Array) -> Array:
    """Return the weighted mean over the first axis of `values`, without the NaN entries."""
    return divide(weights @ np.nan_to_num(values), weights @ ~np.isnan(values))


def compute_nan_median(values: Array, weights: Array) -> Array:
    """Return the median of `values` [operations] for each row of integer `weights`, without the NaN entries."""
    is_valid = ~np.isnan(values)
    draws = (values[is_valid].repeat(counts) for counts in weights[:, is_valid].astype(int))
    return np.array([np.median(draw) if len(draw) else np.nan for draw in draws])
