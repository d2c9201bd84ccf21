"""Parses CVAT's XML in one pass, into its metadata and flat lists of shapes and tags."""

import re
from collections import Counter
from pathlib import Path
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from surggraph.data.readers.reader import expect_structure
from surggraph.errors import InputError
from surggraph.files import check_file_size

MAX_BYTES = 2_000_000_000
MAX_DEPTH = 32
SHAPE_COLUMNS = ("line", "task", "track", "label", "frame", "x1", "y1", "x2", "y2", "rotation", "outside", "score")
TAG_COLUMNS = ("line", "task", "label", "frame")
IMAGE_COLUMNS = ("line", "task", "frame", "image", "frame_w", "frame_h")
_SHAPES = ("box", "ellipse", "mask", "polygon", "polyline")
_SCORE_ATTRIBUTE = re.compile("score|confidence", re.IGNORECASE)

type Attributes = dict[str, str]


class CvatDocument:
    """Rows have the fields that `SHAPE_COLUMNS`, `TAG_COLUMNS` and `IMAGE_COLUMNS` name."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.meta = Element("meta")
        self.shapes: list[list] = []
        self.tags: list[tuple] = []
        self.images: list[tuple] = []
        self.unused_elements: Counter[str] = Counter()
        self.unused_attributes: set[str] = set()
        self._open_elements: list[tuple[str, Attributes]] = []
        self._meta_builder: TreeBuilder | None = None
        self._score_text: list[str] | None = None
        self._track_count = 0
        self._parser = expat.ParserCreate()
        self._parse()

    def _parse(self) -> None:
        check_file_size(self.path, MAX_BYTES)
        parser = self._parser
        parser.StartElementHandler, parser.EndElementHandler = self._start_element, self._end_element
        # Entities are declared only in a DOCTYPE.
        parser.StartDoctypeDeclHandler = lambda *_: self._raise("a DOCTYPE is not allowed. CVAT writes none.")
        try:
            with self.path.open("rb") as file:
                parser.ParseFile(file)
        except InputError:
            raise
        except expat.ExpatError as error:
            self._raise(f"not valid XML ({expat.ErrorString(error.code)}). Is the file complete?")
        except LookupError, ValueError:
            with expect_structure(f"{self.path}:{parser.CurrentLineNumber}", "a valid CVAT element"):
                raise

    def _raise(self, problem: str) -> NoReturn:
        raise InputError(f"{self.path}:{self._parser.CurrentLineNumber}: {problem}")

    def _start_element(self, name: str, attributes: Attributes) -> None:
        depth, line = len(self._open_elements), self._parser.CurrentLineNumber
        if depth >= MAX_DEPTH:
            self._raise(f"elements are nested over the limit of {MAX_DEPTH} levels.")
        parent_name, parent = self._open_elements[-1] if depth else ("", {})
        self._open_elements.append((name, attributes))
        if name == "meta" and depth == 1:
            self._meta_builder = TreeBuilder()
            self._parser.CharacterDataHandler = self._meta_builder.data
        if self._meta_builder:
            self._meta_builder.start(name, attributes)
        elif name in _SHAPES and parent_name in ("track", "image"):
            track, frame = (self._track_count, attributes["frame"]) if parent_name == "track" else (0, parent["id"])
            self.shapes.append(
                [
                    *(line, parent.get("task_id", ""), track, attributes.get("label") or parent["label"], int(frame)),
                    *_get_corners(name, attributes),
                    *(float(attributes.get("rotation", 0)), attributes.get("outside") == "1", None),
                ]
            )
        elif name == "tag":
            task, frame = attributes.get("task_id", parent.get("task_id", "")), attributes.get("frame") or parent["id"]
            self.tags.append((line, task, attributes["label"], int(frame)))
        elif name == "track":
            self._track_count += 1
        elif name == "image":
            size = attributes.get("width"), attributes.get("height")
            self.images.append(
                (line, attributes.get("task_id", ""), int(attributes["id"]), attributes.get("name"), *size)
            )
        elif name == "attribute":
            self._start_attribute(attributes["name"], parent_name in _SHAPES and depth == 3 and bool(self.shapes))
        elif parent_name in ("track", "image"):
            self.unused_elements[name] += 1

    def _start_attribute(self, name: str, is_of_shape: bool) -> None:
        if is_of_shape and _SCORE_ATTRIBUTE.fullmatch(name):
            self._score_text = []
            self._parser.CharacterDataHandler = self._score_text.append
        else:
            self.unused_attributes.add(name)

    def _end_element(self, name: str) -> None:
        self._open_elements.pop()
        if self._meta_builder:
            self._meta_builder.end(name)
            if len(self._open_elements) == 1:
                self.meta, self._meta_builder = self._meta_builder.close(), None
                self._parser.CharacterDataHandler = None
        elif self._score_text is not None:
            self.shapes[-1][-1], self._score_text = "".join(self._score_text), None
            self._parser.CharacterDataHandler = None


def _get_corners(shape: str, attributes: Attributes) -> tuple[float, float, float, float]:
    if shape == "box":
        return float(attributes["xtl"]), float(attributes["ytl"]), float(attributes["xbr"]), float(attributes["ybr"])
    if shape == "ellipse":
        center_x, center_y, radius_x, radius_y = (float(attributes[name]) for name in ("cx", "cy", "rx", "ry"))
        return center_x - radius_x, center_y - radius_y, center_x + radius_x, center_y + radius_y
    if shape == "mask":
        left, top, width, height = (float(attributes[name]) for name in ("left", "top", "width", "height"))
        return left, top, left + width, top + height
    coordinates = [float(text) for text in re.split("[,;]", attributes["points"])]
    return min(coordinates[::2]), min(coordinates[1::2]), max(coordinates[::2]), max(coordinates[1::2])
