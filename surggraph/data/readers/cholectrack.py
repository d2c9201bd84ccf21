"""CholecTrack20's instrument tracks and phases, as downloaded."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from surggraph.data.readers.options import ReadOptions
from surggraph.data.readers.reader import Reader, expect_structure, has_json_key
from surggraph.data.readers.rows import Rows
from surggraph.data.readers.table import Table
from surggraph.files import read_json
from surggraph.graph import load_graph


def _read_file(path: Path, _: ReadOptions) -> Iterator[Rows]:
    """Frame IDs are 1, 26, 51 and so on at 25 fps. `tool_bbox` is the top left corner and the size."""
    document, graph = read_json(path), load_graph("cholecystectomy")
    phase_names = dict(enumerate(graph.of_kind("phase")))
    with expect_structure(path, "a CholecTrack20 label file"):
        names = {tool["id"]: tool["name"].strip() for tool in document["categories"]["tools"]}
        frames = [int(frame) for frame in document["annotations"]]
        records = [
            (frame, record["instrument"], record["intraoperative_track"], record.get("phase", -1), *record["tool_bbox"])
            for frame, records in zip(frames, document["annotations"].values(), strict=True)
            for record in records
        ]
        cells = pd.DataFrame(records, columns=["frame", "id", "track", "phase", "left", "top", "w", "h"], dtype=float)
        frame_size = int(document["video"]["width"]), int(document["video"]["height"])
    cells = cells.set_index(cells.frame.astype(int).to_numpy())
    boxes = cells.assign(label=cells.id.map(names), cx=cells.left + cells.w / 2, cy=cells.top + cells.h / 2)
    is_used = (boxes.w > 0) & (boxes.h > 0) & boxes.label.notna() & ~boxes.duplicated(["frame", "id", "track"])
    boxes = boxes.loc[is_used.to_numpy(), ["frame", "label", "track", "cx", "cy", "w", "h"]]
    notes = ["only instruments, their intraoperative tracks and phases are used."]
    notes += [f"{(~is_used).sum():,} records have no box or repeat a track, and are not used."] * (not is_used.all())
    rows = Rows(
        Table.from_records(path, "frame", pd.concat([boxes, pd.DataFrame({"frame": frames}, frames)])),
        ReadOptions(fps=25, frame_size=frame_size, first_frame=1),
        path.stem.upper(),
        rate_hz=1,
        is_sparse=True,
        declared_labels=list(names.values()),
        notes=notes,
    )
    yield rows
    phases = cells[cells.phase.isin(phase_names)].drop_duplicates("frame")
    if len(phases):
        states = phases[["frame"]].assign(**{name: np.equal(phases.phase, id_) for id_, name in phase_names.items()})
        kinds = dict.fromkeys(phase_names.values(), "phase")
        yield replace(rows, table=Table.from_records(path, "frame", states), label_kinds=kinds)


CHOLECTRACK20 = Reader(
    "CholecTrack20", r"vid\d+\.json", _read_file, check_content=lambda path: has_json_key(path, "tool_bbox")
)
