// Shows what runners and jobs have used.

function showUsage({ rows, groups: all, total, since, gaps }, now, { by }) {
  const priced = total.cost > 0;
  const most = Math.max(1, ...rows.map((row) => row.runnerSeconds));
  const idleShare = (used) => (used.runnerSeconds ? percent(used.idleSeconds / used.runnerSeconds) : "–");
  const name = (key) => (by === "day" ? key.slice(0, 10) : key ? html("bdi", {}, key) : html("span", { class: "quiet" }, `no ${by}`));
  show(byID("totals"),
    priced && figure(money(total.cost), "cost"),
    figure(number(total.jobs), total.jobs === 1 ? "job" : "jobs"), figure(number(total.failed), "failed"),
    figure(hours(total.runnerSeconds), "of runners"), figure(idleShare(total), "idle or starting"));
  show(byID("groups"), rows.length === 0 ? html("p", { class: "placeholder" }, "Nothing was used in this time.") : table(
    [sentence(by).slice(0, -1), priced && "Cost", "Jobs", "Failed", "Runner time", "Idle", total.cpuSeconds > 0 && "CPU time", "In jobs, and idle"],
    rows.map((row) => [
      name(row.key), priced && money(row.cost), number(row.jobs), number(row.failed), hours(row.runnerSeconds), idleShare(row),
      total.cpuSeconds > 0 && hours(row.cpuSeconds),
      bar([{ kind: "idle", from: 0, to: row.runnerSeconds / most }, { kind: "busy", from: 0, to: row.jobSeconds / most }]),
    ])));
  show(byID("usage-notes"), [
    `Since ${moment(since, now)}.`,
    by === "day" && "Days are those of UTC.",
    all > rows.length && `These are the largest ${rows.length} of ${number(all)}, and the totals count all.`,
    total.incomplete > 0 && `The time of ${count(total.incomplete, "job or runner", "jobs and runners")} is unknown, and left out.`,
    gaps > 0 && `The history has ${count(gaps, "gap")} in this time, so records may be missing.`,
  ].filter(Boolean).join(" "));
}
