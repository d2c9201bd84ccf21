"""Reads the inputs of live steps as JSON lines, with a timeout."""

import queue
import threading
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from surggraph.errors import InputError
from surggraph.inference.step_inputs import Box

MAX_LINE_BYTES = 1_000_000
_MAX_QUEUED_LINES = 64


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class _BoxEntry(_Entry):
    label: str
    cx: float
    cy: float
    w: float
    h: float
    score: float = 1.0
    track: Annotated[int, Field(ge=0, le=2**40)] = 0


class _StepEntry(_Entry):
    time_s: float
    scores: dict[str, float | None] | None = None
    boxes: list[_BoxEntry] | None = None
    features: list[float] | None = None


def parse_line(line: bytes) -> tuple[float, dict[str, Any]]:
    """Return the time, and the other arguments of `Stream.step`."""
    if len(line) > MAX_LINE_BYTES:
        raise InputError(f"it exceeds the limit of {MAX_LINE_BYTES:,} bytes.")
    try:
        entry = _StepEntry.model_validate_json(line.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        problem = error.errors()[0]
        key_path = ".".join(map(str, problem["loc"]))[:100]
        raise InputError(
            f"{f'{key_path!r}: ' if key_path else ''}{problem['msg']}. "
            'Expected a line such as {"time_s": 12, "scores": {"NAME": 0.9}}.'
        ) from None
    scores = entry.scores and {label: score for label, score in entry.scores.items() if score is not None}
    boxes = None if entry.boxes is None else [Box(**vars(box)) for box in entry.boxes]
    return entry.time_s, {"scores": scores, "boxes": boxes, "features": entry.features}


def iterate_lines(file_descriptor: int, name: str, timeout_s: float) -> Iterator[bytes]:
    """Yield lines until the file ends. A line over the limit is truncated to one byte more than the limit."""
    lines: queue.Queue[bytes | OSError] = queue.Queue(_MAX_QUEUED_LINES)

    def read_lines() -> None:
        try:
            # A file object of its own, because Python cannot exit while a thread blocks in that of sys.stdin.
            with open(file_descriptor, "rb", closefd=False) as file:
                while line := file.readline(MAX_LINE_BYTES + 1):
                    lines.put(line)
                    while len(line) > MAX_LINE_BYTES and not line.endswith(b"\n"):
                        line = file.readline(MAX_LINE_BYTES + 1)
            lines.put(b"")
        except OSError as error:
            lines.put(error)

    threading.Thread(target=read_lines, daemon=True).start()
    try:
        while line := lines.get(timeout=min(timeout_s, threading.TIMEOUT_MAX)):
            if isinstance(line, OSError):
                raise line
            yield line
    except queue.Empty:
        raise InputError(f"{name}: no line for {timeout_s:g} s. To wait longer, give --timeout SECONDS.") from None
