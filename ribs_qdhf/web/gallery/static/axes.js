// The axes: which two are shown, their names, and the elites at the ends of each.

import { archive, nameAxis, nameOf, notes, shownAxes } from "./archive.js";
import { $, element, setText } from "./common.js";
import { nearestTo } from "./layout.js";
import { fill } from "./tiles.js";
import { setView } from "./view.js";

const AT_EACH_END = 2, FIRST_AXES = 3;
const selects = [$("#across"), $("#up")];
let showsAll = false;

function showName(field, axis) {
  if (field === document.activeElement && field.placeholder === axis.name) return; // It is being typed in.
  Object.assign(field, { value: notes.axis_names[axis.name] ?? "", placeholder: axis.name, title: "Click to name this axis" });
  field.ariaLabel = `A name for ${axis.name}`;
  field.onchange = () => nameAxis(axis.name, field.value);
  field.onkeydown = ({ key }) => {
    if (key === "Escape") field.value = notes.axis_names[axis.name] ?? "";
    if (key === "Escape" || key === "Enter") field.blur();
  };
}

function showEnds(row, axis) {
  showName(row.firstChild, axis);
  const count = Math.min(AT_EACH_END, Math.ceil(axis.values.length / 2));
  const [low, high] = [Math.min, Math.max].map((pick) => nearestTo([axis.values], [axis.values.reduce((a, b) => pick(a, b))], count));
  row.querySelectorAll(".tiles").forEach((end, side) => fill(end, (side ? high.toReversed() : low).map((elite) => archive.ids[elite])));
}

function newRow() {
  const end = (ariaLabel) => element("div", { className: "tiles", role: "group", ariaLabel });
  return element("div", {}, element("input", { className: "axis-name", maxLength: 60 }),
    element("div", { className: "ends" }, end("The low end"), element("span", { className: "muted", ariaHidden: "true" }, "→"), end("The high end")));
}

function show() {
  $("#axes").hidden = !archive?.ids.length || !archive.axes.length;
  if (!archive?.ids.length) return;
  const shown = shownAxes(), names = archive.choices.map(nameOf);
  selects.forEach((select, place) => {
    if (String([...select.options].map((option) => option.text)) !== String(names)) select.replaceChildren(...names.map((name) => new Option(name)));
    select.selectedIndex = archive.choices.indexOf(shown[place]);
    showName(select.previousSibling, shown[place]);
  });
  const listed = archive.axes.filter((axis, place) => showsAll || place < FIRST_AXES || shown.includes(axis)), rows = $("#ends");
  while (rows.children.length > listed.length) rows.lastChild.remove();
  listed.forEach((axis, place) => showEnds(rows.children[place] ?? rows.appendChild(newRow()), axis));
  $("#all-axes").hidden = archive.axes.length <= FIRST_AXES;
  setText($("#all-axes"), showsAll ? "Fewer axes" : `All ${archive.axes.length} axes`);
}

for (const select of selects) select.onchange = () => setView(select.id, archive.choices[select.selectedIndex].name);
$("#all-axes").onclick = () => {
  showsAll = !showsAll;
  show();
};
for (const event of ["archive", "notes", "view"]) addEventListener(event, show);
