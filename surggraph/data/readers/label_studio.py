"""Label Studio's JSON and JSON-MIN exports of video tasks: timeline labels and video rectangles."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from surggraph.data.operation_names import VIDEO_SUFFIXES, remove_video_suffix
from surggraph.data.readers.keyframes import interpolate_keyframes
from surggraph.data.readers.options import ReadOptions
from surggraph.data.readers.reader import Reader, expect_structure, has_json_key, read_file_start
from surggraph.data.readers.rows import Rows
from surggraph.data.readers.table import Table
from surggraph.errors import InputError, format_names
from surggraph.files import read_json

_FPS_KEYS = ("fps", "framerate", "frameRate", "frame_rate")

type Json = dict[str, Any]


def _read_file(path: Path, options: ReadOptions) -> Iterator[Rows]:
    document = read_json(path)
    with expect_structure(path, "a Label Studio export"):
        tasks = [_expand_minimal_task(task) for task in (document if isinstance(document, list) else [document])]
        # Beside reviewed tasks, a model's predictions are not labels.
        key = "annotations" if any(task.get("annotations") for task in tasks) else "predictions"
    all_rows, empty_names, unused_types = [], [], Counter[str]()
    for number, task in enumerate(tasks, 1):
        location = f"{path}: task {task.get('id', number)}"
        with expect_structure(location, "a Label Studio video task"):
            name = _get_video_name(location, task["data"])
            regions = _select_regions(location, task.get(key) or [], options)
            task_rows = list(_read_task(path, location, task["data"], regions, options))
            unused_types.update(region.get("type", "other") for region in regions if not _is_used(region))
        all_rows += [replace(rows, operation=name) for rows in task_rows]
        empty_names += [] if task_rows else [name]
    if not all_rows:
        raise InputError(f"{path}: no task has timeline labels or video rectangles. Export annotated tasks as JSON.")
    notes = [f"{count:,} results of the type {name!r} are not used." for name, count in unused_types.items()]
    notes += [f"tasks without annotations are not used: {format_names(empty_names)}."] if empty_names else []
    for rows in all_rows:
        rows = replace(rows, notes=notes)
        yield rows if key == "annotations" else rows.add_assumption("No task is annotated, so predictions are read.")


def _expand_minimal_task(task: Json) -> Json:
    """JSON-MIN has the task's data, and each control's list of region values, as the fields of one object."""
    if "data" in task:
        return task
    values = [value for values in task.values() if isinstance(values, list) for value in values]
    results = [{"value": value} for value in values if isinstance(value, dict)]
    return {"id": task.get("id"), "data": task, "annotations": [{"result": results}]}


def _get_video_name(location: str, data: Json) -> str:
    for value in (data.get("video"), *data.values()):
        # A local file is '/data/local-files/?d=<path>', and a signed URL has a query after the name.
        for url in unquote(value).split("?") if isinstance(value, str) else ():
            if url.lower().endswith(VIDEO_SUFFIXES):
                name = remove_video_suffix(url.removeprefix("d="))
                return re.sub("^[0-9a-f]{8}-", "", name) if "upload/" in url else name
    raise InputError(f"{location}: its 'data' names no video file, so its operation is unknown.")


def _select_regions(location: str, annotations: list[Json], options: ReadOptions) -> list[Json]:
    """Return the results of the task's ground truth, or of its only annotation."""
    annotations = [entry for entry in annotations if entry.get("result") and not entry.get("was_cancelled")]
    annotations = [entry for entry in annotations if entry.get("ground_truth")] or annotations
    values = [[result.get("value") for result in entry["result"]] for entry in annotations]
    if options.on_conflict == "error" and any(other != values[0] for other in values):
        raise InputError(
            f"{location}: it has {len(annotations)} annotations that differ. Mark one as the ground truth, or use "
            "--on-conflict first."
        )
    regions: dict[object, Json] = {}  # A region may have its geometry and its labels in two results with one ID.
    for index, result in enumerate(annotations[0]["result"] if annotations else []):
        region = {"type": result.get("type", "other"), "score": result.get("score")} | (result.get("value") or {})
        key = result.get("id", index)
        is_label_of_other = key in regions and not (_is_used(region) and _is_used(regions[key]))
        regions[key if is_label_of_other or key not in regions else (key, index)] = (
            region | regions[key] if is_label_of_other else region
        )
    return list(regions.values())


def _is_used(region: Json) -> bool:
    return "sequence" in region or "ranges" in region or ("start" in region and "labels" in region)


