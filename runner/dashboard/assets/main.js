// Polls the handler, and ties the controls to the selection, which the URL's fragment keeps.

const pollInterval = 2000;
const pollTimeout = 15_000;
const selectionControls = ["pool", "minutes", "state", "search"];

const page = { selection: readSelection(), snapshot: null, fault: "", cursor: 1, paused: false, request: null, timer: 0 };

function readSelection() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  const option = (id) => [...byID(id).options].find(({ value }) => value === fragment.get(id))?.value;
  return {
    pool: (fragment.get("pool") ?? "").slice(0, 100), minutes: option("minutes") ?? "15", state: option("state") ?? "",
    search: (fragment.get("search") ?? "").slice(0, 100), page: 1,
  };
}

function select(change) {
  page.selection = { ...page.selection, page: 1, ...change };
  const kept = selectionControls.map((id) => [id, page.selection[id]]).filter(([, value]) => value);
  history.replaceState(null, "", `#${new URLSearchParams(kept)}`);
  refresh();
}

async function fetchSnapshot(signal) {
  const query = new URLSearchParams({ part: "data", ...page.selection });
  // A relative URL would inherit any password in the page's own, which fetch refuses.
  const response = await fetch(`${location.origin}${location.pathname}?${query}`, { signal });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response.json();
}

// refresh supersedes any request in flight, so that a late answer never undoes a choice.
async function refresh() {
  clearTimeout(page.timer);
  page.request?.abort();
  const request = (page.request = new AbortController());
  const deadline = setTimeout(() => request.abort(new Error("timed out")), pollTimeout);
  const outcome = await fetchSnapshot(request.signal).then((snapshot) => ({ snapshot, fault: "" }), (error) => ({ fault: error.message }));
  clearTimeout(deadline);
  if (request !== page.request) return;
  Object.assign(page, outcome);
  if (!page.paused && !document.hidden) page.timer = setTimeout(refresh, pollInterval);
  const { pool } = page.selection;
  if (outcome.snapshot && pool && !outcome.snapshot.pools.some(({ name }) => name === pool)) select({ pool: "" });
  else render();
}

function render() {
  const { snapshot, selection, fault } = page;
  const notice = (...children) => html("p", { class: "notice" }, children);
  show(byID("notices"),
    fault && notice(`The manager does not answer (${fault}). `, snapshot && `This is how things stood at ${clock(snapshot.time)}.`),
    snapshot?.problem && notice(`No leader can be elected: ${snapshot.problem.message}. ${snapshot.problem.hint}`));
  if (!snapshot) return;
  const now = snapshot.chart.at(-1).time;
  show(byID("clock"), `${page.paused ? "Paused at" : "Updated"} ${clock(snapshot.time)}`);
  showManager(snapshot);
  showPools(snapshot.pools, selection.pool, now);
  showChart(snapshot.chart, selection.minutes, page.cursor);
  showFailures(snapshot.failures, now);
  showRunners(snapshot.runners, now, selection);
}

function moveCursor(fraction) {
  page.cursor = Math.min(1, Math.max(0, fraction));
  if (page.snapshot) showChart(page.snapshot.chart, page.selection.minutes, page.cursor);
}

function turnPage(by) {
  const { page: current, pages } = page.snapshot?.runners ?? {};
  if (current + by >= 1 && current + by <= pages) select({ page: current + by });
}

function setUpSelection() {
  const fillControls = () => selectionControls.forEach((id) => (byID(id).value = page.selection[id]));
  fillControls();
  for (const id of selectionControls) byID(id).addEventListener("input", () => select({ [id]: byID(id).value }));
  addEventListener("hashchange", () => {
    page.selection = readSelection();
    fillControls();
    refresh();
  });
  byID("pools").addEventListener("click", ({ target }) => {
    const pool = target.closest("[data-pool]")?.dataset.pool;
    if (pool) select({ pool: pool === page.selection.pool ? "" : pool });
  });
  byID("previous").addEventListener("click", () => turnPage(-1));
  byID("next").addEventListener("click", () => turnPage(1));
}

function setUpChart() {
  const chart = byID("chart");
  chart.addEventListener("pointermove", (event) => page.snapshot && moveCursor(cursorAt(event)));
  for (const type of ["pointerleave", "blur"]) chart.addEventListener(type, () => moveCursor(1));
  chart.addEventListener("keydown", (event) => {
    const by = { ArrowLeft: -0.02, ArrowDown: -0.02, ArrowRight: 0.02, ArrowUp: 0.02, Home: -1, End: 1 }[event.key];
    if (!by) return;
    event.preventDefault();
    moveCursor(page.cursor + by);
  });
  new ResizeObserver(() => moveCursor(page.cursor)).observe(chart);
}

function setUpPolling() {
  byID("pause").addEventListener("click", () => {
    page.paused = !page.paused;
    show(byID("pause"), page.paused ? "Resume" : "Pause");
    refresh();
  });
  document.addEventListener("visibilitychange", () => !document.hidden && !page.paused && refresh());
}

function setUpTheme() {
  const control = byID("theme");
  const apply = () => (document.documentElement.dataset.theme = control.value);
  control.addEventListener("input", apply);
  try {
    control.value = localStorage.getItem("runnerkit-theme") ?? "";
    control.addEventListener("input", () => localStorage.setItem("runnerkit-theme", control.value));
  } catch {
    // Storage is blocked, so the choice lasts as long as the page.
  }
  apply();
}

setUpTheme();
setUpSelection();
setUpChart();
setUpPolling();
refresh();
