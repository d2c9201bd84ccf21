"""How videos become inputs. A run keeps these settings, so that prediction cannot differ from training."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from surggraph.errors import InputError

DEFAULT_BACKBONE = "vit_small_patch16_224.dino"


@dataclass(frozen=True)
class Vision:
    backbone: str | None = "auto"
    """A timm model, or None for no frame features. 'auto' is DINO ViT-S/16, unless there is a detector."""
    weights: str | Path | None = None
    """A local checkpoint of the backbone, in place of its pretrained weights."""
    size: int = 224
    """The whole frame is resized to a square of this side."""
    finetune: bool = False
    """Train the ViT's last two blocks and one new layer. The frozen part's output is cached."""
    int8: bool = False
    """Run the backbone with 8-bit weights: faster on a CPU, with slightly different features."""
    detector: str | Path | None = None
    """An ultralytics YOLO weights file."""
    detector_size: int | None = None
    """The longer side that the detector sees. By default, the one it was trained with."""
    confidence: float = 0.25
    frames_fps: float | None = None
    """What the numbers of images in frame directories count, per second."""
    keep_frame_numbers: bool = False
    """Put image 1 at 1 / `frames_fps` even if there is no image 0. Training sets it if the labels count from 1 too."""
    allow_extra_weights: bool = False
    """Load `weights` even if they have layers that the backbone lacks, or another patch size."""

    def __post_init__(self) -> None:
        if not 16 <= self.size <= 4096 or not 32 <= (self.detector_size or 32) <= 4096 or not 0 < self.confidence < 1:
            raise InputError("image sizes run from 32 to 4096 pixels, and the confidence from 0 to 1.")

    def select_backbone(self, has_detector: bool) -> str | None:
        """Return `backbone`, with 'auto' resolved."""
        if self.backbone != "auto":
            return self.backbone
        return DEFAULT_BACKBONE if not has_detector or self.weights or self.finetune else None

    def _get_files(self) -> dict[str, Path]:
        return {name: Path(path) for name in ("weights", "detector") if (path := getattr(self, name))}

    def copy_files_to(self, directory: Path) -> Self:
        """Copy the files that these settings name into a run directory, and name the copies."""
        names = {
            name: f"{'backbone' if name == 'weights' else name}{path.suffix}"
            for name, path in self._get_files().items()
        }
        for name, path in self._get_files().items():
            shutil.copyfile(path, directory / names[name])
        return replace(self, **names)  # type: ignore[arg-type]

    def resolve_files_in(self, directory: Path) -> Self:
        return replace(self, **{name: directory.absolute() / path.name for name, path in self._get_files().items()})  # type: ignore[arg-type]
