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

let troubleStaysUntil = 0;

/** An empty text clears it, but not before the time for which it was to stay. */
export function showTrouble(text, staysMilliseconds = 0) {
  if (!text && performance.now() < troubleStaysUntil) return;
  troubleStaysUntil = performance.now() + staysMilliseconds;
  setText($("#trouble"), text);
  $("#trouble").hidden = !text;
}

export function showProgress(done, total) {
  const bar = $("#progress");
  bar.ariaValueMax = total;
  bar.ariaValueNow = total ? done : null;
  bar.firstChild.style.width = total ? `${(100 * done) / total}%` : 0;
}

/** In a page that was saved as one file, the reply at each address: JSON data, or a data URL. */
export const embedded = JSON.parse($("#embedded")?.textContent ?? "null");

function lookUp(url) {
  const reply = embedded[url.replace(/thumbnail$/, "full")];
  if (reply === undefined) return new Response("This is not in the file.", { status: 404 });
  return typeof reply === "string" ? fetch(reply) : Response.json(reply);
}

/** An error has a `status` if the server replied, and not just a proxy in front of it. */
export async function request(url, options) {
  const response = await (embedded ? lookUp(url) : fetch(url, options));
  if (response.ok) return response;
  throw Object.assign(new Error(await response.text()), { status: [502, 503, 504].includes(response.status) ? 0 : response.status });
}

export const reasonFor = (error) => (error.status ? error.message : "The server can't be reached.");

export function save(blob, name) {
  element("a", { href: URL.createObjectURL(blob), download: name }).click();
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

/** A line of code that wraps goes on to the right of its own indentation. */
function codeLine(text) {
  const line = element("span", {}, text), indentation = text.match(/^[ \t]*/)[0].replaceAll("\t", "    ").length;
  line.style.setProperty("--hang", `${Math.min(indentation + 6, 18)}ch`);
  return line;
}

export function draw(frame, drawing, description = "") {
  const { text, width, address } = drawing, indented = /^[ \t]+\S/m.test(text);
  frame.replaceChildren(
    text === undefined
      ? element("img", { src: address, alt: description, className: width < 100 ? "pixels" : "", draggable: false, decoding: "sync" })
      : element("span", { className: indented ? "text code" : "text" }, ...(indented ? text.split(/(?<=\n)/).map(codeLine) : [text])),
  );
}

/** A click beside a dialog closes it. */
export function closeFromOutside(dialog) {
  dialog.onclick = ({ target, clientX, clientY }) => {
    const box = dialog.getBoundingClientRect();
    const outside = clientX < box.left || clientX > box.right || clientY < box.top || clientY > box.bottom;
    if (target === dialog && outside) dialog.close();
  };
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
  // Through a proxy or a tunnel, the server does not know the address at which people reach it.
  if (url && new URL(url).port !== location.port) url = new URL(`..${new URL(url).pathname}`, location).href;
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
  const local = ["127.0.0.1", "[::1]", "localhost"].includes(new URL(url).hostname);
  const reach = local ? " It works on this machine only: see --host." : "";
  $("#invite").replaceChildren(
    element("p", { className: "muted small" }, `This link can answer, and nothing else.${reach}`),
    element("div", { className: "invite" }, field, copy),
  );
}
