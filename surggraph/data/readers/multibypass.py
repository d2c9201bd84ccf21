"""MultiBypass140's phases and steps, as downloaded."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from surggraph.data.readers.options import ReadOptions
from surggraph.data.readers.reader import Reader, expect_structure, has_json_key
from surggraph.data.readers.rows import Rows
from surggraph.data.readers.table import Table
from surggraph.files import read_json

_OVERLAYS = ("out_of_body", "severe_index")  # listed as phases, but they occur during the real ones, and after them


def _read_file(path: Path, _: ReadOptions) -> Iterator[Rows]:
    document = read_json(path)
    with expect_structure(
        path, "a MultiBypass140 file whose 'phases' and 'steps' have 'label_name', 'start' and 'end'"
    ):
        entries = [(kind, entry) for kind in ("phase", "step") for entry in document[f"{kind}s"]]
        rows = [(entry["label_name"], float(entry["start"]), float(entry["end"])) for _, entry in entries]
        kinds = {entry["label_name"]: kind for kind, entry in entries} | dict.fromkeys(_OVERLAYS, "event")
    cells = pd.DataFrame(rows, range(1, len(rows) + 1), ["label", "start_ms", "end_ms"])
    last_ms = max((end_ms for label, _, end_ms in rows if label not in _OVERLAYS), default=0)
    assumptions = ["The operation ends with its last phase or step, even if the video goes on out of the body."]
    table = Table.from_records(path, "entry", cells)
    yield Rows(table, ReadOptions(), duration_s=last_ms / 1000, label_kinds=kinds, assumptions=assumptions)


MULTIBYPASS140 = Reader(
    "MultiBypass140",
    r".+\.json",
    _read_file,
    check_content=lambda path: has_json_key(path, "label_name") and has_json_key(path, "phases", "steps"),
    auxiliary_pattern=r"tables/(phase|step)\.csv",
)
