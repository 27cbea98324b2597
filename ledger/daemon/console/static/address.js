// The address holds the view, the moment and every filter, so that a pasted link shows the same page.

// What stays as it is from one view to the next.
const SHARED = ["at", "from", "start", "end", "resource"];

export function here() {
  const [path, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  return { ...Object.fromEntries(new URLSearchParams(query.join("?"))), view: path || "fleet" };
}

function spell({ view, ...fields }) {
  const given = Object.entries(fields).filter(([, value]) => value != null && value !== "");
  const query = String(new URLSearchParams(given)).replaceAll("%3A", ":");
  return `#/${view}${query && "?"}${query}`;
}

/** The address of this view with some fields changed, or with `view`, of another view at the same moment. */
export function href(changes) {
  const place = here();
  const kept = changes.view ? Object.fromEntries(SHARED.map((name) => [name, place[name]])) : place;
  return spell({ ...kept, ...changes });
}

export function go(changes) {
  location.hash = href(changes);
}

/** Changes the address without loading anything, for a view that has already redrawn itself. */
export function note(changes) {
  history.replaceState(null, "", href(changes));
}
