// Who is answering: an id, by which their answers count, and a name, which is only a label.

import { $, element, setText } from "./common.js";
import { inBrowser, inTab } from "./storage.js";

const MAX_LENGTH = 60;
const PLATFORM_IDS = ["participant", "prolific_pid", "workerid"];
const [PLATFORM_ID, LABEL, ID_IN_0_2] = ["platform", "label", "name"].map((key) => `${key} ${location.pathname}`);

const tidy = (name) => [...name.toWellFormed().normalize().replace(/[\s\p{Cc}]+/gu, " ").trim()].slice(0, MAX_LENGTH).join("").trim();
const link = new Map([...new URLSearchParams(location.search)].map(([key, value]) => [key.toLowerCase(), tidy(value)]));

function newGuest() {
  return `Guest ${[...crypto.getRandomValues(new Uint8Array(6))].map((byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}

/** A platform's id stays with the tab, also where a link within the site leaves it out. */
const platformId = (inTab[PLATFORM_ID] = PLATFORM_IDS.map((key) => link.get(key)).find(Boolean) ?? inTab[PLATFORM_ID] ?? "");
const participant = platformId || inBrowser[ID_IN_0_2] || (inBrowser.participant ??= newGuest());
const labelKey = `${LABEL} ${participant}`;

/** What each request says of its sender. */
export const visitor = () => ({ participant, name: inBrowser[labelKey] || null });

function ask({ heading, text }, button) {
  const field = element("input", { type: "text", id: "name", value: visitor().name ?? "", maxLength: MAX_LENGTH, autocomplete: "nickname" });
  const form = element("form", { method: "dialog" },
    element("h2", {}, heading),
    element("p", { className: "muted" }, text),
    element("label", { className: "label" }, "Your name", field),
    element("button", { className: "primary" }, button));
  const dialog = element("dialog", { id: "naming", ariaLabel: "Your name", onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => (form.onsubmit = () => resolve(tidy(field.value))));
}

/** Takes the name from `?name=` in the link, or asks a newcomer for it, and lets them change it. */
export function askName(introduction, onRename) {
  function show() {
    const name = visitor().name ?? participant;
    setText($("#who"), name);
    Object.assign($("#who"), { hidden: false, ariaLabel: `${name}: change name` });
  }
  function rename(name) {
    if (name) inBrowser[labelKey] = name;
    show();
    onRename();
  }
  // The link's name counts once, or a reload would undo a change.
  if (link.get("name") && inTab[labelKey] !== link.get("name")) inBrowser[labelKey] = inTab[labelKey] = link.get("name");
  if (!visitor().name && !platformId && !inBrowser[ID_IN_0_2]) ask(introduction, "Start").then(rename);
  const renaming = { heading: "Change your name", text: "It is only a label. All your answers stay yours." };
  $("#who").onclick = () => ask(renaming, "Save").then(rename);
  show();
}
