"""Users' own frame features, as NumPy files."""

import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from surggraph.data.arrays import Array
from surggraph.data.operation_names import get_operation_name
from surggraph.data.readers.options import ReadOptions
from surggraph.data.readers.reader import Reader
from surggraph.data.readers.table_files import check_archive_size
from surggraph.data.sources import Coverage, FeatureSource, Provenance
from surggraph.errors import InputError

MAX_NPZ_BYTES = 2_000_000_000
MAX_FEATURE_SIZE = 8192
_CHUNK_SIZE = 4096  # rows


def _read_file(path: Path, options: ReadOptions) -> Iterator[FeatureSource]:
    """`.npy` holds [frames, size] and is memory-mapped. `.npz` holds `features` and may hold `time_s`."""
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            rows, times_s = loaded, None
        else:
            check_archive_size(path, MAX_NPZ_BYTES)
            rows, times_s = loaded["features"], loaded.get("time_s")
    except InputError:
        raise
    except ValueError, KeyError, EOFError, zipfile.BadZipFile:
        raise InputError(
            f"{path}: expected numbers saved with numpy.save, or with numpy.savez as 'features' and 'time_s'. "
            "Pickled objects are not loaded."
        ) from None
    yield build_feature_source(get_operation_name(path), str(path), rows, times_s, options.fps)


def build_feature_source(
    operation: str, path: str, rows: Array, times_s: Array | None, fps: float | None
) -> FeatureSource:
    if rows.ndim != 2 or rows.dtype.kind not in "fiub" or not rows.size or rows.shape[1] > MAX_FEATURE_SIZE:
        raise InputError(
            f"{path}: features must be numbers shaped [frames, size], with a size of at most {MAX_FEATURE_SIZE:,}, "
            f"not {rows.dtype} {rows.shape}."
        )
    for start in range(0, len(rows), _CHUNK_SIZE):
        if (is_invalid := ~np.isfinite(rows[start : start + _CHUNK_SIZE]).all(1)).any():
            raise InputError(f"{path}: row {start + is_invalid.argmax()} holds NaN or infinity. Leave such frames out.")
    if times_s is None:
        if fps is None:
            raise InputError(f"{path}: it has no times. Give the rows per second with --fps, or save 'time_s' too.")
        times_s, rate_hz = np.arange(len(rows)) / fps, fps
    else:
        is_numeric = times_s.shape == rows.shape[:1] and times_s.dtype.kind in "fiu" and np.isfinite(times_s).all()
        if not is_numeric or times_s[0] < 0 or (np.diff(times_s.astype(float)) <= 0).any():
            raise InputError(f"{path}: 'time_s' must give one time for each of the {len(rows)} rows, rising from 0 up.")
        times_s, rate_hz = times_s.astype(float), None
    return FeatureSource(
        coverage=Coverage.from_samples(operation, (), times_s, rate_hz),
        provenance=Provenance(paths=(path,)),
        times_s=times_s,
        rows=rows,
        row_index=np.arange(len(rows)),
    )


FEATURES = Reader("NumPy features", r".+\.np[yz]", _read_file, source="table")
