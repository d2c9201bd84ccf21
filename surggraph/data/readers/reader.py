"""The declaration of a file format."""

import mmap
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from surggraph.data.operation_names import get_operation_name
from surggraph.data.readers.options import ReadOptions
from surggraph.data.readers.rows import Rows
from surggraph.data.readers.tables import build_sources, convert_data_frame, read_table
from surggraph.data.sources import PUBLIC_DATA_SETS, SourceData
from surggraph.errors import InputError

type Content = pd.DataFrame | Rows | SourceData

_START_BYTES = 16_384
_WORKBOOK_TEXTS = ("xl/sharedStrings.xml", "xl/worksheets/sheet1.xml")


@dataclass(frozen=True, eq=False)
class Reader:
    """A file format: how its files are recognised, and how they become rows of the standard tables.

    A format is recognised file by file, so a directory and a list of its files give the same result.
    """

    name: str
    """Shown in the summary. In lower case, it selects the graph's per-source aliases."""
    pattern: str
    """A regular expression for a file's name, or for 'directory/name', in any case."""
    read: Callable[[Path, ReadOptions], pd.DataFrame | Iterable[Content]] = read_table
    """Returns a DataFrame of states, intervals or boxes, or yields several. By default, the file is such a table."""
    _: KW_ONLY
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """The fields of `ReadOptions` that the format defines, such as `fps` and `columns`. Given options override them."""
    check_content: Callable[[Path], bool] = lambda path: True
    """Tells the format from other files that match `pattern`."""
    auxiliary_pattern: str = "(?!)"
    """Like `pattern`, for the format's files that hold no labels, such as class lists."""
    select: Callable[[Sequence[Path]], Sequence[Path]] = list
    """Returns the files to read, if some repeat what others say."""
    read_together: Callable[[Sequence[Path], ReadOptions], Iterable[Content]] | None = None
    """Replaces `read` for a format with several files per operation."""
    source: str = ""
    """Selects the graph's per-source aliases in place of `name`."""

    def __post_init__(self) -> None:
        try:
            _compile_pattern(self.pattern)
            ReadOptions().with_defaults(self.defaults)
        except (re.error, TypeError) as error:
            raise InputError(f"the reader {self.name!r} has an invalid pattern or defaults: {error}.") from None

    @property
    def is_public_data_set(self) -> bool:
        return self.name.lower() in PUBLIC_DATA_SETS

    def matches(self, path: Path) -> bool:
        return match_path(self.pattern, path) and self.check_content(path)

    def is_auxiliary(self, path: Path) -> bool:
        return match_path(self.auxiliary_pattern, path)

    def read_files(self, paths: Sequence[Path], options: ReadOptions) -> Iterator[SourceData]:
        options = options.with_defaults(self.defaults)
        if self.read_together:
            yield from self.convert(self.read_together(paths, options), paths[0], options)
        else:
            for path in paths:
                yield from self.convert(self.read(path, options), path, options)

    def convert(
        self, contents: pd.DataFrame | Iterable[Content], path: Path, options: ReadOptions, default_name: str = ""
    ) -> Iterator[SourceData]:
        """Convert what was read from `path` to sources, and record the format on them."""
        for content in [contents] if isinstance(contents, pd.DataFrame) else contents:
            if isinstance(content, pd.DataFrame):
                content = convert_data_frame(content, str(path), options)
            name = default_name or get_operation_name(path)
            for source in build_sources(content, name) if isinstance(content, Rows) else [content]:
                provenance = replace(
                    source.provenance,
                    formats=(self.source or self.name.lower(),),
                    format_titles=(self.name,),
                    # A data set's rate is known, so its frame numbers are not checked against the video.
                    frames_fps=None if self.is_public_data_set else source.provenance.frames_fps,
                )
                yield replace(source, provenance=provenance)


@cache
def _compile_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


def match_path(pattern: str, path: Path) -> bool:
    regex = _compile_pattern(pattern)
    name = path.name
    if regex.fullmatch(name):
        return True
    if "/" not in pattern:
        return False
    parts = path.parts  # Creating the parent's Path would take longer than reading the file.
    directory_name = parts[-2] if len(parts) > 2 else path.absolute().parent.name
    return regex.fullmatch(f"{directory_name}/{name}") is not None


def group_by_reader(paths: Iterable[Path], readers: Sequence[Reader]) -> dict[Reader | None, list[Path]]:
    """Assign each path to the first of `readers` that matches it, or to None."""
    # For a million files, a cheap test of the name must rule out most readers.
    name_tests = [(reader, _compile_pattern(reader.pattern).fullmatch, "/" in reader.pattern) for reader in readers]
    groups: dict[Reader | None, list[Path]] = defaultdict(list)
    for path in paths:
        name = path.name
        for reader, match_name, has_directory in name_tests:
            if (has_directory or match_name(name)) and reader.matches(path):
                groups[reader].append(path)
                break
        else:
            groups[None].append(path)
    return groups


def select_preferred(*patterns: str) -> Callable[[Sequence[Path]], list[Path]]:
    """Return a `Reader.select` that keeps, in each directory, the files of the first pattern that any file matches."""

    def select(paths: Sequence[Path]) -> list[Path]:
        directories: dict[Path, list[Path]] = defaultdict(list)
        for path in paths:
            directories[path.absolute().parent].append(path)
        selected = []
        for group in directories.values():
            matches = ([path for path in group if match_path(pattern, path)] for pattern in patterns)
            selected += next(filter(None, matches), group)
        return selected

    return select


def read_file_start(path: Path) -> bytes:
    """Return the first bytes of a text file, or of the text in a workbook."""
    if path.name.lower().endswith(".xlsx"):
        with suppress(zipfile.BadZipFile, zlib.error), zipfile.ZipFile(path) as archive:
            names = [name for name in _WORKBOOK_TEXTS if name in archive.namelist()]
            return b"".join(archive.open(name).read(_START_BYTES) for name in names)
    with path.open("rb") as file:
        return file.read(_START_BYTES).removeprefix(b"\xef\xbb\xbf").lstrip()


def has_json_key(path: Path, *keys: str) -> bool:
    """Return whether the file has any of `keys` at any depth, without parsing it."""
    if not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return any(content.find(f'"{key}"'.encode()) >= 0 for key in keys)


@contextmanager
def expect_structure(location: object, description: str) -> Iterator[None]:
    """Turn the errors of walking through a document with a missing or mistyped field into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise InputError(f"{location}: not {description} ({type(error).__name__}: {str(error)[:200]}).") from None
