"""Pre-annotations for Label Studio: tasks with predictions, and the labelling configuration that they refer to."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from surggraph.data.writers.annotations import Keyframe, VideoAnnotations, collect_labels
from surggraph.data.writers.tables import FileWriters
from surggraph.errors import InputError
from surggraph.files import write_text

_DEFAULT_VIDEO_URL = "/data/local-files/?d={name}.mp4"


def plan_label_studio(videos: Sequence[VideoAnnotations], video_url: str | None) -> FileWriters:
    video_url = video_url or _DEFAULT_VIDEO_URL
    if "{name}" not in video_url:
        raise InputError(f"the video URL {video_url!r} needs {{name}} in place of the operation's name.")

    def write_tasks(path: Path) -> None:
        tasks = (json.dumps(_build_task(video, video_url)) for video in videos)
        write_text(path, "[\n" + ",\n".join(tasks) + "\n]\n")

    return {"tasks.json": write_tasks, "label-studio.conf": partial(write_text, text=_build_configuration(videos))}


def _build_configuration(videos: Sequence[VideoAnnotations]) -> str:
    view, (state_labels, box_classes) = Element("View"), collect_labels(videos)
    SubElement(view, "Video", name="video", value="$video", frameRate="$fps")
    for tag, name, labels in (("TimelineLabels", "states", state_labels), ("Labels", "classes", box_classes)):
        if labels:
            SubElement(view, tag, name=name, toName="video").extend(Element("Label", value=label) for label in labels)
    if box_classes:
        SubElement(view, "VideoRectangle", name="boxes", toName="video")
    indent(view)
    return tostring(view, encoding="unicode") + "\n"


def _build_task(video: VideoAnnotations, video_url: str) -> dict[str, Any]:
    """Label Studio counts frames from 1, and a range includes its end."""
    duration_s, results = video.frame_count / video.fps, list[dict[str, Any]]()

    def add_result(control: str, result_type: str, value: dict[str, Any]) -> None:
        names = {"id": f"r{len(results)}", "from_name": control, "to_name": "video"}
        results.append(names | {"type": result_type, "value": value})

    for label, start, stop in video.ranges:
        ranges = [{"start": start + 1, "end": stop}]
        add_result("states", "timelinelabels", {"ranges": ranges, "timelinelabels": [label]})
    for label, keyframes in video.tracks:
        sequence = [_convert_keyframe(keyframe, video.fps) for keyframe in keyframes]
        length = {"framesCount": video.frame_count, "duration": duration_s}
        add_result("boxes", "videorectangle", length | {"sequence": sequence, "labels": [label]})
    data = {"video": video_url.replace("{name}", quote(video.name)), "fps": video.fps, "duration": duration_s}
    return {"data": data, "predictions": [{"model_version": "surggraph", "result": results}]}


def _convert_keyframe(keyframe: Keyframe, fps: float) -> dict[str, Any]:
    frame, (cx, cy, w, h) = keyframe.frame + 1, keyframe.xywh
    # Label Studio rejects a value above 100%.
    geometry = {"x": cx - w / 2, "y": cy - h / 2, "width": w, "height": h}
    fields = {"frame": frame, "time": frame / fps, "enabled": not keyframe.is_last, "rotation": 0}
    score = {"score": round(keyframe.score, 6)} if keyframe.score < 1 else {}
    return fields | {name: round(100 * min(fraction, 1), 4) for name, fraction in geometry.items()} | score
