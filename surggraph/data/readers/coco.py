"""COCO JSON, with the video and track fields of COCO-VID and CVAT, and the labels that Endoscapes and PSI-AVA add."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from surggraph.data.operation_names import get_export_name, remove_video_suffix
from surggraph.data.readers.box_rows import rotate_size
from surggraph.data.readers.columns import split_image_names
from surggraph.data.readers.options import ReadOptions
from surggraph.data.readers.reader import Reader, expect_structure, has_json_key, select_preferred
from surggraph.data.readers.rows import Rows
from surggraph.data.readers.table import Table, UnrecognizedFileError
from surggraph.errors import InputError, format_names
from surggraph.files import read_json

_DESCRIPTION = "a COCO file with 'images', 'annotations' and 'categories'"
_KNOWN_FIELDS = {
    *("id", "image_id", "image_name", "video_id", "category_id", "bbox", "area", "segmentation", "iscrowd", "ignore"),
    *("score", "track_id", "instance_id", "attributes"),
}
_CRITERIA = ("c1", "c2", "c3")

type Json = dict[str, Any]


def _read_file(path: Path, options: ReadOptions, rate_hz: float | None = None) -> Iterator[Rows]:
    document = read_json(path)
    if not isinstance(document, dict) or "images" not in document:
        raise UnrecognizedFileError(f"{path}: not {_DESCRIPTION}, nor a Label Studio export of videos.")
    with expect_structure(path, _DESCRIPTION):
        images = _parse_images(path, document)
        boxes, notes = _parse_boxes(document, images)
        states, kinds = _parse_states(document, images)
        # Endoscapes also lists the images that have no box annotation.
        is_annotated = [bool(image.get("is_det_keyframe", True)) for image in document["images"]]
        used_fields = _KNOWN_FIELDS | {kind + plural for kind in kinds.values() for plural in ("", "s")}
        if unused_fields := {field for annotation in document["annotations"] for field in annotation} - used_fields:
            notes.append(f"annotation fields not used: {format_names(sorted(unused_fields))}.")

    def locate_row(index: int) -> str:
        return (
            f"{path}: image {index + 1 - len(boxes)}" if index >= len(boxes) else f"{path}: annotation {numbers[index]}"
        )

    numbers = boxes.index
    cells = pd.concat([boxes, images.assign(annotated=is_annotated)], ignore_index=True)
    rows = Rows(
        Table(str(path), cells.assign(annotated=cells.annotated.fillna(True).astype(bool)), locate_row=locate_row),
        ReadOptions(fps=options.fps, first_frame=options.first_frame),
        get_export_name(path),
        rate_hz=rate_hz,
        notes=notes,
    )
    yield rows
    if len(states) and kinds:
        cells = images.drop(columns=["frame_w", "frame_h"]).join(states, how="inner")
        yield replace(rows, table=Table.from_records(path, "image ID", cells), label_kinds=kinds)


def _parse_images(path: Path, document: Json) -> pd.DataFrame:
    """Return the columns of a boxes table that describe an image, indexed by its ID."""
    images = document["images"]
    rows = [(image["file_name"], image["width"], image["height"]) for image in images]
    table = pd.DataFrame(rows, pd.Index([image["id"] for image in images], object), ["image", "frame_w", "frame_h"])
    if not table.index.is_unique:
        raise InputError(
            f"{path}: two images have the ID {table.index[table.index.duplicated()][0]}. Give each its own."
        )
    if images and "ds" in images[0]:  # Endoscapes' frames are wider than high, but some files swap the two.
        table[["frame_h", "frame_w"]] = np.sort(table[["frame_w", "frame_h"]].to_numpy(float))
    if images and all("video_id" in image for image in images):
        names = {video["id"]: video.get("name", video.get("file_name")) for video in document.get("videos", [])}
        table["video"] = [remove_video_suffix(str(names.get(i["video_id"]) or i["video_id"])) for i in images]
        if all(image.get("frame_id") is not None for image in images):
            table = _add_frame_ids(table, [image["frame_id"] for image in images])
    return table


def _add_frame_ids(images: pd.DataFrame, frame_ids: list[int]) -> pd.DataFrame:
    """Use `frame_id` only if it counts video frames. Some files merely enumerate their sampled images with it."""
    numbers = split_image_names(images.image.to_numpy()).assign(video=images.video.to_numpy(), frame_id=frame_ids)
    by_video = numbers.groupby("video")[["frame_id", "frame"]]
    spans = by_video.max() - by_video.min()
    counts_frames = numbers.frame.isna().any() or (spans.frame <= spans.frame_id).all()
    return images.assign(frame=frame_ids) if counts_frames else images


def _parse_boxes(document: Json, images: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Return a boxes table that is indexed by the annotations' numbers, and notes."""
    names = {category["id"]: category["name"] for category in document["categories"]}
    rows = []
    for number, annotation in enumerate(document["annotations"], 1):
        attributes = annotation.get("attributes") or {}
        if not (annotation.get("iscrowd") or annotation.get("ignore") or attributes.get("outside")):
            left, top, width, height = annotation["bbox"]
            score = annotation.get("score", attributes.get("score"))
            track = annotation.get("track_id", annotation.get("instance_id", attributes.get("track_id")))
            geometry = left + width / 2, top + height / 2, width, height, attributes.get("rotation") or 0
            rows.append((number, annotation["image_id"], names[annotation["category_id"]], score, track, *geometry))
    boxes = pd.DataFrame(rows, columns=["number", "id", "label", "score", "track", "cx", "cy", "w", "h", "angle"])
    # CVAT stores a rotated box as the unrotated one and an angle in degrees.
    boxes["w"], boxes["h"] = rotate_size(*boxes[["w", "h", "angle"]].to_numpy(float).T)
    boxes[list(images)] = images.loc[boxes.id].reset_index(drop=True)
    skipped_count = len(document["annotations"]) - len(boxes)
    notes = [f"{skipped_count:,} annotations marked iscrowd, ignore or outside are not used."] if skipped_count else []
    return boxes.drop(columns=["id", "angle"]).set_index("number"), notes


