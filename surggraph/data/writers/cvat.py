"""Pre-annotations for CVAT's importer 'CVAT 1.1'. It takes tags only inside <image>, and interpolates tracks."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from surggraph.data.writers.annotations import Track, VideoAnnotations, collect_labels
from surggraph.data.writers.tables import FileWriters
from surggraph.errors import InputError
from surggraph.files import write_atomically, write_text

_SCORE_SPEC = {"name": "score", "input_type": "text", "mutable": True, "default_value": "1", "values": ["1"]}


def plan_cvat(videos: Sequence[VideoAnnotations], frame_size: tuple[int, int] | None) -> FileWriters:
    if frame_size is None and any(video.tracks for video in videos):
        raise InputError("CVAT has boxes in pixels. Give the video's --frame-size WIDTH HEIGHT (Python: options).")
    has_scores = any(key.score < 1 for video in videos for track in video.tracks for key in track.keyframes)
    labels = [
        {"name": name, "type": label_type, "attributes": [_SCORE_SPEC] * (has_scores and label_type != "tag")}
        for name, label_type in _get_label_types(videos).items()
    ]
    writers = {f"{video.name}.xml": partial(_write_video, video, frame_size, has_scores) for video in videos}
    return {**writers, "cvat-labels.conf": partial(write_text, text=json.dumps(labels, indent=2) + "\n")}


def _get_label_types(videos: Sequence[VideoAnnotations]) -> dict[str, str]:
    state_labels, box_classes = collect_labels(videos)
    types = dict.fromkeys(state_labels, "tag")
    return types | {name: "any" if name in types else "rectangle" for name in box_classes}


def _write_video(video: VideoAnnotations, frame_size: tuple[int, int] | None, has_scores: bool, path: Path) -> None:
    with write_atomically(path) as temporary_path, temporary_path.open("w", encoding="utf-8") as file:
        file.write('<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n<version>1.1</version>\n')
        for element in _iterate_elements(video, frame_size, has_scores):
            indent(element)
            file.write(tostring(element, encoding="unicode") + "\n")
        file.write("</annotations>\n")


def _iterate_elements(
    video: VideoAnnotations, frame_size: tuple[int, int] | None, has_scores: bool
) -> Iterator[Element]:
    size = dict(zip(("width", "height"), map(str, frame_size), strict=True)) if frame_size else {}
    meta = Element("meta")
    frames = {"size": video.frame_count, "start_frame": 0, "stop_frame": video.frame_count - 1}
    task = _add_record(meta, "task", {"name": video.name, "mode": "interpolation", **frames})
    labels = SubElement(task, "labels")
    for name, label_type in _get_label_types([video]).items():
        _add_record(labels, "label", {"name": name, "type": label_type})
    if size:
        _add_record(task, "original_size", {**size})
    yield meta
    for index, track in enumerate(video.tracks):
        assert frame_size is not None
        yield _build_track(index, track, frame_size, video.frame_count, has_scores)
    tags = defaultdict(list)
    for label, start, stop in video.ranges:
        for frame in range(start, stop):
            tags[frame].append(label)
    for frame in sorted(tags):
        image = Element("image", {"id": str(frame), "name": f"frame_{frame:06}", **size})
        image.extend(Element("tag", label=label, source="auto") for label in tags[frame])
        yield image


def _add_record(parent: Element, tag: str, fields: dict[str, object]) -> Element:
    record = SubElement(parent, tag)
    for name, value in fields.items():
        SubElement(record, name).text = str(value)
    return record


def _build_track(index: int, track: Track, frame_size: tuple[int, int], frame_count: int, has_scores: bool) -> Element:
    element, (width, height) = Element("track", id=str(index), label=track.label, source="auto"), frame_size
    for frame, (cx, cy, w, h), score, is_last in track.keyframes:
        corners = ((cx - w / 2) * width, (cy - h / 2) * height, (cx + w / 2) * width, (cy + h / 2) * height)
        shape = {name: f"{value:.2f}" for name, value in zip(("xtl", "ytl", "xbr", "ybr"), corners, strict=True)}
        shape |= {"keyframe": "1", "occluded": "0", "z_order": "0"}
        for is_outside in (0, 1) if is_last and frame + 1 < frame_count else (0,):
            box = SubElement(element, "box", {"frame": str(frame + is_outside), "outside": str(is_outside), **shape})
            if has_scores:
                SubElement(box, "attribute", name="score").text = f"{score:.6g}"
    return element
