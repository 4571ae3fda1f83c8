// One elite in detail.

import { archive, nameOf, notes, shownAxes, toggleStar } from "./archive.js";
import { $, api, closeFromOutside, draw, element, load, reasonFor, request, setText, whole } from "./common.js";
import { nearestTo, number } from "./layout.js";
import { fill } from "./tiles.js";
import { closeElite, view } from "./view.js";

const NEAREST = 8, FIRST_AXES = 4;
const dialog = $("#detail");
let shown = null, drawings = 0;

const written = (value) => (Array.isArray(value) ? value.map(written).join(", ") : typeof value === "string" ? value : number(value));
const fact = (name, value) => [element("dt", {}, name), element("dd", {}, written(value))];

/** A link has no address until what it would save is there. */
function offer(link, address, name) {
  if (address) Object.assign(link, { href: address, download: name });
  else link.removeAttribute("href");
  link.ariaDisabled = !address;
}

function neighboursOf(row) {
  // Learned axes share one unit. Others are each taken over their own range.
  const axes = (archive.axes.length ? archive.axes : archive.choices).map((axis) => (archive.one_unit ? axis.values : axis.shares));
  return nearestTo(axes, axes.map((values) => values[row]), NEAREST + 1).filter((other) => other !== row).slice(0, NEAREST);
}

async function show(id) {
  const row = archive.rows.get(id), listed = row !== undefined, objective = archive.objective[row];
  const rank = 1 + archive.objective.filter((other) => other > objective).length;
  setText($("#detail-heading"), listed ? `Rank ${whole(rank)} of ${whole(archive.ids.length)}` : "No longer in the archive");
  const axes = archive.axes.filter((axis, place) => listed && (place < FIRST_AXES || shownAxes().includes(axis)));
  const places = axes.flatMap((axis) => fact(nameOf(axis), axis.labels?.[axis.values[row]] ?? axis.values[row]));
  $("#detail dl").replaceChildren(...(listed ? fact("Objective", objective) : []), ...places);
  const hadFocus = $("#nearest").contains(document.activeElement);
  $("#nearest").replaceChildren();
  fill($("#nearest"), listed ? neighboursOf(row).map((other) => archive.ids[other]) : []);
  $("#nearest-heading").hidden = !$("#nearest .tile");
  $("#detail .large").replaceChildren();
  offer($("#save-solution"), null);
  showStar();
  if (!dialog.open) dialog.showModal();
  if (hadFocus) $("#nearest .tile")?.focus({ preventScroll: true });
  dialog.scrollTop = 0;
  showLarge("full");
  const [details, solution] = await Promise.all([
    api(`elite/${id}/details`).catch(() => null),
    request(`elite/${id}/solution.json`).then((reply) => reply.blob()).catch(() => null),
  ]);
  if (shown !== id) return;
  URL.revokeObjectURL($("#save-solution").href);
  offer($("#save-solution"), solution && URL.createObjectURL(solution), `solution-${id}.json`);
  if (!details) return;
  const fields = Object.entries(details.fields).flatMap(([name, values]) => fact(name, values));
  $("#detail dl").replaceChildren(...fact("Objective", details.objective), ...places, ...fields);
}

async function showLarge(kind) {
  const id = shown, turn = ++drawings, frame = $("#detail .large");
  $("#play").ariaPressed = kind === "animation";
  frame.ariaBusy = "true";
  offer($("#save-picture"), null);
  let failure;
  const drawing = await load(`elite/${id}/${kind}`).catch((error) => void (failure = error));
  // Without a server, the thumbnail can still be looked at. It is not offered as the picture.
  const standIn = drawing ?? (await load(`elite/${id}/thumbnail`).catch(() => ({ text: reasonFor(failure) })));
  if (turn !== drawings) return;
  draw(frame, standIn, "The elite");
  frame.ariaBusy = "false";
  offer($("#save-picture"), drawing?.address, `elite-${id}.${drawing?.type}`);
}

function showStar() {
  $("#star").ariaPressed = notes.stars.includes(shown);
}

function follow() {
  if (!archive || shown === view("elite")) return;
  shown = view("elite");
  if (shown) show(shown);
  else dialog.close();
}

addEventListener("view", follow);
addEventListener("archive", follow);
addEventListener("notes", showStar);
closeFromOutside(dialog);
dialog.onclose = () => shown && !dialog.open && closeElite();
dialog.onkeydown = ({ key, ctrlKey, metaKey, altKey }) => void (key.toLowerCase() === "s" && !(ctrlKey || metaKey || altKey) && toggleStar(shown));
$("#star").onclick = () => toggleStar(shown);
$("#play").onclick = () => showLarge($("#play").ariaPressed === "true" ? "full" : "animation");
