// Shows the jobs that have no runner yet.

function showWaiting({ waiting: { rows, matches }, unnamed, pools }, now, { pool, search }) {
  showRows(byID("waiting"), `${pool} ${search}`, rows, {
    key: (job) => `${job.pool} ${job.id}`,
    row: (job) => waitingRow(job, pools.find(({ name }) => name === job.pool), now),
    revise: (job) => ({ ...job, left: true }),
    empty: search ? "No waiting job matches." : unnamed ? "The service does not say which jobs wait." : "No job waits.",
  });
  show(byID("waiting-count"),
    [matches > rows.length && `the oldest ${rows.length} of ${number(matches)}`, unnamed && `${number(unnamed)} not named by the service`].filter(Boolean).join("; "));
}

function waitingRow(job, pool, now) {
  const hint = job.obstacle ? "Change what the job asks for, or add a pool that offers it." : pool?.hint;
  return disclosure([
    html("span", { class: "what" }, jobTitle(job) || "a job of no known name"),
    job.obstacle ? badge("failed", "cannot run") : html("span", { class: "quiet" }, job.pool),
    html("span", { class: "when quiet" }, job.left ? "not listed now" : between(job.queuedAt, now)),
  ], [
    !job.left && hint && html("p", { class: "hint" }, hint),
    facts([
      ["Pool", job.pool], ["Why", !job.left && (job.obstacle ?? pool?.reason)], ["Ahead", !job.left && !job.obstacle && count(job.ahead, "job")],
      ["Queued", job.queuedAt && moment(job.queuedAt, now)], ...jobFacts(job),
    ]),
    job.left && job.id && html("a", { href: linkTo({ search: job.id }) }, "Find this job"),
  ]);
}
