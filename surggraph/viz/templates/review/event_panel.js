// The panel with the labels at the cursor, and those that are expected to start soon.

import { data, getSeries, stepCount, UNKNOWN_BYTE } from "./data.js";
import { createElement, createKey, createNote, createPercentBar, createTable, getElement } from "./dom.js";
import { eventRows, matchesFilter } from "./event_rows.js";
import { formatDuration, formatLabel } from "./format.js";
import { isPositive, OUTCOME_NAMES, Outcome } from "./outcomes.js";
import { state, subscribe } from "./state.js";

const MIN_PERCENT = 25;
const MAX_UPCOMING_ROWS = 8;
const OUTCOME_TEXTS = {
  hit: "hit",
  miss: "miss",
  falseAlarm: "false alarm",
  unknown: "unknown",
  notForecast: "happened",
  none: "absent",
};

function renderPercent(percent) {
  return percent === UNKNOWN_BYTE ? "none" : createPercentBar(percent);
}

function isWorthListing(row) {
  const futurePercent = row.getFuturePercent(state.step);
  const isLikely = futurePercent >= MIN_PERCENT && futurePercent !== UNKNOWN_BYTE;
  return isLikely || row.outcomes[state.step] >= Outcome.notForecast || isPositive(row.comparison.percent[state.step]);
}

function renderEvents() {
  const { seconds } = data.events.horizons[state.horizon];
  const rows = eventRows
    .filter((row) => row.id === state.row || (matchesFilter(row) && isWorthListing(row)))
    .sort((a, b) => (b.id === state.row) - (a.id === state.row) || b.isHeadline - a.isHeadline)
    .map((row) => {
      const outcomeName = OUTCOME_NAMES[row.outcomes[state.step]];
      const present = [
        renderPercent(row.comparison.percent[state.step]),
        " ",
        createKey(outcomeName),
        OUTCOME_TEXTS[outcomeName],
      ];
      return seconds ? [row.title, present, renderPercent(row.getFuturePercent(state.step))] : [row.title, present];
    });
  const horizon = formatDuration(seconds);
  const headings = seconds ? ["Label", `Now, as forecast ${horizon} ago`, `In ${horizon}`] : ["Label", "Now"];
  const content = rows.length
    ? createTable(headings, rows)
    : createNote("No label is labelled or likely at this time.");
  getElement("events").replaceChildren(createElement("h2", {}, "Forecasts"), content);
}

/** Says when the label with the states `truth` was next on, as far as the labels show. */
function describeTrueStart(truth) {
  const { horizonS } = data.timeToEvent;
  for (let step = state.step; step < stepCount; step++) {
    const elapsedS = data.times[step] - data.times[state.step];
    if (elapsedS > horizonS) return `not within ${formatDuration(horizonS)}`;
    if (truth[step] === UNKNOWN_BYTE) return "unknown";
    if (truth[step] === 1) return elapsedS ? `after ${formatDuration(elapsedS)}` : "already on";
  }
  return "not before the end";
}

function renderUpcoming() {
  const { labels, levels, levelCount, horizonS, truth } = data.timeToEvent;
  const rows = labels
    .map((label, column) => ({
      column,
      title: formatLabel(label),
      kind: data.labels[label].kind,
      level: getSeries(levels, column)[state.step],
    }))
    .filter((entry) => entry.level > 0 && entry.level < levelCount && matchesFilter(entry))
    .sort((a, b) => a.level - b.level)
    .slice(0, MAX_UPCOMING_ROWS)
    .map(({ column, title, level }) => [
      title,
      formatDuration(Math.round((level / levelCount) * horizonS)),
      describeTrueStart(getSeries(truth, column)),
    ]);
  const content = rows.length
    ? createTable(["Label", "Expected in", "Really started"], rows)
    : createNote(`Nothing is expected to start within ${formatDuration(horizonS)}.`);
  getElement("upcoming").replaceChildren(createElement("h2", {}, "Expected to start soon"), content);
}

export function initializeEventPanel() {
  if (data.events) subscribe(["step", "horizon", "query", "kind", "row"], renderEvents);
  if (data.timeToEvent) subscribe(["step", "query", "kind"], renderUpcoming);
}
