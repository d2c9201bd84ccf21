// Keeps the state in the URL's fragment, in seconds and names, so that a link shows the same moment.

import { convertPositionToTime, convertTimeToPosition, data, findStep, stepCount } from "./data.js";
import { buildView, DEFAULT_STATE, state, subscribe, updateState } from "./state.js";

const TEXT_KEYS = ["row", "query", "kind", "sort"];
// Browsers limit how often the URL may change.
const WRITE_INTERVAL_MS = 400;
let isWriteScheduled = false;

function readUrl() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const getNumber = (key) => Number.parseFloat(parameters.get(key));
  const changes = { ...DEFAULT_STATE };
  if (Number.isFinite(getNumber("time"))) changes.step = findStep(getNumber("time"));
  const horizon = data.events?.horizons.findIndex(({ seconds }) => seconds === getNumber("horizon"));
  if (horizon >= 0) changes.horizon = horizon;
  const [start, end] = [getNumber("from"), getNumber("to")].map(convertTimeToPosition);
  if (Number.isFinite(end - start)) Object.assign(changes, buildView(start, 0, end - start));
  if (data.warnings[getNumber("warning") - 1]) changes.warning = getNumber("warning") - 1;
  for (const key of TEXT_KEYS) changes[key] = parameters.get(key) ?? changes[key];
  updateState(changes);
}

function writeUrl() {
  isWriteScheduled = false;
  const parameters = new URLSearchParams();
  const setSeconds = (key, seconds) => parameters.set(key, Number(seconds.toFixed(3)));
  setSeconds("time", data.times[state.step]);
  if (data.events) setSeconds("horizon", data.events.horizons[state.horizon].seconds);
  if (state.viewStart > 0 || state.viewEnd < stepCount) {
    setSeconds("from", convertPositionToTime(state.viewStart));
    setSeconds("to", convertPositionToTime(state.viewEnd));
  }
  if (state.warning >= 0) parameters.set("warning", state.warning + 1);
  for (const key of TEXT_KEYS) {
    if (state[key] !== DEFAULT_STATE[key]) parameters.set(key, state[key]);
  }
  history.replaceState(null, "", `#${parameters}`);
}

export function initializeUrl() {
  readUrl();
  addEventListener("hashchange", readUrl);
  subscribe(Object.keys(state), () => {
    if (!isWriteScheduled) setTimeout(writeUrl, WRITE_INTERVAL_MS);
    isWriteScheduled = true;
  });
}
