// The gallery's elites: the mosaic, the map of all of them, and one in detail.

import { $, api, counted, draw, element, load, setText, whole } from "./common.js";
import { GRADIENT, bestPerCell, colour, nearestTo, scaled } from "./layout.js";

const NEAREST = 8, LOADS_AT_ONCE = 4, MAP_MARGIN = 5, SMALLEST = 36, LARGEST = 260;
const number = (value) => (value === null ? "none" : Number(value.toPrecision(4)).toLocaleString("en", { maximumSignificantDigits: 4 }));

let archive = null;
let across, up; // Each elite's place, from 0 to 1.
let tileSize = innerWidth < 640 ? 64 : 96;
let tiles = new Map();

export function showArchive(listing) {
  const axes = [...listing.axes, { name: "Objective", values: listing.objective }];
  archive = { ...listing, choices: axes, quality: scaled(listing.objective, 0.02) };
  [$("#across"), $("#up")].forEach((select, place) => {
    if ([...select.options].map((option) => option.text).join() === axes.map((axis) => axis.name).join()) return;
    select.replaceChildren(...axes.map((axis) => new Option(axis.name)));
    select.selectedIndex = Math.min(place, axes.length - 1);
  });
  const empty = !listing.ids.length;
  $("#plot").hidden = $("#overview").hidden = empty;
  $("#empty").hidden = !empty;
  setText($("#empty"), listing.note || "The first solutions will appear here.");
  const sample = listing.ids.length < listing.total ? `, of which ${whole(listing.ids.length)} are shown` : "";
  setText($("#summary"), empty ? "" : listing.note || `${counted(listing.total, "elite")}${sample}. Each tile is the best of its region.`);
  layOut();
}

function layOut() {
  if (!archive?.ids.length) return;
  [across, up] = [$("#across"), $("#up")].map((select) => scaled(archive.choices[select.selectedIndex].values, 0.002).shares);
  layTiles();
  drawMap();
}

function layTiles() {
  if (!archive?.ids.length) return;
  const mosaic = $("#mosaic"), width = mosaic.clientWidth;
  const room = innerHeight - mosaic.getBoundingClientRect().top - scrollY - 50;
  const height = innerWidth > 860 ? Math.max(room, 300) : width * 1.2;
  // With few elites, larger tiles leave fewer gaps.
  const size = Math.max(tileSize, Math.min(1.6 * tileSize, Math.sqrt((width * height) / archive.ids.length / 1.5)));
  const rows = Math.max(2, Math.round(height / size)), columns = Math.max(2, Math.ceil(width / (height / rows) - 0.1));
  const focused = [...mosaic.children].indexOf(document.activeElement), before = tiles;
  tiles = new Map();
  const cells = bestPerCell(across, up, archive.objective, columns, rows).map((elite) => {
    if (elite === null) return element("span", { className: "vacant" });
    const id = archive.ids[elite];
    return tiles.set(id, tile(archive, elite, before.get(id))).get(id);
  });
  mosaic.style.setProperty("--columns", columns);
  mosaic.replaceChildren(...cells);
  // One stop for the Tab key: the arrows move between tiles.
  const stop = cells[focused]?.matches(".tile") ? cells[focused] : mosaic.querySelector(".tile");
  for (const each of tiles.values()) each.tabIndex = each === stop ? 0 : -1;
  if (focused >= 0) stop.focus({ preventScroll: true });
  loadThumbnails();
}

function tile(source, elite, button = element("button", { className: "tile frame" })) {
  button.dataset.id = source.ids[elite];
  button.ariaLabel = button.title = `Objective ${number(source.objective[elite])}`;
  button.style.setProperty("--colour", colour(source.quality.shares[elite]));
  button.onclick = () => {
    const now = archive.ids.indexOf(button.dataset.id); // The search may have gone on since.
    return now < 0 ? showDetail(source, elite) : showDetail(archive, now);
  };
  return button;
}

let loading = 0;

/** A few at a time, and only what is still on the page: a live archive outruns its pictures. */
function loadThumbnails() {
  for (const button of [...$("#nearest").children, ...tiles.values()]) {
    if (loading >= LOADS_AT_ONCE) return;
    if (button.dataset.requested) continue;
    button.dataset.requested = true;
    loading++;
    load(`elite/${button.dataset.id}/thumbnail`)
      .then((drawing) => {
        draw(button, drawing);
        if (drawing.text) button.ariaLabel = `${drawing.text}. ${button.title}`;
      }, () => {
        draw(button, { text: "no picture" });
        tiles.delete(button.dataset.id); // The next layout tries again.
      })
      .finally(() => { loading--; loadThumbnails(); });
  }
}

