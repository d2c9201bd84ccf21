"""Writes labels and forecasts as our own tables, or as pre-annotations for annotation tools."""

import logging
import math
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, cast, get_args

from surggraph.data.forecast import Forecast
from surggraph.data.readers import ReadOptions
from surggraph.data.reading import Source, SourceCollection, Sources, list_sources
from surggraph.data.recording import Recording
from surggraph.data.sources import IntervalSource
from surggraph.data.writers.annotations import VideoAnnotations
from surggraph.data.writers.cvat import plan_cvat
from surggraph.data.writers.forecasts import expand_forecasts
from surggraph.data.writers.label_studio import plan_label_studio
from surggraph.data.writers.tables import plan_tables
from surggraph.errors import InputError, format_names
from surggraph.files import PathLike
from surggraph.graph import GraphLike, load_graph
from surggraph.outputs import OutputDirectory

log = logging.getLogger(__name__)

OutputFormat = Literal["tables", "cvat", "label-studio"]


def convert(
    graph: GraphLike,
    sources: Source | Forecast | Iterable[Source | Forecast],
    out: PathLike,
    *,
    to: OutputFormat = "tables",
    only: Sequence[str] = (),
    horizon_s: float | None = None,
    video_fps: float | None = None,
    video_url: str | None = None,
    rate_hz: float | None = None,
    options: ReadOptions | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write `sources` to the directory `out` in another format, and return the paths.

    Args:
        sources: whatever `read` takes, forecasts, and directories that `predict` wrote.
        only: the labels and kinds to write. By default, all that the sources give.
        horizon_s: which forecast of each time to write. By default, that with the shortest horizon.
        video_fps: the frame rate in the annotation tool. By default, `options.fps`.
        video_url: where Label Studio finds each video. '{name}' stands for the operation. By default, a local file.
        rate_hz: steps per second. By default, the rate of the data.
        options: as in `read`. CVAT's boxes need `frame_size`.
        overwrite: replace earlier output, which may have been edited since. An input is never replaced.
    """
    if to not in get_args(OutputFormat):
        raise InputError(f"to must be one of {format_names(get_args(OutputFormat))}, not {to!r}.")
    options = options or ReadOptions()
    source_list, forecast_paths = expand_forecasts(list_sources(cast(Sources, sources)), horizon_s)
    collection = SourceCollection(load_graph(graph), source_list, options)
    if to == "tables":
        recordings = _join_recordings(collection, rate_hz, only)
        writers = plan_tables(collection, recordings)
        if names := [recording.name for recording in recordings if not recording.is_complete]:
            log.warning("The labels of %s stop before the operation ends. A table cannot say so.", format_names(names))
    else:
        fps = _check_fps(options.fps if video_fps is None else video_fps)
        recordings = _join_recordings(collection, _choose_rate(collection, rate_hz, fps), only)
        videos = _build_annotations(recordings, fps)
        writers = plan_cvat(videos, options.frame_size) if to == "cvat" else plan_label_studio(videos, video_url)
    if not writers:
        raise InputError(f"{recordings[0].source_path}: there is nothing to write. Check --only and --ignore.")
    input_paths = [
        *map(str, forecast_paths),
        *(path for recording in recordings for path in recording.provenance.paths),
    ]
    # Each call has an ID of its own, so that a second one does not replace tables that were corrected by hand.
    directory = OutputDirectory(out, uuid.uuid4().hex, overwrite=overwrite, input_paths=input_paths)
    paths = directory.reserve("converted", writers)
    for path, write in zip(paths, writers.values(), strict=True):
        write(path)
    return paths


def _join_recordings(collection: SourceCollection, rate_hz: float | None, only: Sequence[str]) -> list[Recording]:
    recordings = list(filter(len, collection.join_all(rate_hz)))
    if not recordings:
        raise InputError("the sources have no steps to write.")
    if unmatched := dict.fromkeys(name for r in recordings for name in r.provenance.unmatched_labels):
        log.warning("Not written, because the graph lacks them: %s.", format_names(unmatched))
    return [recording.only(only) for recording in recordings] if only else recordings


def _check_fps(fps: float | None) -> float:
    if fps is None or not 0 < fps < math.inf:
        raise InputError("annotation tools count frames. Give the video's rate with --video-fps (Python: video_fps).")
    return fps


def _choose_rate(collection: SourceCollection, rate_hz: float | None, fps: float) -> float:
    """Intervals are exact, so they are sampled at every frame."""
    if rate_hz is not None:
        if rate_hz > fps:
            raise InputError(f"--rate {rate_hz:g} is above the video's {fps:g} frames per second. Lower it.")
        return rate_hz
    sources = (source for key in collection.keys for source in collection.get_sources(key))
    return fps if all(isinstance(source, IntervalSource) for source in sources) else min(fps, collection.infer_rate())


def _build_annotations(recordings: Sequence[Recording], fps: float) -> list[VideoAnnotations]:
    videos = []
    for recording in recordings:
        video = VideoAnnotations.from_recording(recording, fps)
        if not video.ranges and not video.tracks:
            log.warning("%s is not written: it has no box, and no label is on.", recording.name)
            continue
        is_known = recording.states.known[:, recording.graph.get_indices(recording.given)].all(1)
        if recording.box_classes:
            is_known &= recording.box_mask.all(1)
        if unknown_s := (~is_known).sum() / recording.rate_hz:
            log.warning("%s: for %g s, labels are unknown. The tool shows them as off.", recording.name, unknown_s)
        videos.append(video)
    if not videos:
        raise InputError(f"{recordings[0].source_path}: there are no labels or boxes to write.")
    return videos
