// The crowd sheet: a worker answers in the page, which gives back a file for `qdhf crowd import`.

import { $, api, save, setText, showProgress, whole } from "./common.js";
import { askName, visitor } from "./name.js";
import { inBrowser } from "./storage.js";
import { CANT_TELL, FIRST, SECOND, listen, pause, present, showWords } from "./triplet.js";

const LETTERS = { [FIRST]: "A", [SECOND]: "B", [CANT_TELL]: "?" };

const sheet = await api("api/sheet"), { participant } = visitor();
const [from = 1, to] = new URLSearchParams(location.search).get("rows")?.match(/\d+/g) ?? [];
const cards = sheet.cards.slice(Math.max(0, from - 1), to).map(([id, ...items]) => ({ id, items: items.map((item) => ({ url: `item/${item}` })) }));
const KEY = `sheet ${cards[0]?.id} ${cards.length} ${participant}`;
let answers = inBrowser[KEY] ?? ""; // A letter for each card so far.
let inFile = "";

function update(changed) {
  inBrowser[KEY] = answers = changed;
  const card = cards[answers.length];
  pause(card ? null : ["That's all the questions", "Thank you. Save the file of your answers, and send it back."]);
  if (card?.id !== $("#triplet").dataset.card) present(card);
  document.body.classList.toggle("done", !card);
  showProgress(answers.length, cards.length);
  setText($("#count"), `${whole(answers.length)} of ${whole(cards.length)}`);
  setText($("#saved"), !answers ? "" : answers === inFile ? "All are in the file that you saved" : "Not yet in a file");
  setText($("#row"), card?.id ?? "");
  $("#undo").ariaDisabled = $("#save").ariaDisabled = !answers;
}

/** A spreadsheet would run a cell that starts like a formula, also after a semicolon. */
const cell = (text) => `"${text.replace(/(^|;)(?=\s*[=+@-])/g, "$1'").replaceAll('"', '""')}"`;

$("#save").onclick = $("#save-all").onclick = () => {
  if (!answers) return;
  const rows = [...answers].map((letter, place) => [cards[place].id, letter, cell(participant), cell(visitor().name ?? "")]);
  const text = [["\ufeffid", "answer", "participant_id", "participant"], ...rows].map((row) => `${row}\r\n`).join("");
  save(new Blob([text], { type: "text/csv" }), `answers-${cards[0].id}-${participant.replace(/\W+/g, "-")}.csv`);
  update((inFile = answers));
};
onbeforeunload = (event) => void (answers !== inFile && event.preventDefault());

showWords(sheet);
listen((_, choice) => update(answers + LETTERS[choice]), () => update(answers.slice(0, -1)));
askName({ heading: sheet.question, text: "Pick a side for each triplet. At the end, save the file of your answers and send it back." }, () => {});
update(answers);
