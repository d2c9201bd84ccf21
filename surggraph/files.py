"""Text and JSON input, and atomic output."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from surggraph.errors import InputError

PathLike = str | os.PathLike[str]

MAX_JSON_BYTES = 500_000_000


def check_file_size(path: Path, max_bytes: int) -> None:
    if path.stat().st_size > max_bytes:
        raise InputError(f"{path}: the file exceeds the limit of {max_bytes // 10**6:,} MB. Split it.")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from None


def read_json(path: Path) -> Any:
    check_file_size(path, MAX_JSON_BYTES)
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: not valid JSON ({error.msg}). Is the file complete?") from None
    except RecursionError:
        raise InputError(f"{path}: the JSON is nested too deeply to be a label file.") from None


@contextmanager
def write_atomically(target: PathLike) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, which is renamed to `target` if the block succeeds."""
    target = Path(target).absolute()
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.with_name(f".{uuid.uuid4().hex[:8]}.partial{target.suffix}")
    try:
        yield temporary_path
        for path in temporary_path.iterdir() if temporary_path.is_dir() else [temporary_path]:
            with path.open("r+b") as file:
                os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        if temporary_path.is_dir():
            shutil.rmtree(temporary_path)
        temporary_path.unlink(missing_ok=True)


def write_text(target: PathLike, text: str) -> None:
    with write_atomically(target) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
