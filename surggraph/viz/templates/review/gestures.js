// Pointer and wheel input on the timeline: tap to seek, drag to pan, pinch to zoom, and scrub on the axis.

import { getElement } from "./dom.js";
import { clamp, getViewLength, goToStep, panView, state, zoomViewAt } from "./state.js";

const DRAG_THRESHOLD = 5;
const WHEEL_DELTA_PER_DOUBLING = 200;
// The latest clientX of each pointer that is down.
const pointerXs = new Map();
let isDragging = false;

function getWidthFraction(clientX) {
  const { left, width } = getElement("axis").getBoundingClientRect();
  return (clientX - left) / width;
}

function findStepAt(clientX) {
  return Math.floor(state.viewStart + clamp(getWidthFraction(clientX), 0, 0.9999) * getViewLength());
}

function handlePointerDown(event) {
  if (event.target.tagName !== "CANVAS" || event.button !== 0) return;
  event.target.setPointerCapture(event.pointerId);
  pointerXs.set(event.pointerId, event.clientX);
  isDragging = pointerXs.size > 1;
}

function handlePointerMove({ pointerId, clientX, target }) {
  const previousX = pointerXs.get(pointerId);
  if (previousX === undefined || (!isDragging && Math.abs(clientX - previousX) < DRAG_THRESHOLD)) return;
  isDragging = true;
  pointerXs.set(pointerId, clientX);
  const [, otherX] = [...pointerXs].find(([id]) => id !== pointerId) ?? [];
  if (otherX !== undefined) {
    const getDistance = (x) => Math.max(DRAG_THRESHOLD, Math.abs(x - otherX));
    zoomViewAt(getDistance(clientX) / getDistance(previousX), getWidthFraction(otherX));
  } else if (target.id === "axis") {
    goToStep(findStepAt(clientX));
  } else {
    panView(getWidthFraction(previousX) - getWidthFraction(clientX));
  }
}

function handlePointerUp({ pointerId, clientX, target }) {
  if (pointerXs.delete(pointerId) && !isDragging) {
    goToStep(findStepAt(clientX), { row: target.parentElement.dataset.row ?? state.row });
  }
}

function handleWheel(event) {
  if (event.ctrlKey || event.metaKey) {
    zoomViewAt(2 ** (-event.deltaY / WHEEL_DELTA_PER_DOUBLING), clamp(getWidthFraction(event.clientX), 0, 1));
  } else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
    panView((event.deltaX || event.deltaY) / getElement("axis").clientWidth);
  } else {
    return;
  }
  event.preventDefault();
}

export function initializeGestures() {
  const timeline = getElement("timeline");
  timeline.addEventListener("pointerdown", handlePointerDown);
  timeline.addEventListener("pointermove", handlePointerMove);
  timeline.addEventListener("wheel", handleWheel, { passive: false });
  addEventListener("pointerup", handlePointerUp);
  addEventListener("pointercancel", (event) => pointerXs.delete(event.pointerId));
}
