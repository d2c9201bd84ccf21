"""Arguments that several commands share."""

import argparse
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from surggraph.devices import DEVICE_HELP

type Parser = argparse.ArgumentParser
type Commands = argparse._SubParsersAction[argparse.ArgumentParser]

GRAPH_HELP = "a built-in graph's name, or a YAML file"
LABELS_HELP = "tables, directories of tables or public data sets' directories; several are joined by operation and time"


def add_command(commands: Commands, run: Callable[[Namespace], None], *positionals: str) -> Parser:
    """Add the command that `run` implements. Its name and its help come from that function."""
    subparser = commands.add_parser(run.__name__.removeprefix("run_"), help=run.__doc__, description=run.__doc__)
    subparser.set_defaults(run=run)
    for name in positionals:
        description = GRAPH_HELP if name == "graph" else "a run directory"
        subparser.add_argument(name, metavar=name.removesuffix("_directory").upper(), help=description)
    return subparser


def is_graph(name: str) -> bool:
    """Return whether an argument that may be a run or a graph is a graph. A run directory has precedence."""
    from surggraph.graph import builtin_graphs

    path = Path(name).expanduser()
    return not (path / "run.json").exists() and (name in builtin_graphs() or path.suffix.lower() in (".yaml", ".yml"))


def parse_assignment(text: str) -> tuple[str, str]:
    if "=" not in text:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    name, _, value = text.rpartition("=")
    return name, value


def add_overwrite_option(parser: Parser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace another run's output at --out")


def add_device_option(parser: Parser) -> None:
    parser.add_argument("--device", default="auto", metavar="NAME", help=DEVICE_HELP)


def add_rate_option(parser: Parser) -> None:
    parser.add_argument("--rate", type=float, metavar="HZ", help="steps per second (default: the data's own)")
