"""Reads files into sources, which still have the files' own label spellings."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import pandas as pd

from surggraph.data.operation_names import get_natural_sort_key
from surggraph.data.readers import (
    boris,
    cholec80,
    cholect,
    cholectrack,
    coco,
    cvat,
    features,
    label_studio,
    layouts,
    mot,
    multibypass,
    pitvis,
    yolo,
)
from surggraph.data.readers.directories import walk_directory
from surggraph.data.readers.options import ReadOptions
from surggraph.data.readers.parts import join_parts
from surggraph.data.readers.reader import Reader, group_by_reader
from surggraph.data.readers.table import UnrecognizedFileError
from surggraph.data.sources import SourceData
from surggraph.errors import InputError, format_names
from surggraph.files import PathLike
from surggraph.outputs import MANIFEST_NAME

__all__ = ["ReadOptions", "Reader", "has_label_files", "is_data_file", "is_readable", "read_sources"]

# A file goes to the first reader that matches it.
_SPECIFIC_READERS = (
    cholectrack.CHOLECTRACK20,
    cholect.CHOLECT50,
    cholect.CHOLECT45,
    cholec80.CHOLEC80,
    cholec80.CHOLEC80_CVS,
    pitvis.PITVIS,
    *layouts.LAYOUTS,
    mot.MOT,
    yolo.YOLO,
    cvat.CVAT,
    label_studio.LABEL_STUDIO,
    boris.BORIS,
    multibypass.MULTIBYPASS140,
    coco.ENDOSCAPES,
    coco.PSI_AVA,
)
_TABLE = Reader("table", r".+\.(csv|tsv|txt|xlsx)")
_GENERAL_READERS = (_TABLE, coco.COCO, features.FEATURES)
_DATA_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".json", ".npy", ".npz")
_UNSUPPORTED_SUFFIXES = (".xls", ".xlsm", ".xlsb", ".ods", ".numbers", ".parquet", ".jsonl", ".csv.gz")
_METADATA = re.compile(r"readme.*|licen[cs]e.*|classes\.txt|parts\.csv|video\d+-timestamp\.txt", re.IGNORECASE)
_LABEL_DIRECTORY = re.compile(r"labels|triplet|\w+_annotations|train|val|test")


def is_data_file(name: str) -> bool:
    return name.lower().endswith(_DATA_SUFFIXES) and not _METADATA.fullmatch(name)


def is_readable(path: Path, options: ReadOptions | None) -> bool:
    """Return whether `path` is a data file, or has another suffix and a reader that recognises it."""
    readers = (*options.readers, cvat.CVAT) if options else (cvat.CVAT,)
    return is_data_file(path.name) or any(reader.matches(path) for reader in readers)


def _list_files(path: Path, options: ReadOptions) -> tuple[list[Path], list[Path]]:
    """Return the readable files at or below `path`, and the others."""
    if not path.exists():
        raise InputError(f"{path}: no such file or directory.")
    readable_paths: list[Path] = []
    other_paths: list[Path] = []
    for directory, names in walk_directory(path) if path.is_dir() else [(path.parent, [path.name])]:
        is_output = path.is_dir() and directory != path and (directory / MANIFEST_NAME).exists()
        for name in sorted(names, key=get_natural_sort_key):
            file_path = directory / name
            if not is_output and is_readable(file_path, options):
                readable_paths.append(file_path)
                continue
            other_paths.append(file_path)
            if not is_output:
                _check_format_is_supported(file_path)
    return readable_paths, other_paths


def _find_reader(path: Path, readers: Sequence[Reader]) -> Reader | None:
    (reader,) = group_by_reader([path], readers)
    return reader


def has_label_files(path: Path, options: ReadOptions | None) -> bool:
    """Return whether `path` holds a file that a reader recognises, as opposed to only notes and metadata."""
    options = options or ReadOptions()
    for file_path in _list_files(path, options)[0]:
        try:
            if not _find_reader(file_path, (*options.readers, *_SPECIFIC_READERS)):
                _read_general_file(file_path, options)
        except UnrecognizedFileError:
            continue
        except InputError:
            pass  # It is malformed, which the caller reports when it reads it.
        return True
    return False


def _read_general_file(path: Path, options: ReadOptions) -> list[SourceData]:
    return list((_find_reader(path, _GENERAL_READERS) or _TABLE).read_files([path], options))


def read_sources(inputs: Sequence[PathLike | pd.DataFrame], options: ReadOptions) -> list[SourceData]:
    """Read DataFrames, files and directories. The sources keep the order of `inputs`."""
    ranks: dict[str, int] = {}  # the path of each file or DataFrame -> its index in `inputs`
    files: dict[str, Path] = {}
    sources: list[SourceData] = []
    skipped_paths: list[Path] = []
    for rank, item in enumerate(inputs):
        if isinstance(item, pd.DataFrame):
            name = f"DataFrame {rank + 1}" if len(inputs) > 1 else "DataFrame"
            sources += _TABLE.convert(item, Path(name), options, "operation")
            ranks[name] = rank
            continue
        paths, other_paths = _list_files(Path(item).expanduser(), options)
        if not paths and (Path(item).is_dir() or len(inputs) == 1):
            _raise_for_no_data(item)
        skipped_paths += other_paths
        for path in paths:
            files.setdefault(os.path.abspath(path), path)  # noqa: PTH100 (pathlib is slow for a million files)
            ranks.setdefault(str(path), rank)
    notes: list[str] = []
    sources += _read_files(list(files.values()), skipped_paths, options, notes)
    if not sources:
        _raise_for_no_data(inputs[0])
    sources = join_parts(sources)
    sources.sort(key=lambda source: ranks.get(source.path, len(inputs)))
    _check_file_names(sources)
    first_path = min(source.path for source in sources)
    return [replace(s, provenance=s.provenance.add_notes(*notes)) if s.path == first_path else s for s in sources]


def _check_format_is_supported(path: Path) -> None:
    """Reject a table that cannot be read, unless a readable export of it is in the same directory."""
    is_table = path.name.lower().endswith(_UNSUPPORTED_SUFFIXES)
    if is_table and not any(path.with_suffix(suffix).exists() for suffix in _DATA_SUFFIXES):
        raise InputError(f"{path}: this table format is not supported. Save it as .xlsx or .csv, or move it away.")


def _raise_for_no_data(path: object) -> NoReturn:
    raise InputError(
        f"{path}: found no labels or inputs. Expected {', '.join(_DATA_SUFFIXES)} or CVAT's .xml. "
        "Unpack an archive first."
    )


def _read_files(
    paths: list[Path], skipped_paths: list[Path], options: ReadOptions, notes: list[str]
) -> Iterator[SourceData]:
    """Read `paths`, and append to `notes` which of them and of `skipped_paths` were not read."""
    groups = group_by_reader(paths, (*options.readers, *_SPECIFIC_READERS))
    specific_groups = {reader: group for reader, group in groups.items() if reader}
    data_set_roots = set()
    for reader, group in specific_groups.items():
        selected_paths = reader.select(group) or group
        if len(selected_paths) < len(group):
            repeats = sorted(set(group).difference(selected_paths))
            notes.append(f"Not read, because other {reader.name} files cover them: {format_names(repeats, 3)}.")
        if reader.is_public_data_set:
            data_set_roots |= {_get_data_set_root(path) for path in group}
        yield from reader.read_files(selected_paths, options)
    for path in groups.get(None, ()):
        if any(reader.is_auxiliary(path) for reader in specific_groups):
            skipped_paths.append(path)
            continue
        try:
            yield from _read_general_file(path, options)
        except UnrecognizedFileError:
            if data_set_roots.isdisjoint(path.absolute().parents):
                raise
            skipped_paths.append(path)
    by_suffix = defaultdict(list)
    for path in skipped_paths:
        by_suffix[path.suffix.lower()].append(path)
    notes += [f"Skipped, or used only as metadata: {format_names(group, 3)}." for group in by_suffix.values()]


def _get_data_set_root(label_path: Path) -> Path:
    directory = label_path.absolute().parent
    return directory.parent if _LABEL_DIRECTORY.fullmatch(directory.name) else directory


def _check_file_names(sources: Sequence[SourceData]) -> None:
    """Reject 'left.tools.csv' beside 'left.checks.csv' if they would be two operations without a common label."""
    by_prefix = defaultdict(list)
    for source in sources:
        prefix, _, suffix = source.coverage.operation.rpartition(".")
        if prefix and suffix.isalpha() and source.coverage.operation == Path(source.path).stem:
            by_prefix[prefix].append(source)
    for prefix, group in by_prefix.items():
        label_counts = Counter(label for source in group for label in source.labels)
        if len({source.coverage.operation for source in group}) > 1 and set(label_counts.values()) == {1}:
            raise InputError(
                f"{format_names(source.path for source in group)}: these may be parts of the operation {prefix!r}, "
                "or separate operations. Add a 'video' column, or rename the files."
            )
