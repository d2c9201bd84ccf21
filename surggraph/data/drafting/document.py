"""A knowledge file's content with comments, and its text."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import yaml

_MAX_INLINE_LENGTH = 80


@dataclass(frozen=True)
class Commented:
    value: Any
    comment: str


def remove_comments(value: Any) -> Any:
    if isinstance(value, Commented):
        return remove_comments(value.value)
    if isinstance(value, Mapping):
        return {key: remove_comments(item) for key, item in value.items()}
    return [remove_comments(item) for item in value] if isinstance(value, list) else value


def render_yaml(document: Mapping[str, Any]) -> str:
    lines = []
    for key, value in document.items():
        lines += [""] * isinstance(value, Mapping) + [*_render_entry(f"{key}:", value, "")]
    return "\n".join(lines) + "\n"


def _format_inline(value: Any) -> str:
    """Inside a flow sequence, PyYAML quotes whatever would be ambiguous anywhere on a line."""
    text = yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, sort_keys=False, width=math.inf)
    return text.strip()[1:-1]


def _render_entry(prefix: str, value: Any, indent: str) -> Iterator[str]:
    """Yield the lines of a mapping entry or list item. A short value without inner comments takes one line."""
    comment = ""
    if isinstance(value, Commented):
        value, comment = value.value, f"  # {value.comment}"
    text = _format_inline(remove_comments(value))
    is_short = remove_comments(value) == value and len(text) <= _MAX_INLINE_LENGTH
    if not isinstance(value, Mapping | list) or (is_short and (indent or not value)):
        yield f"{indent}{prefix} {text}{comment}"
        return
    yield f"{indent}{prefix}{comment}"
    if isinstance(value, Mapping):
        entries = [(f"{_format_inline(key)}:", item) for key, item in value.items()]
    else:
        entries = [("-", item) for item in value]
    for item_prefix, item in entries:
        yield from _render_entry(item_prefix, item, f"{indent}  ")