def _parse_states(document: Json, images: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the states of the images that have any, indexed by image ID, and each label's kind."""
    # Endoscapes gives three raters' mean for each criterion of the Critical View of Safety.
    rated = {i["id"]: i["ds"] for i in document["images"] if i.get("ds") and i.get("is_ds_keyframe", True)}
    if rated:
        return pd.DataFrame(rated.values(), list(rated), list(_CRITERIA)), dict.fromkeys(_CRITERIA, "criterion")
    # PSI-AVA names the values of an annotation's field, such as 'phase', in a list such as 'phase_categories'.
    lists = {key.removesuffix("_categories"): document[key] for key in document if key.endswith("_categories")}
    name_counts = Counter(category["name"] for categories in lists.values() for category in categories)
    tables = []
    kinds: dict[str, str] = {}
    for field, categories in lists.items():
        kind = field.removesuffix("s")
        pairs = [
            (annotation["image_id"], class_id)
            for annotation in document["annotations"]
            for class_id in _list_ids(annotation.get(kind, annotation.get(f"{kind}s")))
        ]
        rows = pd.DataFrame(pairs, columns=["image", "id"])
        names = {c["id"]: f"{kind}_{c['name']}" if name_counts[c["name"]] > 1 else c["name"] for c in categories}
        if len(rows):
            states = pd.crosstab(rows.image, rows.id).clip(upper=1).reindex(columns=list(names), fill_value=0)
            tables.append(states.rename(columns=names))
            kinds |= dict.fromkeys(names.values(), kind)
    return pd.concat(tables, axis=1) if tables else pd.DataFrame(), kinds


def _list_ids(value: Any) -> list[int]:
    return [class_id for class_id in (value if isinstance(value, list) else [value]) if class_id not in (None, -1)]


def _read_sampled_file(path: Path, options: ReadOptions) -> Iterator[Rows]:
    """The data set annotates some of its frames at 1 Hz, and the others are unknown."""
    return _read_file(path, options, rate_hz=1)


def _select_endoscapes_files(paths: Sequence[Path]) -> Sequence[Path]:
    """A split has three files, of which one has all frames. Other directories repeat subsets of the splits."""
    split_paths = [path for path in paths if re.fullmatch("train|val|test", path.absolute().parent.name)]
    return select_preferred(r"annotation_coco_vid\.json")(split_paths or paths)


COCO = Reader("COCO", r".+\.json", _read_file, source="detector")
ENDOSCAPES = Reader(
    "Endoscapes",
    r"annotation_(coco|coco_vid|ds_coco)\.json",
    _read_sampled_file,
    defaults={"fps": 25},
    check_content=lambda path: has_json_key(path, "ds"),
    auxiliary_pattern=r"all_metadata\.csv|\w+_vids\.txt|seg_label_map\.txt|insseg/.*",
    select=_select_endoscapes_files,
)
PSI_AVA = Reader(
    "PSI-AVA",
    r".+\.json",
    _read_sampled_file,
    defaults={"fps": 1},
    check_content=lambda path: has_json_key(path, "phase_categories"),
    auxiliary_pattern=r"\w+_coco_preds\w*\.json|(annotations|frame_lists)/.*",
    select=select_preferred(r"\w+_coco_anns\w*\.json"),
)
