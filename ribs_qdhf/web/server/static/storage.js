// The browser's storage, used as plain objects. Some browsers deny it, as in a notebook's frame: then it lasts one visit.

function storage(kind) {
  try {
    return window[kind] ?? {};
  } catch {
    return {};
  }
}

export const inBrowser = storage("localStorage");
export const inTab = storage("sessionStorage");
