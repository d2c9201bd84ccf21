// Paints series of steps on a timeline canvas. At any zoom, a single step stays visible.

import { stepCount } from "./data.js";
import { getColor, resetCanvas } from "./dom.js";
import { Outcome } from "./outcomes.js";
import { getViewLength, state } from "./state.js";

const MIN_MARK_WIDTH = 2;
const PADDING = 3;

// Later entries are painted over earlier ones. `top` and `bottom` are fractions of the row's height: outcomes differ
// in position as well as in colour, and a hit stays visible between a miss and a false alarm in the same pixel.
const MARKS = [
  { outcome: Outcome.notForecast, color: "muted", top: 0.8, bottom: 1 },
  { outcome: Outcome.hit, color: "hit", top: 0, bottom: 1 },
  { outcome: Outcome.miss, color: "miss", top: 0.58, bottom: 1 },
  { outcome: Outcome.falseAlarm, color: "false-alarm", top: 0, bottom: 0.42 },
  { outcome: Outcome.wrong, color: "wrong", top: 0, bottom: 1 },
  { outcome: Outcome.wrong, color: "miss", top: 0.72, bottom: 1 },
];

function createHatchTile() {
  const tile = document.createElement("canvas");
  tile.width = tile.height = 7;
  const context = tile.getContext("2d");
  context.strokeStyle = getColor("unknown");
  context.moveTo(0, 7);
  context.lineTo(7, 0);
  context.stroke();
  return tile;
}

const HATCH_TILE = createHatchTile();

/** Paints the current view on one canvas. */
export class Painter {
  constructor(canvas, width, height) {
    this.context = resetCanvas(canvas, width, height);
    this.width = width;
    this.height = height;
    this.firstStep = Math.floor(state.viewStart);
    this.endStep = Math.min(stepCount, Math.ceil(state.viewEnd));
  }

  getX(position) {
    return ((position - state.viewStart) / getViewLength()) * this.width;
  }

  /** `fraction` runs from 0 at the top to 1 at the bottom. */
  getY(fraction) {
    return PADDING + fraction * (this.height - 2 * PADDING);
  }

  /** Returns the visible runs of steps for which `getValue(step)` is constant, with their whole-pixel extents. */
  findRuns(getValue) {
    const runs = [];
    let start = this.firstStep;
    let value = getValue(start);
    for (let step = start + 1; step <= this.endStep; step++) {
      const nextValue = step < this.endStep ? getValue(step) : undefined;
      if (nextValue === value) continue;
      const left = Math.min(Math.round(this.getX(start)), this.width - MIN_MARK_WIDTH);
      runs.push({ value, start, left, width: Math.max(MIN_MARK_WIDTH, Math.round(this.getX(step)) - left) });
      [start, value] = [step, nextValue];
    }
    return runs;
  }

  /** Returns ranges of visible steps: one for each step or, if there are more steps than pixels, for each pixel. */
  listBins() {
    const visibleCount = this.endStep - this.firstStep;
    const binCount = Math.min(visibleCount, Math.ceil(this.width));
    const getEdge = (bin) => this.firstStep + Math.floor((bin * visibleCount) / binCount);
    return Array.from({ length: binCount }, (_, bin) => [getEdge(bin), getEdge(bin + 1)]);
  }

  fillRuns(runs, style, top = 0, bottom = 1) {
    this.context.fillStyle = style;
    for (const { left, width } of runs)
      this.context.fillRect(left, this.getY(top), width, this.getY(bottom) - this.getY(top));
  }

  hatchRuns(runs) {
    this.fillRuns(runs, this.context.createPattern(HATCH_TILE, "repeat"));
  }

  paintOutcomes(outcomes) {
    const runsByOutcome = Map.groupBy(
      this.findRuns((step) => outcomes[step]),
      (run) => run.value,
    );
    this.hatchRuns(runsByOutcome.get(Outcome.unknown) ?? []);
    for (const { outcome, color, top, bottom } of MARKS) {
      if (runsByOutcome.has(outcome)) this.fillRuns(runsByOutcome.get(outcome), getColor(color), top, bottom);
    }
  }

  /** Strokes `getValue(step)`, which is 0 to 1 or NaN. Each bin shows its extremes, so no peak is lost. */
  paintCurve(getValue, color, lineWidth) {
    const { context } = this;
    let isConnected = false;
    context.beginPath();
    for (const [start, end] of this.listBins()) {
      let [low, high] = [Infinity, -Infinity];
      for (let step = start; step < end; step++) {
        const value = getValue(step);
        if (value < low) low = value;
        if (value > high) high = value;
      }
      if (low <= high) {
        context[isConnected ? "lineTo" : "moveTo"](this.getX(start), this.getY(1 - high));
        context.lineTo(this.getX(end), this.getY(1 - low));
      }
      isConnected = low <= high;
    }
    Object.assign(context, { strokeStyle: getColor(color), lineWidth, lineJoin: "round" });
    context.stroke();
  }

  /** Writes `getText(run)` inside each run that has room, shortened if necessary. */
  labelRuns(runs, getText, baseline = 0.72) {
    this.context.fillStyle = getColor("text");
    for (const run of runs) {
      const left = Math.max(0, run.left) + 4;
      const room = Math.min(run.left + run.width, this.width) - left - 2;
      if (room < 36) continue;
      let text = getText(run);
      while (text.length > 2 && this.context.measureText(text).width > room) text = `${text.slice(0, -2)}…`;
      this.context.fillText(text, left, this.getY(baseline));
    }
  }
}
