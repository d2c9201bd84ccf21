"""The immutable `KnowledgeGraph` and its parts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import yaml

from surggraph.errors import InputError, suggest_name
from surggraph.graph.hyperedges import Hyperedges
from surggraph.graph.workflow import Stage, Workflow

if TYPE_CHECKING:
    import networkx
    import pandas
    import torch_geometric

FORMAT = 2


class FrozenMap[Value](Mapping[str, Value]):
    """A read-only dict that, unlike `MappingProxyType`, can be copied and sent to another process."""

    def __init__(self, items: Mapping[str, Value]) -> None:
        self._items = dict(items)

    def __getitem__(self, key: str) -> Value:
        return self._items[key]

    def __contains__(self, key: object) -> bool:
        return key in self._items

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(self._items)


@dataclass(frozen=True)
class Concept:
    """A node: an instrument, a structure, a phase."""

    name: str
    kind: str
    description: str = ""
    aliases: tuple[str, ...] = ()


@dataclass(frozen=True)
class Relation:
    """A hyperedge. `members` maps each role to the names that play it."""

    name: str
    members: Mapping[str, tuple[str, ...]]
    kind: str = "relation"
    derive: Literal["all", "overlap"] | None = None
    description: str = ""
    aliases: tuple[str, ...] = ()

    @cached_property
    def member_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for names in self.members.values() for name in names))


@dataclass(frozen=True)
class Kind:
    """What holds for all concepts of one kind."""

    name: str
    exclusive: bool = False
    order: tuple[str, ...] = ()
    motion: bool | None = None
    derive: bool = True


@dataclass(frozen=True)
class Rule:
    """Broken when any of `when` holds, unless it has `requires` and each of those has held earlier."""

    name: str
    when: tuple[str, ...]
    requires: tuple[str, ...] = ()
    description: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class KnowledgeGraph:
    """A procedure. Make one with `load_graph`, from a built-in name, a YAML file or a dict."""

    name: str
    description: str
    sources: tuple[str, ...]
    concepts: Mapping[str, Concept]
    relations: Mapping[str, Relation]
    kinds: Mapping[str, Kind]
    rules: Mapping[str, Rule]
    aliases: Mapping[str, Mapping[str, str | None]]
    latch: tuple[str, ...]
    stages: Mapping[str, Stage]
    """The entries under `workflow`."""

    @cached_property
    def labels(self) -> Mapping[str, Concept | Relation]:
        """Concepts, then relations: everything that can be labelled and forecast."""
        return FrozenMap({**self.concepts, **self.relations})

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The order of the N axis in every array."""
        return tuple(self.labels)

    @cached_property
    def index(self) -> Mapping[str, int]:
        return FrozenMap(self._indices)

    @cached_property
    def moving(self) -> tuple[str, ...]:
        """The concepts whose motion is forecast."""
        kinds = {k.name for k in self.kinds.values() if (k.name == "instrument" if k.motion is None else k.motion)}
        return tuple(concept.name for concept in self.concepts.values() if concept.kind in kinds)

    @cached_property
    def workflow(self) -> Workflow:
        """The order and the hierarchy of the stages."""
        return Workflow((kind.order for kind in self.kinds.values()), self.stages)

    @cached_property
    def workflow_kinds(self) -> Mapping[str, tuple[str, ...]]:
        """The concepts of each kind that has a next step: those that are exclusive, ordered or under `workflow`."""
        kinds = {self.concepts[name].kind for name in (*self.stages, *self.workflow.ranks)} | set(self.exclusive_kinds)
        concepts = {kind: tuple(n for n in self.of_kind(kind) if n in self.concepts) for kind in self.kinds}
        return {kind: names for kind, names in concepts.items() if kind in kinds and len(names) > 1}

    @cached_property
    def exclusive_kinds(self) -> Mapping[str, tuple[str, ...]]:
        """The concepts of each exclusive kind."""
        names = (kind.name for kind in self.kinds.values() if kind.exclusive)
        return {name: tuple(label for label in self.of_kind(name) if label in self.concepts) for name in names}

    @cached_property
    def implications(self) -> tuple[tuple[str, str], ...]:
        """Pairs of a concept and a relation that turns it on, in the order of the concepts."""
        pairs = []
        for relation in self.relations.values():
            concepts = [self.concepts[name] for name in relation.member_names if name in self.concepts]
            kind_counts = Counter(concept.kind for concept in concepts)
            for concept in concepts if relation.derive != "overlap" else ():
                kind = self.kinds[concept.kind]
                # Several members of an exclusive kind are alternatives, so the relation implies none of them.
                if kind.derive and not (kind.exclusive and kind_counts[kind.name] > 1):
                    pairs.append((concept.name, relation.name))
        return tuple(sorted(pairs, key=lambda pair: self.index[pair[0]]))

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def _names_by_kind(self) -> dict[str, tuple[str, ...]]:
        names = defaultdict(list)
        for name, label in self.labels.items():
            names[label.kind].append(name)
        return {kind: tuple(members) for kind, members in names.items()}

    def of_kind(self, kind: str) -> tuple[str, ...]:
        return self._names_by_kind.get(kind, ())

    def get_indices(self, names: Iterable[str]) -> list[int]:
        """Return the index of each of `names` on the N axis."""
        return list(map(self._indices.__getitem__, names))

    def sort_labels(self, names: Iterable[str]) -> tuple[str, ...]:
        """Return the distinct `names` in the order of the N axis."""
        return tuple(sorted(set(names), key=self._indices.__getitem__))

    def expand(self, names: Iterable[str], *, prefer_label: bool = False) -> tuple[str, ...]:
        """The labels that `names` stand for, where a kind stands for all of its own.

        The name of both a label and a kind stands for both or, with `prefer_label` as in knowledge files, the label.
        """
        expanded: list[str] = []
        for name in [names] if isinstance(names, str) else names:
            labels = [name] if name in self.labels else []
            if not (labels and prefer_label):
                labels += self.of_kind(name)
            if not labels:
                hint = suggest_name(name, [*self.names, *self.kinds])
                raise InputError(f"graph {self.name!r} has no concept, relation or kind {name!r}.{hint}")
            expanded += labels
        return tuple(dict.fromkeys(expanded))

    def subgraph(self, names: Iterable[str]) -> KnowledgeGraph:
        """The named labels and kinds, the relations among named concepts, and every kept relation's members."""
        kept = set(self.expand(names, prefer_label=True))
        kept |= {name for name, relation in self.relations.items() if kept.issuperset(relation.member_names)}
        for name, relation in reversed(list(self.relations.items())):
            if name in kept:
                kept.update(relation.member_names)

        def keep(names: Iterable[str]) -> tuple[str, ...]:
            return tuple(name for name in names if name in kept)

        concepts = {name: self.concepts[name] for name in keep(self.concepts)}
        kinds = [self.kinds[name] for name in dict.fromkeys(concept.kind for concept in concepts.values())]
        rules = [rule for rule in self.rules.values() if keep(rule.when) and kept.issuperset(rule.requires)]
        # A spelling of a dropped label must not fall through to another label of that name.
        aliases = {
            source: FrozenMap({word: name if name in kept else None for word, name in words.items()})
            for source, words in self.aliases.items()
        }
        stages = {name: self.stages[name].map_names(lambda n: n if n in kept else None) for name in keep(self.stages)}
        # Steps that got their order from their phases keep it without them.
        for index, kind in enumerate(kinds):
            steps = [name for name in self.of_kind(kind.name) if name in self.workflow.ranks]
            if not kept.issuperset(self.workflow.parents[name] for name in steps if name in self.workflow.parents):
                kinds[index] = replace(kind, order=tuple(sorted(steps, key=self.workflow.ranks.__getitem__)))
        return replace(
            self,
            concepts=FrozenMap(concepts),
            relations=FrozenMap({name: self.relations[name] for name in keep(self.relations)}),
            kinds=FrozenMap({kind.name: replace(kind, order=keep(kind.order)) for kind in kinds}),
            rules=FrozenMap({rule.name: replace(rule, when=keep(rule.when)) for rule in rules}),
            aliases=FrozenMap(aliases),
            latch=keep(self.latch),
            stages=FrozenMap(stages),
        )

    def to_dict(self) -> dict[str, Any]:
        """The graph as a knowledge file without includes. `load_graph` reads it back unchanged."""
        document = {"format": FORMAT, "name": self.name} | _convert_to_plain_data(self)
        document["workflow"] = document.pop("stages")
        document["concepts"] = {kind: [] for kind in self.kinds}
        for name, concept in self.concepts.items():
            details = {key: value for key, value in _convert_to_plain_data(concept).items() if key != "kind"}
            document["concepts"][concept.kind].append({"name": name, **details} if details else name)
        return {key: value for key, value in document.items() if value}

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.to_dict(), sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)

    def to_frame(self) -> pandas.DataFrame:
        """One row for each member of each relation."""
        import pandas

        rows = [
            (name, role, m) for name, r in self.relations.items() for role, names in r.members.items() for m in names
        ]
        return pandas.DataFrame(rows, columns=["relation", "role", "member"])

    def to_networkx(self) -> networkx.MultiDiGraph:
        """Return every label as a node with its `kind`, and the edges of `to_pyg` in one direction, with their `role`.

        An edge leads from a relation to each member, with the role 'after' to the next stage in the order, and with
        the role 'steps', 'requires' and so on to the names in a stage's entry. Stages have their other fields too.
        """
        import networkx

        document = self.to_dict()
        network = networkx.MultiDiGraph(**{key: document[key] for key in document.keys() - {"concepts", "relations"}})
        for name, label in self.labels.items():
            attributes = {"kind": label.kind, "description": label.description, "aliases": list(label.aliases)}
            network.add_node(name, **attributes, relation=name in self.relations, derive=getattr(label, "derive", None))
        for name, stage in self.stages.items():
            flags = {"optional": stage.optional, "repeatable": stage.repeatable, "anytime": stage.anytime}
            network.add_node(name, **flags, duration_s=stage.parsed_duration and stage.parsed_duration.typical_s)
        hyperedges = Hyperedges.of(self)
        for source, target, role in hyperedges.iterate_edges():
            network.add_edge(self.names[source], self.names[target], role=hyperedges.role_names[role])
        return network

    def to_pyg(self) -> torch_geometric.data.Data:
        """Return the hypergraph as PyG data with a node for each of `names`. It batches correctly.

        - `hyperedge_index` [2, memberships], for `HypergraphConv`, and each membership's `role`, an index into
          `role_names`. Hyperedge i holds relation i's own node (role 0) and its members; the last hyperedges hold
          the workflow: stages that follow each other, and each stage with its steps, requirements and so on.
        - `optional`, `repeatable`, `anytime` and `duration_s` [nodes], which is NaN where the workflow gives none.
        - `edge_index` [2, edges], for ordinary layers: both directions between the first node of a hyperedge and
          each other one. `edge_type` is the role, plus `len(role_names)` for the reverse direction.
        """
        from surggraph.graph.pyg import convert_to_pyg, encode_stages

        return convert_to_pyg(Hyperedges.of(self)).update(encode_stages(self))

    def to_hetero_data(self) -> torch_geometric.data.HeteroData:
        """Return a typed view: a node type for each kind, with `names` and `n_id`, and an edge type for each role."""
        from surggraph.graph.pyg import convert_to_hetero_data

        return convert_to_hetero_data(self)

    def _repr_png_(self) -> bytes | None:
        from surggraph.graph.drawing import render_png

        return render_png(self)

    def __eq__(self, other: object) -> bool:
        """Graphs with the same labels in another order differ, because their arrays do."""
        if not isinstance(other, KnowledgeGraph):
            return NotImplemented
        names = ("names", *(field.name for field in fields(self)))
        return self is other or all(getattr(self, name) == getattr(other, name) for name in names)

    def __hash__(self) -> int:
        return hash(self.names)

    def __repr__(self) -> str:
        return f"KnowledgeGraph({self.name!r}, {len(self.concepts)} concepts, {len(self.relations)} relations)"


def _convert_to_plain_data(value: Any) -> Any:
    """Dicts and lists in place of our classes, without names (they are keys) and defaults."""
    if is_dataclass(value):
        given = ((field, getattr(value, field.name)) for field in fields(value) if field.name != "name")
        return {field.name: _convert_to_plain_data(item) for field, item in given if item != field.default}
    if isinstance(value, Mapping):
        return {key: _convert_to_plain_data(item) for key, item in value.items()}
    return list(value) if isinstance(value, tuple) else value
