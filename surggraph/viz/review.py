"""The page for reviewing the forecasts of one operation."""

import os
from dataclasses import asdict
from pathlib import Path
from urllib.parse import quote

from surggraph.data.forecast import Forecast
from surggraph.data.joining import join_sources
from surggraph.data.pairing import describe_data
from surggraph.data.recording import Recording
from surggraph.errors import InputError
from surggraph.files import PathLike
from surggraph.viz.pages import write_page
from surggraph.viz.review_data import encode_review_data
from surggraph.viz.warning_outcomes import list_breach_times, list_warning_outcomes

MAX_PROBABILITIES = 300_000_000


def write_review(
    forecast: Forecast,
    path: PathLike,
    *,
    truth: Recording | None = None,
    inputs: Recording | None = None,
    video: PathLike | None = None,
) -> None:
    """Write one offline HTML file that shows an operation's forecasts against what happened.

    Args:
        truth: the true labels. Without them, every outcome is shown as unknown.
        inputs: what the model saw, for its boxes and its present step.
        video: the operation's video. It is linked, not embedded.
    """
    graph = forecast.graph
    if not len(forecast.times_s):
        raise InputError(f"{forecast.name} has no steps to review.")
    if forecast.events and forecast.events.probability.size > MAX_PROBABILITIES:
        raise InputError(
            f"{forecast.name} has {forecast.events.probability.size:,} probabilities, and a page holds at most "
            f"{MAX_PROBABILITIES:,}. Forecast a part of the operation, as in predict(recording[:10000])."
        )
    if truth is not None and truth.stated is None and truth.provenance.video:
        raise InputError(f"truth= was computed from the video {truth.provenance.video.path}. Pass it as inputs=.")
    if truth is not None and truth.graph != graph:
        truth = join_sources(graph, truth.to_sources(), truth.rate_hz, times_s=truth.times_s)
    data = encode_review_data(forecast, truth, inputs)
    data["warnings"] = [asdict(outcome) for outcome in list_warning_outcomes(forecast, truth)]
    data["breachTimesS"] = list_breach_times(truth)
    recording = truth if truth is not None else inputs
    write_page(
        path,
        "review",
        title=forecast.name,
        forecast=forecast,
        data=data,
        truth=truth,
        is_from_labels=inputs is not None and inputs.modalities == ("states",),
        provenance=None if recording is None else describe_data([recording]),
        video=None if video is None else quote(Path(os.path.relpath(video, Path(path).absolute().parent)).as_posix()),
    )
