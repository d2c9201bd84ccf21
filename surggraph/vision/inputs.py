"""Reads sources of which some are videos or frame directories."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median_low

import pandas as pd
from tqdm import tqdm

from surggraph.data.operation_names import get_operation_key
from surggraph.data.readers import ReadOptions, has_label_files, is_readable
from surggraph.data.reading import Source, SourceCollection, Sources, list_sources
from surggraph.data.recording import Recording
from surggraph.data.sources import Provenance, SourceData
from surggraph.devices import DeviceLike
from surggraph.errors import InputError, format_names
from surggraph.graph import GraphLike, KnowledgeGraph, load_graph
from surggraph.vision.detection import Detector
from surggraph.vision.extractor import Extractor
from surggraph.vision.parts import VideoParts, join_video_parts
from surggraph.vision.settings import Vision
from surggraph.vision.video import FrameDirectory, VideoFile, VideoSource, find_video_sources


def read_video(
    graph: GraphLike,
    sources: Sources,
    *,
    rate_hz: float | None = None,
    vision: Vision | None = None,
    detector: Detector | None = None,
    device: DeviceLike = "auto",
) -> list[Recording]:
    """Compute the features or detections of videos and frame directories.

    Args:
        rate_hz: steps per second. By default, the videos' frame rate.
        vision: the backbone and the YOLO weights. By default, DINO ViT-S/16 features.
        detector: a detector of your own, in place of YOLO weights.
        device: 'cpu', 'cuda', 'cuda:N' or 'mps'. 'auto' is a CUDA GPU if there is one.
    """
    extractor = Extractor(vision or Vision(), detector, device)
    return collect_inputs(load_graph(graph), sources, rate_hz, None, extractor).join_all(rate_hz)


def collect_labels(
    graph: KnowledgeGraph,
    sources: Sources,
    rate_hz: float | None,
    options: ReadOptions | None,
    extractor: Extractor | None,
) -> SourceCollection:
    """Read label files. Videos without label files beside them are labelled by their detections."""
    videos: list[VideoSource] = []
    tables = []
    for source in list_sources(sources):
        path = _get_path(source)
        video_files = [video for video in _find_videos(source) if isinstance(video, VideoFile)]
        if not path or not video_files or has_label_files(path, options):
            tables.append(source)
        elif extractor and extractor.has_detector:
            videos += video_files
        else:
            raise InputError(
                f"{source}: videos are not labels. Give them with --inputs, or add --detector to learn motion."
            )
    if not videos or not extractor:
        return SourceCollection(graph, tables, options)
    return _extract(graph, join_video_parts(videos), tables, rate_hz, options, extractor, None)


def collect_inputs(
    graph: KnowledgeGraph,
    sources: Sources,
    rate_hz: float | None,
    options: ReadOptions | None,
    extractor: Extractor | None,
    labels: SourceCollection | None = None,
) -> SourceCollection:
    """Read inputs. Of a directory with videos and tables, the videos are used if there is an `extractor`.

    With `labels`, only labelled videos are extracted, by default at the labels' rate.
    """
    fps = (options and options.fps) or (extractor and extractor.settings.frames_fps) or None
    options = options and replace(options, offsets_s={})  # Offsets move labels to the clock of the inputs.
    videos, tables = [], []
    for source in list_sources(sources):
        path, source_videos = _get_path(source), _find_videos(source, fps)
        if source_videos and extractor and (extractor.has_detector or extractor.backbone):
            videos += source_videos
        elif path and source_videos and not has_label_files(path, options):
            raise InputError(
                f"{source}: this run was not trained on videos. Give the kind of table that it was trained on."
            )
        else:
            tables.append(source)
    if not videos or not extractor:
        return SourceCollection(graph, tables, options)
    videos = join_video_parts(videos)
    if labels:
        labelled_videos = [video for video in videos if get_operation_key(video.name) in labels]
        if not labelled_videos:
            raise InputError(
                f"{videos[0].path}: no video is named like a labelled operation. "
                f"Videos: {format_names(video.name for video in videos)}. Name each after its operation."
            )
        videos, rate_hz = labelled_videos, rate_hz or labels.infer_rate()
    return _extract(graph, videos, tables, rate_hz, options, extractor, labels)


def _get_path(source: Source) -> Path | None:
    return None if isinstance(source, Recording | pd.DataFrame | SourceData) else Path(source).expanduser()


def _find_videos(source: Source, fps: float | None = None) -> list[VideoSource]:
    path = _get_path(source)
    return find_video_sources(path, fps) if path else []


def _extract(
    graph: KnowledgeGraph,
    videos: Iterable[VideoSource],
    tables: Sequence[Source],
    rate_hz: float | None,
    options: ReadOptions | None,
    extractor: Extractor,
    labels: SourceCollection | None,
) -> SourceCollection:
    video_of: dict[str, VideoSource] = {}
    for video in videos:
        if (other := video_of.setdefault(get_operation_key(video.name), video)) is not video:
            raise InputError(f"{other.path} and {video.path} are both named after {video.name}. Keep one.")
    # A glob also lists the subtitles and thumbnails beside the videos.
    tables = [t for t in tables if not (path := _get_path(t)) or not path.is_file() or is_readable(path, options)]
    others = SourceCollection(graph, tables, options) if tables else None
    other_sources = {key: others.get_sources(key) if others and key in others else [] for key in video_of}
    annotations = {key: other_sources[key] + (labels.get_sources(key) if labels else []) for key in video_of}
    video_of, settings = _align_frame_numbers(video_of, annotations, labels, extractor.settings)
    rate_hz = rate_hz or median_low(video.fps for video in video_of.values())
    for key, video in video_of.items():
        counted = next((source for source in annotations[key] if source.provenance.frames_fps), None)
        if isinstance(video, VideoFile) and counted:
            video.check_frame_numbers(counted.provenance.frames_fps or 0, rate_hz, counted.path)

    class_names, recordings = extractor.match_classes(graph), []
    for key, video in tqdm(video_of.items(), "videos", leave=False, disable=None if len(video_of) > 1 else True):
        recording = extractor.read_recording(video, graph, rate_hz, class_names, other_sources[key])
        origin = replace(recording.provenance.video, settings=settings, has_parts=isinstance(video, VideoParts))
        provenance = replace(recording.provenance, video=origin)
        recording = replace(recording, provenance=provenance)
        if isinstance(video, VideoParts):
            provenance = provenance.merge(Provenance(paths=tuple(str(file.path) for file in video.files)))
            provenance = provenance.add_assumptions(video.assumption)
            recording = replace(recording, provenance=provenance, is_complete=video.parts[-1].is_last)
        recordings.append(recording.add_vocabulary(others.interval_labels, others.box_classes) if others else recording)
    if others:
        recordings += [others.join(key, rate_hz) for key in others.keys if key not in video_of and not labels]
    return SourceCollection(graph, recordings, options)


def _align_frame_numbers(
    video_of: dict[str, VideoSource],
    annotations: dict[str, list[SourceData]],
    labels: SourceCollection | None,
    settings: Vision,
) -> tuple[dict[str, VideoSource], Vision]:
    """Decide the rate and the origin of image numbers, and record them in the settings for the run to keep."""
    directories = {key: video for key, video in video_of.items() if isinstance(video, FrameDirectory)}
    if labels and _has_one_image_per_step(directories, labels):
        directories = {key: replace(video, given_fps=labels.infer_rate()) for key, video in directories.items()}
    given_fps = next((video.given_fps for video in directories.values()), None)
    # Images from 1 belong to annotations from 0, unless the annotations have no frame 0 either.
    numbered_from_one = [key for key, video in directories.items() if video.starts_at_one]
    starts_s = [min((source.coverage.start_s for source in annotations[key]), default=0) for key in numbered_from_one]
    keep_frame_numbers = settings.keep_frame_numbers or any(start_s > 0 for start_s in starts_s)
    if not keep_frame_numbers:
        directories |= {key: directories[key].renumber_from_zero() for key in numbered_from_one}
    settings = replace(settings, frames_fps=settings.frames_fps or given_fps, keep_frame_numbers=keep_frame_numbers)
    return video_of | directories, settings


def _has_one_image_per_step(directories: dict[str, FrameDirectory], labels: SourceCollection) -> bool:
    """Return whether the directories without a rate end where their labels do, if their numbers count steps."""
    rate_hz, matches = labels.infer_rate(), []
    for key, directory in directories.items():
        if directory.lacks_fps:
            last_step = labels.get_last_time(key, rate_hz) * rate_hz
            matches.append(abs(max(directory.files) - last_step) <= 2 + 0.1 * last_step)
    return bool(matches) and all(matches)
