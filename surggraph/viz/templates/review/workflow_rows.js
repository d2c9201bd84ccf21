// The timeline rows of the workflow: the present stage, the next stage and the remaining time.

import { data, getSeries, NO_STAGE, UNKNOWN_STAGE } from "./data.js";
import { getColor } from "./dom.js";
import { formatDuration, formatLabel, formatName } from "./format.js";
import { compareNextStages, Outcome } from "./outcomes.js";

const STAGE_SHADES = ["#e6e9ed", "#cfd5dc"];

export function formatStage(workflow, stage) {
  if (stage === UNKNOWN_STAGE) return "unknown";
  return stage === NO_STAGE ? "none" : formatLabel(workflow.labels[stage]);
}

function createStageRow(workflow, stages, source) {
  return {
    id: `${workflow.kind}, ${source}`,
    title: formatName(workflow.kind),
    note: source,
    height: 28,
    paint(painter) {
      const runs = painter.findRuns((step) => stages[step]);
      painter.hatchRuns(runs.filter((run) => run.value === UNKNOWN_STAGE));
      // Short runs are painted last, so that their neighbours do not cover them.
      const stageRuns = runs.filter((run) => run.value >= 0).sort((a, b) => b.width - a.width);
      for (const run of stageRuns) {
        painter.fillRuns([run], STAGE_SHADES[run.value % 2]);
        painter.fillRuns([{ left: run.left, width: 1 }], getColor("muted"));
      }
      painter.labelRuns(stageRuns, (run) => formatStage(workflow, run.value));
    },
    describe: (step) => `${formatStage(workflow, stages[step])} (${source}).`,
  };
}

function createNextStageRow(workflow) {
  const { likeliestNext, trueNext, nextPercent } = workflow;
  const outcomes = compareNextStages(workflow);
  return {
    id: `${workflow.kind}, next`,
    title: `next ${formatName(workflow.kind)}`,
    note: "as forecast at the time",
    kind: workflow.kind,
    height: 28,
    outcomes,
    paint(painter) {
      painter.paintOutcomes(outcomes);
      const getStage = (step) => (trueNext[step] === NO_STAGE ? NO_STAGE : likeliestNext[step]);
      const runs = painter.findRuns(getStage).filter((run) => run.value !== UNKNOWN_STAGE);
      painter.fillRuns(
        runs.filter((run) => run.width > 6).map(({ left }) => ({ left, width: 1 })),
        "white",
      );
      painter.labelRuns(
        runs,
        (run) => (run.value === NO_STAGE ? "(none came next)" : formatStage(workflow, run.value)),
        0.6,
      );
    },
    describe(step) {
      const stage = likeliestNext[step];
      if (stage === UNKNOWN_STAGE) return "There is no forecast at this time.";
      const forecast = `The model expected ${formatStage(workflow, stage)} (${getSeries(nextPercent, stage)[step]}%).`;
      const verdicts = {
        [Outcome.hit]: "Right: that came next.",
        [Outcome.wrong]: `Wrong: ${formatStage(workflow, trueNext[step])} came next.`,
        [Outcome.none]: "Nothing came next: this was the last one.",
        [Outcome.unknown]: "The labels do not say what came next.",
      };
      return `${forecast} ${verdicts[outcomes[step]]}`;
    },
  };
}

/** Returns NaN where the truth is unknown. */
function getTrueRemainingS(step) {
  const seconds = (data.remaining.trueEndS ?? Number.NaN) - data.times[step];
  return seconds >= 0 ? seconds : Number.NaN;
}

/** Returns three texts: the forecast, its interval and the truth. */
export function describeRemainingTime(step) {
  const [remainingS, lowerS, upperS] = ["remainingS", "lowerS", "upperS"].map((key) => data.remaining[key][step]);
  if (Number.isNaN(remainingS)) return ["no forecast", "", ""];
  const trueS = getTrueRemainingS(step);
  const verdict = lowerS <= trueS && trueS <= upperS ? "inside" : "outside";
  return [
    `about ${formatDuration(remainingS)}`,
    Number.isNaN(lowerS) ? "" : `(80% interval: ${formatDuration(lowerS)} to ${formatDuration(upperS)})`,
    Number.isNaN(trueS)
      ? "The true time is unknown."
      : `It really took ${formatDuration(trueS)}${Number.isNaN(lowerS) ? "" : `, ${verdict} the interval`}.`,
  ];
}

function createRemainingTimeRow() {
  const { remainingS, lowerS, upperS } = data.remaining;
  const findMaximum = (values) => values.reduce((maximum, value) => Math.max(maximum, value || 0), 1);
  const maximumS = Math.max(findMaximum(upperS), findMaximum(remainingS), getTrueRemainingS(0) || 0);
  return {
    id: "time left",
    title: "time left",
    note: `0 to ${formatDuration(maximumS)}`,
    height: 64,
    paint(painter) {
      const bandColor = getColor("band");
      for (const [start, end] of painter.listBins()) {
        const run = { left: painter.getX(start), width: painter.getX(end) - painter.getX(start) + 1 };
        painter.fillRuns([run], bandColor, 1 - upperS[start] / maximumS, 1 - lowerS[start] / maximumS);
      }
      painter.paintCurve((step) => remainingS[step] / maximumS, "forecast", 1.5);
      painter.context.setLineDash([5, 4]);
      painter.paintCurve((step) => getTrueRemainingS(step) / maximumS, "text", 1.2);
    },
    describe(step) {
      const [forecast, interval, truth] = describeRemainingTime(step);
      return `${forecast} ${interval}. ${truth}`;
    },
  };
}

function createRowsOfKind(workflow) {
  const { trueStage, modelStage } = workflow;
  const hasOwnStages = modelStage.some((stage, step) => stage !== UNKNOWN_STAGE && stage !== trueStage[step]);
  return [
    trueStage.some((stage) => stage >= 0) && createStageRow(workflow, trueStage, "as labelled"),
    hasOwnStages && createStageRow(workflow, modelStage, "according to the model"),
    workflow.nextPercent && createNextStageRow(workflow),
  ];
}

export const workflowRows = [
  ...data.workflows.flatMap(createRowsOfKind),
  data.remaining && createRemainingTimeRow(),
].filter(Boolean);
