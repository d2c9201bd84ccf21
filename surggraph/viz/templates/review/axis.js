// Paints the time axis, with the warnings and breaches above it.

import { convertPositionToTime, convertTimeToPosition, data } from "./data.js";
import { getColor } from "./dom.js";
import { formatClock } from "./format.js";
import { state } from "./state.js";

const TICK_INTERVALS_S = [0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 21600];
const MIN_TICK_SPACING = 70;

export function paintAxis(painter) {
  const { context, width, height } = painter;
  const getX = (timeS) => painter.getX(convertTimeToPosition(timeS));
  const [startS, endS] = [state.viewStart, state.viewEnd].map(convertPositionToTime);
  const minIntervalS = Math.max(0.999 * data.stepS, ((endS - startS) * MIN_TICK_SPACING) / width);
  const intervalS = TICK_INTERVALS_S.find((seconds) => seconds >= minIntervalS) ?? minIntervalS;
  context.fillStyle = getColor("muted");
  for (let tick = Math.ceil(startS / intervalS); tick * intervalS < endS; tick++) {
    const x = Math.round(getX(tick * intervalS));
    context.fillRect(x, height - 16, 1, 16);
    context.fillText(formatClock(tick * intervalS, intervalS < 1 ? 1 : 0), x + 4, height - 4);
  }
  context.textAlign = "center";
  context.font = "15px system-ui, sans-serif";
  context.fillStyle = getColor("breach");
  for (const timeS of data.breachTimesS) context.fillText("◆", getX(timeS), 16);
  context.fillStyle = getColor("text");
  for (const warning of data.warnings) {
    if (warning.outcome !== "miss") context.fillText("▼", getX(warning.time_s), 12);
  }
}
