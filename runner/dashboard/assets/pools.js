// Shows the manager, and a card for each pool.

// A pool that is paused or drained has no fault, but it leaves its jobs waiting all the same.
const needsAttention = (pool) => pool.health !== "ok" || pool.stalled || (pool.hold === "mode" && pool.waiting > 0);

function showManager({ name, mode, pools }, stale) {
  const unwell = pools.filter(needsAttention).length;
  const health = unwell ? `${unwell} of ${count(pools.length, "pool")} ${unwell === 1 ? "needs" : "need"} attention` : count(pools.length, "pool");
  document.title = `${stale ? "(stale) " : unwell ? `(${unwell}) ` : ""}${name} · runnerkit`;
  show(byID("name"), name);
  show(byID("summary"), stale ? badge("failed", "stale") : badge(mode), " ", health);
}

function showPools(pools, chosen, now) {
  show(byID("pools"), pools.length ? pools.map((pool) => poolCard(pool, pool.name === chosen, now)) : placeholder("There is no pool."));
  show(byID("pool"), html("option", { value: "" }, "All pools"),
    pools.map(({ name }) => name).sort().map((name) => html("option", { "data-key": name, value: name }, name)));
}

// conditionOf returns the kind and the text of a pool's badge, which is green only if nothing holds its jobs back.
function conditionOf({ health, stalled, hold, waiting }) {
  const held = { mode: "not serving", max: "full", budget: "over budget", scaler: "held back" }[hold];
  if (stalled) return ["failing", "stalled"];
  return health === "ok" && held && waiting > 0 ? ["held", held] : [health, health];
}

function poolCard(pool, chosen, now) {
  const retryIn = pool.mode === "active" && pool.retryAt && Date.parse(pool.retryAt) - now;
  const [kind, condition] = conditionOf(pool);
  const share = (upTo) => runnersIn(pool.load, upTo) / Math.max(pool.max, runnersIn(pool.load), 1);
  return html("li", { class: `panel pool ${kind}`, "data-key": pool.name },
    html("header", {},
      html("h3", {}, html("button", { type: "button", "data-pool": pool.name, "aria-pressed": String(chosen), title: "Show only this pool" }, pool.name)),
      pool.rolledBack && badge("degraded", "rolled back"),
      pool.mode !== "active" && badge(pool.mode, pool.drained ? "drained" : pool.mode),
      badge(kind, condition)),
    html("p", { class: "kinds quiet" }, pool.provider, !pool.backends && ` on ${pool.backend}`, rateLeft(pool.usage)),
    html("p", { class: "figures" },
      figure(number(pool.waiting), "waiting", pool.waiting ? "waiting" : ""),
      figure(number(runnersIn(pool.load)), `of ${count(pool.max, "runner")}`),
      figure(number(pool.desired), "wanted")),
    bar(groups.map((group, i) => ({ kind: group, from: share(i), to: share(i + 1), title: `${pool.load[group]} ${group}` })),
      groups.map((group) => `${pool.load[group]} ${group}`).join(", ")),
    pool.backends && html("ol", { class: "backends", "aria-label": "Backends, in order" }, pool.backends.map(backendLine)),
    html("p", { class: "reason" }, pool.reason, retryIn > 0 && ` (next try in ${duration(retryIn)})`),
    pool.hint && html("p", { class: "hint" }, pool.hint),
    pool.hasEvidence && html("button", { type: "button", class: "link", "data-evidence": pool.name }, "See the evidence"));
}

function backendLine({ name, kind, runners, max, reason, problem }) {
  return html("li", { class: problem ? "failing" : reason ? "held" : "ok", "data-key": name },
    html("b", { title: kind }, name), ` ${number(runners)}`, max && ` of ${number(max)}`, reason && html("span", { class: "quiet" }, ` · ${reason}`));
}

// rateLeft speaks of the rate limit that is nearest to being spent.
function rateLeft(usage) {
  const limits = usage?.limits ?? [];
  const paused = limits.find((limit) => limit.pausedUntil);
  if (paused) return ` · API paused until ${clock(paused.pausedUntil)}`;
  const shares = limits.filter((limit) => limit.limit > 0).map((limit) => limit.remaining / limit.limit);
  return shares.length > 0 && ` · ${Math.floor(100 * Math.min(...shares))}% of API calls left`;
}
