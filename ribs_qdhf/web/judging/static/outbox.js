// Moves that the server has not acknowledged. They outlast a reload, a closed tab and a server's restart.

import { inBrowser } from "./storage.js";

const PREFIX = `move ${location.pathname} `;
let latest = 0;

/** Each move has its own key, so that two tabs never overwrite each other's. */
export function put(move) {
  latest = Math.max(latest + 1, Date.now());
  inBrowser[`${PREFIX}${latest} ${Math.random()}`] = JSON.stringify(move);
}

/** Oldest first. */
export function waiting() {
  const keys = Object.keys(inBrowser).filter((key) => key.startsWith(PREFIX)).sort();
  return keys.map((key) => ({ key, ...JSON.parse(inBrowser[key] ?? "{}") })).filter((move) => move.ticket);
}

export function acknowledge(moves) {
  for (const { key } of moves) delete inBrowser[key];
}
