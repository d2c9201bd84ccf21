"""Arrays computed once per video and settings. An interrupted computation resumes after its last complete chunk."""

import hashlib
import json
import logging
import os
import shutil
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from filelock import FileLock

from surggraph.data.arrays import Array
from surggraph.files import hash_file, write_atomically

log = logging.getLogger(__name__)

FORMAT = 1
_PRIVATE_DIRECTORY, _PRIVATE_FILE = 0o700, 0o600

type Arrays = dict[str, Array]


def get_cache_path(*key: object) -> Path:
    """Return the path for `key` in `$SURGGRAPH_CACHE`, by default `~/.cache/surggraph`."""
    directory = Path(os.environ.get("SURGGRAPH_CACHE") or Path.home() / ".cache" / "surggraph")
    directory.mkdir(mode=_PRIVATE_DIRECTORY, parents=True, exist_ok=True)
    return directory / hashlib.sha256(repr((FORMAT, *key)).encode()).hexdigest()[:32]


def lock_entry(path: Path) -> FileLock:
    return FileLock(path.with_suffix(".lock"), mode=_PRIVATE_FILE)


@contextmanager
def write_private_file(path: Path) -> Iterator[Path]:
    """Like `write_atomically`, for a file that only this user can read, whatever the directory's permissions."""
    with write_atomically(path) as temporary_path:
        temporary_path.touch(_PRIVATE_FILE)
        yield temporary_path


def load_or_compute(entry: Path, compute_chunks: Callable[[int], Iterable[Arrays]]) -> Arrays:
    """Return the concatenated chunks of `compute_chunks(frames_done)`, memory-mapped from `entry`.

    Each chunk has one `time_s` per frame.
    """
    with lock_entry(entry):
        if not _is_valid(entry):
            work_directory = entry.with_suffix(".work")
            work_directory.mkdir(_PRIVATE_DIRECTORY, exist_ok=True)
            chunk_paths, frame_count = _find_complete_chunks(work_directory)
            for chunk in compute_chunks(frame_count):
                chunk_paths.append(work_directory / f"{len(chunk_paths)}.npz")
                with write_private_file(chunk_paths[-1]) as temporary_path:
                    np.savez(temporary_path, allow_pickle=False, **chunk)
            _concatenate_chunks(chunk_paths, work_directory / "joined")
            (work_directory / "joined").rename(entry)
            shutil.rmtree(work_directory)
        if entry.stat().st_mode & 0o077:  # An earlier release used the default permissions.
            entry.chmod(_PRIVATE_DIRECTORY)
        return {path.stem: np.load(path, mmap_mode="r") for path in entry.glob("*.npy")}


def _is_valid(entry: Path) -> bool:
    if not entry.exists():
        return False
    try:
        if json.loads((entry / "entry.json").read_text(encoding="utf-8")) == _build_manifest(entry):
            return True
    except FileNotFoundError, ValueError:
        pass
    log.warning("The cache entry %s is damaged, and is computed again.", entry)
    shutil.rmtree(entry)
    return False


def _build_manifest(entry: Path) -> dict[str, object]:
    return {"format": FORMAT, "sha256": {path.name: hash_file(path) for path in entry.glob("*.npy")}}


def _find_complete_chunks(work_directory: Path) -> tuple[list[Path], int]:
    paths: list[Path] = []
    frame_count = 0
    while (path := work_directory / f"{len(paths)}.npz").exists():
        try:
            with np.load(path) as chunk:
                frame_count += len(dict(chunk)["time_s"])  # Reading every array checks its CRC.
        except ValueError, EOFError, KeyError, zipfile.BadZipFile:
            break
        paths.append(path)
    return paths, frame_count


def _concatenate_chunks(chunk_paths: list[Path], directory: Path) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(_PRIVATE_DIRECTORY)
    with ExitStack() as stack:
        files: dict[str, BinaryIO] = {}
        row_counts: Counter[str] = Counter()
        for chunk_path in chunk_paths:
            with np.load(chunk_path) as chunk:
                arrays = dict(chunk)
            for name, array in arrays.items():
                if name not in files:
                    temporary_path = stack.enter_context(write_private_file(directory / f"{name}.npy"))
                    files[name] = stack.enter_context(temporary_path.open("wb"))
                    _write_header(files[name], array, 0)
                files[name].write(array.tobytes())
                row_counts[name] += len(array)
        for name, file in files.items():
            file.seek(0)
            _write_header(file, arrays[name], row_counts[name])  # NumPy pads the header, so that its length stays.
    with write_private_file(directory / "entry.json") as temporary_path:
        temporary_path.write_text(json.dumps(_build_manifest(directory)), encoding="utf-8")


def _write_header(file: BinaryIO, example: Array, row_count: int) -> None:
    header = {"descr": example.dtype.str, "fortran_order": False, "shape": (row_count, *example.shape[1:])}
    np.lib.format.write_array_header_1_0(file, header)
