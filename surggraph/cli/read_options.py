"""The options of `ReadOptions`."""

from argparse import ArgumentTypeError, Namespace
from dataclasses import fields

import surggraph as sg
from surggraph.cli.parsing import Parser, parse_assignment


def add_reading_options(parser: Parser) -> None:
    add = parser.add_argument_group("what files do not say about themselves").add_argument
    add("--fps", type=float, help="frames per second, for tables, images and arrays that count frames")
    add("--frame-size", type=int, nargs=2, metavar=("WIDTH", "HEIGHT"), help="for boxes in pixels")
    add(
        "--columns",
        type=parse_assignment,
        nargs="+",
        default=[],
        metavar="THEIRS=OURS",
        help="rename a table's columns",
    )
    add("--header", nargs="+", default=[], metavar="NAME", help="the columns of a table without a header row")
    add("--label-columns", nargs="+", default=[], metavar="NAME", help="the columns that hold a class name or ID")
    add("--classes", nargs="+", default=[], metavar="NAME", help="names for the class IDs 0, 1, ...")
    add("--first-frame", type=int, choices=[0, 1], help="the number of a video's first frame (default: 0)")
    add("--end-frames", choices=["included", "excluded"], help="whether an interval includes its end_frame")
    add(
        "--offset",
        type=_parse_offset,
        nargs="+",
        default=[],
        dest="offsets_s",
        metavar="[VIDEO=]SECONDS",
        help="the time in the video at which its labels' time is 0",
    )
    add("--ignore", nargs="+", default=[], metavar="NAME", help="labels or columns to leave out; '*' for all unknown")
    add("--source", default="", metavar="NAME", help="use the graph's aliases for this source")
    add("--frame-stride", type=int, default=1, metavar="N", help="the vid_stride of ultralytics' text files")
    add("--on-conflict", choices=["error", "first"], default="error", help="if two sources disagree (default: error)")


def _parse_offset(text: str) -> tuple[str, float]:
    name, _, seconds = text.rpartition("=")
    try:
        return name or "*", float(seconds)
    except ValueError:
        raise ArgumentTypeError(f"expected SECONDS or VIDEO=SECONDS, not {text!r}") from None


def build_read_options(arguments: Namespace) -> sg.ReadOptions:
    values = {field.name: getattr(arguments, field.name) for field in fields(sg.ReadOptions) if field.name != "readers"}
    values |= {"columns": dict(arguments.columns), "offsets_s": dict(arguments.offsets_s)}
    return sg.ReadOptions(**values)
