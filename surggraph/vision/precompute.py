"""Fills the cache ahead of training: in one process, in several, or in those that torchrun starts on many machines."""

import hashlib
import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache, partial
from itertools import count
from pathlib import Path

import numpy as np
from tqdm import tqdm

from surggraph.devices import DeviceLike, resolve_device
from surggraph.errors import InputError
from surggraph.files import PathLike
from surggraph.graph import GraphLike, KnowledgeGraph, load_graph
from surggraph.vision.concurrency import count_decoders
from surggraph.vision.extractor import Extractor
from surggraph.vision.parts import join_video_parts
from surggraph.vision.settings import Vision
from surggraph.vision.video import FrameDirectory, VideoSource, find_video_sources

_VIDEO_TIMEOUT = timedelta(days=2)  # for another process's video; torchrun ends all processes if one of them dies
_call_counter = count()

type _ExtractVideo = Callable[[VideoSource], str]


@dataclass(frozen=True)
class _Request:
    vision: Vision
    graph: KnowledgeGraph | None
    rate_hz: float
    device: str
    process_count: int


def extract(
    videos: PathLike,
    *,
    rate_hz: float = 1.0,
    vision: Vision | None = None,
    graph: GraphLike | None = None,
    jobs: int = 1,
    device: DeviceLike = "auto",
) -> list[str]:
    """Compute and cache the features and detections of each video or frame directory, and return their names.

    One invalid file does not stop the others; the `InputError` at the end names them all. Under torchrun, the
    processes share the videos, and each returns when all videos are done.

    Args:
        rate_hz: the rate at which training will read the videos.
        graph: needed for a backbone together with a detector, because it selects the boxes to pool features in.
        jobs: the number of processes.
        device: 'cpu', 'cuda', 'cuda:N' or 'mps'. 'auto' is a CUDA GPU if there is one.
    """
    vision = vision or Vision()
    sources = join_video_parts(find_video_sources(Path(videos).expanduser(), vision.frames_fps))
    if not sources:
        raise InputError(f"{videos}: found no videos or numbered images.")
    if not rate_hz > 0 or jobs < 1:
        raise InputError(f"rate_hz and jobs must be above 0, not {rate_hz} and {jobs}.")
    if vision.detector and vision.select_backbone(has_detector=True) and graph is None:
        raise InputError("features inside boxes depend on the graph's names for the detector's classes. Give --graph.")
    is_torchrun = os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
    if is_torchrun and jobs > 1:
        raise InputError(f"jobs={jobs} under torchrun, which starts the processes. Use its --nproc-per-node.")

    request = _Request(vision, None if graph is None else load_graph(graph), rate_hz, resolve_device(device), jobs)
    extract_video = partial(_extract_video, request=request)
    if is_torchrun:
        results = _map_across_ranks(extract_video, sources, (str(videos), vision, rate_hz))
    else:
        results = _map_in_processes(extract_video, sources, jobs) if jobs > 1 else map(extract_video, sources)
    is_quiet = is_torchrun and os.environ["RANK"] != "0"
    if errors := list(filter(None, tqdm(results, "videos", len(sources), unit="video", disable=is_quiet))):
        raise InputError("\n".join(dict.fromkeys(errors)))
    return [source.name for source in sources]


def _map_in_processes(extract_video: _ExtractVideo, sources: Sequence[VideoSource], jobs: int) -> Iterator[str]:
    import torch

    thread_count = max(1, torch.get_num_threads() // jobs)
    with ProcessPoolExecutor(
        jobs, multiprocessing.get_context("spawn"), torch.set_num_threads, (thread_count,)
    ) as pool:
        yield from pool.map(extract_video, sources)


def _map_across_ranks(extract_video: _ExtractVideo, sources: Sequence[VideoSource], arguments: object) -> Iterator[str]:
    """Each process takes the next video from a counter in torchrun's store, and then reads the others' results."""
    from torch.distributed import PrefixStore, TCPStore

    # Only the same call, with the same arguments and videos, shares a counter.
    call = (os.environ["TORCHELASTIC_RESTART_COUNT"], next(_call_counter), arguments, [s.name for s in sources])
    client = TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]), timeout=_VIDEO_TIMEOUT)
    store = PrefixStore(f"surggraph/{hashlib.sha256(repr(call).encode()).hexdigest()}", client)
    reported_count = 0
    while reported_count < len(sources):
        if (index := store.add("next", 1) - 1) < len(sources):
            store.set(str(index), extract_video(sources[index]))
        while reported_count < len(sources) and (index >= len(sources) or store.check([str(reported_count)])):
            yield store.get(str(reported_count)).decode()
            reported_count += 1


@lru_cache(maxsize=1)
def _get_extractor(vision: Vision, device: str, process_count: int) -> Extractor:
    extractor = Extractor(vision, device=device)
    extractor.decoder_count = count_decoders(process_count)
    return extractor


def _extract_video(video: VideoSource, request: _Request) -> str:
    """Return the error message, or ''."""
    extractor = _get_extractor(request.vision, request.device, request.process_count)
    if isinstance(video, FrameDirectory) and video.starts_at_one and not request.vision.keep_frame_numbers:
        video = video.renumber_from_zero()
    try:
        if request.graph:
            extractor.read_recording(video, request.graph, request.rate_hz, extractor.match_classes(request.graph))
        elif extractor.has_detector:
            extractor.extract_detections(video, request.rate_hz)
        else:
            extractor.extract_features(video, request.rate_hz, np.zeros(0), np.zeros((0, 4), np.float32))
    except InputError as error:
        return str(error)
    return ""
