"""Matching the spellings of labels in users' files to the names in a graph."""

import re
from collections import Counter
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from surggraph.graph.knowledge import KnowledgeGraph

_SIGNS = "+<>=≤≥-"


@lru_cache(maxsize=65_536)
def normalize_name(spelling: str) -> str:
    """Remove case, spaces and punctuation, so that 'SpecimenBag' and 'specimen bag' are equal.

    Signs and the boundary between two numbers carry meaning, and stay: 'margin+' differs from 'margin-', and
    'step 1.1' from 'step 11'.
    """
    text = re.sub(r"(?<!^)-(?!$)", " ", spelling.casefold().strip())
    text = re.sub(rf"[^\w{_SIGNS}]|_", " ", text)
    return re.sub(r"(?<=\d) +(?=\d)", ".", text).replace(" ", "")


def _remove_signs(key: str) -> str:
    return re.sub(f"[{_SIGNS}]", "", key)


class LabelMatcher:
    """Looks up spellings among a graph's names, its aliases, and the per-source aliases of `source_names`."""

    def __init__(self, graph: KnowledgeGraph, *source_names: str) -> None:
        # A relation also matches its members in a row, as in 'grasper,retract,liver', unless that is ambiguous.
        member_keys = {name: normalize_name(" ".join(r.member_names)) for name, r in graph.relations.items()}
        key_counts = Counter(member_keys.values())
        self._names: dict[str, str | None] = {key: name for name, key in member_keys.items() if key_counts[key] == 1}
        for name, label in graph.labels.items():
            self._names |= {normalize_name(spelling): name for spelling in (name, *label.aliases)}
        for source_name in source_names:
            self._names |= {normalize_name(word): name for word, name in graph.aliases.get(source_name, {}).items()}
        self._unsigned_counts = Counter(map(_remove_signs, self._names))

    def find_key(self, spelling: str) -> str | None:
        """Return the normalized entry that `spelling` matches. Its signs are ignored if that is unambiguous."""
        key = normalize_name(spelling)
        if key in self._names:
            return key
        key = _remove_signs(key)
        return key if key in self._names and self._unsigned_counts[key] == 1 else None

    def __contains__(self, spelling: str) -> bool:
        return self.find_key(spelling) is not None

    def get(self, spelling: str) -> str | None:
        """Return the graph's name, or None if there is no match or an alias excludes the spelling."""
        key = self.find_key(spelling)
        return None if key is None else self._names[key]