function drawMap() {
  const map = $("#map"), width = map.clientWidth, height = map.clientHeight, { shares, low, high } = archive.quality;
  Object.assign(map, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const context = map.getContext("2d"), radius = Math.min(4, Math.max(1, 0.38 * Math.sqrt((width * height) / shares.length)));
  context.scale(devicePixelRatio, devicePixelRatio);
  shares.forEach((share, elite) => {
    context.fillStyle = colour(share);
    context.beginPath();
    const x = MAP_MARGIN + across[elite] * (width - 2 * MAP_MARGIN), y = MAP_MARGIN + (1 - up[elite]) * (height - 2 * MAP_MARGIN);
    context.arc(x, y, radius, 0, 2 * Math.PI);
    context.fill();
  });
  setText($("#low"), number(low));
  setText($("#high"), number(high));
}

let detailed = null;

async function showDetail(source, elite) {
  const id = (detailed = source.ids[elite]), objective = source.objective[elite];
  const rank = 1 + source.objective.filter((other) => other > objective).length;
  const fact = (name, values) => [element("dt", {}, name), element("dd", {}, values.map(number).join(", "))];
  setText($("#detail-heading"), `Rank ${whole(rank)} of ${whole(source.ids.length)}`);
  $("#detail dl").replaceChildren(...fact("Objective", [objective]), ...source.axes.flatMap((axis) => fact(axis.name, [axis.values[elite]])));
  const axes = (source.axes.length ? source.axes : source.choices).map((axis) => axis.values);
  const nearest = nearestTo(axes, axes.map((values) => values[elite]), NEAREST + 1).filter((other) => other !== elite);
  const hadFocus = $("#nearest").contains(document.activeElement);
  $("#nearest").replaceChildren(...nearest.slice(0, NEAREST).map((other) => tile(source, other)));
  if (hadFocus) $("#nearest .tile").focus();
  $("#save-solution").href = `elite/${id}/solution.json`;
  $("#detail .large").replaceChildren();
  if (!$("#detail").open) $("#detail").showModal();
  showLarge("full");
  loadThumbnails();
  const fields = await api(`elite/${id}/fields`).catch(() => ({}));
  if (detailed === id) $("#detail dl").append(...Object.entries(fields).flatMap(([name, values]) => fact(name, values)));
}

async function showLarge(view) {
  const id = detailed;
  $("#play").ariaPressed = view === "animation";
  $("#detail .large").ariaBusy = "true";
  const drawing = await load(`elite/${id}/${view}`)
    .catch(() => load(`elite/${id}/thumbnail`))
    .catch((error) => ({ text: error.status ? error.message : "The server has gone." }));
  if (detailed !== id) return;
  draw($("#detail .large"), drawing, "The elite");
  $("#detail .large").ariaBusy = "false";
  Object.assign($("#save-picture"), { href: drawing.address, download: `elite-${id}.${drawing.type}`, hidden: !drawing.address });
}

function resize(factor) {
  tileSize = Math.min(LARGEST, Math.max(SMALLEST, tileSize * factor));
  layTiles();
}

$("#smaller").onclick = () => resize(1 / 1.3);
$("#larger").onclick = () => resize(1.3);
$("#across").onchange = $("#up").onchange = layOut;
addEventListener("resize", layOut);
$(".legend i").style.background = GRADIENT;
$("#play").onclick = () => showLarge($("#play").ariaPressed === "true" ? "full" : "animation");
$("#detail").onclick = ({ target, clientX, clientY }) => {
  const box = $("#detail").getBoundingClientRect();
  const outside = clientX < box.left || clientX > box.right || clientY < box.top || clientY > box.bottom;
  if (target === $("#detail") && outside) $("#detail").close();
};
$("#map").onclick = ({ offsetX, offsetY, target }) => {
  const share = (offset, length) => (offset - MAP_MARGIN) / (length - 2 * MAP_MARGIN);
  const point = [share(offsetX, target.clientWidth), 1 - share(offsetY, target.clientHeight)];
  showDetail(archive, nearestTo([across, up], point, 1)[0]);
};
$("#mosaic").onkeydown = (event) => {
  const cells = [...$("#mosaic").children], columns = Number($("#mosaic").style.getPropertyValue("--columns"));
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  if (!step) return;
  event.preventDefault();
  let place = cells.indexOf(event.target) + step;
  while (cells[place]?.matches(".vacant")) place += step;
  if (!cells[place]) return;
  event.target.tabIndex = -1;
  cells[place].tabIndex = 0;
  cells[place].focus();
};
