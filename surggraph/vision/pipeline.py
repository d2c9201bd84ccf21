"""Runs a network over a video's frames into the cache. Decoding, the network and writing overlap."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from surggraph.data.arrays import Array
from surggraph.vision.cache import Arrays, get_cache_path, load_or_compute
from surggraph.vision.concurrency import map_in_threads, prefetch_items
from surggraph.vision.decoding import Frame
from surggraph.vision.video import VideoSource

if TYPE_CHECKING:
    from surggraph.vision.runtime import NetworkRunner

_CUSTOM_BATCH_SIZE = 4
_CHUNK_SIZE = 256  # frames in each file of an unfinished cache entry

type _Batch = list[tuple[float, Array]]


@dataclass(frozen=True)
class FrameJob:
    key: tuple[str, ...]
    """Identifies the results in the cache."""
    resize: Callable[[Frame], Array]
    compute: Callable[[Array, Sequence[Array]], Arrays]
    """Maps a batch's times and resized frames to arrays, which are concatenated over batches."""
    runner: NetworkRunner | None
    """What `compute` calls. None for a user's detector, which gets its batches in order, on the caller's thread."""


def map_frames(video: VideoSource, rate_hz: float, job: FrameJob, decoder_count: int) -> Arrays:
    """Return the job's arrays for all steps of `video`, and their `time_s`."""

    def compute_batch(batch: _Batch) -> Arrays:
        times_s = np.array([time_s for time_s, _ in batch])
        return job.compute(times_s, [image for _, image in batch]) | {"time_s": times_s}

    def compute_chunks(done_count: int) -> Iterator[Arrays]:
        def decode_batches() -> Iterator[_Batch]:
            return _group_batches(video.sample_images(rate_hz, job.resize, decoder_count, done_count), job.runner)

        total = video.estimate_frame_count(rate_hz) or None
        progress = tqdm(desc=video.name, total=total, initial=done_count, unit="frame", leave=False, disable=None)
        with progress, closing(prefetch_items(decode_batches)) as batches:
            if job.runner:
                results = map_in_threads(compute_batch, batches, job.runner.thread_count)
            else:
                results = (compute_batch(batch) for batch in batches)
            with closing(results):
                yield from _group_chunks(results, progress)

    return load_or_compute(get_cache_path(video.digest, float(round(rate_hz, 6)), *job.key), compute_chunks)


def _group_batches(samples: Iterator[tuple[float, Array]], runner: NetworkRunner | None) -> Iterator[_Batch]:
    for first in samples:
        height, width, _ = first[1].shape
        batch_size = runner.choose_batch_size(height * width) if runner else _CUSTOM_BATCH_SIZE
        yield [first, *islice(samples, batch_size - 1)]


def _group_chunks(results: Iterable[Arrays], progress: tqdm) -> Iterator[Arrays]:
    pending: list[Arrays] = []
    frame_count = 0
    for arrays in results:
        pending.append(arrays)
        frame_count += len(arrays["time_s"])
        progress.update(len(arrays["time_s"]))
        if frame_count >= _CHUNK_SIZE:
            yield _concatenate(pending)
            pending, frame_count = [], 0
    if pending:
        yield _concatenate(pending)


def _concatenate(results: list[Arrays]) -> Arrays:
    return {name: np.concatenate([arrays[name] for arrays in results]) for name in results[0]}
