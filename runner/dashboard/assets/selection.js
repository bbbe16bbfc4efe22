// Keeps what the reader has chosen in the URL's fragment, so that it can be shared, and Back undoes it.

const usualSelection = { view: "now", pool: "", search: "", minutes: "15", state: "", page: "", result: "", before: "", days: "7", by: "pool" };
const views = ["now", "jobs", "usage"];
const controls = ["pool", "search", "minutes", "state", "result", "days", "by"];

// readSelection takes the usual value in place of one that the page does not offer.
function readSelection() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  const offered = (key, value) => {
    if (key === "pool" || key === "search") return value.length <= 200;
    if (key === "page" || key === "before") return /^[1-9]\d{0,14}$/.test(value);
    return key === "view" ? views.includes(value) : [...byID(key).options].some((option) => option.value === value);
  };
  return Object.fromEntries(Object.entries(usualSelection).map(([key, usual]) =>
    [key, fragment.has(key) && offered(key, fragment.get(key)) ? fragment.get(key) : usual]));
}

const fragmentOf = (selection) => `#${new URLSearchParams(Object.entries(selection).filter(([key, value]) => value !== usualSelection[key]))}`;

// linkTo changes the selection, and returns to the first page of each list.
const linkTo = (change) => fragmentOf({ ...readSelection(), page: "", before: "", ...change });

// select adds a step to the browser's history, unless the change only amends the last.
function select(change, amends = false) {
  history[amends ? "replaceState" : "pushState"](null, "", linkTo(change));
  dispatchEvent(new PopStateEvent("popstate"));
}

function showSelection(selection) {
  for (const id of controls) {
    if (byID(id).value !== selection[id]) byID(id).value = selection[id];
  }
  for (const tab of byID("views").children) {
    fill(tab, { href: linkTo({ view: tab.dataset.view }), "aria-current": tab.dataset.view === selection.view ? "page" : "false" }, []);
  }
}

function setUpControls() {
  for (const id of controls) {
    byID(id).addEventListener("input", () => select({ [id]: byID(id).value }, id === "search" && readSelection().search !== ""));
  }
}

// pager gives a list's count and the links to its other pages, each of which is a [text, change] pair.
const pager = (words, ...links) => [
  html("span", { class: "matches quiet" }, words),
  links.map(([text, change]) => html("a", { class: "button", "data-key": text, ...(change ? { href: linkTo(change) } : { "aria-disabled": "true" }) }, text)),
];
