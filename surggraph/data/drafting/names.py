"""Concepts and relations from the spellings of labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from surggraph.data.readers import ReadOptions
from surggraph.data.sources import BoxSource, SourceData
from surggraph.errors import InputError
from surggraph.graph import load_graph, normalize_name

DEFAULT_KIND = "event"
_ROLES = {2: ("instrument", "target"), 3: ("instrument", "verb", "target")}


@dataclass
class DraftNames:
    kinds: dict[str, str] = field(default_factory=dict)
    """The kind of each concept."""
    relations: dict[str, dict[str, Any]] = field(default_factory=dict)
    members: set[str] = field(default_factory=set)
    """The concepts that relations contain."""
    aliases: dict[str, str] = field(default_factory=dict)
    """For each label whose spelling is a number or cannot be a name, that spelling."""

    def to_document(self) -> dict[str, Any]:
        concepts: dict[str, list[Any]] = {kind: [] for kind in sorted(set(self.kinds.values()))}
        for name, kind in self.kinds.items():
            concepts[kind].append({"name": name, "aliases": self.aliases[name]} if name in self.aliases else name)
        relations = {
            name: {"members": members, "aliases": self.aliases[name]} if name in self.aliases else members
            for name, members in self.relations.items()
        }
        return {"concepts": concepts, "relations": relations}


def draft_names(sources: Sequence[SourceData], options: ReadOptions) -> DraftNames:
    """A concept's kind is the one that its file declares, its role in a relation, 'instrument' or 'event'."""
    spellings: dict[str, None] = {}
    kinds_by_key: dict[str, str] = {}
    box_keys: set[str] = set()
    for source in sources:
        labels = [name for name in source.labels if not options.is_ignored(name) and name not in source.optional_labels]
        spellings |= dict.fromkeys(labels)
        box_keys.update(map(normalize_name, labels) if isinstance(source, BoxSource) else ())
        for label in labels:
            if _is_valid_name(kind := _convert_to_snake_case(source.label_kinds.get(label, ""))):
                kinds_by_key.setdefault(normalize_name(label), kind)
    if not spellings:
        raise InputError(f"{sources[0].path}: there are no labels to draft a graph from. Give label files.")

    draft, names, used_keys = DraftNames(), dict[str, str](), set(map(normalize_name, spellings))

    def get_name(spelling: str) -> str:
        key, name = normalize_name(spelling), _convert_to_snake_case(spelling)
        if key not in names and (name.isdecimal() or not _is_valid_name(name)):
            name = f"{kinds_by_key.get(key, 'label')}_{name}".rstrip("_")
            while normalize_name(name) in used_keys:
                name += "_x"
            used_keys.add(normalize_name(name))
            draft.aliases[name] = spelling
        return names.setdefault(key, name)

    roles: dict[str, str] = {}
    for spelling in spellings:
        name, key = get_name(spelling), normalize_name(spelling)
        words = [word for word in re.split(r"[,|]", spelling) if normalize_name(word)]
        # Only concepts have boxes, and a phase such as 'clipping, cutting' is no relation.
        if len(words) > 1 and key not in box_keys and kinds_by_key.get(key) not in ("phase", "step"):
            members = [get_name(word) for word in words]
            role_names = _ROLES.get(len(members))
            draft.relations[name] = dict(zip(role_names, members, strict=True)) if role_names else {"member": members}
            roles = dict(zip(members, role_names or [DEFAULT_KIND] * len(members), strict=True)) | roles
    for key, name in names.items():
        if name not in draft.relations:
            kind = "instrument" if key in box_keys else DEFAULT_KIND
            draft.kinds[name] = kinds_by_key.get(key) or roles.get(name, kind)
    draft.members = set(roles)
    return draft


@lru_cache(maxsize=1024)
def _is_valid_name(name: str) -> bool:
    try:
        load_graph({"concepts": {DEFAULT_KIND: [name]}})
    except InputError:
        return False
    return True


def _convert_to_snake_case(spelling: str) -> str:
    """Keep the signs that `normalize_name` keeps."""
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", "_", spelling.strip())
    text = re.sub(r"[^\w+<>=≤≥-]+|(?<!^)-(?!$)", "_", text.casefold())
    return re.sub("_+", "_", text).strip("_")
