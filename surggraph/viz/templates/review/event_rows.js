// The timeline row of each label in data.events, and the filter and order of those rows.

import { data, getSeries, stepCount, UNKNOWN_BYTE } from "./data.js";
import { getColor } from "./dom.js";
import { formatDuration, formatLabel, formatName } from "./format.js";
import { compareEvents, isPositive, Outcome } from "./outcomes.js";
import { state } from "./state.js";

const VERDICTS = {
  [Outcome.hit]: "Hit: it happened.",
  [Outcome.miss]: "Miss: it happened, but was not forecast.",
  [Outcome.falseAlarm]: "False alarm: it did not happen.",
  [Outcome.none]: "It did not happen.",
  [Outcome.notForecast]: "It happened.",
  [Outcome.unknown]: "Not labelled, so the outcome is unknown.",
};

class EventRow {
  height = 28;
  #comparison = null;
  #horizon = null;

  constructor(labelIndex, column) {
    this.labelIndex = labelIndex;
    this.column = column;
    this.id = data.labels[labelIndex].name;
    this.title = formatLabel(labelIndex);
    this.kind = data.labels[labelIndex].kind;
    this.note = formatName(this.kind);
    this.isHeadline = data.events.headlineColumns.includes(column);
  }

  /** The result of `compareEvents` for the selected horizon. */
  get comparison() {
    if (this.#horizon !== state.horizon) {
      this.#comparison = compareEvents(this.column, state.horizon);
      this.#horizon = state.horizon;
    }
    return this.#comparison;
  }

  get outcomes() {
    return this.comparison.outcomes;
  }

  /** Returns the probability that was forecast at `step`, for the selected horizon after it. */
  getFuturePercent(step) {
    return getSeries(data.events.horizons[state.horizon].percent, this.column)[step];
  }

  isActiveInView() {
    const { percent, truth, counts } = this.comparison;
    const endStep = counts.active ? Math.min(stepCount, state.viewEnd) : 0;
    for (let step = Math.floor(state.viewStart); step < endStep; step++) {
      if (truth[step] === 1 || isPositive(percent[step])) return true;
    }
    return false;
  }

  paint(painter) {
    const { percent, outcomes } = this.comparison;
    painter.paintOutcomes(outcomes);
    const uncheckedRuns = painter.findRuns((step) => outcomes[step] === Outcome.unknown && isPositive(percent[step]));
    painter.fillRuns(
      uncheckedRuns.filter((run) => run.value),
      getColor("unchecked"),
    );
    painter.paintCurve((step) => (percent[step] === UNKNOWN_BYTE ? Number.NaN : percent[step] / 100), "forecast", 0.8);
  }

  describe(step) {
    const { percent, outcomes } = this.comparison;
    const { seconds } = data.events.horizons[state.horizon];
    const lead = seconds ? `${formatDuration(seconds)} earlier the model gave it` : "The model gave it";
    const forecast =
      percent[step] === UNKNOWN_BYTE ? "There is no forecast for this time." : `${lead} ${percent[step]}%.`;
    return `${forecast} ${VERDICTS[outcomes[step]]}`;
  }
}

export const eventRows = data.events?.labels.map((labelIndex, column) => new EventRow(labelIndex, column)) ?? [];

/** Returns whether `row` has the selected kind, and every word of the query in its title. */
export function matchesFilter(row) {
  const words = formatName(state.query).toLowerCase().split(/\s+/);
  return (!state.kind || row.kind === state.kind) && words.every((word) => row.title.toLowerCase().includes(word));
}

/** Returns the rows that match the filter, in the selected order, after the label of the selected warning. */
export function listEventRows() {
  const rows = eventRows.filter(matchesFilter);
  for (const row of rows) row.isActive = row.isActiveInView();
  const compareCounts = (a, b, key) => b.comparison.counts[key] - a.comparison.counts[key];
  const warnedLabel = data.warnings[state.warning]?.label;
  return rows.sort(
    (a, b) =>
      (b.id === warnedLabel) - (a.id === warnedLabel) ||
      (state.sort === "errors" && compareCounts(a, b, "errors")) ||
      b.isActive - a.isActive ||
      b.isHeadline - a.isHeadline ||
      compareCounts(a, b, "active"),
  );
}
