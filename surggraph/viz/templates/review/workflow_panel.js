// The panel with the present stage, the likely next stages and the remaining time.

import { data, getSeries, NO_STAGE, UNKNOWN_BYTE, UNKNOWN_STAGE } from "./data.js";
import { createElement, createNote, createPercentBar, createTable, getElement } from "./dom.js";
import { formatName } from "./format.js";
import { state, subscribe } from "./state.js";
import { describeRemainingTime, formatStage } from "./workflow_rows.js";

const CANDIDATE_COUNT = 3;

function describePresentStage(workflow) {
  const [trueStage, modelStage] = [workflow.trueStage[state.step], workflow.modelStage[state.step]];
  const isLabelled = trueStage !== UNKNOWN_STAGE;
  const name = createElement("strong", {}, formatStage(workflow, isLabelled ? trueStage : modelStage));
  let source = isLabelled ? "as labelled" : "not labelled";
  if (modelStage !== UNKNOWN_STAGE && modelStage !== trueStage) {
    source = isLabelled ? `as labelled; the model has ${formatStage(workflow, modelStage)}` : "according to the model";
  }
  return createElement("p", {}, `Present ${formatName(workflow.kind)}: `, name, " ", createNote(`(${source})`, "span"));
}

function listNextStages(workflow) {
  const trueNext = workflow.trueNext[state.step];
  const likeliest = workflow.likeliestNext[state.step];
  if (likeliest === UNKNOWN_STAGE) return [];
  const candidates = workflow.labels
    .map((_, stage) => ({ stage, percent: getSeries(workflow.nextPercent, stage)[state.step] }))
    .filter(({ percent }) => percent !== UNKNOWN_BYTE)
    .sort((a, b) => (b.stage === likeliest) - (a.stage === likeliest) || b.percent - a.percent)
    .filter(({ stage, percent }, rank) => stage === trueNext || (rank < CANDIDATE_COUNT && percent > 0));
  const rows = candidates.map(({ stage, percent }) => [
    formatStage(workflow, stage),
    createPercentBar(percent),
    stage === trueNext ? createElement("strong", {}, "✓ came next") : "",
  ]);
  const table = createTable([`Likely next ${formatName(workflow.kind)}`, "", ""], rows);
  return trueNext === NO_STAGE ? [table, createNote("None came next: this was the last one.")] : [table];
}

function renderWorkflow() {
  const blocks = data.workflows.map((workflow) =>
    createElement("div", {}, describePresentStage(workflow), ...listNextStages(workflow)),
  );
  if (data.remaining) {
    const [forecast, interval, truth] = describeRemainingTime(state.step);
    const line = createElement(
      "p",
      {},
      "Time left: ",
      createElement("strong", {}, forecast),
      " ",
      createNote(interval, "span"),
    );
    blocks.unshift(createElement("div", { id: "remaining" }, line, createNote(truth)));
  }
  getElement("workflow").replaceChildren(...blocks);
}

export function initializeWorkflowPanel() {
  if (getElement("workflow")) subscribe(["step"], renderWorkflow);
}
