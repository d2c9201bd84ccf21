"""Renders a recording's boxes as a synthetic video, for trying the video pipeline without real video."""

from fractions import Fraction

import av
import numpy as np
from matplotlib import colormaps

from surggraph.data.arrays import Boxes
from surggraph.data.recording import Recording
from surggraph.files import PathLike, write_atomically


def render_video(recording: Recording, path: PathLike, size: tuple[int, int] = (128, 96)) -> None:
    """Write one frame of `size` (width, height) per step, with each box filled in its concept's colour."""
    boxes, (width, height) = recording.boxes or Boxes.create_empty(), size
    colors = colormaps["turbo"](np.arange(len(recording.graph.concepts)) * 0.618 % 0.9 + 0.1, bytes=True)[:, :3]
    corners = np.c_[boxes.xywh[:, :2] - boxes.xywh[:, 2:] / 2, boxes.xywh[:, :2] + boxes.xywh[:, 2:] / 2]
    corners = (corners.clip(0, 1) * (*size, *size)).round().astype(int)
    with write_atomically(path) as temporary_path, av.open(str(temporary_path), "w") as container:
        stream = container.add_stream(
            "libx264", Fraction(recording.rate_hz).limit_denominator(1001), {"preset": "ultrafast"}
        )
        stream.codec_context.width, stream.codec_context.height = size
        for step in range(len(recording)):
            image = np.zeros((height, width, 3), np.uint8)
            rows = range(*np.searchsorted(boxes.step, [step, step + 1]))
            for row in sorted(rows, key=lambda row: -boxes.xywh[row, 2:].prod()):
                left, top, right, bottom = corners[row]
                image[top:bottom, left:right] = colors[boxes.concept[row]]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode())
