"""Compare pretrained backbones on the two frame benchmarks. Each is downloaded on first use."""

from functools import partial

from common import parse_arguments, print_report
from frames import cvs_frames, triplet_frames

import surggraph as sg

BACKBONES = {
    "dino": "vit_small_patch16_224.dino",
    "dinov2": "vit_small_patch14_dinov2.lvd142m",
    "dino-base": "vit_base_patch16_224.dino",
    "vit-tiny": "vit_tiny_patch16_224.augreg_in21k_ft_in1k",
    "resnet50": "resnet50.a1_in1k",
}

if __name__ == "__main__":
    arguments = parse_arguments(__doc__, BACKBONES)
    for name in arguments.names:
        for benchmark in (triplet_frames, cvs_frames):
            run = partial(benchmark, arguments.data, vision=sg.Vision(BACKBONES[name]))
            print_report(f"{benchmark.__name__}, {BACKBONES[name]}", arguments, run)
