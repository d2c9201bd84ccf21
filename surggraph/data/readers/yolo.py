"""YOLO text files, one per frame: ultralytics' predictions, and data sets of ultralytics, Roboflow and CVAT."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from surggraph.data.arrays import Array
from surggraph.data.operation_names import get_export_name
from surggraph.data.readers.class_columns import MAX_CLASS_FILE_BYTES, name_classes, read_class_names
from surggraph.data.readers.columns import parse_image_name
from surggraph.data.readers.directories import find_in_parents
from surggraph.data.readers.options import ReadOptions
from surggraph.data.readers.reader import Reader, expect_structure, read_file_start
from surggraph.data.readers.rows import Rows
from surggraph.data.readers.table import Table
from surggraph.errors import InputError, format_names
from surggraph.files import check_file_size, read_text

MAX_FILE_BYTES = 10_000_000
_ROW_START = re.compile(rb"\d+( +[-+.\de]+){4}")
_COLUMNS = ("class", "cx", "cy", "w", "h", "score", "track")
_SPLIT_NAME = re.compile(r"(train|val|valid|validation|test)\d*|obj_\w+_data", re.IGNORECASE)
_IMAGE_LISTS = ("train.txt", "val.txt", "valid.txt", "validation.txt", "test.txt", "Train.txt", "default.txt")


@dataclass(frozen=True)
class _DataSet:
    """What the files above a directory of labels say about it."""

    root: Path
    class_names: tuple[str, ...]
    has_config: bool = False
    """Whether a data.yaml or obj.names describes it."""
    has_keypoints: bool = False


@dataclass(frozen=True, slots=True)
class _LabelFile:
    path: Path
    number: str
    text: str


def _check_content(path: Path) -> bool:
    start = read_file_start(path)
    return not start or _ROW_START.match(start) is not None


def _read_files(paths: Sequence[Path], options: ReadOptions) -> Iterator[Rows]:
    @cache
    def describe_directory(directory: str) -> tuple[_DataSet, str]:
        return _find_data_set(Path(directory).absolute(), options), get_export_name(Path(directory))

    # The splits of a data set may share a video.
    groups: dict[tuple[_DataSet, str], list[_LabelFile]] = defaultdict(list)
    for path in paths:
        directory, name = os.path.split(path)
        data_set, directory_name = describe_directory(directory)
        video, number = parse_image_name(name) or ("", "0")
        groups[data_set, video or directory_name].append(_LabelFile(path, number, _read_label_text(path)))
    augmented = {directory for files in groups.values() for directory in _find_augmented_directories(files)}
    dropped_count = sum(path.parent in augmented for path in paths) if augmented else 0
    problem = f"{dropped_count:,} files in {format_names(sorted(augmented))} include augmented copies of frames"
    if dropped_count == len(paths):
        raise InputError(f"all {problem}. Export a version without augmentation.")
    for (data_set, operation), files in groups.items():
        kept_files = {int(file.number): file for file in files if not augmented or file.path.parent not in augmented}
        if kept_files:
            rows = replace(_read_operation(data_set, list(kept_files.values()), options), operation=operation)
            yield rows.add_note(f"{problem}, and are not used.") if augmented else rows


def _read_label_text(path: Path) -> str:
    check_file_size(path, MAX_FILE_BYTES)
    return read_text(path)


def _find_data_set(directory: Path, options: ReadOptions) -> _DataSet:
    if names_path := find_in_parents(directory, "obj.names", 1):
        return _DataSet(names_path.parent, tuple(read_class_names(names_path, options)), True)
    classes_path = find_in_parents(directory, "classes.txt", 1)
    if config_path := find_in_parents(directory, "data.yaml") or find_in_parents(directory, "dataset.yaml"):
        config = _load_config(config_path)
        with expect_structure(config_path, "a YOLO configuration whose 'names' are a list, or map 0, 1, ... to names"):
            names = config["names"]
            names = [names[str(index)] for index in range(len(names))] if isinstance(names, dict) else names + []  # noqa: RUF005
            class_names = tuple(options.classes or [name.strip() for name in names])
        if not classes_path or classes_path.parent == config_path.parent:
            return _DataSet(config_path.parent, class_names, True, "kpt_shape" in config)
    is_split = directory.parent.name == "labels"
    return _DataSet(directory.parent if is_split else directory, tuple(read_class_names(classes_path, options)))


def _load_config(path: Path) -> dict:
    check_file_size(path, MAX_CLASS_FILE_BYTES)
    try:
        return yaml.load(read_text(path), yaml.BaseLoader)  # It builds only text, lists and dictionaries.
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML ({' '.join(str(error).split())[:200]}).") from None


def _read_operation(data_set: _DataSet, files: list[_LabelFile], options: ReadOptions) -> Rows:
    frames = np.array([float(file.number) for file in files])
    if frames.max() > 2**40:
        raise InputError(f"{files[frames.argmax()].path}: the number in its name is too large to be a frame.")
    frames = frames.astype(int)
    table, file_index = _parse_rows(files, data_set)
    has_scores = bool(table.cells.score.notna().any())
    # For a video, ultralytics counts the processed frames from 1, without padding. An image keeps its own name.
    is_padded = any(file.number.startswith("0") for file in files)
    is_annotation = ".rf." in files[0].path.name or (
        data_set.has_config and not has_scores and _is_split(files[0].path)
    )
    counts_from_one = frames.min() == 1 and np.gcd.reduce(frames.astype(int) - 1) <= 1
    is_from_video = not is_annotation and options.first_frame != 0 and (counts_from_one or not is_padded)
    if is_from_video:
        stride, first_frame = options.frame_stride, 1
        frames = frames * stride
        listed_frames = np.r_[frames, stride]
        assumption = f"File k is frame k × {stride} of a video, as ultralytics writes it (--frame-stride)."
    else:
        listed_frames = np.r_[frames, _read_listed_frames(data_set, files[0])]
        stride, first_frame = max(1, int(np.gcd.reduce(listed_frames - frames.min()))), options.first_frame or 0
        assumption = "A file has the frame number of its image (--first-frame)."
    labels = name_classes(table, table.get_numbers("class"), data_set.class_names)
    boxes = table.cells.assign(label=labels, frame=frames[file_index]).drop(columns="class")
    cells = pd.concat([boxes, pd.DataFrame({"frame": listed_frames}, [-1] * len(listed_frames))])
    # Predictions have no file for an empty frame. In annotations, a frame without a file was not annotated.
    is_sparse = not is_from_video and not has_scores
    return Rows(
        replace(table, cells=cells),
        ReadOptions(fps=options.fps, frame_size=options.frame_size, first_frame=first_frame),
        frame_step=stride,
        is_sparse=is_sparse,
        assumptions=[assumption, f"A frame without a file {'is unknown' if is_sparse else 'has no boxes'}."],
    )


def _is_split(label_path: Path) -> bool:
    """Tell a data set's labels from predictions that merely lie below its data.yaml."""
    directory = label_path.absolute().parent
    has_split_name = any(_SPLIT_NAME.fullmatch(name) for name in directory.parts[-2:])
    return has_split_name or directory.with_name("images").is_dir()


