// The starred elites, and their download.

import { archive, notes } from "./archive.js";
import { $, reasonFor, request, save, setText, showTrouble, whole } from "./common.js";
import { fill } from "./tiles.js";
import { zip } from "./zip.js";

const button = $("#save-starred");

function show() {
  if (!archive) return;
  $("#starred").hidden = !notes.stars.length;
  fill($("#starred .tiles"), notes.stars);
  setText(button, `Download ${whole(notes.stars.length)} starred (zip)`);
}

async function starredFiles() {
  const files = new Map(), blobAt = async (url) => (await request(url)).blob();
  for (const id of notes.stars) {
    const picture = await blobAt(`elite/${id}/full`);
    files.set(`elite-${id}.${picture.type.startsWith("text/") ? "txt" : picture.type.split("/")[1]}`, picture);
    // An exported file leaves out large solutions.
    const solution = await blobAt(`elite/${id}/solution.json`).catch((error) => error.status !== 404 && Promise.reject(error));
    if (solution) files.set(`solution-${id}.json`, solution);
  }
  return files;
}

button.onclick = async () => {
  button.disabled = true;
  await starredFiles().then(zip).then(
    (file) => save(file, "starred.zip"),
    (error) => showTrouble(`The starred elites could not be saved. ${reasonFor(error)}`, 5000),
  );
  button.disabled = false;
};
addEventListener("archive", show);
addEventListener("notes", show);
