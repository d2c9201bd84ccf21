"""Finds knowledge files and follows their includes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from surggraph.errors import InputError, suggest_name
from surggraph.files import PathLike
from surggraph.graph.building import GraphBuilder
from surggraph.graph.document import Document
from surggraph.graph.knowledge import FORMAT, KnowledgeGraph

MAX_INCLUDE_DEPTH = 32

GraphLike = KnowledgeGraph | PathLike | Mapping[str, Any]

_PACKAGE = Path(__file__).parent.parent
_BUILTIN = _PACKAGE / "_knowledge" if (_PACKAGE / "_knowledge").is_dir() else _PACKAGE.parent / "knowledge"


def builtin_graphs() -> list[str]:
    """Return the names of the graphs that come with surggraph."""
    return sorted(path.stem for path in _BUILTIN.glob("*.yaml"))


def load_graph(graph: GraphLike) -> KnowledgeGraph:
    """Load a built-in graph by name, a YAML file by path, or a dict with a knowledge file's keys."""
    if isinstance(graph, KnowledgeGraph):
        return graph
    if isinstance(graph, Mapping):
        return _build_graph(Document("graph", graph), Path("graph"), (), {})
    path = _find_graph_file(str(graph), Path())
    return _build_graph(Document.read(path), path, (path.resolve(),), {})


def _find_graph_file(name: str, directory: Path) -> Path:
    if name in builtin_graphs():
        return _BUILTIN / f"{name}.yaml"
    path = directory / Path(name).expanduser()
    if not path.is_file():
        hint = suggest_name(name, builtin_graphs()) or f" Built in: {', '.join(builtin_graphs())}."
        raise InputError(f"{name!r} is neither a file nor a built-in graph.{hint}")
    return path


def _build_graph(
    document: Document, path: Path, include_chain: tuple[Path, ...], loaded: dict[Path, KnowledgeGraph]
) -> KnowledgeGraph:
    file = document.validate_schema()
    if file.format > FORMAT:
        raise InputError(f"{document.source_path}: it has format {file.format}; upgrade surggraph to read it.")
    builder = GraphBuilder(document)
    for index, include in enumerate(file.include):
        try:
            graph = _load_included(_find_graph_file(include.graph, path.parent), include_chain, loaded)
            graph = graph.subgraph(include.only) if include.only else graph
        except InputError as error:
            document.report_problem(("include", index), f"cannot include {include.graph!r}:\n{error}")
            document.raise_problems()  # Each name from that file would be reported as missing.
        builder.include_graph(graph, ("include", index))
    return builder.build(file, file.name or path.stem)


def _load_included(path: Path, include_chain: tuple[Path, ...], loaded: dict[Path, KnowledgeGraph]) -> KnowledgeGraph:
    key = path.resolve()
    if key in include_chain:
        raise InputError(
            f"include cycle: {' -> '.join(p.name for p in (*include_chain, key))}. Remove one of the includes."
        )
    if len(include_chain) >= MAX_INCLUDE_DEPTH:
        raise InputError(f"includes are nested more than {MAX_INCLUDE_DEPTH} deep. Include the files side by side.")
    if key not in loaded:
        loaded[key] = _build_graph(Document.read(path), path, (*include_chain, key), loaded)
    return loaded[key]
