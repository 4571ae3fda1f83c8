// An elite's tile. It keeps the elite that it shows until the next one's picture is there.

import { archive, notes } from "./archive.js";
import { draw, element, load } from "./common.js";
import { colour, number } from "./layout.js";
import { openElite } from "./view.js";

const LOADS_AT_ONCE = 4;
const wanted = new Map(); // The elite that each tile is to show next. The longest waiting comes first.
let loading = 0;

/** Whether solutions have turned out to be text, which needs larger tiles. */
export let areText = false;

function label(button, id, text) {
  const row = archive.rows.get(id);
  button.dataset.id = id;
  button.title = row === undefined ? "No longer in the archive" : `Objective ${number(archive.objective[row])}`;
  button.ariaLabel = text ? `${text}. ${button.title}` : button.title;
  button.style.setProperty("--colour", row === undefined ? "var(--line)" : colour(archive.quality.shares[row]));
  button.classList.toggle("starred", notes.stars.includes(id));
}

export function tile(id, button) {
  if (!button?.matches(".tile")) button = element("button", { className: "tile frame", onclick: () => openElite(button.dataset.id) });
  if (!button.dataset.drawn) label(button, id);
  if (button.dataset.drawn === id && !button.dataset.loading) wanted.delete(button);
  else wanted.set(button, id);
  queueMicrotask(loadNext);
  return button;
}

/** Fills a container with tiles, keeping those that it has. */
export function fill(container, ids) {
  const tiles = ids.map((id, place) => tile(id, container.children[place]));
  while (container.children.length > ids.length) container.lastChild.remove();
  container.append(...tiles.filter((each) => !each.parentNode));
}

/** A few at a time, and the blank ones first: a live archive outruns its pictures. */
function loadNext() {
  if (loading >= LOADS_AT_ONCE) return;
  for (const button of wanted.keys()) if (!button.isConnected) wanted.delete(button);
  const idle = [...wanted.keys()].filter((button) => !button.dataset.loading);
  const button = idle.find((each) => each.closest("dialog")) ?? idle.find((each) => !each.dataset.drawn) ?? idle[0];
  if (!button) return;
  const id = wanted.get(button);
  wanted.delete(button);
  button.dataset.loading = ++loading;
  load(`elite/${id}/thumbnail`).then((drawing) => {
    draw(button, drawing);
    label(button, (button.dataset.drawn = id), drawing.text);
    if (!areText && (areText = drawing.text !== undefined)) dispatchEvent(new Event("resize"));
  }, (error) => {
    if (error.status === 500 && !button.dataset.drawn) draw(button, { text: "no picture" });
  }).finally(() => {
    delete button.dataset.loading;
    loading--;
    loadNext();
  });
  loadNext();
}

addEventListener("notes", () => {
  for (const button of document.querySelectorAll(".tile")) button.classList.toggle("starred", notes.stars.includes(button.dataset.id));
});
