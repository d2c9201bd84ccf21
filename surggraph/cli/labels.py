"""Commands about label files."""

import hashlib
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import surggraph as sg
from surggraph.cli.parsing import LABELS_HELP, Commands, add_command, add_overwrite_option, add_rate_option
from surggraph.cli.read_options import add_reading_options, build_read_options
from surggraph.files import write_text
from surggraph.outputs import OutputDirectory

if TYPE_CHECKING:
    import pandas


def run_summary(arguments: Namespace) -> None:
    """Show what is read from label files, which names match nothing, and where labels contradict the workflow."""
    options = build_read_options(arguments)
    options = replace(options, ignore=[*options.ignore, "*"])
    recordings = sg.read(arguments.graph, arguments.labels, rate_hz=arguments.rate, options=options)
    summary = sg.summarize(recordings)
    print(summary, flush=True)
    if arguments.out:
        _write_summary_files(arguments, recordings, summary.deviations)
        print(f"Wrote deviations.csv and the timelines to {arguments.out}.")


def _write_summary_files(arguments: Namespace, recordings: list[sg.Recording], deviations: pandas.DataFrame) -> None:
    from surggraph.data.writers.tables import write_table
    from surggraph.viz.timeline import plot_timeline

    input_paths = [path for recording in recordings for path in recording.provenance.paths]
    run_id = f"summary of {sorted(str(Path(path).resolve()) for path in arguments.labels)}"
    run_id = hashlib.sha256(run_id.encode(errors="replace")).hexdigest()[:16]
    directory = OutputDirectory(arguments.out, run_id, overwrite=arguments.overwrite, input_paths=input_paths)
    recordings = list(filter(len, recordings))
    file_names = ["deviations.csv", *(f"{recording.name}.timeline.png" for recording in recordings)]
    table_path, *plot_paths = directory.reserve("summary", file_names)
    write_table(deviations, table_path)
    for recording, path in zip(recordings, plot_paths, strict=True):
        plot_timeline(recording, path)


def run_draft(arguments: Namespace) -> None:
    """Draft a knowledge file from labels: their kinds, order, hierarchy, instruments and durations."""
    from surggraph.data.drafting import draft_yaml

    out = arguments.out
    if out and out.exists():
        raise sg.InputError(f"{out} already exists. Choose another --out.")
    text = draft_yaml(
        arguments.labels, out.stem if out else "draft", build_read_options(arguments), rate_hz=arguments.rate
    )
    if out:
        write_text(out, text)
    print(f"Wrote {out}." if out else text.rstrip())


def run_convert(arguments: Namespace) -> None:
    """Write labels or forecasts as surggraph's own tables, or as pre-annotations for CVAT or Label Studio."""
    from surggraph.data.writers import convert

    paths = convert(
        arguments.graph,
        arguments.labels,
        arguments.out,
        to=arguments.to,
        only=arguments.only,
        horizon_s=arguments.horizon,
        video_fps=arguments.video_fps,
        video_url=arguments.video_url,
        rate_hz=arguments.rate,
        options=build_read_options(arguments),
        overwrite=arguments.overwrite,
    )
    print(*paths, sep="\n")


def add_commands(commands: Commands) -> None:
    subparser = add_command(commands, run_summary, "graph")
    subparser.add_argument("labels", nargs="+", metavar="LABELS", help=LABELS_HELP)
    subparser.add_argument("--out", type=Path, metavar="DIR", help="write all deviations, and plots of the timelines")
    add_overwrite_option(subparser)
    add_rate_option(subparser)
    add_reading_options(subparser)

    subparser = add_command(commands, run_draft)
    subparser.add_argument("labels", nargs="+", metavar="LABELS", help=LABELS_HELP)
    subparser.add_argument("--out", type=Path, metavar="FILE.yaml", help="default: print it")
    add_rate_option(subparser)
    add_reading_options(subparser)

    subparser = add_command(commands, run_convert, "graph")
    add = subparser.add_argument
    add("labels", nargs="+", metavar="LABELS", help="labels in any format, or a directory that predict wrote")
    add("--out", type=Path, required=True, metavar="DIR")
    add("--to", choices=["tables", "cvat", "label-studio"], default="tables", help="default: tables")
    add("--only", nargs="+", default=[], metavar="NAME", help="the labels and kinds to write (default: all)")
    add("--horizon", type=float, metavar="SECONDS", help="for forecasts (default: the shortest)")
    add("--video-fps", type=float, metavar="FPS", help="the frame rate in the annotation tool (default: --fps)")
    add("--video-url", metavar="URL", help="where Label Studio finds each video, with {name} for the operation")
    add_overwrite_option(subparser)
    add_rate_option(subparser)
    add_reading_options(subparser)
