"""The options of `Vision`, and the command that fills the cache."""

import os
from argparse import Namespace
from dataclasses import fields
from pathlib import Path

import surggraph as sg
from surggraph.cli.parsing import Commands, Parser, add_command, add_device_option


def add_vision_options(parser: Parser) -> None:
    add = parser.add_argument_group("videos").add_argument
    add(
        "--backbone",
        default="auto",
        metavar="NAME",
        help="a timm model (default: DINO ViT-S/16, or none with --detector)",
    )
    add("--weights", type=Path, metavar="FILE", help="a local checkpoint of the backbone")
    add("--allow-extra-weights", action="store_true", help="load it even if it has layers that the backbone lacks")
    add("--size", type=int, default=224, metavar="PIXELS", help="the square that frames are resized to (default: 224)")
    add("--finetune", action="store_true", help="train the ViT's last two blocks and one new layer")
    add("--int8", action="store_true", help="run the backbone with 8-bit weights")
    add("--detector", type=Path, metavar="FILE", help="YOLO weights; needs the 'yolo' extra")
    add("--detector-size", type=int, metavar="PIXELS", help="default: the size that it was trained with")
    add("--confidence", type=float, default=0.25, help="the lowest detection score that counts (default: 0.25)")


def build_vision(arguments: Namespace) -> sg.Vision:
    values = {
        field.name: getattr(arguments, field.name) for field in fields(sg.Vision) if hasattr(arguments, field.name)
    }
    return sg.Vision(**values, frames_fps=arguments.fps)


def run_extract(arguments: Namespace) -> None:
    """Compute features or detections ahead of training."""
    names = sg.extract(
        arguments.videos,
        rate_hz=arguments.rate,
        vision=build_vision(arguments),
        graph=arguments.graph,
        jobs=arguments.jobs,
        device=arguments.device,
    )
    if os.environ.get("RANK", "0") == "0":  # Under torchrun, every process gets here.
        print(f"{len(names)} videos are in the cache.")


def add_commands(commands: Commands) -> None:
    subparser = add_command(commands, run_extract)
    subparser.add_argument("videos", metavar="VIDEOS", help="a video, or a directory of videos or frame directories")
    subparser.add_argument("--rate", type=float, default=1.0, metavar="HZ", help="as in training (default: 1)")
    subparser.add_argument("--graph", metavar="GRAPH", help="needed for a backbone together with a detector")
    subparser.add_argument("--fps", type=float, help="what the numbers of images count, per second")
    subparser.add_argument("--jobs", type=int, default=1, metavar="N", help="processes to share the videos among")
    add_device_option(subparser)
    add_vision_options(subparser)
