"""Matches the label spellings in sources to the names in a graph."""

import re
from collections.abc import Sequence
from dataclasses import replace

from surggraph.data.readers.options import ReadOptions
from surggraph.data.sources import PUBLIC_DATA_SETS, BoxSource, SourceData
from surggraph.errors import InputError, format_names, suggest_name
from surggraph.graph import KnowledgeGraph, LabelMatcher, normalize_name

_MAX_PROBLEMS = 20


def match_labels(sources: Sequence[SourceData], graph: KnowledgeGraph, options: ReadOptions) -> list[SourceData]:
    """Return `sources` with the graph's names. Raise `InputError` for all spellings that cannot be matched."""
    formats = {source.provenance.formats[0] for source in sources}
    matchers = {name: LabelMatcher(graph, name, options.source) for name in formats}
    matched_sources, problems = [], {}
    for source in sources:
        source_format = source.provenance.formats[0]
        matcher = matchers[source_format]
        spellings = [spelling for spelling in source.labels if not options.is_ignored(spelling)]
        new_names = {spelling: name for spelling in spellings if (name := matcher.get(spelling))}
        _check_spellings_are_distinct(source, matcher, list(new_names))
        for spelling, name in new_names.items():
            if isinstance(source, BoxSource) and name not in graph.concepts:
                location = source.label_locations.get(spelling, source.path)
                problems[spelling] = f"{location}: {name!r} is a relation; only concepts have boxes."
        unmatched = [name for name in spellings if name not in matcher and name not in source.optional_labels]
        # A graph may cover only part of a public data set, but in a user's file an unknown label is a mistake.
        if source_format not in PUBLIC_DATA_SETS and "*" not in options.ignore:
            for spelling in unmatched:
                if spelling not in problems and len(problems) < _MAX_PROBLEMS:
                    problems[spelling] = (
                        f"{source.label_locations.get(spelling, source.path)}: graph {graph.name!r} has no label "
                        f"{spelling!r}.{suggest_name(spelling, graph.names)} Add it or an alias to the graph, or use "
                        "--ignore."
                    )
        provenance = replace(source.provenance, unmatched_labels=tuple(unmatched))
        matched_sources.append(replace(source.rename_labels(new_names), provenance=provenance))
    if problems:
        raise InputError("\n".join(problems.values()))
    all_spellings = [spelling for source in sources for spelling in source.labels]
    if all_spellings and "*" not in options.ignore and not any(source.labels for source in matched_sources):
        raise InputError(
            f"{sources[0].path}: graph {graph.name!r} has none of its labels ({format_names(all_spellings)})."
        )
    return matched_sources


def _check_spellings_are_distinct(source: SourceData, matcher: LabelMatcher, spellings: list[str]) -> None:
    """Reject two spellings that match one entry of the graph, unless they differ only in case and separators."""
    first_spellings: dict[str | None, str] = {}
    for spelling in spellings:
        other = first_spellings.setdefault(matcher.find_key(spelling), spelling)
        if other != spelling and _get_punctuation(other) != _get_punctuation(spelling):
            raise InputError(
                f"{source.label_locations.get(spelling, source.path)}: {other!r} and {spelling!r} both match "
                f"{matcher.get(spelling)!r}. Rename one, or give both the same spelling."
            )


def _get_punctuation(spelling: str) -> tuple[str, str]:
    return normalize_name(spelling), re.sub(r"[\w\s,|.-]", "", spelling)
