"""The shape of a knowledge file, for validation and for editors."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

Name = Annotated[str, Field(min_length=1, max_length=200)]


def _wrap_in_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else [] if value is None else value


Names = Annotated[list[Name], BeforeValidator(_wrap_in_list, json_schema_input_type=Name | list[Name])]
Texts = Annotated[list[str], BeforeValidator(_wrap_in_list, json_schema_input_type=str | list[str])]


class Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, use_attribute_docstrings=True)


class ConceptEntry(Entry):
    name: Name
    description: str = ""
    aliases: Names = []
    """Other spellings, accepted from every source."""


class RelationEntry(Entry):
    members: dict[Name, Names]
    """Role -> a concept or an earlier relation, or a list of them."""
    kind: Name = "relation"
    """Scores are reported per kind."""
    derive: Literal["all", "overlap"] | None = None
    """Without labels of its own, the relation holds when all members do, or when their boxes overlap."""
    description: str = ""
    aliases: Names = []


class KindEntry(Entry):
    exclusive: bool = False
    """At most one concept of this kind holds at a time."""
    order: Names = []
    """The usual order of its concepts."""
    motion: bool | None = None
    """Forecast the motion of its boxes. True by default for the kind 'instrument' alone."""
    derive: bool = True
    """Without labels of its own, a concept holds when one of its labelled relations does."""


class RuleEntry(Entry):
    when: Names
    """The rule applies while any of these holds."""
    requires: Names = []
    """Each of these must have held earlier. Without any, `when` alone breaks the rule."""
    description: str = ""


class StageEntry(Entry):
    steps: Names = []
    """The steps of this phase, in their usual order."""
    extra_steps: Names = []
    """Steps that may occur at any time during this phase."""
    optional: bool = False
    """Many operations skip it."""
    repeatable: bool = False
    """It often recurs after other steps."""
    anytime: bool = False
    """It may interrupt any other stage of its kind."""
    instead_of: Name | None = None
    """The stage to which it is an alternative."""
    requires: Names = []
    """Labels that must have been on before it starts."""
    involves: Names = []
    """Its instruments and anatomy."""
    duration: str = ""
    """Its total time in an operation: '5 min', '2-10 min' or '5 min (2-10)'. The range holds 8 of 10 operations."""
    description: str = ""


class IncludeEntry(Entry):
    graph: str
    """A built-in graph, or a path relative to this file."""
    only: Names = []
    """Take only these concepts, relations and kinds."""


def _expand_concept(value: Any) -> Any:
    return {"name": value} if isinstance(value, str | int) else value


def _expand_include(value: Any) -> Any:
    return {"graph": value} if isinstance(value, str) else value


def _expand_relation(value: Any) -> Any:
    is_short = isinstance(value, dict) and not isinstance(value.get("members"), dict)
    return {"members": value} if is_short else value


AnyConcept = Annotated[ConceptEntry, BeforeValidator(_expand_concept, json_schema_input_type=Name | ConceptEntry)]
AnyInclude = Annotated[IncludeEntry, BeforeValidator(_expand_include, json_schema_input_type=str | IncludeEntry)]
AnyRelation = Annotated[
    RelationEntry,
    BeforeValidator(_expand_relation, json_schema_input_type=dict[str, Name | list[Name]] | RelationEntry),
]
Concepts = Annotated[list[AnyConcept], BeforeValidator(_wrap_in_list, json_schema_input_type=Name | list[AnyConcept])]
Includes = Annotated[list[AnyInclude], BeforeValidator(_wrap_in_list, json_schema_input_type=str | list[AnyInclude])]


class KnowledgeFile(Entry):
    """A surgical procedure as a hypergraph, for surggraph."""

    format: int = 2
    """The version of the knowledge language."""
    name: str = ""
    description: str = ""
    sources: Texts = []
    """Where the content came from, and who has reviewed it."""
    include: Includes = []
    concepts: dict[Name, Concepts] = {}
    """Kind -> concepts."""
    relations: dict[Name, AnyRelation] = {}
    """Name -> role -> members."""
    kinds: dict[Name, KindEntry] = {}
    workflow: dict[Name, StageEntry] = {}
    """Phase or step -> what is known about it."""
    rules: dict[Name, RuleEntry] = {}
    aliases: dict[Name, dict[Name, Name | None]] = {}
    """Source -> its spelling -> our name, or null to leave that label out."""
    latch: Names = []
    """Labels or kinds that stay on once they have been on."""


ENTRIES = (KnowledgeFile, ConceptEntry, RelationEntry, KindEntry, StageEntry, RuleEntry, IncludeEntry)
KEYS = {key for entry in ENTRIES for key in entry.model_fields}


def json_schema() -> dict[str, Any]:
    """Return the JSON Schema of knowledge files."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **KnowledgeFile.model_json_schema()}
