// What the server has not acknowledged. It outlasts a reload, a closed tab and a server's restart.

import { inBrowser } from "./storage.js";

const PREFIX = `move ${location.pathname} `, ENOUGH = `enough ${location.pathname}`;
let latest = 0;

/** Each move has its own key, so that two tabs never overwrite each other's. */
export function put(move) {
  latest = Math.max(latest + 1, Date.now());
  inBrowser[`${PREFIX}${latest} ${Math.random()}`] = JSON.stringify(move);
}

/** Oldest first. Those that version 0.2 left have a name for an id. */
export function moves(participant) {
  const keys = Object.keys(inBrowser).filter((key) => key.startsWith(PREFIX)).sort();
  return keys.map((key) => ({ ...JSON.parse(inBrowser[key] ?? "{}"), key })).filter((move) => (move.participant ?? move.name) === participant);
}

export function acknowledge(sent) {
  for (const { key } of sent) delete inBrowser[key];
}

export const hasEnough = () => ENOUGH in inBrowser;

export function setEnough(enough) {
  if (enough) inBrowser[ENOUGH] = "";
  else delete inBrowser[ENOUGH];
}
