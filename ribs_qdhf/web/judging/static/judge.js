// The judging view. A choice shows the next triplet at once, and goes to the server through the outbox.

import { $, api, counted, draw, load, setText, showProgress, showTrouble, sleep, whole } from "./common.js";
import { participantName } from "./name.js";
import * as outbox from "./outbox.js";
import { inTab } from "./storage.js";

const FIRST = 0, SECOND = 1, CANT_TELL = -1;
const POLL_MS = 1000, DOUBLE_CLICK_MS = 300, UNDO_DEPTH = 20, MOVES_AT_ONCE = 100;

const about = await api("api/about").catch(() => ({}));
showAbout(about);
const name = await participantName({
  heading: "Teach the search what “different” means",
  text: "You will see a reference and two candidates. Pick the one that is more like the reference, in whatever " +
    "way matters to you. Your answers are saved under your name.",
});
const HISTORY = `history ${location.pathname} ${name}`;

const history = JSON.parse(inTab[HISTORY] ?? "[]");
let state = null; // The server's last reply.
let current = null; // The card on the screen, or loading for it.
let shown = null; // The same, once its pictures are there.
let lastFocus = null; // The candidate that had the focus before a pause hid it.
let deafUntil = 0;
let wake = () => {};

function showAbout({ title, question, owner }) {
  setText($("#title"), title ?? "");
  if (question) setText($("#question"), question);
  $("#views").hidden = !owner;
}

/** The server's hand, less what has been answered since. */
function upcoming() {
  const answered = new Map(outbox.waiting().filter((move) => move.name === name).map((move) => [move.id, move.choice !== null]));
  return (state?.hand ?? []).filter((card) => !answered.get(card.id));
}

/** Without a server there are none, but a picture that cannot be drawn can still be skipped. */
function drawingsOf(card) {
  const orReason = (error) => (error.status === 500 ? { text: error.message } : Promise.reject(error));
  return Promise.all(card.items.map((item) => load(item.url).catch(orReason))).catch(() => null);
}

async function present(card) {
  current = card;
  shown = null;
  delete $("#triplet").dataset.card;
  if (!card) return;
  $("#triplet").ariaBusy = "true";
  const drawings = await drawingsOf(card);
  if (current !== card) return;
  if (!drawings) return present(null); // The next reply tries again.
  const described = card.items.map((item, place) => drawings[place].text ?? (item.caption || "a picture"));
  $("#triplet").querySelectorAll(".frame").forEach((frame, place) => draw(frame, drawings[place], described[place]));
  $("#triplet").ariaBusy = "false";
  $("#triplet").dataset.card = card.id;
  $("#spoken").textContent = `Reference: ${described[0]}. A: ${described[1]}. B: ${described[2]}.`;
  shown = card;
}

function pauseText() {
  if (!state) return ["Connecting", ""];
  if (state.finished) return ["The run is finished", `Thank you. You gave ${counted(state.yours, "answer")}.`];
  if (!state.wanted) return ["That's all the questions", "Thank you. The search is finishing with these answers."];
  if (!state.answered) return ["The search is starting", "The first question will appear here."];
  return ["Learning from your answers", "The next question will appear here as soon as the search has one."];
}

function update() {
  const cards = upcoming(), unsaved = outbox.waiting().length, done = Boolean(state && !state.wanted);
  for (const card of cards) for (const item of card.items) load(item.url);
  if (done) present(null);
  else if (!current && cards.length) present(cards[0]);

  // While an answer is on its way, the next card is usually a few milliseconds off: dim, and do not flash.
  const paused = !current && (!unsaved || !$("#trouble").hidden || $("#triplet").hidden);
  const hadFocus = $("#triplet").contains(document.activeElement) && document.activeElement;
  if (!current) $("#triplet").ariaBusy = "true";
  $("#triplet").hidden = paused;
  $("#pause").hidden = !paused;
  if (paused && hadFocus) lastFocus = hadFocus;
  if (!paused) {
    lastFocus?.focus();
    lastFocus = null;
  }
  document.body.classList.toggle("done", done && paused);
  if (paused) {
    const [heading, text] = pauseText();
    setText($("#pause h2"), heading);
    setText($("#pause p"), text);
    setText($("#spoken"), `${heading}. ${text}`);
  }
  $("#cant-tell").ariaDisabled = paused;
  $("#undo").ariaDisabled = !history.length;
  if (!state) return;
  $("#to-gallery").hidden = !(state.owner && done);
  $("#enough").hidden = !state.owner || done;
  showProgress(state.answered, state.budget);
  setText($("#count"), state.budget ? `${whole(state.answered)} of ${whole(state.budget)}` : `${whole(state.answered)} answered`);
  setText($("#saved"), unsaved ? "Saving…" : state.yours ? `${whole(state.yours)} from you, all saved` : "");
}

