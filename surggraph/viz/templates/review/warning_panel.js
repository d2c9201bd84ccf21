// The list of warnings with their outcomes, and of the breaches that had no warning.

import { data, findStep } from "./data.js";
import { createElement, createKey, createNote, getElement } from "./dom.js";
import { formatClock, formatCount, formatDuration, formatName } from "./format.js";
import { buildView, state, subscribe, updateState } from "./state.js";

const VIEW_LENGTH_S = 120;

function describeOutcome({ outcome, time_s: timeS, breach_s: breachS, window_s: windowS }) {
  const delay = formatDuration(breachS - timeS);
  const laterBreach = breachS === null ? "" : ` The next one came after ${delay}.`;
  return {
    hit: `Warning. The breach followed after ${delay}.`,
    late: "Late warning. The breach was already under way.",
    falseAlarm: `False alarm. No breach followed within ${windowS} s.${laterBreach}`,
    miss: `Missed breach. There was no warning in the ${windowS} s before it.`,
    unknown: "Warning. The labels do not say whether a breach followed.",
  }[outcome];
}

function selectWarning(index) {
  const { time_s: timeS, label } = data.warnings[index];
  const step = findStep(timeS);
  updateState({
    step,
    warning: index,
    row: label,
    query: "",
    kind: "",
    ...buildView(step, 0.35, VIEW_LENGTH_S / data.stepS),
  });
}

/** Selects the nearest entry after (1) or before (-1) the cursor. Entries at the same step are visited in turn. */
export function goToWarning(direction) {
  const isBeyond = (warning, index) => {
    const distance = findStep(warning.time_s) - state.step || (state.warning < 0 ? direction : index - state.warning);
    return Math.sign(distance) === direction;
  };
  const index = direction > 0 ? data.warnings.findIndex(isBeyond) : data.warnings.findLastIndex(isBeyond);
  if (index >= 0) selectWarning(index);
}

function createButton(warning, index) {
  const cause =
    warning.outcome === "miss" ? "The labels show" : `Reason (${Math.round(100 * warning.probability)}% likely)`;
  return createElement(
    "button",
    { type: "button", onclick: () => selectWarning(index) },
    createKey(warning.outcome),
    createElement("strong", {}, `${formatClock(warning.time_s)} ${describeOutcome(warning)}`),
    createNote(`${cause}: ${formatName(warning.reason)}.`, "span"),
    createNote(`A breach means: ${formatName(warning.rule)}`, "span"),
  );
}

export function initializeWarningPanel() {
  const list = getElement("warnings");
  if (!list) return;
  const missCount = data.warnings.filter(({ outcome }) => outcome === "miss").length;
  const misses = missCount ? `, and ${formatCount(missCount, "breach", "breaches")} with no warning` : "";
  const hint = data.warnings.length ? " Choose an entry to go to it." : "";
  getElement("warning-summary").textContent =
    `${formatCount(data.warnings.length - missCount, "warning")}${misses}.${hint}`;
  const buttons = data.warnings.map(createButton);
  list.append(...buttons);
  subscribe(["warning"], () => {
    for (const [index, button] of buttons.entries()) button.ariaPressed = index === state.warning;
    buttons[state.warning]?.scrollIntoView({ block: "nearest" });
  });
}
