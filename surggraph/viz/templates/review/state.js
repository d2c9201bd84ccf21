// The state that all parts of the page share.

import { data, stepCount } from "./data.js";

const MIN_VIEW_STEPS = Math.min(8, stepCount);

export const DEFAULT_STATE = Object.freeze({
  step: 0,
  // An index into data.events.horizons. The default is the first that lies in the future.
  horizon: Math.max(0, data.events?.horizons.findIndex(({ seconds }) => seconds > 0) ?? 0),
  // The visible range of timeline positions.
  viewStart: 0,
  viewEnd: stepCount,
  // The ID of the selected timeline row, and the index of the selected entry of data.warnings.
  row: "",
  warning: -1,
  query: "",
  kind: "",
  sort: "active",
});

export const state = { ...DEFAULT_STATE };
const subscriptions = [];

/** Calls `listener` now, and after every update that changes one of `keys`. */
export function subscribe(keys, listener) {
  subscriptions.push({ keys, listener });
  listener();
}

export function updateState(changes) {
  const changedKeys = Object.keys(changes).filter((key) => changes[key] !== state[key]);
  Object.assign(state, changes);
  for (const { keys, listener } of subscriptions) {
    if (keys.some((key) => changedKeys.includes(key))) listener();
  }
}

export function clamp(value, low, high) {
  return Math.max(low, Math.min(value, high));
}

export function getViewLength() {
  return state.viewEnd - state.viewStart;
}

/** Returns a valid view of about `length` steps that has `position` at `fraction` of its width. */
export function buildView(position, fraction, length) {
  const validLength = clamp(length, MIN_VIEW_STEPS, stepCount);
  const viewStart = clamp(position - fraction * validLength, 0, stepCount - validLength);
  return { viewStart, viewEnd: viewStart + validLength };
}

function isInView(step) {
  return step + 0.5 >= state.viewStart && step + 0.5 <= state.viewEnd;
}

/** Moves the cursor, and the view if the cursor would leave it. `changes` are applied in the same update. */
export function goToStep(target, changes = {}) {
  const step = clamp(target, 0, stepCount - 1);
  updateState({ step, ...(isInView(step) ? {} : buildView(step + 0.5, 0.3, getViewLength())), ...changes });
}

/** Magnifies by `factor`, so that the point at `fraction` of the width stays fixed. */
export function zoomViewAt(factor, fraction) {
  updateState(buildView(state.viewStart + fraction * getViewLength(), fraction, getViewLength() / factor));
}

/** Magnifies by `factor`, and centres the cursor if it is in view. */
export function zoomView(factor) {
  if (isInView(state.step)) updateState(buildView(state.step + 0.5, 0.5, getViewLength() / factor));
  else zoomViewAt(factor, 0.5);
}

export function panView(widthFraction) {
  updateState(buildView(state.viewStart, -widthFraction, getViewLength()));
}
