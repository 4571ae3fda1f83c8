// The judging view. It shows the server's last reply with the unsent moves played on it, and keeps no other record.

import { $, api, counted, load, reasonFor, setText, showProgress, showTrouble, sleep, whole } from "./common.js";
import { askName, visitor } from "./name.js";
import * as outbox from "./outbox.js";
import { current, listen, pause, present, showWords } from "./triplet.js";

const POLL_MS = 1000, MOVES_AT_ONCE = 100;
const { participant } = visitor();

let state = null; // The server's last reply.
let failure = null; // Why there was none the last time.
let refused = 0;
let undosToCome = 0; // Undos that are further back than the server has said so far.
let wake = () => {};
let bell = null;

/** The cards to answer, and those to undo, each with the next one first. */
function cards() {
  let { hand = [], past = [] } = state ?? {};
  for (const move of outbox.moves(participant)) {
    [hand, past] = [hand, past].map((some) => some.filter((card) => card.id !== move.id));
    if (move.items) (move.choice === null ? hand : past).unshift(move);
  }
  return { hand, past };
}

function send({ id, ticket, items }, choice) {
  outbox.put({ participant, id, ticket, items, choice });
  wake();
}

function pauseText(done) {
  if (done && state.finished) return ["The run is finished", `Thank you. You gave ${counted(state.yours, "answer")}.`];
  if (done) return ["That's all the questions", "Thank you. The search is finishing with these answers."];
  if (failure) return ["The server is not answering", "The run may have ended. If it was only paused, this page carries on by itself."];
  if (!state) return ["Connecting", ""];
  if (!state.answered) return ["The search is starting", "The first question will appear here."];
  return ["Learning from your answers", "The next question will appear here as soon as the search has one."];
}

function troubleText(unsent) {
  if (!failure) return refused ? `The server did not recognise ${refused} of your answers.` : "";
  const waiting = [unsent && `your last ${unsent === 1 ? "answer" : `${unsent} answers`}`, outbox.hasEnough() && "“That's enough”"];
  if (waiting.some(Boolean)) {
    return `${reasonFor(failure)} Not saved yet: ${waiting.filter(Boolean).join(" and ")}. This browser will try until the server is back.`;
  }
  return state?.finished ? "" : `${reasonFor(failure)} The run may have ended. All that you have answered so far is saved.`;
}

function savedText(unsent) {
  const yours = unsent ? "Saving…" : state.yours ? `${whole(state.yours)} from you, all saved.` : "";
  return state.extra ? `${yours} The count leaves out ${counted(state.extra, "repeat")}.` : yours;
}

function update() {
  for (; undosToCome && cards().past.length; undosToCome--) {
    const [card] = cards().past;
    send(card, null);
    present(card);
  }
  const { hand, past } = cards(), unsent = outbox.moves(participant).length;
  if (!unsent) undosToCome = 0;
  for (const card of hand) for (const item of card.items) load(item.url);
  const wanted = !state || (state.wanted && !outbox.hasEnough());
  const next = outbox.hasEnough() ? [] : hand;
  if (!wanted && !next.some((card) => card.id === current?.id)) present(null);
  if (!current && next.length) present(next[0]);

  // While an answer is on its way, the next card is usually a few milliseconds off: dim, and do not flash.
  const paused = !current && (!unsent || failure || $("#triplet").hidden), done = !wanted && !current;
  document.body.classList.toggle("done", Boolean(done && paused));
  document.body.classList.toggle("offline", Boolean(failure));
  pause(paused ? pauseText(done) : null);
  showTrouble(troubleText(unsent));
  $("#undo").ariaDisabled = !past.length;
  if (!state) return;
  if (done) $("#naming")?.close();
  showWords(state);
  $("#views").hidden = !state.owner;
  $("#to-gallery").hidden = !(state.owner && done && !failure);
  $("#enough").hidden = !state.owner || !wanted;
  showProgress(state.answered, state.budget);
  setText($("#count"), state.budget ? `${whole(state.answered)} of ${whole(state.budget)}` : `${whole(state.answered)} answered`);
  setText($("#saved"), savedText(unsent));
}

/** Ends when a round opens, or after a second or more. One is shared, since a browser has few connections. */
function nextRound() {
  return (bell ??= api(`api/bell?heard=${state.rings}`).catch(() => sleep(POLL_MS)).finally(() => (bell = null)));
}

async function sync() {
  const moves = outbox.moves(participant).slice(0, MOVES_AT_ONCE), held = current;
  const enough = !moves.length && outbox.hasEnough(); // It waits for the answers that came before it.
  if (enough) await api("api/enough", {});
  state = await api("api/sync", { ...visitor(), moves: moves.map(({ ticket, choice }) => ({ ticket, choice })), on_screen: held?.ticket });
  outbox.acknowledge(moves);
  if (enough) outbox.setEnough(false);
  if (state.answered_elsewhere && current === held) present(null); // In another tab, or on another device.
  refused += state.refused;
}

listen(
  (card, choice) => {
    send(card, choice);
    update();
  },
  () => {
    if (!failure || cards().past.length) undosToCome++;
    update();
  },
);
$("#enough").onclick = () => $("#confirm").showModal();
$("#confirm form").onsubmit = ({ submitter }) => {
  outbox.setEnough(submitter.value === "enough");
  update();
  wake();
};
document.onvisibilitychange = () => wake();
askName({
  heading: "Teach the search what “different” means",
  text: "You will see a reference and two candidates. Pick the one that is more like the reference, in whatever way matters to you.",
}, () => wake());
update();

// One request at a time, so that moves arrive in order and no reply is older than the one before.
for (;;) {
  const woken = new Promise((resolve) => (wake = resolve));
  failure = await sync().then(() => null, (error) => error);
  update();
  const more = outbox.moves(participant).length || outbox.hasEnough();
  if (failure || !more) await Promise.race([woken, failure ? sleep(POLL_MS) : nextRound()]);
}
