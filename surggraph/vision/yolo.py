"""The only module that touches ultralytics (AGPL-3.0, optional). It is kept offline, and from changing the host."""

import math
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from surggraph.data.arrays import Array
from surggraph.errors import InputError
from surggraph.files import PathLike, hash_file
from surggraph.vision.detection import Association, Detections
from surggraph.vision.runtime import NetworkRunner

_OFFLINE = {
    "YOLO_OFFLINE": "true",
    "YOLO_AUTOINSTALL": "false",
    "ULTRALYTICS_SAFE_LOAD": "true",
    "YOLO_VERBOSE": "false",
}


@contextmanager
def _restore_global_state() -> Iterator[None]:
    """Undo what importing ultralytics does to the process."""
    if not all(find_spec(name) for name in ("ultralytics", "lap")):
        raise InputError('detection needs ultralytics (AGPL-3.0). Install surggraph with the extra "yolo".')
    environment, threads, numpy_format = dict(os.environ), torch.get_num_threads(), np.get_printoptions()
    import cv2
    from PIL import Image

    patched = [(torch, "save"), (Image, "open"), (cv2, "imread"), (cv2, "imwrite"), (cv2, "imshow"), (sys, "stdout")]
    originals, cv2_threads = [getattr(*attribute) for attribute in patched], cv2.getNumThreads()
    torch_format = vars(torch._tensor_str.PRINT_OPTS).copy()
    os.environ.update(_OFFLINE)
    try:
        with torch.random.fork_rng([]):
            yield
    finally:
        for name in set(os.environ) - set(environment):
            del os.environ[name]
        os.environ.update(environment)
        for attribute, original in zip(patched, originals, strict=True):
            setattr(*attribute, original)
        torch.set_num_threads(threads)
        cv2.setNumThreads(cv2_threads)
        np.set_printoptions(**numpy_format)
        vars(torch._tensor_str.PRINT_OPTS).update(torch_format)


class _ImageAdapter(nn.Module):
    """Feeds RGB uint8 images [B, height, width, 3] to a detection model with 3 channels, or with 1 for greyscale."""

    def __init__(self, model: nn.Module, channel_count: int) -> None:
        super().__init__()
        self.model, self.channel_count = model, channel_count

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        images = pixels.float() / 255
        if self.channel_count == 1:
            images = images @ images.new_tensor([[0.299], [0.587], [0.114]])  # OpenCV's conversion, as in training
        return (self.model(images.permute(0, 3, 1, 2))[0],)


class YoloDetector:
    """An ultralytics detection model, loaded without unpickling anything but its known layers."""

    def __init__(
        self, weights: PathLike, size: int | None = None, confidence: float = 0.25, device: str = "cpu"
    ) -> None:
        path = Path(weights)
        if not path.is_file():
            raise InputError(f"{path}: no such detector file. Nothing is downloaded; give your own YOLO weights.")
        with _restore_global_state():
            from ultralytics.nn.tasks import DetectionModel, torch_safe_load
            from ultralytics.trackers.byte_tracker import BYTETracker
            from ultralytics.utils.nms import non_max_suppression

            try:
                saved = torch_safe_load(str(path.absolute()), safe_only=True)[0]
                model = saved.get("ema") or saved["model"]
            except Exception as error:  # Unpickling raises many kinds.
                raise InputError(f"{path}: not YOLO weights that load safely ({type(error).__name__}).") from None
            if type(model) is not DetectionModel:
                raise InputError(
                    f"{path}: this is a {type(model).__name__}. Give a YOLO model trained to detect boxes."
                )
            model = model.float().fuse(verbose=False).eval()
        self.names: Sequence[str] = [model.names[index] for index in range(len(model.names))]
        channel_count = next(layer for layer in model.modules() if isinstance(layer, nn.Conv2d)).in_channels
        if channel_count not in (1, 3):
            raise InputError(f"{path}: it takes images with {channel_count} channels. Give an RGB or greyscale model.")
        # The training size may be a number, a pair, or text such as "480,640".
        training_size = str((saved.get("train_args") or {}).get("imgsz") or 640)
        self.size: int | None = size or max(map(int, re.findall(r"\d+", training_size)))
        self._stride = max(32, int(model.stride.max()))
        self.key = f"YOLO {hash_file(path)} {self.size}px {confidence}"
        self._tracker, self._suppress = BYTETracker, non_max_suppression
        self._options = {"conf_thres": confidence, "end2end": getattr(model, "end2end", False)}
        self.runner = NetworkRunner(lambda: _ImageAdapter(model, channel_count), self.key, device)

    def __call__(self, frames: Sequence[Array]) -> list[Detections]:
        if len({frame.shape for frame in frames}) > 1:
            return [detections for frame in frames for detections in self([frame])]
        size = np.array(frames[0].shape[1::-1])
        margin = np.array([math.ceil(side / self._stride) * self._stride for side in size]) - size
        left, top = margin // 2
        padding = [(0, 0), (top, margin[1] - top), (left, margin[0] - left), (0, 0)]
        raw = self.runner(np.pad(np.stack(frames), padding, constant_values=114))[0].cpu().clone()
        detections = []
        for rows in self._suppress(raw, iou_thres=0.7, max_time_img=math.inf, **self._options):  # type: ignore[arg-type]
            corners = ((rows[:, :4].numpy().reshape(-1, 2, 2) - (left, top)) / size).clip(0, 1)
            xywh = np.c_[corners.mean(1), corners[:, 1] - corners[:, 0]]
            detections.append(Detections(rows[:, 5].numpy().astype(int), xywh, rows[:, 4].numpy()))
        return detections

    def association(self, rate_hz: float) -> Association:
        """ByteTrack, with its published thresholds and a memory of one second."""
        thresholds = {"track_high_thresh": 0.25, "track_low_thresh": 0.1, "new_track_thresh": 0.25, "match_thresh": 0.8}
        tracker = self._tracker(SimpleNamespace(**thresholds, track_buffer=max(2, round(rate_hz)), fuse_score=True))

        def associate(detections: Detections) -> Array:
            # Classes are moved apart, so that a track stays within its own.
            xywh = 1000 * (detections.xywh.clip(1e-3) + np.outer(detections.label, [3, 0, 0, 0]))
            rows = tracker.update(_TrackerInput(xywh, detections.score, detections.label)).reshape(-1, 8)
            track_ids = np.full(len(xywh), -1)
            track_ids[rows[:, 7].astype(int)] = rows[:, 4]
            return track_ids

        return associate


class _TrackerInput:
    """Detections as ultralytics' trackers read them."""

    def __init__(self, xywh: Array, conf: Array, cls: Array) -> None:
        self.xywh, self.conf, self.cls = xywh, conf, cls

    def __len__(self) -> int:
        return len(self.conf)

    def __getitem__(self, rows: Any) -> _TrackerInput:
        return _TrackerInput(self.xywh[rows], self.conf[rows], self.cls[rows])
