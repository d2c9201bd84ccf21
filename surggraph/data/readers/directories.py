"""Lists the files in users' directories."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from surggraph.data.operation_names import get_natural_sort_key
from surggraph.errors import InputError

MAX_DEPTH = 16
MAX_FILES = 5_000_000
_HIDDEN_PREFIXES = (".", "~$", "__MACOSX")  # '~$' starts the lock files of Office.


def list_directory(path: Path, pattern: str = ".*") -> list[Path]:
    """Return the visible entries whose names match `pattern`, in any case. A file lists only itself."""
    regex = re.compile(pattern, re.IGNORECASE)
    if not path.is_dir():
        return [path] if path.exists() and regex.fullmatch(path.name) and _is_visible(path.name) else []
    names = os.listdir(path)  # noqa: PTH208 (pathlib is slow for a million files)
    matches = [name for name in names if regex.fullmatch(name) and _is_visible(name)]
    return [path / name for name in sorted(matches, key=get_natural_sort_key)]


def _is_visible(name: str) -> bool:
    return not name.startswith(_HIDDEN_PREFIXES)


def walk_directory(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yield each directory below `root` with the names of its visible files. Run directories are skipped."""
    visited, file_count = set(), 0

    def raise_error(error: OSError) -> None:
        raise error

    for directory_name, subdirectories, file_names in os.walk(root, onerror=raise_error, followlinks=True):
        directory = Path(directory_name)
        if directory.resolve() in visited or {"run.json", "weights.safetensors"} <= set(file_names):
            subdirectories.clear()
            continue
        visited.add(directory.resolve())
        file_count += len(file_names)
        if len(directory.relative_to(root).parts) > MAX_DEPTH or file_count > MAX_FILES:
            raise InputError(
                f"{root}: it is over the limit of {MAX_DEPTH} directory levels or {MAX_FILES:,} files. "
                "Give the directory that holds the data."
            )
        subdirectories[:] = sorted(filter(_is_visible, subdirectories), key=get_natural_sort_key)
        yield directory, list(filter(_is_visible, file_names))


def find_in_parents(directory: Path, name: str, level_count: int = 2) -> Path | None:
    """Return the file `name` in `directory` or in one of its first `level_count` parents."""
    directories = [directory.absolute(), *directory.absolute().parents][: level_count + 1]
    return next((candidate / name for candidate in directories if (candidate / name).is_file()), None)
