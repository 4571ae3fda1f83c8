// What the pages share. Text from people or solutions only ever reaches the page as text nodes.

export const $ = (selector) => document.querySelector(selector);
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
export const percent = (share) => `${Math.round(100 * share)}%`;
export const whole = (number) => number.toLocaleString("en");
export const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Leaves the same text alone, so that a screen reader does not say it again. */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/** Skips a reply that is the same as the last: a table that is built again loses the reader's place in it. */
export function onChange(show) {
  let before;
  return (reply) => {
    if (JSON.stringify(reply) !== before) show(reply);
    before = JSON.stringify(reply);
  };
}

export function fillTable(table, rows) {
  table.hidden = !rows.length;
  const cells = (row) => row.map((cell) => element("td", {}, cell));
  table.tBodies[0].replaceChildren(...rows.map((row) => element("tr", {}, ...cells(row))));
}

export function showTrouble(text) {
  setText($("#trouble"), text);
  $("#trouble").hidden = !text;
}

export function showProgress(done, total) {
  const bar = $("#progress");
  bar.ariaValueMax = total;
  bar.ariaValueNow = total ? done : null;
  bar.firstChild.style.width = total ? `${(100 * done) / total}%` : 0;
}

/** An error has a `status` if the server replied. */
async function request(url, options) {
  const response = await fetch(url, options);
  if (response.ok) return response;
  const reason = (await response.json().catch(() => ({}))).detail ?? response.statusText;
  throw Object.assign(new Error(reason), { status: response.status });
}

export async function api(path, body) {
  const post = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  // With keepalive, an answer still arrives if the tab is closed straight after it.
  const options = body === undefined ? { cache: "no-store" } : { ...post, keepalive: true };
  return (await request(path, { ...options, signal: AbortSignal.timeout(15000) })).json();
}

const REMEMBERED = 1500;
const drawings = new Map();

async function fetchDrawing(url) {
  const blob = await (await request(url)).blob();
  const address = URL.createObjectURL(blob);
  if (blob.type.startsWith("text/")) return { address, type: "txt", text: await blob.text() };
  const image = element("img", { src: address });
  await image.decode();
  return { address, type: blob.type.split("/")[1], width: image.naturalWidth };
}

/** Loads a solution's picture or text, once. It stays available after the server has gone. */
export function load(url) {
  const drawing = drawings.get(url) ?? fetchDrawing(url);
  drawings.delete(url);
  drawings.set(url, drawing);
  drawing.catch(() => drawings.delete(url));
  if (drawings.size > REMEMBERED) {
    const [oldest, dropped] = drawings.entries().next().value;
    drawings.delete(oldest);
    dropped.then(({ address }) => URL.revokeObjectURL(address), () => {});
  }
  return drawing;
}

export function draw(frame, drawing, description = "") {
  const className = drawing.width < 100 ? "pixels" : "";
  frame.replaceChildren(
    drawing.text === undefined
      ? element("img", { src: drawing.address, alt: description, className, draggable: false, decoding: "sync" })
      : element("span", { className: "text" }, drawing.text),
  );
}

/** A share, and its interval on a bar from 0 to 100% with three labels. */
export function estimate(share, [low, high], caption, labels) {
  const band = element("i"), mark = element("b");
  Object.assign(band.style, { left: `${100 * low}%`, width: `${100 * (high - low)}%` });
  mark.style.left = `${100 * share}%`;
  return [
    element("p", {}, element("span", { className: "figure" }, percent(share)), " ",
      element("span", { className: "muted small" }, caption)),
    element("div", { className: "interval" }, band, mark),
    element("p", { className: "ends muted small", ariaHidden: "true" }, ...labels.map((text) => element("span", {}, text))),
  ];
}

export function showInvitation(url) {
  if ($("#invite input")?.value === url) return;
  if (!url) return $("#invite").replaceChildren();
  const field = element("input", { type: "text", readOnly: true, value: url, ariaLabel: "The participants' link" });
  const copy = element("button", {}, "Copy");
  copy.onclick = async () => {
    field.select();
    // Browsers offer the clipboard only on loopback or HTTPS. Elsewhere the link is left selected.
    await navigator.clipboard?.writeText(url);
    if (navigator.clipboard) copy.textContent = "Copied";
  };
  const local = ["127.0.0.1", "[::1]"].includes(new URL(url).hostname);
  const reach = local ? " It works on this machine only: see --host." : "";
  $("#invite").replaceChildren(
    element("p", { className: "muted small" }, `This link can answer, and nothing else.${reach}`),
    element("div", { className: "invite" }, field, copy),
  );
}