function send(card, choice) {
  outbox.put({ name, id: card.id, ticket: card.ticket, choice });
  inTab[HISTORY] = JSON.stringify(history.slice(-UNDO_DEPTH));
  wake();
}

function choose(choice, button) {
  if (!shown) return;
  const card = shown;
  history.push(card);
  send(card, choice);
  if (!matchMedia("(prefers-reduced-motion)").matches) {
    button.animate([{ boxShadow: "0 0 0 5px var(--accent)" }, { boxShadow: "0 0 0 5px transparent" }], 320);
  }
  present(null);
  update();
}

async function undo() {
  if (!history.length || !state?.wanted) return;
  const card = history.pop();
  // An answer is taken back only if it can be given again. A resumed server may no longer have its pictures.
  if (!(await drawingsOf(card))) {
    history.length = 0;
    return update();
  }
  send(card, null);
  present(card);
  update();
}

const actions = {
  first: (button) => choose(FIRST, button),
  second: (button) => choose(SECOND, button),
  "cant-tell": (button) => choose(CANT_TELL, button),
  undo,
};
const KEYS = {
  arrowleft: "first", a: "first", 1: "first", arrowright: "second", b: "second", 2: "second",
  arrowdown: "cant-tell", "?": "cant-tell", u: "undo", backspace: "undo",
};

for (const [id, act] of Object.entries(actions)) {
  $(`#${id}`).onclick = (event) => {
    // The second half of a double click or tap would otherwise answer the next triplet unseen.
    if (event.detail > 1 || (event.detail && event.timeStamp < deafUntil)) return;
    deafUntil = event.timeStamp + DOUBLE_CLICK_MS;
    act(event.currentTarget);
  };
}

addEventListener("keydown", (event) => {
  if ($("dialog[open]") || event.ctrlKey || event.metaKey || event.altKey) return;
  const id = KEYS[event.key.toLowerCase()];
  if (id || (event.repeat && event.key === "Enter")) event.preventDefault();
  if (id && !event.repeat) actions[id]($(`#${id}`));
});

$("#enough").onclick = () => $("#confirm").showModal();
$("#confirm form").onsubmit = async (event) => {
  if (event.submitter.value !== "enough") return;
  await api("api/enough", {}).catch(() => showTrouble("The server did not get that. Try again."));
  wake();
};

document.onvisibilitychange = () => wake();

let bell = null;

/** Ends when a round opens, or after a second or more. One is shared, since a browser has few connections. */
function nextRound() {
  return (bell ??= api(`api/bell?heard=${state.rings}`).catch(() => sleep(POLL_MS)).finally(() => (bell = null)));
}

/** One request at a time, so that moves arrive in order and no reply is older than the one before. */
async function keepInSync() {
  for (let refused = 0; ; ) {
    const moves = outbox.waiting().slice(0, MOVES_AT_ONCE), held = current;
    const woken = new Promise((resolve) => (wake = resolve));
    let failed = false;
    try {
      state = await api("api/sync", { name, moves, on_screen: held?.ticket });
      outbox.acknowledge(moves);
      if (state.answered_elsewhere && current === held) present(null); // In another tab, or on another device.
      refused += state.refused;
      showTrouble(refused ? `The server did not recognise ${refused} of your answers.` : "");
      showAbout(state);
    } catch (error) {
      failed = true;
      const reason = error.status ? error.message : "The server can't be reached.";
      const atStake = !state || state.wanted || moves.length;
      showTrouble(atStake ? `${reason} Your answers are safe, and this page carries on when it is back.` : "");
    }
    update();
    if (state?.finished && !failed) break;
    if (outbox.waiting().length && !failed) continue;
    await Promise.race([woken, failed ? sleep(POLL_MS) : nextRound()]);
  }
  // The owner sees the result, unless they came back to this view on purpose.
  if (state.owner && !about.finished) location.assign("gallery");
}

update();
keepInSync();
