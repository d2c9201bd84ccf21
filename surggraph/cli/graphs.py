"""Commands about graphs."""

import json
import textwrap
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import surggraph as sg
from surggraph.cli.parsing import Commands, add_command

if TYPE_CHECKING:
    from surggraph.graph.workflow import Stage


def run_validate(arguments: Namespace) -> None:
    """Check a knowledge file."""
    graph = sg.load_graph(arguments.graph)
    counts = f"concepts: {len(graph.concepts)}, relations: {len(graph.relations)}, rules: {len(graph.rules)}"
    print(f"{graph.name} is valid ({counts}).")


def run_graphs(_: Namespace) -> None:
    """List the built-in graphs."""
    for name in sg.builtin_graphs():
        print(f"{name:<17}{sg.load_graph(name).description}")


def run_describe(arguments: Namespace) -> None:
    """Show a graph's concepts, relations, rules and sources."""
    graph = sg.load_graph(arguments.graph)
    print(graph.name, graph.description, *(f"Source: {source}" for source in graph.sources), sep="\n")
    for name, kind in graph.kinds.items():
        concepts = graph.of_kind(name)
        traits = {"exclusive": kind.exclusive, "ordered": kind.order, "moves": concepts[0] in graph.moving}
        print(f"\n{name} ({', '.join([str(len(concepts)), *(trait for trait, holds in traits.items() if holds)])})")
        print(textwrap.indent(textwrap.fill(", ".join(dict.fromkeys([*kind.order, *concepts])), 100), "  "))
    print(f"\nrelations ({len(graph.relations)})")
    for name, relation in graph.relations.items():
        members = "; ".join(f"{role}: {', '.join(names)}" for role, names in relation.members.items())
        print(f"  {name}  [{members}]" + (f"  derived from {relation.derive}" if relation.derive else ""))
    if annotated := [label for label in graph.labels.values() if label.description or label.aliases]:
        print("\nnotes")
        for label in annotated:
            print(
                f"  {label.name}:",
                *filter(None, [label.description, label.aliases and f"Also spelt {', '.join(label.aliases)}."]),
            )
    if graph.stages:
        print("\nworkflow")
        for stage in graph.stages.values():
            print(f"  {stage.name}: {_describe_stage(stage)}")
    if graph.latch:
        print(f"\nOn for good once on: {', '.join(graph.latch)}")
    for rule in graph.rules.values():
        condition = f" without {' and '.join(rule.requires)} earlier" if rule.requires else ""
        print(f"\nrule {rule.name}: {' or '.join(rule.when)}{condition}\n  {rule.description}".rstrip())


def _describe_stage(stage: Stage) -> str:
    parts = []
    for field, value in asdict(stage).items():
        if field != "name" and value:
            text = ", ".join(value) if isinstance(value, tuple) else value
            parts.append(field if value is True else f"{field} {text}")
    return "; ".join(parts)


def run_draw(arguments: Namespace) -> None:
    """Draw a graph, or its workflow as a flow chart."""
    from surggraph.viz import draw_graph, draw_workflow

    graph = sg.load_graph(arguments.graph)
    draw = draw_workflow if arguments.workflow else draw_graph
    draw(graph.subgraph(arguments.only) if arguments.only else graph, arguments.out)
    print(f"Wrote {arguments.out}.")


def run_schema(_: Namespace) -> None:
    """Print the JSON Schema of knowledge files, for editors."""
    from surggraph.graph import json_schema

    print(json.dumps(json_schema(), indent=1))


def add_commands(commands: Commands) -> None:
    add_command(commands, run_validate, "graph")
    add_command(commands, run_graphs)
    add_command(commands, run_describe, "graph")

    subparser = add_command(commands, run_draw, "graph")
    subparser.add_argument("--out", type=Path, required=True, metavar="FILE", help=".png, .svg or .pdf")
    subparser.add_argument("--only", nargs="+", metavar="NAME", help="draw only these concepts, relations or kinds")
    subparser.add_argument("--workflow", action="store_true", help="draw the phases and steps as a flow chart")

    add_command(commands, run_schema)
