// The gallery's elites: the mosaic, and the map of all of them.

import { archive, shownAxes } from "./archive.js";
import { $, counted, element, setText, whole } from "./common.js";
import { GRADIENT, bestPerCell, colour, nearestTo, number } from "./layout.js";
import { areText, tile } from "./tiles.js";
import { openElite, setView, view } from "./view.js";

const MAP_MARGIN = 5, SMALLEST = 36, LARGEST = 320, FEW = 60;
const held = (size) => Math.round(Math.min(LARGEST, Math.max(SMALLEST, size)));
const tileSize = () => held(Number(view("size")) || (areText ? 150 : innerWidth < 640 ? 64 : 96));
const chosenLayout = () => ["across", "up", "size"].map(view).join();
let laidOut = chosenLayout();

function showArchive() {
  const { ids, note } = archive, empty = !ids.length;
  $("#plot").hidden = $("#overview").hidden = empty;
  $("#empty").hidden = !empty;
  setText($("#empty"), note || "The first solutions will appear here.");
  if (empty) setText($("#summary"), "");
  layOut();
}

function showSummary(all) {
  const { ids, note, total } = archive;
  const sample = ids.length < total ? `, of which a sample of ${whole(ids.length)} is shown` : "";
  setText($("#summary"), note || `${counted(total, "elite")}${sample}. ${all ? "Each has a tile, near its place." : "Each tile is the best of its region."}`);
}

function layOut() {
  if (!archive?.ids.length) return;
  layTiles(...shownAxes());
  drawMap(...shownAxes());
}

function layTiles(across, up) {
  const mosaic = $("#mosaic"), width = mosaic.clientWidth;
  if (!$("#summary").textContent) showSummary(false); // It takes some of the room.
  const room = innerHeight - $("#plot").offsetTop - $("main").offsetTop - 70;
  const height = innerWidth > 860 ? Math.max(room, 300) : width * (areText ? 2 : 1.2);
  // With few elites, larger tiles leave fewer gaps.
  const size = Math.max(tileSize(), Math.min(1.6 * tileSize(), Math.sqrt((width * height) / archive.ids.length / 1.5)));
  let rows = Math.max(2, Math.round(height / size)), columns = Math.max(2, Math.ceil(width / (height / rows) - 0.1));
  if (archive.ids.length <= FEW) rows = Math.max(rows, Math.ceil(archive.ids.length / columns));
  mosaic.style.setProperty("--widest", `${width / columns}px`);
  rows = Math.min(rows, up.labels?.length ?? rows);
  columns = Math.min(columns, across.labels?.length ?? columns);
  mosaic.style.setProperty("--columns", columns);
  const before = [...mosaic.children], focused = before.indexOf(document.activeElement);
  const all = archive.ids.length <= columns * rows && !across.labels && !up.labels;
  showSummary(all);
  const cells = bestPerCell(across.shares, up.shares, archive.objective, columns, rows, all).map((elite, place) =>
    elite === null ? element("span", { className: "vacant" }) : tile(archive.ids[elite], before[place]));
  // A tile that is moved in the page would lose a click that has begun on it.
  cells.forEach((cell, place) => cell !== before[place] && (before[place] ? before[place].replaceWith(cell) : mosaic.append(cell)));
  for (const cell of before.slice(cells.length)) cell.remove();
  // One stop for the Tab key: the arrows move between tiles.
  const stop = cells[focused]?.matches(".tile") ? cells[focused] : mosaic.querySelector(".tile");
  for (const each of mosaic.querySelectorAll(".tile")) each.tabIndex = each === stop ? 0 : -1;
  if (focused >= 0) stop.focus({ preventScroll: true });
}

function drawMap(across, up) {
  const map = $("#map"), width = map.clientWidth, height = map.clientHeight, { shares, low, high, trimmed } = archive.quality;
  Object.assign(map, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const context = map.getContext("2d"), radius = Math.min(4, Math.max(1, 0.38 * Math.sqrt((width * height) / shares.length)));
  context.scale(devicePixelRatio, devicePixelRatio);
  const place = (share, length) => MAP_MARGIN + share * (length - 2 * MAP_MARGIN);
  shares.forEach((share, elite) => {
    context.fillStyle = colour(share);
    context.beginPath();
    context.arc(place(across.shares[elite], width), place(1 - up.shares[elite], height), radius, 0, 2 * Math.PI);
    context.fill();
  });
  setText($("#low"), (trimmed ? "≤ " : "") + number(low));
  setText($("#high"), (trimmed ? "≥ " : "") + number(high));
}

addEventListener("archive", showArchive);
addEventListener("resize", layOut);
addEventListener("view", () => {
  if (laidOut === chosenLayout()) return;
  laidOut = chosenLayout();
  $("#mosaic").replaceChildren(); // The old tiles would be in the wrong places.
  layOut();
});
$("#smaller").onclick = () => setView("size", held(tileSize() / 1.3));
$("#larger").onclick = () => setView("size", held(tileSize() * 1.3));
$(".legend i").style.background = GRADIENT;
$("#map").onclick = ({ offsetX, offsetY, target }) => {
  const share = (offset, length) => (offset - MAP_MARGIN) / (length - 2 * MAP_MARGIN);
  const point = [share(offsetX, target.clientWidth), 1 - share(offsetY, target.clientHeight)];
  openElite(archive.ids[nearestTo(shownAxes().map((axis) => axis.shares), point, 1)[0]]);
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