def _find_augmented_directories(files: list[_LabelFile]) -> Iterator[Path]:
    """Roboflow fills a split with flipped and cropped copies of its frames. None is known to be the original."""
    first_files: dict[int, _LabelFile] = {}
    for file in files:
        other = first_files.setdefault(int(file.number), file)
        if other.text != file.text:
            if ".rf." not in file.path.name or other.path.parent != file.path.parent:
                raise InputError(f"{other.path} and {file.path} give different boxes for one frame. Keep one.")
            yield file.path.parent


def _read_listed_frames(data_set: _DataSet, file: _LabelFile) -> Array:
    """CVAT lists all frames of its one video, and may write no file for those without boxes."""
    is_from_cvat = data_set.has_config and file.path.name.startswith("frame_")
    list_paths = [path for name in _IMAGE_LISTS if is_from_cvat and (path := data_set.root / name).is_file()]
    numbers = (re.findall(r"frame_([0-9]{1,9})\.\w+\s*$", read_text(path), re.MULTILINE) for path in list_paths)
    return np.array([int(number) for file_numbers in numbers for number in file_numbers], int)


def _parse_rows(files: list[_LabelFile], data_set: _DataSet) -> tuple[Table, Array]:
    """Return the table of all boxes, and the index of each row's file."""
    rows, origins = [], []
    for file_index, file in enumerate(files):
        for line_number, line in enumerate(file.text.splitlines(), 1):
            if cells := line.split():
                rows.append(cells)
                origins.append((file_index, line_number))

    def locate_row(index: int) -> str:
        return f"{files[origins[index][0]].path}:{origins[index][1]}" if index >= 0 else str(files[0].path)

    has_outlines = data_set.has_config and any(len(cells) > len(_COLUMNS) for cells in rows)
    values = []
    try:
        for cells in rows:
            numbers = list(map(float, cells))
            if has_outlines and len(numbers) >= 7:
                numbers = numbers[:5] if data_set.has_keypoints else _compute_hull(numbers)
            if not 5 <= len(numbers) <= 7:
                raise ValueError(f"{len(numbers)} values")
            values.append(numbers + [np.nan] * (7 - len(numbers)))
    except ValueError as error:
        raise InputError(
            f"{locate_row(len(values))}: expected 'class cx cy w h [score] [track]' ({error}). Polygons, keypoints "
            "and oriented boxes are read only with the data.yaml of their data set."
        ) from None
    table = pd.DataFrame(values, columns=list(_COLUMNS), dtype=float)
    sixth_values = table.score.dropna()
    if table.track.isna().all() and (sixth_values % 1 == 0).all() and (sixth_values != 1).any():
        table = table.rename(columns={"score": "track", "track": "score"})
    return Table(str(files[0].path), table, locate_row=locate_row), np.array([index for index, _ in origins], int)


def _compute_hull(numbers: list[float]) -> list[float]:
    """Convert 'class x1 y1 x2 y2 ... [score]' to the upright box around the points."""
    point_count = (len(numbers) - 1) // 2
    xs, ys = numbers[1 : 2 * point_count : 2], numbers[2 : 2 * point_count + 1 : 2]
    box = [(min(xs) + max(xs)) / 2, (min(ys) + max(ys)) / 2, max(xs) - min(xs), max(ys) - min(ys)]
    return [numbers[0], *box, *numbers[2 * point_count + 1 :]]


YOLO = Reader(
    "YOLO",
    r"(.+[_-]|frame|img|image)?[0-9]+(_[a-z]+\.rf\.[0-9a-f]+)?\.txt",
    read_together=_read_files,
    check_content=_check_content,
    auxiliary_pattern="|".join(map(re.escape, (*_IMAGE_LISTS, "notes.json", "data.yaml", "obj.names", "obj.data"))),
    source="detector",
)
