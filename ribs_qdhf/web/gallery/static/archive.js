// The elites as last listed, and the user's stars and names for axes.

import { api, embedded, reasonFor, showTrouble } from "./common.js";
import { scaled } from "./layout.js";
import { inBrowser } from "./storage.js";
import { view } from "./view.js";

const OWN_NOTES = `notes ${location.pathname} ${embedded?.["api/elites"].ids[0]}`;

export let archive = null;
export let notes = { stars: [], axis_names: {} };
let changes = 0, unsaved = 0;

export function setArchive(listing) {
  const axes = listing.axes.map((axis) => ({ ...axis, shares: scaled(axis.values, axis.labels ? 0 : 0.002).shares }));
  const objective = { name: "Objective", values: listing.objective, shares: scaled(listing.objective, 0.002).shares };
  const rows = new Map(listing.ids.map((id, row) => [id, row]));
  archive = { ...listing, axes, rows, choices: [...axes, objective], quality: scaled(listing.objective, 0.02) };
  dispatchEvent(new Event("archive"));
}

/** The horizontal axis and the vertical one. */
export function shownAxes() {
  const { choices } = archive;
  return ["across", "up"].map((key, place) => choices.find((axis) => axis.name === view(key)) ?? choices[place] ?? choices[0]);
}

export const nameOf = (axis) => notes.axis_names[axis.name] ?? axis.name;

function setNotes({ stars, axis_names }) {
  if (JSON.stringify({ stars, axis_names }) === JSON.stringify(notes)) return;
  notes = { stars, axis_names };
  dispatchEvent(new Event("notes"));
}

/** Returns a function that takes the notes from a status, unless they have been changed since this call. */
export function expectNotes() {
  const before = unsaved ? null : changes;
  return (status) => before === changes && setNotes(JSON.parse(inBrowser[OWN_NOTES] ?? "null") ?? status);
}

let saving = Promise.resolve();

/** An exported file has no server, so the browser keeps them. */
function change(changed, path, body) {
  const before = notes;
  setNotes({ ...notes, ...changed });
  changes++;
  if (embedded) return void (inBrowser[OWN_NOTES] = JSON.stringify(notes));
  unsaved++;
  saving = saving.then(() => api(path, body)).catch((error) => {
    setNotes(before);
    showTrouble(`That was not saved. ${reasonFor(error)}`, 5000);
  }).finally(() => unsaved--);
}

export function toggleStar(id) {
  const starred = !notes.stars.includes(id);
  change({ stars: starred ? [...notes.stars, id] : notes.stars.filter((other) => other !== id) }, "api/star", { id, starred });
}

export function nameAxis(axis, name) {
  change({ axis_names: { ...notes.axis_names, [axis]: name.trim() || undefined } }, "api/axis", { axis, name });
}
