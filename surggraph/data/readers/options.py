"""Options for what files do not declare."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from surggraph.errors import InputError
from surggraph.graph import normalize_name

if TYPE_CHECKING:
    from surggraph.data.readers.reader import Reader


@dataclass(frozen=True)
class ReadOptions:
    """What files do not declare about themselves."""

    fps: float | None = None
    """Frames per second, for files that count frames."""
    frame_size: tuple[int, int] | None = None
    """Width and height, for boxes in pixels."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """Maps a table's column names to the standard ones."""
    header: Sequence[str] = ()
    """The column names of a table that has no header row."""
    classes: Sequence[str] = ()
    """The names of class IDs, in order."""
    ignore: Sequence[str] = ()
    """Labels and columns to leave out. '*' leaves out all labels that the graph lacks."""
    source: str = ""
    """Selects the graph's per-source aliases for users' tables."""
    frame_stride: int = 1
    """The `vid_stride` with which ultralytics wrote its text files."""
    on_conflict: Literal["error", "first"] = "error"
    """What to do if two sources disagree: raise `InputError`, or use the one that is given first."""
    label_columns: Sequence[str] = ()
    """The columns that hold a class name or ID in each row. By default, those with names such as 'phase' or 'step'."""
    first_frame: int | None = None
    """The number of a video's first frame in tables and image names. By default 0, or what the format defines."""
    end_frames: Literal["included", "excluded"] | None = None
    """Whether an interval includes its `end_frame`. By default it does only if the rows start at `end_frame` + 1."""
    offsets_s: Mapping[str, float] = field(default_factory=dict)
    """For each operation, or '*' for all others: the time in its video at which its labels' time is 0."""
    readers: Sequence[Reader] = ()
    """Readers of further formats. They are tried before the built-in ones."""

    def __post_init__(self) -> None:
        if self.fps is not None and not 0 < self.fps < math.inf:
            raise InputError(f"fps must be above 0, not {self.fps}.")
        if self.frame_size is not None and min(self.frame_size) <= 0:
            raise InputError(f"frame_size must be a width and a height in pixels, not {self.frame_size}.")
        if self.frame_stride < 1:
            raise InputError(f"frame_stride must be 1 or more, not {self.frame_stride}.")
        if self.on_conflict not in ("error", "first"):
            raise InputError(f"on_conflict must be 'error' or 'first', not {self.on_conflict!r}.")
        if self.first_frame not in (None, 0, 1):
            raise InputError(f"first_frame must be 0 or 1, not {self.first_frame!r}.")
        if self.end_frames not in (None, "included", "excluded"):
            raise InputError(f"end_frames must be 'included' or 'excluded', not {self.end_frames!r}.")
        if not isinstance(self.offsets_s, Mapping) or not all(map(math.isfinite, self.offsets_s.values())):
            raise InputError(f"offsets_s must map operation names, or '*', to seconds; got {self.offsets_s!r}.")

    def _get_given_values(self) -> dict[str, Any]:
        defaults = ReadOptions()
        values = {option.name: getattr(self, option.name) for option in fields(self)}
        return {name: value for name, value in values.items() if value not in (getattr(defaults, name), [])}

    def to_dict(self) -> dict[str, Any]:
        """Return the given options that describe a format, for JSON. `readers` and `offsets_s` are not among them."""
        return {name: value for name, value in self._get_given_values().items() if name not in ("readers", "offsets_s")}

    def with_defaults(self, defaults: Mapping[str, Any]) -> ReadOptions:
        """Return these options with `defaults` for the fields that are not given. The `columns` of both apply."""
        columns = {**defaults.get("columns", {}), **self.columns}
        return replace(self, **{**defaults, **self._get_given_values(), "columns": columns})

    @cached_property
    def _ignored_keys(self) -> set[str]:
        return {normalize_name(name) for name in ([self.ignore] if isinstance(self.ignore, str) else self.ignore)}

    def is_ignored(self, spelling: str) -> bool:
        return normalize_name(spelling) in self._ignored_keys
