// Shows running and past jobs, from the history.

function showJobs({ rows, older, unfolded = [] }, now, { view, pool, search, result, before }) {
  const list = byID("jobs");
  const longest = Math.max(1, ...rows.map((job) => spellsOf(job, now).at(-1)?.to ?? 0));
  const isNew = showRows(list, `${pool} ${search} ${result} ${before}`, rows, {
    key: jobKey,
    row: (job) => jobRow(job, longest, now),
    revise: (job) => unfolded.find((news) => jobKey(news) === jobKey(job)) ?? { ...job, unlisted: true },
    empty: search || result ? "No job matches." : "No job has been recorded yet.",
  });
  if (isNew && search && rows.length === 1 && view === "jobs") list.querySelector("details").open = true;
  const words = count(rows.length, "job") + (older ? ` since ${moment(older, now)}` : "");
  show(byID("jobs-pager"), older || before ? pager(words, ["Newest", before && {}], ["Older", older && { before: older }]) : pager(words));
}

const jobKey = (job) => (job.reusable ? `${job.runner} ${job.startedAt ?? job.id}` : job.runner);

// spellsOf divides a job's time, in milliseconds from its queuing, as far as that is known.
function spellsOf(job, now) {
  const start = Date.parse(job.startedAt);
  const end = job.result || job.unlisted ? Date.parse(job.endedAt) : now;
  const queued = Math.min(start, Date.parse(job.queuedAt ?? job.startedAt));
  const inWait = (time) => Math.min(start, Math.max(queued, Date.parse(time)));
  return [
    ["waiting", "waited", queued, start],
    ["starting", "its runner started", inWait(job.runnerCreatedAt), inWait(job.runnerOnlineAt)],
    ["busy", "ran", start, end],
  ].filter(([, , from, to]) => to > from).map(([kind, verb, from, to]) => ({ kind, from: from - queued, to: to - queued, title: `${verb} for ${duration(to - from)}` }));
}

function jobRow(job, longest, now) {
  const spells = spellsOf(job, now);
  const end = job.result || job.unlisted ? job.endedAt : now;
  const ran = between(job.startedAt, end);
  const size = [job.cpu && `${number(job.cpu, 3)} CPU`, job.memory && bytes(job.memory), job.memoryPeak && `peak ${bytes(job.memoryPeak)}`];
  const cost = job.hourlyPrice && ran && (job.hourlyPrice * (new Date(end) - new Date(job.startedAt))) / 3_600_000;
  const boot = spells.find(({ kind }) => kind === "starting");
  const time = job.startedAt ?? job.endedAt;
  return disclosure([
    html("span", { class: "who" },
      html("span", { class: "what" }, jobTitle(job) || "a job of no known name"),
      html("span", { class: "what quiet" }, job.pool, job.backend && ` on ${job.backend}`, job.diagnosis && ` · ${job.diagnosis.cause}`)),
    job.result ? badge(job.result) : job.unlisted ? badge("unknown", "was running") : badge("busy", "running"),
    bar(spells.map((spell) => ({ ...spell, from: spell.from / longest, to: spell.to / longest }))),
    html("span", { class: "times" }, html("span", { class: "when" }, ran), time && timeOf(time, now)),
  ], [
    html("div", { class: "halves" },
      facts([...jobFacts(job), ["Of that", boot && `${duration(boot.to - boot.from)} for its runner to start`], ["Ran", ran || "for an unknown time"]]),
      facts([
        ["Runner", job.runner], ["Pool", job.pool], ["Backend", job.backend], ["Size", size.filter(Boolean).join(", ")], ["Cost", cost > 0 && cost.toLocaleString("en", { maximumSignificantDigits: 3 })],
        ...Object.entries(job.metadata ?? {}),
      ])),
    job.diagnosis && explanation(job.diagnosis),
    html("a", { class: "permalink", href: fragmentOf({ view: "jobs", search: job.id ?? job.runner }) }, "Link to this job"),
  ]);
}
