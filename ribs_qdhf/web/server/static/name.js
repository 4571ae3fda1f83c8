// Who is answering.

import { $, element } from "./common.js";
import { inBrowser, inTab } from "./storage.js";

const KEY = `name ${location.pathname}`;
const MAX_LENGTH = 60;
const tidy = (name) => [...name.toWellFormed().normalize().replace(/[\s\p{Cc}]+/gu, " ").trim()].slice(0, MAX_LENGTH).join("");

function ask(introduction, current) {
  const field = element("input", { type: "text", id: "name", value: current, maxLength: MAX_LENGTH, autocomplete: "nickname" });
  const dialog = element("dialog", { ariaLabel: "Your name" },
    element("form", { method: "dialog" },
      element("h2", {}, introduction.heading),
      element("p", { className: "muted" }, introduction.text),
      element("label", { className: "label" }, "Your name", field),
      element("button", { className: "primary" }, "Start")));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(tidy(field.value) || current || `Guest ${crypto.getRandomValues(new Uint32Array(1))[0]}`);
    };
  });
}

function remember(name) {
  // The tab's own copy comes first, so that two people can share a browser.
  inTab[KEY] = inBrowser[KEY] = name;
}

/** The name from before, or from `?name=` in the link, or else asked for. */
export async function participantName(introduction) {
  const linked = tidy(new URLSearchParams(location.search).get("name") ?? "");
  const name = linked || inTab[KEY] || inBrowser[KEY] || (await ask(introduction, ""));
  remember(name);
  Object.assign($("#who"), { textContent: name, hidden: false, ariaLabel: `${name}: change name` });
  $("#who").onclick = async () => {
    remember(await ask(introduction, name));
    location.replace(location.pathname);
  };
  return name;
}
