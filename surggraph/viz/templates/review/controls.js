// The toolbars and the keyboard shortcuts.

import { data, stepCount } from "./data.js";
import { getElement } from "./dom.js";
import { eventRows, listEventRows, matchesFilter } from "./event_rows.js";
import { formatClock, formatCount, formatDuration, formatName } from "./format.js";
import { findErrorStart } from "./outcomes.js";
import { togglePlayback } from "./playback.js";
import { goToStep, panView, state, subscribe, updateState, zoomView } from "./state.js";
import { goToWarning } from "./warning_panel.js";
import { workflowRows } from "./workflow_rows.js";

const LONG_JUMP_STEPS = Math.max(1, Math.round(10 / data.stepS));

/** Moves to the nearest start of an error after (1) or before (-1) the cursor, among the rows that match the filter. */
function goToError(direction) {
  const rows = [
    ...listEventRows(),
    ...workflowRows.filter((row) => row.outcomes && !state.query && matchesFilter(row)),
  ];
  const [nearest] = rows
    .map((row) => ({ row, step: findErrorStart(row.outcomes, state.step, direction) }))
    .filter(({ step }) => step >= 0)
    .sort((a, b) => direction * (a.step - b.step));
  if (nearest) goToStep(nearest.step, { row: nearest.row.id });
  else
    getElement("status").textContent = `The labels show no ${direction > 0 ? "later" : "earlier"} error in these rows.`;
}

function resetZoom() {
  updateState({ viewStart: 0, viewEnd: stepCount });
}

const BUTTON_ACTIONS = {
  play: togglePlayback,
  "next-error": () => goToError(1),
  "previous-error": () => goToError(-1),
  "zoom-in": () => zoomView(2),
  "zoom-out": () => zoomView(0.5),
  "zoom-reset": resetZoom,
};

const KEY_ACTIONS = {
  " ": togglePlayback,
  arrowright: ({ shiftKey }) => goToStep(state.step + (shiftKey ? LONG_JUMP_STEPS : 1)),
  arrowleft: ({ shiftKey }) => goToStep(state.step - (shiftKey ? LONG_JUMP_STEPS : 1)),
  n: ({ shiftKey }) => goToError(shiftKey ? -1 : 1),
  w: ({ shiftKey }) => goToWarning(shiftKey ? -1 : 1),
  "+": () => zoomView(2),
  "=": () => zoomView(2),
  "-": () => zoomView(0.5),
  0: resetZoom,
  "[": () => panView(-0.5),
  "]": () => panView(0.5),
  "/": () => getElement("query").focus(),
};

function handleKey(event) {
  const { key, target } = event;
  if (target.id === "query") {
    if (key === "Enter") target.blur();
    return;
  }
  const isNativeKey = key === " " && target.matches("button, select, summary");
  const hasModifier = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  const action = KEY_ACTIONS[key.toLowerCase()];
  if (!action || isNativeKey || hasModifier) return;
  event.preventDefault();
  action(event);
}

/** Binds the input whose ID is `key` to that key of the state. */
function bindInput(key, parse = String) {
  const input = getElement(key);
  input.addEventListener("input", () => updateState({ [key]: parse(input.value) }));
  subscribe([key], () => {
    input.value = state[key];
  });
}

function renderClock() {
  const clock = formatClock(data.times[state.step]);
  Object.assign(getElement("seek"), { value: state.step, ariaValueText: clock });
  getElement("clock").textContent = `${clock} / ${formatClock(data.times.at(-1))}`;
}

/** Most hits are labels that simply stay on, so this counts the starts, and compares with copying the labels. */
function renderSummary() {
  const rows = eventRows.filter(matchesFilter);
  const sumCounts = (key) => rows.reduce((sum, row) => sum + row.comparison.counts[key], 0);
  const formatTotal = (key) => `${Math.round(sumCounts(key) * data.stepS).toLocaleString("en")} s`;
  const { seconds } = data.events.horizons[state.horizon];
  const sentences = [
    `These labels started ${formatCount(sumCounts("starts"), "time")}.`,
    `The model had ${sumCounts("forecastStarts")} of them right, and ${formatTotal("errors")} of errors in all.`,
  ];
  if (seconds) {
    const baseline = `Repeating the labels of ${formatDuration(seconds)} earlier`;
    sentences.push(`${baseline} would give ${sumCounts("baselineStarts")} and ${formatTotal("baselineErrors")}.`);
  }
  getElement("summary").textContent = sumCounts("starts") + sumCounts("errors") ? sentences.join(" ") : "";
}

function initializeFilters() {
  for (const [index, { seconds }] of data.events.horizons.entries()) {
    getElement("horizon").add(new Option(seconds ? `${formatDuration(seconds)} ahead` : "of the present", index));
  }
  for (const kind of new Set(eventRows.map((row) => row.kind)))
    getElement("kind").add(new Option(formatName(kind), kind));
  bindInput("horizon", Number);
  for (const key of ["query", "kind", "sort"]) bindInput(key);
  subscribe(["horizon", "query", "kind"], renderSummary);
}

export function initializeControls() {
  for (const [id, action] of Object.entries(BUTTON_ACTIONS)) getElement(id).addEventListener("click", action);
  getElement("next-error").disabled = getElement("previous-error").disabled = Boolean(getElement("no-truth"));
  getElement("seek").addEventListener("input", (event) => goToStep(event.target.valueAsNumber));
  addEventListener("keydown", handleKey);
  subscribe(["step"], renderClock);
  if (data.events) initializeFilters();
}
