// A participant's view of the blind study.

import { $, api, closeFromOutside, draw, element, load, reasonFor, setText, showProgress, showTrouble, sleep } from "./common.js";
import { askName, visitor } from "./name.js";

const form = $("#ballot");

/** Tries until it works. Sending a ballot twice counts it once. */
async function insist(work) {
  for (;;) {
    try {
      const result = await work();
      showTrouble("");
      return result;
    } catch (error) {
      showTrouble(`${reasonFor(error)} Keep this page open: it is trying again.`);
      await sleep(1000);
    }
  }
}

/** Text is shown whole, and a picture can be enlarged. */
function tile(drawing, url, place) {
  const frame = drawing.text === undefined ? element("button", { type: "button" }) : element("div");
  frame.className = "frame";
  draw(frame, drawing, `Enlarge picture ${place + 1}`);
  if (drawing.text === undefined) frame.onclick = () => enlarge(drawing, url);
  return frame;
}

async function enlarge(small, url) {
  const frame = $("#enlarged .frame");
  draw(frame, small, "The picture");
  frame.dataset.url = url;
  $("#enlarged").showModal();
  const large = await load(`${url}?view=quick`).catch(() => small);
  if (frame.dataset.url === url) draw(frame, large, "The picture");
}

async function takeTurn(ballot) {
  form.inert = true;
  const turn = await insist(() => api("api/turn", { ...visitor(), ballot }));
  // Both sets appear together, or the quicker to draw would stand out.
  const grids = await insist(() => Promise.all((turn.grids ?? []).map((urls) => Promise.all(urls.map(load)))));
  showProgress(turn.done, turn.total);
  setText($("#count"), turn.pair ? `Comparison ${turn.done + 1} of ${turn.total}` : "");
  setText($("#title"), turn.pair ? turn.title || "Compare two sets" : "Thank you");
  setText($("#legend"), turn.legend ?? "");
  grids.forEach((drawings, side) => {
    const set = form.querySelectorAll(".set")[side];
    set.style.setProperty("--columns", Math.ceil(Math.sqrt(drawings.length)));
    set.replaceChildren(...drawings.map((drawing, place) => tile(drawing, turn.grids[side][place], place)));
  });
  turn.next?.flat().forEach(load);
  form.reset();
  Object.assign(form, { hidden: !turn.pair, inert: false });
  $("#thanks").hidden = Boolean(turn.pair);
  if (!$("dialog[open]")) $("#title").focus();
  if (!turn.pair) $("#naming")?.close();
  form.onsubmit = (event) => {
    event.preventDefault();
    takeTurn({ pair: turn.pair, ...Object.fromEntries(new FormData(form)) });
  };
}

closeFromOutside($("#enlarged"));
askName({
  heading: "Compare two sets",
  text: "You will see two sets side by side, in random order. Say which you prefer, and which is more diverse.",
}, () => insist(() => api("api/turn", visitor())));
takeTurn(null);
