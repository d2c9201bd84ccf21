"""The parser of the `surggraph` command."""

import argparse

from surggraph.cli import demo, graphs, labels, live, runs, scoring, video
from surggraph.cli.parsing import Parser


class _VersionAction(argparse.Action):
    def __call__(self, parser: Parser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"surggraph {version('surggraph')}")
        parser.exit()


def build_parser() -> Parser:
    parser = argparse.ArgumentParser(
        prog="surggraph", description="Forecast what happens next in an operation. For research; not a medical device."
    )
    parser.add_argument("--version", action=_VersionAction, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (demo, runs, scoring, video, live, labels, graphs):
        module.add_commands(commands)
    return parser
