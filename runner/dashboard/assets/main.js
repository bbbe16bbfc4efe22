// Ties the feeds and the controls to the panels.

const page = { selection: readSelection(), paused: false, seeksEvidence: false };

const hasHistory = () => Boolean(live.data?.hasHistory);

// The parts of the page that the selection calls for. A search on the first view looks everywhere.
function partsInView() {
  const { search, minutes } = page.selection;
  const view = hasHistory() ? page.selection.view : "now";
  const overview = view === "now" && !search;
  return {
    views: hasHistory(), overview, present: view === "now", usage: view === "usage", searchable: view !== "usage",
    jobs: hasHistory() && (view === "jobs" || (view === "now" && Boolean(search))), trend: hasHistory() && overview && isTrend(minutes),
  };
}

// With no pool chosen, the advice is on the one that may have the most runners.
const advisedPool = () => page.selection.pool || live.data.pools.toSorted((a, b) => b.max - a.max || a.name.localeCompare(b.name))[0]?.name;

const newFeed = (part, seconds, query, extra) => new Feed({
  part, interval: 1000 * seconds, query: () => query(page.selection, partsInView()), extra, repeats: () => !page.paused && !document.hidden, changed: update,
});

const unfolded = (runners) => runners.slice(0, 25).map((name) => ["unfolded", name]);

const live = newFeed("data", 2,
  ({ pool, search, state, page, minutes }) => ({ pool, search, state, page, minutes: Math.min(minutes, 60) }),
  () => unfolded(itemsInUse(byID("runners")).map(({ name }) => name)));
const trend = newFeed("trend", 60, ({ pool, minutes }, shown) => shown.trend && { pool, days: minutes / 1440 });
const past = newFeed("jobs", 5,
  ({ pool, search, result, before }, shown) => shown.jobs && { pool, search, result, before },
  () => unfolded(itemsInUse(byID("jobs")).filter(({ result }) => !result).map(({ runner }) => runner)));
const usage = newFeed("usage", 30, ({ pool, days, by }, shown) => shown.usage && { pool, days, by });
const advice = newFeed("advice", 2, (_, shown) => shown.usage && advisedPool() && { pool: advisedPool() });
const feeds = [live, trend, past, usage, advice];

function update() {
  const { pool, minutes } = (page.selection = readSelection());
  for (const feed of feeds) feed.follow();
  if (live.fits && pool && !live.data.pools.some(({ name }) => name === pool)) select({ pool: "" }, true);
  else if (live.fits && isTrend(minutes) && !hasHistory()) select({ minutes: "60" }, true);
  else render();
}

function render() {
  const { data: snapshot, fault } = live;
  const shown = partsInView();
  for (const element of document.querySelectorAll("[data-part]")) element.hidden = !shown[element.dataset.part];
  document.body.classList.toggle("stale", Boolean(fault));
  show(byID("outage"), fault && [html("b", {}, "Stale. "), fault, snapshot && ` This is how things stood at ${clock(snapshot.time)}.`]);
  if (!snapshot) return;
  const now = snapshot.chart.at(-1).time;
  show(byID("clock"), `${page.paused ? "Paused at" : "Updated"} ${clock(now)}`);
  show(byID("notices"), snapshot.notices?.map(({ message, detail, hint }) =>
    html("div", { class: "notice" }, html("b", {}, sentence(message)), detail && html("pre", {}, detail), hint && html("p", {}, hint))));
  showManager(snapshot, Boolean(fault));
  showPools(snapshot.pools, page.selection.pool, now);
  showSelection(page.selection);
  if (shown.present) showPresent(shown, now);
  if (shown.jobs) showPanel("past", past, (data) => showJobs(data, now, page.selection));
  if (shown.usage) {
    showPanel("usage", usage, (data) => showUsage(data, now, page.selection));
    showPanel("advice", advice, (data) => showAdvice(data, advisedPool()));
  }
}

function showPresent(shown, now) {
  const { selection } = page;
  if (shown.trend) showPanel("load", trend, (points) => showChart(points, Number(selection.minutes)));
  else if (shown.overview) showPanel("load", live, (data) => showChart(data.chart, Number(selection.minutes)));
  showPanel("queue", live, (data) => showWaiting(data, now, selection));
  showPanel("trouble", live, (data) => showFailures(data, now, selection));
  showPanel("fleet", live, (data) => showRunners(data, now, selection));
  if (page.seeksEvidence && !live.pending) {
    page.seeksEvidence = false;
    unfoldEvidence()?.focus({ preventScroll: true });
    byID("trouble").scrollIntoView();
  }
}

function setUpPools() {
  byID("pools").addEventListener("click", ({ target }) => {
    const { pool, evidence } = target.closest("button")?.dataset ?? {};
    page.seeksEvidence = Boolean(evidence);
    if (evidence) select({ pool: evidence }, evidence === page.selection.pool);
    if (pool) select({ pool: pool === page.selection.pool ? "" : pool });
  });
}

function setUpPolling() {
  const resume = () => feeds.forEach((feed) => feed.follow(true));
  byID("pause").addEventListener("click", () => {
    page.paused = !page.paused;
    show(byID("pause"), page.paused ? "Resume" : "Pause");
    // A choice that has no answer yet still gets one.
    if (page.paused) feeds.filter((feed) => !feed.pending).forEach((feed) => feed.stop());
    else resume();
    render();
  });
  document.addEventListener("visibilitychange", () => !document.hidden && !page.paused && resume());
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
setUpControls();
setUpPools();
setUpChart();
setUpPolling();
addEventListener("popstate", update);
addEventListener("resize", render);
update();
