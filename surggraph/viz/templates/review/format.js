// Formats names, times and durations for display.

import { data } from "./data.js";

const CLOCK_DECIMALS = data.stepS > 0.999 ? 0 : data.stepS > 0.099 ? 1 : 2;

export function formatName(name) {
  return name.replaceAll("_", " ");
}

export function formatLabel(labelIndex) {
  return formatName(data.labels[labelIndex].name);
}

/** Formats a time as m:ss or h:mm:ss, by default with enough decimals to distinguish steps. */
export function formatClock(timeS, decimals = CLOCK_DECIMALS) {
  const totalS = Number(Math.abs(timeS).toFixed(decimals));
  const seconds = (totalS % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  const minutes = Math.floor(totalS / 60) % 60;
  const hours = Math.floor(totalS / 3600);
  const text = hours ? `${hours}:${String(minutes).padStart(2, "0")}:${seconds}` : `${minutes}:${seconds}`;
  return timeS < 0 ? `-${text}` : text;
}

export function formatDuration(seconds) {
  if (seconds < 10) return `${Number(seconds.toFixed(2))} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  return `${Number((seconds / 60).toFixed(seconds < 600 ? 1 : 0))} min`;
}

export function formatCount(count, noun, plural = `${noun}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;
}
