"""'CVAT for video' and 'CVAT for images' XML, exported from a job, a task or a project."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import pandas as pd

from surggraph.data.operation_names import get_export_name, remove_video_suffix
from surggraph.data.readers.box_rows import CORNER_COLUMNS, rotate_size
from surggraph.data.readers.cvat_xml import IMAGE_COLUMNS, SHAPE_COLUMNS, TAG_COLUMNS, CvatDocument
from surggraph.data.readers.keyframes import interpolate_keyframes
from surggraph.data.readers.options import ReadOptions
from surggraph.data.readers.reader import Reader, expect_structure, read_file_start
from surggraph.data.readers.rows import Rows
from surggraph.data.readers.table import Table
from surggraph.errors import InputError, format_names


@dataclass(frozen=True)
class _Task:
    name: str
    frames: range | None
    frame_offset: int
    """A project's export numbers the frames of all tasks of a subset consecutively."""
    frame_size: tuple[int, int] | None
    is_video: bool


def _read_file(path: Path, options: ReadOptions) -> Iterator[Rows]:
    document = CvatDocument(path)
    with expect_structure(path, "valid CVAT metadata"):
        tasks = _parse_tasks(path, document.meta)
    if not document.shapes and not document.tags:
        raise InputError(f"{path}: it has no boxes, outlines or tags. Annotate some, or remove the file.")
    shapes = _group_by_task(path, document.shapes, SHAPE_COLUMNS, tasks)
    tags = _group_by_task(path, document.tags, TAG_COLUMNS, tasks)
    images = _group_by_task(path, document.images, IMAGE_COLUMNS, tasks)
    annotated_tasks = {key: task for key, task in tasks.items() if len(shapes[key]) or len(tags[key])}

    notes = [f"{count:,} <{name}> elements are not used." for name, count in document.unused_elements.items()]
    if document.unused_attributes:
        notes.append(f"attributes not used: {format_names(sorted(document.unused_attributes))}.")
    if empty_names := [task.name for key, task in tasks.items() if key not in annotated_tasks]:
        notes.append(f"tasks without annotations are not used: {format_names(empty_names)}.")
    for key, task in annotated_tasks.items():
        for rows in _read_task(document, task, shapes[key], tags[key], images[key], options):
            yield replace(rows, notes=notes)


def _read_task(
    document: CvatDocument,
    task: _Task,
    shapes: pd.DataFrame,
    tags: pd.DataFrame,
    images: pd.DataFrame,
    options: ReadOptions,
) -> Iterator[Rows]:
    has_named_images = len(images) > 0 and not task.is_video
    step = task.frames.step if task.frames else 1
    task_options = ReadOptions(
        fps=options.fps,
        frame_size=task.frame_size or options.frame_size,
        first_frame=options.first_frame if has_named_images else 0,
        end_frames="excluded",
    )

    def build_rows(cells: pd.DataFrame, label_type: str) -> Rows:
        labels = [label for label in document.meta.iter("label") if label.findtext("type") == label_type]
        return Rows(
            Table(str(document.path), cells),
            task_options,
            task.name,
            frames=None if has_named_images else task.frames,
            is_sparse=has_named_images,
            declared_labels=[label.findtext("name", "") for label in labels],
        )

    if document.shapes:
        boxes = _interpolate_tracks(document.path, shapes, step)
        if has_named_images:
            boxes = _add_image_names(boxes, images)
        elif len(images) and not task.frame_size and images.frame_w.notna().all():
            boxes = boxes.assign(frame_w=images.frame_w.iloc[0], frame_h=images.frame_h.iloc[0])
        yield build_rows(boxes, "rectangle")
    if document.tags:
        cells = _encode_tags(tags, images) if has_named_images else _merge_tags(tags, step)
        yield build_rows(cells, "tag").add_assumption("A tag is on for its own frame only.")


