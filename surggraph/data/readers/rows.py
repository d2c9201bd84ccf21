"""What a reader yields: rows of a states, intervals or boxes table, and what they cover."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace

from surggraph.data.readers.options import ReadOptions
from surggraph.data.readers.table import Table
from surggraph.data.sources import Provenance


@dataclass(frozen=True)
class Rows:
    table: Table
    """With the standard column names."""
    options: ReadOptions
    """The frame rate, origin and frame size of the rows."""
    operation: str = ""
    """The name for a table without a `video` column. By default, that of the file."""
    _: KW_ONLY
    frames: range | None = None
    """The annotated frames, counted from 0, including those without a row."""
    duration_s: float | None = None
    """The length of the operation, for intervals."""
    rate_hz: float | None = None
    """The sampling rate, if it is not to be inferred from the times."""
    frame_step: int | None = None
    """The same, in frames."""
    is_sparse: bool = False
    """Whether a frame without a row was not annotated, as opposed to having no boxes."""
    declared_labels: Sequence[str] = ()
    """Labels that were annotated, although they may have no row."""
    label_kinds: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    """What is in the file and not used."""
    assumptions: Sequence[str] = ()
    counts_frames: bool = False
    """Whether the times come from frame numbers. `build_sources` sets it."""

    @property
    def annotated_range_s(self) -> tuple[float, float]:
        if self.frames and self.options.fps:
            return self.frames.start / self.options.fps, (self.frames[-1] + self.frames.step) / self.options.fps
        return -math.inf, math.inf if self.duration_s is None else self.duration_s

    def add_note(self, note: str) -> Rows:
        return replace(self, notes=(*self.notes, note))

    def add_assumption(self, assumption: str) -> Rows:
        return replace(self, assumptions=(*self.assumptions, assumption))

    def build_provenance(self) -> Provenance:
        return Provenance(
            paths=(self.table.path,),
            notes=tuple(f"{self.table.path}: {note}" for note in self.notes),
            assumptions=tuple(self.assumptions),
            frames_fps=self.options.fps if self.counts_frames else None,
        )
