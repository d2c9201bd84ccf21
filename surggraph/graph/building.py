"""Resolves the names of a well-formed knowledge file and its includes, and builds the graph."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from surggraph.errors import InputError, suggest_name
from surggraph.graph.document import Document, KeyPath
from surggraph.graph.durations import parse_duration
from surggraph.graph.knowledge import Concept, FrozenMap, Kind, KnowledgeGraph, Relation, Rule
from surggraph.graph.schema import KnowledgeFile, RelationEntry
from surggraph.graph.spellings import normalize_name
from surggraph.graph.workflow import NAME_LISTS, Stage
from surggraph.graph.workflow_checks import MAX_STAGES_PER_KIND, find_workflow_problems

MAX_LABELS = 20_000
_COLUMN_NAMES = {"times", "horizons", "video"}


class GraphBuilder:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.report_problem = document.report_problem
        self.concepts: dict[str, Concept] = {}
        self.relations: dict[str, Relation] = {}
        self.kinds: dict[str, Kind] = {}
        self.rules: dict[str, Rule] = {}
        self.aliases: dict[str, dict[str, str | None]] = {}
        self.owners: dict[str, str] = {}  # normalised spelling -> the label that has it
        self.sources: list[str] = []
        self.latch: list[str] = []
        self.stages: dict[str, Stage] = {}

    def include_graph(self, graph: KnowledgeGraph, key_path: KeyPath) -> None:
        for label in graph.labels.values():
            if label not in (self.concepts.get(label.name), self.relations.get(label.name)):
                self.add_label(label, key_path)
        for name, kind in graph.kinds.items():
            earlier = self.kinds[name]
            if earlier != Kind(name) and kind != Kind(name) and replace(earlier, order=kind.order) != kind:
                self.report_problem(
                    key_path, f"the included files give the kind {name!r} different settings. Make them agree."
                )
            elif kind != Kind(name):
                self.kinds[name] = replace(kind, order=tuple(dict.fromkeys(earlier.order + kind.order)))
        for name, rule in graph.rules.items():
            if self.rules.setdefault(name, rule) != rule:
                self.report_problem(key_path, f"two included rules are named {name!r}. Rename one.")
        for source, spellings in graph.aliases.items():
            defined = self.aliases.setdefault(source, {})
            defined.update({spelling: name or defined.get(spelling) for spelling, name in spellings.items()})
        self.sources += graph.sources
        self.latch += graph.latch
        self.stages |= graph.stages

    def add_label(self, label: Concept | Relation, key_path: KeyPath) -> None:
        name = label.name
        if name in self.concepts or name in self.relations:
            self.report_problem(
                key_path, f"{name!r} is defined twice; concepts and relations share one namespace. Rename one."
            )
            return
        self.check_name(name, key_path)
        self.check_name(label.kind, key_path)
        if normalize_name(name) in _COLUMN_NAMES:
            self.report_problem(key_path, f"{name!r} is the name of a table column. Choose another.")
        for spelling in (name, *label.aliases):
            owner = self.owners.setdefault(normalize_name(spelling), name)
            if owner != name:
                self.report_problem(
                    key_path, f"{spelling!r} already spells {owner!r} (case and punctuation are ignored). Change one."
                )
        if isinstance(label, Concept):
            self.concepts[name] = label
            self.kinds.setdefault(label.kind, Kind(label.kind))
        else:
            self.relations[name] = label
        if len(self.concepts) + len(self.relations) > MAX_LABELS:
            raise InputError(
                f"{self.document.source_path}: a graph may have at most {MAX_LABELS:,} concepts and relations."
            )

    def check_name(self, name: str, key_path: KeyPath) -> None:
        """Names are written to CSV files, where a spreadsheet would run some as formulas."""
        if name.lstrip()[:1] in "=+-@" or not name.isprintable() or not any(map(str.isalnum, name)):
            self.report_problem(
                key_path, f"{name!r} cannot be a name: start it with a letter or digit, and keep it on one line."
            )

    def resolve_names(
        self, names: Iterable[str], defined: Collection[str], category: str, key_path: KeyPath
    ) -> tuple[str, ...]:
        for index, name in enumerate(names):
            if name not in defined:
                hint = suggest_name(name, defined) or " Define it first, or correct the name."
                self.report_problem((*key_path, index), f"no {category} {name!r}.{hint}")
        return tuple(dict.fromkeys(name for name in names if name in defined))

    def add_relation(self, name: str, entry: RelationEntry, defined: set[str]) -> None:
        key_path = ("relations", name)
        if not entry.members or not all(entry.members.values()):
            self.report_problem(
                key_path, f"relation {name!r} needs a member in each role, such as {{instrument: grasper}}."
            )
        allowed = self.concepts if entry.derive == "overlap" else defined
        members = {
            role: self.resolve_names(names, allowed, "concept", (*key_path, "members", role))
            for role, names in entry.members.items()
        }
        if entry.derive == "overlap" and len(members) < 2:
            self.report_problem(key_path, f"relation {name!r} needs two roles whose boxes can overlap.")
        self.add_label(
            Relation(name, FrozenMap(members), entry.kind, entry.derive, entry.description, tuple(entry.aliases)),
            key_path,
        )

    def set_kind(self, name: str, settings: dict[str, Any]) -> None:
        if self.resolve_names([name], self.kinds, "kind", ("kinds", name)):
            if "order" in settings:
                kind_concepts = {concept.name for concept in self.concepts.values() if concept.kind == name}
                settings["order"] = self.resolve_names(settings["order"], kind_concepts, name, ("kinds", name, "order"))
            self.kinds[name] = replace(self.kinds[name], **settings)

    def set_stage(self, name: str, settings: dict[str, Any], defined: set[str]) -> None:
        """`settings` override those of an included graph."""
        key_path = ("workflow", name)
        if not self.resolve_names([name], self.concepts, "concept", key_path):
            return
        for key in settings.keys() & {*NAME_LISTS}:
            allowed, category = (defined, "label") if key in ("requires", "involves") else (self.concepts, "concept")
            settings[key] = self.resolve_names(settings[key], allowed, category, (*key_path, key))
        if settings.get("instead_of"):
            self.resolve_names([settings["instead_of"]], self.concepts, "concept", (*key_path, "instead_of"))
        if settings.get("duration"):
            try:
                parse_duration(settings["duration"])
            except ValueError as error:
                self.report_problem((*key_path, "duration"), f"the duration {settings['duration']!r}: {error}.")
        self.stages[name] = replace(self.stages.get(name, Stage(name)), **settings)

    def check_workflow(self, graph: KnowledgeGraph, own_stages: Collection[str]) -> None:
        for kind, names in graph.workflow_kinds.items():
            if own_stages and len(names) > MAX_STAGES_PER_KIND:
                problem = f"the kind {kind!r} has {len(names):,} stages, over the limit of {MAX_STAGES_PER_KIND:,}."
                self.report_problem(("workflow",), problem)
        self.document.raise_problems()
        for name, key, message in find_workflow_problems(graph, own_stages):
            self.report_problem(("workflow", name, key), message)
        self.document.raise_problems()

    def build(self, file: KnowledgeFile, name: str) -> KnowledgeGraph:
        for kind, entries in file.concepts.items():
            for index, c in enumerate(entries):
                self.add_label(Concept(c.name, kind, c.description, tuple(c.aliases)), ("concepts", kind, index))
        defined = {*self.concepts, *self.relations}
        for relation, entry in file.relations.items():
            self.add_relation(relation, entry, defined)
            defined.add(relation)
        for kind, settings in file.kinds.items():
            self.set_kind(kind, settings.model_dump(exclude_unset=True))
        for stage, stage_entry in file.workflow.items():
            self.set_stage(stage, stage_entry.model_dump(exclude_unset=True), defined)
        for key, rule in file.rules.items():
            self.check_name(key, ("rules", key))
            if key in self.rules or not rule.when:
                self.report_problem(
                    ("rules", key), f"rule {key!r} needs a name of its own and at least one label in 'when'."
                )
            when = self.resolve_names(rule.when, defined, "label", ("rules", key, "when"))
            requires = self.resolve_names(rule.requires, defined, "label", ("rules", key, "requires"))
            self.rules[key] = Rule(key, when, requires, rule.description)
        for source, spellings in file.aliases.items():
            for spelling, target in spellings.items():
                self.resolve_names([target] if target else [], defined, "label", ("aliases", source, spelling))
            self.aliases.setdefault(source, {}).update(spellings)
        self.resolve_names(file.latch, defined | set(self.kinds), "label or kind", ("latch",))
        if not self.concepts and not self.document.problems:
            self.report_problem((), "the graph has no concepts. Add some, such as 'concepts: {instrument: [grasper]}'.")
        self.document.raise_problems()

        rank = {kind: index for index, kind in enumerate(self.kinds)}
        graph = KnowledgeGraph(
            name=name,
            description=file.description,
            sources=tuple(dict.fromkeys(file.sources + self.sources)),
            # Grouped by kind, as a file lists them, so that saving and loading keeps the order.
            concepts=FrozenMap(dict(sorted(self.concepts.items(), key=lambda item: rank[item[1].kind]))),
            relations=FrozenMap(self.relations),
            kinds=FrozenMap(self.kinds),
            rules=FrozenMap(self.rules),
            aliases=FrozenMap({source: FrozenMap(spellings) for source, spellings in self.aliases.items()}),
            latch=(),
            stages=FrozenMap(self.stages),
        )
        self.check_workflow(graph, file.workflow)
        return replace(graph, latch=graph.expand(self.latch + file.latch, prefer_label=True))
