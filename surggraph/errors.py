"""The exception for invalid input, and helpers that format its messages."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A file, option or argument is invalid. The message gives the location, the cause and a remedy."""


def suggest_name(name: str, choices: Iterable[str]) -> str:
    """Return ' Did you mean ...?' for the closest of `choices`, or '' if none is close."""
    matches = difflib.get_close_matches(name[:100].casefold(), list(choices), n=1)
    return f" Did you mean {matches[0]!r}?" if matches else ""


def format_names(names: Iterable[object], max_count: int = 6) -> str:
    """Join `names` with commas, and truncate the list after `max_count`."""
    texts = [str(name) for name in names]
    suffix = f" and {len(texts) - max_count} more" if len(texts) > max_count else ""
    return ", ".join(texts[:max_count]) + suffix
