// Draws the likeliest relations and their members, shaded by their forecast probabilities.

import { data, UNKNOWN_BYTE } from "./data.js";
import { getColor, getElement } from "./dom.js";
import { eventRows } from "./event_rows.js";
import { formatDuration, formatLabel } from "./format.js";
import { state, subscribe } from "./state.js";

const MAX_RELATIONS = 8;
const MAX_CONCEPTS = 16;
const HEIGHT = 400;
const CONCEPT_COLUMN = { x: 0, width: 220 };
const RELATION_COLUMN = { x: 330, width: 310 };
const svg = getElement("graph");

function appendShape(tag, attributes, text = "") {
  const element = document.createElementNS(svg.namespaceURI, tag);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  svg.append(element);
}

function isRelation(label) {
  return data.labels[label].members.length > 0;
}

/** Maps each of `labels` to the y of its centre. */
function layOutColumn(labels) {
  return new Map(
    labels.toSorted((a, b) => a - b).map((label, index) => [label, ((index + 0.5) * HEIGHT) / labels.length]),
  );
}

function drawNode(label, percent, { x, width }, y) {
  const fill = percent > 60 ? "white" : getColor("text");
  const maxLength = Math.floor(width / 7.5);
  const name = formatLabel(label);
  const style = { fill: getColor("forecast"), "fill-opacity": (percent ?? 0) / 100, stroke: getColor("unknown") };
  appendShape("rect", { x: x + 1, y: y - 10, width: width - 2, height: 20, rx: 10, ...style });
  appendShape(
    "text",
    { x: x + 10, y: y + 4, fill },
    name.length > maxLength ? `${name.slice(0, maxLength - 1)}…` : name,
  );
  if (percent !== undefined)
    appendShape("text", { x: x + width - 9, y: y + 4, fill, "text-anchor": "end" }, `${percent}%`);
}

function drawGraph() {
  const { seconds } = data.events.horizons[state.horizon];
  getElement("graph-horizon").textContent = seconds ? `${formatDuration(seconds)} from now` : "now";
  if (!getElement("graph-details").open) return;
  const entries = eventRows.map((row) => [row.labelIndex, row.getFuturePercent(state.step)]);
  const percents = new Map(entries.filter(([, percent]) => percent !== UNKNOWN_BYTE).sort((a, b) => b[1] - a[1]));
  const relations = [...percents.keys()].filter(isRelation).slice(0, MAX_RELATIONS);
  const members = relations.flatMap((label) => data.labels[label].members);
  const likelyLabels = [...percents.keys()].filter((label) => percents.get(label) > 30);
  const concepts = [...new Set([...likelyLabels, ...members, ...percents.keys()])].filter(
    (label) => !isRelation(label),
  );
  const [conceptYs, relationYs] = [concepts.slice(0, MAX_CONCEPTS), relations].map(layOutColumn);
  svg.replaceChildren();
  for (const [relation, endY] of relationYs) {
    const probability = percents.get(relation) / 100;
    const style = {
      fill: "none",
      stroke: getColor("forecast"),
      opacity: 0.12 + 0.8 * probability,
      "stroke-width": 1 + 2 * probability,
    };
    const [startX, endX] = [CONCEPT_COLUMN.width, RELATION_COLUMN.x];
    const middleX = (startX + endX) / 2;
    for (const startY of data.labels[relation].members.map((member) => conceptYs.get(member)).filter(Boolean)) {
      appendShape("path", {
        d: `M${startX} ${startY} C${middleX} ${startY} ${middleX} ${endY} ${endX} ${endY}`,
        ...style,
      });
    }
    drawNode(relation, percents.get(relation), RELATION_COLUMN, endY);
  }
  for (const [concept, y] of conceptYs) drawNode(concept, percents.get(concept), CONCEPT_COLUMN, y);
}

export function initializeGraphPanel() {
  if (!svg) return;
  subscribe(["step", "horizon"], drawGraph);
  getElement("graph-details").addEventListener("toggle", drawGraph);
}
