// Draws the boxes and the forecast paths over the video.

import { data } from "./data.js";
import { getElement, resetCanvas } from "./dom.js";
import { formatLabel } from "./format.js";
import { state, subscribe } from "./state.js";
import { isVideoBehind, isVideoReady, video } from "./video.js";

// These are visible on tissue.
const COLORS = ["#4cc9ff", "#ffd93b", "#5dfc9a", "#ff8ad8", "#ffffff", "#b9a3ff", "#ffa552"];
const DEFAULT_ASPECT_RATIO = 16 / 9;
const canvas = getElement("scene");

/** Yields the label index and the values, as fractions of the frame, of each row of `table` at the cursor. */
function* iterateRows(table) {
  for (let row = table?.start[state.step]; row < table?.stop[state.step]; row++) {
    const values = table.values.subarray(row * table.width, (row + 1) * table.width);
    yield [table.label[row], Array.from(values, (value) => value / data.boxes.scale)];
  }
}

/** Strokes the current path with a dark outline. */
function strokeOutlined(context, color, lineWidth) {
  Object.assign(context, { strokeStyle: "#000a", lineWidth: lineWidth + 2 }).stroke();
  Object.assign(context, { strokeStyle: color, lineWidth }).stroke();
}

function drawBox(context, { width, height }, label, [centerX, centerY, boxWidth, boxHeight]) {
  const [left, top] = [(centerX - boxWidth / 2) * width, (centerY - boxHeight / 2) * height];
  const color = COLORS[label % COLORS.length];
  Object.assign(context, { strokeStyle: color, lineWidth: 2 }).strokeRect(
    left,
    top,
    boxWidth * width,
    boxHeight * height,
  );
  const textWidth = context.measureText(formatLabel(label)).width + 6;
  const [x, y] = [Math.max(0, Math.min(left + 1, width - textWidth)), Math.max(0, top + 1)];
  Object.assign(context, { fillStyle: "#000a" }).fillRect(x, y, textWidth, 16);
  Object.assign(context, { fillStyle: color }).fillText(formatLabel(label), x + 3, y + 12);
}

function drawPath(context, { width, height }, label, [radius, ...points]) {
  const color = COLORS[label % COLORS.length];
  const [x, y] = [points.at(-2) * width, points.at(-1) * height];
  context.beginPath();
  for (let index = 0; index < points.length; index += 2)
    context.lineTo(points[index] * width, points[index + 1] * height);
  context.moveTo(x + 3, y);
  context.arc(x, y, 3, 0, 2 * Math.PI);
  strokeOutlined(context, color, 3);
  context.beginPath();
  context.ellipse(x, y, radius * width, radius * height, 0, 0, 2 * Math.PI);
  context.setLineDash([4, 4]);
  Object.assign(context, { lineWidth: 1 }).stroke();
  context.setLineDash([]);
}

function drawCross(context, { width, height }, label, [centerX, centerY]) {
  context.beginPath();
  for (const offset of [-6, 6]) {
    context.moveTo(centerX * width - 6, centerY * height - offset);
    context.lineTo(centerX * width + 6, centerY * height + offset);
  }
  strokeOutlined(context, COLORS[label % COLORS.length], 2);
}

function drawScene() {
  const { width, height } = canvas.getBoundingClientRect();
  if (!width) return;
  const context = resetCanvas(canvas, width, height);
  if (isVideoBehind()) return;
  // The video is centred in the stage and keeps its aspect ratio.
  const aspectRatio = isVideoReady() ? video.videoWidth / video.videoHeight : DEFAULT_ASPECT_RATIO;
  const frame = { width: Math.min(width, height * aspectRatio), height: Math.min(height, width / aspectRatio) };
  context.translate((width - frame.width) / 2, (height - frame.height) / 2);
  context.rect(0, 0, frame.width, frame.height);
  context.clip();
  if (video.hidden) Object.assign(context, { fillStyle: "#222b35" }).fill();
  for (const row of iterateRows(data.boxes.inputs)) drawBox(context, frame, ...row);
  for (const row of iterateRows(data.boxes.paths)) drawPath(context, frame, ...row);
  for (const row of iterateRows(data.boxes.trueCenters)) drawCross(context, frame, ...row);
}

export function initializeScene() {
  if (!data.boxes) return;
  subscribe(["step"], drawScene);
  for (const type of ["sourcechange", "seeked", "resize"]) video.addEventListener(type, drawScene);
  new ResizeObserver(drawScene).observe(canvas);
}
