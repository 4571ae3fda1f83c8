// A participant's view of the blind study.

import { $, api, draw, element, load, setText, showProgress, showTrouble, sleep } from "./common.js";
import { participantName } from "./name.js";

const name = await participantName({
  heading: "Compare two sets",
  text: "You will see two sets side by side, in random order. Say which you prefer, and which is more diverse. " +
    "Your votes are saved under your name.",
});
const form = $("#ballot");

/** Tries until it works. Sending a ballot twice counts it once. */
async function insist(work) {
  for (;;) {
    try {
      const result = await work();
      showTrouble("");
      return result;
    } catch (error) {
      showTrouble(error.status ? error.message : "The server can't be reached. Keep this page open: it is trying again.");
      await sleep(1000);
    }
  }
}

async function takeTurn(ballot) {
  form.inert = true;
  const turn = await insist(() => api("api/turn", { name, ballot }));
  // Both sets appear together, or the quicker to draw would stand out.
  const grids = await insist(() => Promise.all((turn.grids ?? []).map((urls) => Promise.all(urls.map(load)))));
  showProgress(turn.done, turn.total);
  setText($("#count"), turn.pair ? `Comparison ${turn.done + 1} of ${turn.total}` : "");
  setText($("#title"), turn.pair ? turn.title || "Compare two sets" : "Thank you");
  grids.forEach((drawings, side) => {
    const set = form.querySelectorAll(".set")[side];
    set.style.setProperty("--columns", Math.ceil(Math.sqrt(drawings.length)));
    set.replaceChildren(...drawings.map((drawing, place) => {
      const frame = element("div", { className: "frame" });
      draw(frame, drawing, `Picture ${place + 1}`);
      return frame;
    }));
  });
  turn.next?.flat().forEach(load);
  form.reset();
  Object.assign(form, { hidden: !turn.pair, inert: false });
  $("#thanks").hidden = Boolean(turn.pair);
  $("#title").focus();
  form.onsubmit = (event) => {
    event.preventDefault();
    takeTurn({ pair: turn.pair, ...Object.fromEntries(new FormData(form)) });
  };
}

takeTurn(null);
