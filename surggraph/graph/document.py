"""Parses one knowledge file within limits, records the line of each value, and collects its problems."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from surggraph.errors import InputError, suggest_name
from surggraph.files import read_text
from surggraph.graph.schema import KEYS, KnowledgeFile

MAX_BYTES = 10_000_000
MAX_VALUES = 500_000
MAX_DEPTH = 20
MAX_PROBLEM_COUNT = 50

KeyPath = tuple[str | int, ...]

_ERROR_MESSAGES = {
    "dict_type": "expected 'key: value' pairs",
    "model_type": "expected 'key: value' pairs",
    "list_type": "expected a name or a list of names, such as [a, b]",
    "string_type": "expected one name or text; put quotes around text that has a colon",
    "bool_parsing": "expected true or false",
    "missing": "this key is required",
}


@dataclass
class Document:
    source_path: str
    content: Any = None
    lines: dict[KeyPath, int] = field(default_factory=dict)
    problems: list[tuple[int, str]] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path) -> Document:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: a knowledge file may have at most {MAX_BYTES // 10**6} MB.")
        document = cls(str(path))
        try:
            document.content = _Parser(document, read_text(path)).parse()
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            hint = "Check brackets, quotes and indentation (spaces, not tabs)."
            raise InputError(f"{path}:{line}: not valid YAML: {error.problem}. {hint}") from None
        except yaml.YAMLError:
            raise InputError(f"{path}: it holds control characters. Save it as UTF-8 text.") from None
        return document

    def report_problem(self, key_path: KeyPath, message: str) -> None:
        existing_path: KeyPath = ()
        for key in key_path:  # Short forms lack some of the long form's keys.
            existing_path = (*existing_path, key) if (*existing_path, key) in self.lines else existing_path
        self.problems.append((self.lines.get(existing_path, 0), message))
        if len(self.problems) >= MAX_PROBLEM_COUNT:
            self.raise_problems()

    def raise_problems(self) -> None:
        if self.problems:
            messages = (
                (f"{self.source_path}:{line}" if line else self.source_path, text)
                for line, text in sorted(self.problems)
            )
            raise InputError("\n".join(dict.fromkeys(f"{location}: {text}" for location, text in messages)))

    def validate_schema(self) -> KnowledgeFile:
        """Report each malformed entry and return the rest, so that its names can be checked in the same pass."""
        if not isinstance(self.content, Mapping):
            raise InputError(f"{self.source_path}:1: expected the keys 'name', 'concepts' and 'relations'.")
        content = {key: copy.deepcopy(value) for key, value in self.content.items() if value is not None}
        try:
            return KnowledgeFile.model_validate(content)
        except ValidationError as failure:
            for error in reversed(failure.errors()):
                key_path, key = error["loc"], str(error["loc"][-1])
                if error["type"] == "extra_forbidden":
                    self.report_problem(key_path, f"unknown key {key!r}.{suggest_name(key, KEYS) or ' Remove it.'}")
                else:
                    self.report_problem(
                        key_path, f"{'.'.join(map(str, key_path))}: {_ERROR_MESSAGES.get(error['type'], error['msg'])}."
                    )
                _remove_entry(content, key_path)
        try:
            return KnowledgeFile.model_validate(content)
        except ValidationError:
            self.raise_problems()
            raise


def _remove_entry(content: Any, key_path: KeyPath) -> None:
    parent, last = None, None
    for key in key_path:
        in_list = isinstance(content, list) and isinstance(key, int) and key < len(content)
        if in_list or (isinstance(content, dict) and key in content):
            parent, last, content = content, key, content[key]
    if parent is not None:
        del parent[last]


def _get_line(event: Any) -> int:
    return event.start_mark.line + 1


class _Parser:
    """Build values from YAML events. Scalars stay text, so that `off` and `07` are names; tags run nothing."""

    def __init__(self, document: Document, text: str) -> None:
        self.document = document
        self.events: Iterator[Any] = yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.value_count = 0

    def parse(self) -> Any:
        documents = [(self.parse_value(event, ()), event) for event in self.events if isinstance(event, yaml.NodeEvent)]
        documents = [(value, event) for value, event in documents if value is not None]
        if len(documents) > 1:
            raise self.build_error(documents[1][1], "a second YAML document starts here. Keep one graph in a file.")
        return documents[0][0] if documents else None

    def build_error(self, event: Any, message: str) -> InputError:
        return InputError(f"{self.document.source_path}:{_get_line(event)}: {message}")

    def iterate_children(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def parse_value(self, event: Any, key_path: KeyPath) -> Any:
        self.document.lines.setdefault(key_path, _get_line(event))
        initial_count, self.value_count = self.value_count, self.value_count + 1
        if len(key_path) > MAX_DEPTH:
            raise self.build_error(event, f"nested more than {MAX_DEPTH} deep. Check the brackets and indentation.")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.build_error(event, f"*{event.anchor} has no finished anchor above it. Define it first.")
            value, size = self.anchors[str(event.anchor)]
            self.value_count += size
        elif getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
            raise self.build_error(event, "a knowledge file holds only data. Remove the '!' tag.")
        elif isinstance(event, yaml.ScalarEvent):
            value = None if not event.style and event.value in ("", "~", "null") else event.value.strip()
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.parse_value(child, (*key_path, index)) for index, child in enumerate(self.iterate_children())]
        else:
            value = self.parse_mapping(key_path)
        if self.value_count > MAX_VALUES:
            raise self.build_error(event, f"more than {MAX_VALUES:,} values once *aliases are expanded. Use fewer.")
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self.anchors[event.anchor] = value, self.value_count - initial_count
        return value

    def parse_mapping(self, key_path: KeyPath) -> dict[str, Any]:
        pairs: dict[str, Any] = {}
        for event in self.iterate_children():
            if not isinstance(event, yaml.ScalarEvent):
                raise self.build_error(event, "a key must be a plain name.")
            key, line = event.value.strip(), _get_line(event)
            first = self.document.lines.setdefault((*key_path, key), line)
            value = self.parse_value(next(self.events), (*key_path, key))
            if key in pairs:
                self.document.problems.append((line, f"duplicate key {key!r} (first on line {first}). Merge the two."))
            pairs.setdefault(key, value)
        merged = pairs.pop("<<") if isinstance(pairs.get("<<"), dict) else {}
        return merged | pairs
