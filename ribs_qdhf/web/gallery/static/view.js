// What the gallery shows is in its link, so that a reload, Back and a copied link all work.

const parameters = () => new URLSearchParams(location.hash.slice(1));
const announce = () => dispatchEvent(new Event("view"));

export const view = (key) => parameters().get(key);

function linkWith(key, value) {
  const changed = parameters();
  if (value === null) changed.delete(key);
  else changed.set(key, value);
  return `#${changed}`;
}

export function setView(key, value) {
  history.replaceState(history.state, "", linkWith(key, value));
  announce();
}

export function openElite(id) {
  history.pushState({ opened: (history.state?.opened ?? 0) + 1 }, "", linkWith("elite", id));
  announce();
}

export function closeElite() {
  if (!history.state?.opened) return setView("elite", null);
  // The link may itself have led to an elite, which going back would open again.
  addEventListener("popstate", () => setView("elite", null), { once: true, capture: true });
  history.go(-history.state.opened);
}

addEventListener("popstate", announce);
