// The timeline: lists its rows, paints those that are on screen, and positions the cursor.
//
// A row has `id`, `title`, `note`, `height`, `paint(painter)`, `describe(step)` and, if it can be wrong, `outcomes`.

import { paintAxis } from "./axis.js";
import { data } from "./data.js";
import { createElement, createNote, getElement } from "./dom.js";
import { eventRows, listEventRows } from "./event_rows.js";
import { formatClock } from "./format.js";
import { Painter } from "./painting.js";
import { getViewLength, state, subscribe, updateState } from "./state.js";
import { workflowRows } from "./workflow_rows.js";

// Rows are reordered only after the view has stopped moving, so that they do not jump during a gesture.
const REORDER_DELAY_MS = 250;
const rowsById = new Map([...eventRows, ...workflowRows].map((row) => [row.id, row]));
const rowElements = new Map();
let listedRows = [];
let reorderTimer = null;

function getRowElement(row) {
  if (!rowElements.has(row)) {
    const button = createElement(
      "button",
      { type: "button", title: row.title },
      createElement("span", {}, row.title),
      createNote(row.note, "span"),
    );
    button.addEventListener("click", () => updateState({ row: state.row === row.id ? "" : row.id }));
    const element = createElement(
      "div",
      { className: "row", style: `--height: ${row.height}px` },
      button,
      createElement("canvas"),
    );
    element.dataset.row = row.id;
    rowElements.set(row, element);
  }
  return rowElements.get(row);
}

function paintVisibleRows() {
  const axis = getElement("axis");
  const { width, height } = axis.getBoundingClientRect();
  const viewport = getElement("timeline").getBoundingClientRect();
  const visibleRows = listedRows.filter((row) => {
    const { top, bottom } = getRowElement(row).getBoundingClientRect();
    return bottom > viewport.top - 100 && top < viewport.bottom + 100;
  });
  if (width < 1) return;
  paintAxis(new Painter(axis, width, height));
  for (const row of visibleRows) row.paint(new Painter(getRowElement(row).lastChild, width, row.height));
}

function scrollToSelection() {
  const element = rowElements.get(rowsById.get(state.row));
  if (!element?.isConnected) return;
  // scrollIntoView would also scroll the page.
  const timeline = getElement("timeline");
  const top = element.offsetTop - getElement("axis-row").offsetHeight;
  const bottom = element.offsetTop + element.offsetHeight;
  if (top < timeline.scrollTop || bottom > timeline.scrollTop + timeline.clientHeight) {
    timeline.scrollTop = (top + bottom - timeline.clientHeight) / 2;
  }
}

function listRows() {
  const labelRows = listEventRows();
  const rows = [...(state.query ? [] : workflowRows), ...labelRows];
  for (const row of labelRows) getRowElement(row).classList.toggle("inactive", !row.isActive);
  if (rows.length !== listedRows.length || rows.some((row, index) => row !== listedRows[index])) {
    const focusedElement = document.activeElement;
    listedRows = rows;
    getElement("rows").replaceChildren(...rows.map(getRowElement));
    focusedElement.focus({ preventScroll: true });
    scrollToSelection();
  }
  const activeCount = labelRows.filter((row) => row.isActive).length;
  if (data.events)
    getElement("row-count").textContent =
      `${labelRows.length} of ${eventRows.length} labels; ${activeCount} active in view`;
  paintVisibleRows();
}

function renderView() {
  paintVisibleRows();
  clearTimeout(reorderTimer);
  reorderTimer = setTimeout(listRows, REORDER_DELAY_MS);
}

function renderSelection() {
  for (const [row, element] of rowElements) element.firstChild.ariaPressed = row.id === state.row;
  scrollToSelection();
}

function renderCursor() {
  const { style } = getElement("cursor");
  style.left = `${(100 * (state.step - state.viewStart)) / getViewLength()}%`;
  style.width = `${100 / getViewLength()}%`;
}

function renderStatus() {
  const row = rowsById.get(state.row);
  if (!row) {
    getElement("status").replaceChildren("Click or tap a row to go to that time and read what was forecast for it.");
    return;
  }
  const title = createElement("strong", {}, `${row.title} at ${formatClock(data.times[state.step])}: `);
  getElement("status").replaceChildren(title, row.describe(state.step));
}

export function initializeTimeline() {
  subscribe(["horizon", "query", "kind", "sort", "warning"], listRows);
  subscribe(["viewStart", "viewEnd"], renderView);
  subscribe(["row", "query", "kind"], renderSelection);
  subscribe(["step", "viewStart", "viewEnd"], renderCursor);
  subscribe(["step", "row", "horizon"], renderStatus);
  getElement("timeline").addEventListener("scroll", paintVisibleRows);
  new ResizeObserver(paintVisibleRows).observe(getElement("timeline"));
}