def _parse_tasks(path: Path, meta: Element) -> dict[str, _Task]:
    """Return the tasks by the `task_id` of their annotations, which is empty unless a project was exported."""
    project_tasks = meta.findall("project/tasks/task")
    tasks, next_offsets = {}, defaultdict[str | None, int](int)
    for element in project_tasks or meta.findall("task") or meta.findall("job") or [meta]:
        start = int(element.findtext("start_frame") or 0)
        step = int((element.findtext("frame_filter") or "step=1").removeprefix("step="))
        size = int(element.findtext("size") or 0)
        last = int(element.findtext("stop_frame") or start + (size - 1) * step)
        if start < 0 or step < 1:
            raise ValueError(f"start_frame is {start}, and the frame step {step}")
        # A job's export has the size and the source directly in <meta>.
        width, height, source = (
            element.findtext(name) or meta.findtext(name)
            for name in ("original_size/width", "original_size/height", "source")
        )
        tasks[element.findtext("id", "") if project_tasks else ""] = _Task(
            name=remove_video_suffix(source or element.findtext("name") or "") or get_export_name(path),
            frames=range(start, last + 1, step) or None,
            frame_offset=next_offsets[element.findtext("subset")],
            frame_size=(int(width), int(height)) if width and height else None,
            is_video=element.findtext("mode") != "annotation",
        )
        next_offsets[element.findtext("subset")] += start + step * size
    return tasks


def _group_by_task(
    path: Path, rows: list, columns: tuple[str, ...], tasks: dict[str, _Task]
) -> dict[str, pd.DataFrame]:
    """Return each task's rows, indexed by line, with the frame numbers of its own video."""
    table = Table(str(path), pd.DataFrame(rows, columns=list(columns)).set_index("line"))
    if len(tasks) == 1:
        table = table.assign(task=next(iter(tasks)))
    table.raise_for_rows(~table.cells.task.isin(tasks).to_numpy(), "task", "<meta> lists no task with this task_id.")
    row_indices, groups = table.cells.groupby("task").indices, {}
    for key, task in tasks.items():
        group = table[row_indices.get(key, slice(0))]
        group = group.assign(frame=group.get_numbers("frame") - task.frame_offset)
        if frames := task.frames:
            is_inside = group.cells.frame.between(frames.start, frames.stop - 1) | group.cells.get("outside", False)
            problem = f"<meta> gives the frames {frames.start} to {frames.stop - 1}."
            group.raise_for_rows(~is_inside.to_numpy(bool), "frame", problem)
        groups[key] = group.cells.drop(columns="task")
    return groups


def _interpolate_tracks(path: Path, shapes: pd.DataFrame, step: int) -> pd.DataFrame:
    """CVAT writes every frame of a track. Files made for import have only keyframes, which it would interpolate."""
    shapes = shapes.sort_values(["track", "frame"], kind="stable")
    frames, tracks = shapes.frame.to_numpy(float), shapes.track.to_numpy(int)
    values = shapes[[*CORNER_COLUMNS, "rotation"]].to_numpy(float)
    has_next = (np.roll(tracks, -1) == tracks) & (tracks > 0) & (np.roll(frames, -1) > frames)
    visible = np.flatnonzero(~shapes.outside.to_numpy(bool))
    stop_frames = np.where(has_next, np.roll(frames, -1), frames)[visible]
    keyframe, box_frames, values = interpolate_keyframes(
        str(path), frames[visible], stop_frames, values[visible], np.roll(values, -1, 0)[visible], step
    )
    left, top, right, bottom, rotation = values.T
    width, height = rotate_size(np.abs(right - left), np.abs(bottom - top), rotation)
    boxes = shapes[["track", "label", "score"]].iloc[visible[keyframe]]
    return boxes.assign(
        track=boxes.track - 1, frame=box_frames, cx=(left + right) / 2, cy=(top + bottom) / 2, w=width, h=height
    )


def _merge_tags(tags: pd.DataFrame, step: int) -> pd.DataFrame:
    """Return an interval for each run of frames with one tag."""
    tags = tags.sort_values(["label", "frame"])
    starts_run = ((tags.label != tags.label.shift()) | (tags.frame.diff() > step)).to_numpy(bool)
    runs = tags[starts_run].rename(columns={"frame": "start_frame"})
    return runs.assign(end_frame=tags.frame.to_numpy()[np.roll(starts_run, -1)] + step)


def _add_image_names(boxes: pd.DataFrame, images: pd.DataFrame) -> pd.DataFrame:
    """In a task of images, `frame` is only an index. The images' names give the operation and the frame."""
    named_boxes = boxes.join(images.drop_duplicates("frame").set_index("frame"), "frame")
    return pd.concat([named_boxes, images]).drop(columns="frame")


def _encode_tags(tags: pd.DataFrame, images: pd.DataFrame) -> pd.DataFrame:
    """Return a states table with a row for each image."""
    states = {label: images.frame.isin(frames) for label, frames in tags.groupby("label").frame}
    return pd.DataFrame({"image": images.image} | states)


CVAT = Reader("CVAT", r".+\.xml", _read_file, check_content=lambda path: b"<annotations" in read_file_start(path))
