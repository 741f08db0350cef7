"use strict";
const [table, search, condition, shown, all] = ["fleet", "search", "condition", "shown", "all"].map((id) => document.getElementById(id));
const rows = [...table.tBodies[0].rows].map((row) => ({ row, text: [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase() }));
const collator = new Intl.Collator(undefined, { numeric: true });
// Laying out thousands of rows would make each keystroke slow.
let limit = 100;

function draw() {
  const words = search.value.toLowerCase().split(/\s+/);
  const found = rows.filter(({ row, text }) => ["", row.dataset.condition].includes(condition.value) && words.every((word) => text.includes(word)));
  const body = document.createElement("tbody");
  for (const { row } of found.slice(0, limit)) body.append(row);
  table.tBodies[0].replaceWith(body);
  shown.textContent = `${body.rows.length} of ${found.length} rows`;
  all.hidden = found.length <= limit;
}

function sort(heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  rows.sort((...pair) => {
    const cells = pair.map(({ row }) => row.cells[heading.cellIndex]);
    const [a, b] = cells.map((cell) => cell.dataset.key ?? cell.textContent.trim());
    if (!a || !b) return !a - !b;
    return sign * ("key" in cells[0].dataset ? a - b : collator.compare(a, b));
  });
  draw();
}

search.oninput = condition.onchange = draw;
all.onclick = () => { limit = Infinity; draw(); };
for (const heading of table.tHead.rows[0].cells) heading.onclick = () => sort(heading);
for (const tile of document.querySelectorAll(".tile")) tile.onclick = () => { condition.value = tile.dataset.condition; draw(); };
draw();
