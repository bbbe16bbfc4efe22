// Shows the manager, and a card for each pool.

function showManager({ name, mode, pools }) {
  const unwell = pools.filter((pool) => pool.health !== "ok").length;
  const health = unwell ? `${unwell} of ${count(pools.length, "pool")} ${unwell === 1 ? "needs" : "need"} attention` : count(pools.length, "pool");
  document.title = `${unwell ? `(${unwell}) ` : ""}${name} · runnerkit`;
  show(byID("name"), name);
  show(byID("summary"), badge(mode), " ", health);
}

function showPools(pools, chosen, now) {
  show(byID("pools"), pools.length ? pools.map((pool) => poolCard(pool, pool.name === chosen, now)) : placeholder("There is no pool."));
  show(byID("pool"), html("option", { value: "" }, "All pools"), pools.map(({ name }) => html("option", { "data-key": name, value: name }, name)));
  byID("pool").value = chosen;
}

function poolCard(pool, chosen, now) {
  const figure = (value, label, kind = "") => html("span", { class: `figure ${kind}` }, html("b", {}, value), " ", label);
  const retryIn = pool.retryAt && Date.parse(pool.retryAt) - now;
  return html("li", { class: `panel pool ${pool.health}`, "data-key": pool.name },
    html("header", {},
      html("h3", {}, html("button", { type: "button", "data-pool": pool.name, "aria-pressed": String(chosen), title: "Show only this pool" }, pool.name)),
      pool.mode !== "active" && badge(pool.mode), badge(pool.health)),
    html("p", { class: "quiet" }, `${pool.provider} on ${pool.backends?.map(backendLoad).join(", then ") ?? pool.backend}`, rateLeft(pool.usage)),
    html("p", { class: "figures" },
      figure(number(pool.waiting), "waiting", pool.waiting ? "waiting" : ""),
      figure(number(runnersIn(pool.load)), `of ${count(pool.max, "runner")}`),
      figure(number(pool.desired), "wanted")),
    capacityBar(pool),
    html("p", { class: "reason" }, pool.reason, retryIn > 0 && ` (next try in ${duration(retryIn)})`),
    pool.hint && html("p", { class: "hint" }, pool.hint),
    pool.problem && html("details", {}, html("summary", {}, html("code", { class: "cause" }, pool.problem.cause)), evidence(pool.problem)));
}

function backendLoad({ name, runners, reason }) {
  return `${name} (${number(runners)}${reason ? `; ${reason}` : ""})`;
}

function capacityBar({ load, max }) {
  const share = (n) => `${(100 * n) / Math.max(max, runnersIn(load), 1)}%`;
  const words = groups.map((group) => `${load[group]} ${group}`).join(", ");
  return svg("svg", { class: "bar", role: "img" }, svg("title", {}, words),
    groups.map((group, i) => svg("rect", { class: group, x: share(runnersIn(load, i)), width: share(load[group]), height: "100%" })));
}

// rateLeft speaks of the rate limit that is nearest to being spent.
function rateLeft(usage) {
  const limits = usage?.limits ?? [];
  const paused = limits.find((limit) => limit.pausedUntil);
  if (paused) return ` · API paused until ${clock(paused.pausedUntil)}`;
  const shares = limits.filter((limit) => limit.limit > 0).map((limit) => limit.remaining / limit.limit);
  return shares.length > 0 && ` · ${Math.floor(100 * Math.min(...shares))}% of API calls left`;
}
