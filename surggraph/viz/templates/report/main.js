// Makes the tables of the evaluation page sortable by any column.

const collator = new Intl.Collator("en", { numeric: true });

/** Unknown numbers come last in either `direction` (1 or -1). */
function compareCells(first, second, direction) {
  if (!("value" in first.dataset)) return direction * collator.compare(first.textContent, second.textContent);
  const [firstValue, secondValue] = [Number(first.dataset.value), Number(second.dataset.value)];
  return Number.isNaN(firstValue) - Number.isNaN(secondValue) || direction * (firstValue - secondValue);
}

function sortByColumn(heading) {
  const direction = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = direction > 0 ? "ascending" : "descending";
  const [body] = heading.closest("table").tBodies;
  const column = heading.cellIndex;
  body.append(...[...body.rows].sort((a, b) => compareCells(a.cells[column], b.cells[column], direction)));
}

for (const heading of document.querySelectorAll(".sortable th")) {
  heading.addEventListener("click", () => sortByColumn(heading));
}
document.body.dataset.ready = "true";
