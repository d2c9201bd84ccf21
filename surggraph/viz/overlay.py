"""A copy of a video with the forecasts drawn on it."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from surggraph.data.arrays import Array, Boxes
from surggraph.data.forecast import Forecast
from surggraph.data.operation_names import get_operation_key
from surggraph.data.recording import Recording
from surggraph.errors import InputError
from surggraph.files import PathLike, write_atomically
from surggraph.outputs import check_output_file
from surggraph.viz.plots import select_headline_labels

_COLORS = ("#4cc9ff", "#ffd93b", "#5dfc9a", "#ff8ad8", "#ffffff", "#b9a3ff", "#ffa552")  # visible on tissue
_TOP_EVENT_COUNT = 4
_WARNING_S = 8


def write_overlay(
    video: PathLike, forecast: Forecast, path: PathLike, inputs: Recording | None = None, fps: float | None = None
) -> None:
    """Write an MP4 with paths, top events, warnings and the boxes of `inputs`. A frame shows nothing made after it."""
    from surggraph.vision.parts import join_video_parts
    from surggraph.vision.video import find_video_sources

    sources = join_video_parts(find_video_sources(Path(video), fps))
    if len(sources) > 1:
        sources = [source for source in sources if get_operation_key(source.name) == get_operation_key(forecast.name)]
    if not sources:
        raise InputError(f"{video}: found no video of {forecast.name} to draw on.")
    if Path(path).resolve() == sources[0].path.resolve():
        raise InputError(f"{path}: this is the video itself. Write the overlay to another file.")
    check_output_file(path, [".mp4"])
    boxes = (inputs.boxes if inputs is not None else forecast.motion and forecast.motion.boxes) or Boxes.create_empty()
    with write_atomically(path) as temporary_path, av.open(str(temporary_path), "w", format="mp4") as container:
        rate = Fraction(sources[0].fps).limit_denominator(1001)
        stream = container.add_stream("libx264", rate=rate, options={"preset": "veryfast"})
        step, layer = None, None
        for time_s, frame in sources[0].sample_frames(float(rate)):
            if layer is None:
                scale = max(1, 640 / frame.size[0])  # A small frame has no space for the text.
                stream.codec_context.width, stream.codec_context.height = size = (
                    2 * round(scale * frame.size[0] / 2),
                    2 * round(scale * frame.size[1] / 2),
                )
            latest_step = int(np.searchsorted(forecast.times_s, time_s + 1e-6, "right")) - 1
            if layer is None or latest_step != step:
                step, layer = latest_step, _draw_layer(size, forecast, boxes, latest_step)
            image = Image.fromarray(frame.to_rgb(size))
            image.paste(layer, mask=layer)
            output_frame = av.VideoFrame.from_image(image)
            output_frame.pts, output_frame.time_base = round(time_s * rate), 1 / rate
            container.mux(stream.encode(output_frame))
        container.mux(stream.encode())


class _Canvas:
    def __init__(self, size: tuple[int, int]) -> None:
        self.image = Image.new("RGBA", size)
        self.draw, self.size, self.em = ImageDraw.Draw(self.image), np.array(size), max(12, size[0] // 56)
        self.font = ImageFont.load_default(self.em)

    def draw_label(
        self, x: float, y: float, text: str, color: str = "white", background: tuple[int, ...] = (0, 0, 0, 180)
    ) -> None:
        width, height = self.draw.textlength(text, self.font) + 0.6 * self.em, 1.35 * self.em
        x, y = max(0, min(x, self.size[0] - width)), max(0, min(y, self.size[1] - height))
        self.draw.rectangle((x, y, x + width, y + height), background)
        self.draw.text((x + 0.3 * self.em, y), text, color, self.font)

    def draw_path(self, centers: Array, color: str) -> None:
        points, width = [tuple(point) for point in (centers * self.size).tolist()], max(2, self.em // 5)
        for fill, extra in (("black", 2), (color, 0)):
            self.draw.line(points, fill, width + extra, "curve")
            self.draw.circle(points[-1], 1.8 * width + extra / 2, fill)


def _describe_workflow(forecast: Forecast, step: int) -> list[str]:
    """Return a line for the likeliest next stage of each kind, and one for the remaining time."""
    lines, output = [], forecast.next
    for kind, names in forecast.graph.workflow_kinds.items():
        candidates = [(output.of(name)[step], name) for name in names if output and name in output.names]
        probability, name = max(candidates, default=(np.nan, ""))
        if not np.isnan(probability):
            lines.append(f"next {kind}: {name} ({probability:.0%})")
    if forecast.remaining:
        median, lower, upper = (forecast.remaining.of(f"{key}_s")[step] / 60 for key in ("remaining", "lower", "upper"))
        lines.append(f"time left: {median:.0f} min ({lower:.0f} to {upper:.0f})")
    return lines


def _draw_layer(size: tuple[int, int], forecast: Forecast, boxes: Boxes, step: int) -> Image.Image:
    canvas, graph, events, motion = _Canvas(size), forecast.graph, forecast.events, forecast.motion
    if step < 0:
        return canvas.image
    em, time_s = canvas.em, forecast.times_s[step]
    for row in range(*np.searchsorted(boxes.step, [step, step + 1])):
        color, (center, extent) = _COLORS[boxes.concept[row] % len(_COLORS)], boxes.xywh[row].reshape(2, 2) * size
        canvas.draw.rectangle((*(center - extent / 2), *(center + extent / 2)), outline=color, width=max(1, em // 8))
        track = f" {boxes.track[row]}" if boxes.track[row] else ""
        left, top = center - extent / 2
        canvas.draw_label(left, top, graph.names[boxes.concept[row]] + track, color)
    for row in range(*np.searchsorted(motion.boxes.step, [step, step + 1])) if motion else ():
        assert motion is not None
        canvas.draw_path(
            np.vstack([motion.boxes.xywh[row, :2], motion.xywh[row, :, :2]]),
            _COLORS[motion.boxes.concept[row] % len(_COLORS)],
        )
    lines = [f"dots: expected in {motion.horizons_s[-1]:.2g} s"] if motion else []
    lines += _describe_workflow(forecast, step)
    if events:
        horizon = min(int(np.searchsorted(events.horizons_s, 0, "right")), len(events.horizons_s) - 1)
        probabilities = events.probability[step, horizon]
        likeliest = sorted(select_headline_labels(graph, events), key=lambda index: -probabilities[index])[
            :_TOP_EVENT_COUNT
        ]
        lines += [
            f"in {events.horizons_s[horizon]:g} s:",
            *(f"{probabilities[n]:.0%}  {events.names[n]}" for n in likeliest),
        ]
    lines.append(f"forecast at {time_s:.1f} s. Research use only.")
    for index, line in enumerate(reversed(lines), 1):
        canvas.draw_label(0, size[1] - 1.35 * em * index, line)
    for index, alert in enumerate(a for a in forecast.warnings or () if 0 <= time_s - a.time_s < _WARNING_S):
        canvas.draw_label(0, 1.35 * em * index, alert.message, background=(180, 20, 20, 235))
    return canvas.image
