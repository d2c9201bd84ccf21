// Creates elements and prepares canvases. Strings are only ever inserted as text.

export function getElement(id) {
  return document.getElementById(id);
}

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function createNote(text, tag = "p") {
  return createElement(tag, { className: "note" }, text);
}

/** Creates the legend's symbol for an outcome, such as "miss". */
export function createKey(outcomeName) {
  return createElement("span", { className: `key ${outcomeName}` });
}

export function createPercentBar(percent) {
  return createElement("span", { className: "percent", style: `--percent: ${percent}%` }, `${percent}%`);
}

/** Creates a table. A cell of `rows` is a string, an element or an array of them. */
export function createTable(headings, rows) {
  const createRow = (tag, cells) =>
    createElement("tr", {}, ...cells.map((cell) => createElement(tag, {}, ...[cell].flat())));
  return createElement(
    "table",
    { className: "forecasts" },
    createRow("th", headings),
    ...rows.map((cells) => createRow("td", cells)),
  );
}

/** Clears `canvas`, matches its resolution to the screen, and returns a context in CSS pixels. */
export function resetCanvas(canvas, width, height) {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(canvas.width / width, canvas.height / height);
  context.font = "12px system-ui, sans-serif";
  return context;
}

const rootStyle = getComputedStyle(document.documentElement);

/** Returns a colour of the style sheet, so that the canvases and the legend agree. */
export function getColor(name) {
  return rootStyle.getPropertyValue(`--${name}`);
}
