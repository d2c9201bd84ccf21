// Compares each forecast with the truth at the time that the forecast was about.

import { data, getSeries, NO_STAGE, stepCount, UNKNOWN_BYTE, UNKNOWN_STAGE } from "./data.js";

// The keys are also the class names of the legend's symbols. "wrong" is for forecasts of the next stage.
export const Outcome = Object.freeze({ none: 0, unknown: 1, notForecast: 2, hit: 3, miss: 4, falseAlarm: 5, wrong: 6 });
export const OUTCOME_NAMES = Object.keys(Outcome);

export function isError(outcome) {
  return outcome >= Outcome.miss;
}

export function isPositive(percent) {
  return percent > 50 && percent !== UNKNOWN_BYTE;
}

function classify(percent, truth) {
  if (truth === UNKNOWN_BYTE) return Outcome.unknown;
  if (percent === UNKNOWN_BYTE) return truth ? Outcome.notForecast : Outcome.none;
  if (isPositive(percent)) return truth ? Outcome.hit : Outcome.falseAlarm;
  return truth ? Outcome.miss : Outcome.none;
}

/**
 * Compares one column of data.events at one horizon. The returned `percent` and `outcomes` are indexed by target step.
 */
export function compareEvents(column, horizon) {
  const { stepCount: offset, percent: allPercent } = data.events.horizons[horizon];
  const truth = getSeries(data.events.truth, column);
  const percent = new Uint8Array(stepCount).fill(UNKNOWN_BYTE);
  if (offset < stepCount) percent.set(getSeries(allPercent, column).subarray(0, stepCount - offset), offset);
  const outcomes = new Uint8Array(stepCount);
  const counts = { active: 0, errors: 0, baselineErrors: 0, starts: 0, forecastStarts: 0, baselineStarts: 0 };
  for (let step = 0; step < stepCount; step++) {
    outcomes[step] = classify(percent[step], truth[step]);
    if (truth[step] === 1 || isPositive(percent[step])) counts.active++;
    if (percent[step] === UNKNOWN_BYTE || truth[step] === UNKNOWN_BYTE) continue;
    if (isError(outcomes[step])) counts.errors++;
    if ((truth[step - offset] === 1) !== (truth[step] === 1)) counts.baselineErrors++;
    if (truth[step] === 1 && truth[step - 1] === 0) {
      counts.starts++;
      if (outcomes[step] === Outcome.hit) counts.forecastStarts++;
      if (truth[step - offset] === 1) counts.baselineStarts++;
    }
  }
  return { percent, truth, outcomes, counts };
}

/** Returns, for each step, whether the likeliest next stage is the one that followed. */
export function compareNextStages({ likeliestNext, trueNext }) {
  return Uint8Array.from(trueNext, (stage, step) => {
    if (stage === UNKNOWN_STAGE) return Outcome.unknown;
    if (stage === NO_STAGE || likeliestNext[step] === UNKNOWN_STAGE) return Outcome.none;
    return stage === likeliestNext[step] ? Outcome.hit : Outcome.wrong;
  });
}

/** Returns the nearest step in `direction` (1 or -1) from `step` at which an error starts, or -1. */
export function findErrorStart(outcomes, step, direction) {
  for (let index = step + direction; index >= 0 && index < stepCount; index += direction) {
    if (isError(outcomes[index]) && outcomes[index] !== outcomes[index - 1]) return index;
  }
  return -1;
}