def _read_task(path: Path, location: str, data: Json, regions: list[Json], options: ReadOptions) -> Iterator[Rows]:
    tracks = [region for region in regions if region.get("sequence")]
    ranges = [
        (label, span["start"], span["end"])
        for region in regions
        for span in region.get("ranges", ())
        for label in region.get("timelinelabels") or region["labels"]
    ]
    # The template that pairs a video with its audio track labels segments in seconds.
    segments = [(label, r["start"], r["end"]) for r in regions if "start" in r for label in r.get("labels", ())]

    def create_table(record_name: str, cells: pd.DataFrame) -> Table:
        return Table(str(path), cells, locate_row=lambda index: f"{location}, {record_name} {index + 1}")

    duration_s = data.get("duration") if isinstance(data.get("duration"), int | float) else None
    if segments:
        table = create_table("segment", pd.DataFrame(segments, columns=["label", "start_s", "end_s"]))
        yield Rows(table, ReadOptions(), duration_s=duration_s)
    if not tracks and not ranges:
        return
    fps = _find_fps(location, data, tracks, options)
    frame_options = ReadOptions(fps=fps, first_frame=1, end_frames="included")
    frame_count = max(
        round((duration_s or 0) * fps),
        *(int(track.get("framesCount") or 0) for track in tracks),
        *(int(keyframe["frame"]) for track in tracks for keyframe in track["sequence"]),
        *(int(end) for _, _, end in ranges),
    )
    if ranges:
        table = create_table("range", pd.DataFrame(ranges, columns=["label", "start_frame", "end_frame"]))
        yield Rows(table, frame_options, frames=range(frame_count) if tracks or duration_s else None)
    if tracks:
        table = create_table("rectangle", _interpolate_tracks(location, tracks, frame_count, options))
        yield Rows(table, frame_options, frames=range(frame_count))


def _find_fps(location: str, data: Json, tracks: list[Json], options: ReadOptions) -> float:
    """Frames count at the `framerate` of the labelling configuration, which need not be that of the video."""
    given_fps = next((float(data[key]) for key in _FPS_KEYS if data.get(key)), options.fps)
    keyframes = [(key["frame"], key["time"]) for track in tracks for key in track["sequence"] if key.get("time")]
    if not keyframes:
        if given_fps is None:
            raise InputError(
                f"{location}: it counts frames. Give the framerate of the labelling configuration's <Video> tag with "
                "--fps (Python: fps). It is 24 if the tag has none, whatever the video's rate."
            )
        return given_fps
    (first_frame, first_s), (last_frame, last_s) = min(keyframes), max(keyframes)
    fps = (last_frame - first_frame) / (last_s - first_s) if last_s > first_s else last_frame / last_s
    # `time` may be rounded, so a nearby given or whole rate is the more exact.
    return next((float(rate) for rate in (given_fps, round(fps)) if rate and abs(rate / fps - 1) < 5e-4), fps)


def _interpolate_tracks(location: str, tracks: list[Json], frame_count: int, options: ReadOptions) -> pd.DataFrame:
    """An enabled keyframe moves on to the next, or holds to the end. A disabled one shows on its own frame only."""
    rows, labels = [], []
    for index, track in enumerate(tracks):
        if not (names := track.get("labels") or track.get("videorectangle")):
            raise InputError(f"{location}: rectangle {index + 1} has no label. Give it one, or delete it.")
        labels.append(names[0])
        rows += [
            (
                *(index, key["frame"], key.get("enabled", True), key.get("score", track["score"])),
                *(key["x"], key["y"], key["width"], key["height"], key.get("rotation") or 0),
            )
            for key in sorted(track["sequence"], key=lambda key: key["frame"])
        ]
    keyframes = np.array(rows, float)
    (track_index, frames, is_enabled, scores), values = keyframes[:, :4].T, keyframes[:, 4:]
    has_next = np.diff(track_index, append=-1) == 0
    stop_frames = np.where(is_enabled, np.where(has_next, np.roll(frames, -1), frame_count + 1), frames)
    next_values = np.where(has_next[:, None], np.roll(values, -1, 0), values)
    next_values[:, 4] = values[:, 4] + (next_values[:, 4] - values[:, 4] + 180) % 360 - 180  # the shorter turn
    keyframe, box_frames, values = interpolate_keyframes(location, frames, stop_frames, values, next_values)
    box_track = track_index[keyframe].astype(int)
    label_codes, label_names = pd.factorize(pd.Series(labels))
    columns = {"label": pd.Categorical.from_codes(label_codes[box_track], label_names), "track": box_track}
    columns |= {"frame": box_frames, "score": scores[keyframe]} | _compute_hulls(location, values, options)
    return pd.DataFrame(columns, box_track)


def _compute_hulls(location: str, values: np.ndarray, options: ReadOptions) -> dict[str, np.ndarray]:
    """Convert percentages to centres and sizes. A rectangle turns about its top left corner, in pixels."""
    left, top, width, height = values[:, :4].T / 100
    if not values[:, 4].any():
        return {"cx": left + width / 2, "cy": top + height / 2, "w": np.abs(width), "h": np.abs(height)}
    if options.frame_size is None:
        raise InputError(f"{location}: it has a rotated rectangle. Give the video's --frame-size WIDTH HEIGHT.")
    aspect_ratio = options.frame_size[0] / options.frame_size[1]
    cosine, sine = np.cos(np.radians(values[:, 4])), np.sin(np.radians(values[:, 4]))
    x_edges = np.stack([width * cosine, -height * sine / aspect_ratio])
    y_edges = np.stack([width * sine * aspect_ratio, height * cosine])
    center = {"cx": left + x_edges.sum(0) / 2, "cy": top + y_edges.sum(0) / 2}
    return center | {"w": np.abs(x_edges).sum(0), "h": np.abs(y_edges).sum(0)}


def _check_content(path: Path) -> bool:
    return has_json_key(path, "timelinelabels", "videorectangle", "from_name") or (
        read_file_start(path).startswith(b"[") and has_json_key(path, "sequence")
    )


LABEL_STUDIO = Reader("Label Studio", r".+\.json", _read_file, check_content=_check_content)
