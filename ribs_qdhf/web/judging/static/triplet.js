// A triplet on the screen, and the keys and buttons that answer it. The judging page and the crowd sheet share it.

import { $, draw, load, setText } from "./common.js";

export const FIRST = 0, SECOND = 1, CANT_TELL = -1;
const DOUBLE_CLICK_MS = 300, SHORT_TEXT = 60;
const CHOICES = { first: FIRST, second: SECOND, "cant-tell": CANT_TELL };
const KEYS = {
  arrowleft: "first", a: "first", 1: "first", arrowright: "second", b: "second", 2: "second",
  arrowdown: "cant-tell", "?": "cant-tell", u: "undo", backspace: "undo",
};

$("#pause").insertAdjacentHTML("beforebegin", `
  <div class="heading">
    <p id="title" class="eyebrow"></p>
    <h1 id="question"></h1>
    <p id="legend" class="legend-line"></p>
  </div>
  <div id="triplet" class="triplet" role="group" aria-labelledby="question" hidden>
    <figure class="reference"><div class="frame"></div><figcaption class="label">Reference</figcaption></figure>
    <button id="first" class="candidate" aria-keyshortcuts="ArrowLeft A 1">
      <span class="label"><kbd aria-hidden="true">←</kbd> A</span><span class="frame"></span>
    </button>
    <button id="second" class="candidate" aria-keyshortcuts="ArrowRight B 2">
      <span class="label">B <kbd aria-hidden="true">→</kbd></span><span class="frame"></span>
    </button>
  </div>`);
$("#pause").insertAdjacentHTML("afterend", `
  <div class="actions">
    <button id="undo" aria-keyshortcuts="U Backspace">Undo <kbd aria-hidden="true">U</kbd></button>
    <button id="cant-tell" aria-keyshortcuts="?">Can't tell <kbd aria-hidden="true">↓</kbd></button>
  </div>
  <p id="spoken" class="unseen" role="status"></p>`);

export let current = null; // The card on the screen, or loading for it.
let shown = null; // The same, once its pictures are there.
let lastFocus = null; // The candidate that had the focus before a pause hid it.
let deafUntil = 0;

/** Then ↓ reads on, and does not answer. */
const isLongText = () => $("#triplet").matches(".long");

export function showWords({ title, question, legend }) {
  for (const [id, text] of Object.entries({ title, question, legend })) setText($(`#${id}`), text);
}

/** Without a server there are no pictures, but one that cannot be drawn can still be skipped. */
function drawingsOf(card) {
  const orReason = (error) => (error.status === 500 ? { text: error.message } : Promise.reject(error));
  return Promise.all(card.items.map((item) => load(item.url).catch(orReason))).catch(() => null);
}

export async function present(card) {
  current = card;
  shown = null;
  delete $("#triplet").dataset.card;
  $("#triplet").ariaBusy = "true";
  if (!card) return;
  const drawings = await drawingsOf(card);
  if (current !== card) return;
  if (!drawings) return present(null);
  const described = card.items.map((item, place) => drawings[place].text ?? (item.caption || "a picture"));
  $("#triplet").querySelectorAll(".frame").forEach((frame, place) => draw(frame, drawings[place], described[place]));
  $("#triplet").classList.toggle("long", drawings.some(({ text = "" }) => text.length > SHORT_TEXT || text.includes("\n")));
  $("#triplet").ariaBusy = "false";
  $("#triplet").dataset.card = card.id;
  $("#spoken").textContent = `Reference: ${described[0]}. A: ${described[1]}. B: ${described[2]}.`;
  setText($("#cant-tell kbd"), isLongText() ? "?" : "↓");
  scrollTo(0, 0);
  shown = card;
}

/** Shows a heading and a text in the triplet's place, or for null, the triplet. */
export function pause(words) {
  if (words && $("#triplet").contains(document.activeElement)) lastFocus = document.activeElement;
  $("#triplet").hidden = Boolean(words);
  $("#pause").hidden = !words;
  $("#cant-tell").ariaDisabled = Boolean(words);
  if (words) {
    setText($("#pause h2"), words[0]);
    setText($("#pause p"), words[1]);
    setText($("#spoken"), words.join(". "));
  } else {
    lastFocus?.focus({ preventScroll: true });
    lastFocus = null;
  }
}

/** Calls `choose(card, choice)` once for each card that has been seen, and `undo()`. */
export function listen(choose, undo) {
  function act(id) {
    if (id === "undo") return undo();
    if (!shown) return;
    if (!matchMedia("(prefers-reduced-motion)").matches) {
      $(`#${id}`).animate([{ boxShadow: "0 0 0 5px var(--accent)" }, { boxShadow: "0 0 0 5px transparent" }], 320);
    }
    const card = shown;
    present(null);
    choose(card, CHOICES[id]);
  }
  $("#undo").onclick = undo;
  for (const id of Object.keys(CHOICES)) {
    $(`#${id}`).onclick = (event) => {
      // The second half of a double click or tap would otherwise answer the next triplet unseen.
      if (event.detail > 1 || (event.detail && event.timeStamp < deafUntil)) return;
      deafUntil = event.timeStamp + DOUBLE_CLICK_MS;
      act(id);
    };
  }
  addEventListener("keydown", (event) => {
    if ($("dialog[open]") || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "ArrowDown" && isLongText()) return;
    const id = KEYS[event.key.toLowerCase()];
    if (id || (event.repeat && event.key === "Enter")) event.preventDefault();
    if (id && !event.repeat) act(id);
  });
}
