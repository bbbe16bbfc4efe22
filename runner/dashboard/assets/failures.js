// Shows problems and failures, and their evidence.

function showFailures({ failures: { rows, matches }, hasHistory }, now, { pool, search }) {
  const list = byID("failures");
  const isNew = showRows(list, `${pool} ${search}`, rows, {
    key: failureKey,
    row: (failure) => failureRow(failure, now),
    revise: (failure) => ({ ...failure, explains: false, over: true }),
    empty: search ? "No recent failure matches." : "Nothing has failed.",
  });
  // Only a list that is new to the reader unfolds by itself, so that nothing opens under their eyes.
  if (isNew) unfoldEvidence();
  show(byID("failures-pager"), rows.length > 0 && pager(
    `${matches > rows.length ? `These are ${rows.length} of ${number(matches)}. ` : ""}Each pool keeps its latest 20.`,
    ...(hasHistory ? [["All failed jobs", { view: "jobs", result: "failed" }]] : [])));
}

// unfoldEvidence opens the first row that explains a pool, if there is one, and returns its summary.
function unfoldEvidence() {
  const summary = byID("failures").querySelector("summary:has(.explains)");
  if (summary) summary.parentNode.open = true;
  return summary;
}

// Runners that fail alike without a job are one row, whose runner and time are the latest's.
function failureKey({ pool, runner, job, time, cause, message }) {
  return job ? `${runner} ${time}` : `${pool} ${cause} ${runner ? message.replaceAll(runner, "") : message}`;
}

function failureRow(failure, now) {
  return disclosure([
    html("code", { class: `cause ${failure.explains ? "explains" : ""}` }, failure.cause),
    html("span", { class: "what quiet" }, jobTitle(failure.job) || failure.pool),
    failure.time ? timeOf(failure.time, now) : html("span", { class: "when quiet" }, failure.over ? "over" : "now"),
    html("span", { class: "message" }, failure.message, failure.repeats && ` (${number(failure.repeats + 1)} times)`),
  ], evidence(failure, [["Pool", failure.pool], ["Runner", failure.runner], ...jobFacts(failure.job)]));
}

const explanation = (diagnosis) => [
  html("p", { class: "verdict" }, html("code", { class: "cause" }, diagnosis.cause), " ", diagnosis.message),
  evidence(diagnosis),
];

function evidence(diagnosis, context = []) {
  const seen = diagnosis.facts ?? {};
  const memory = [seen.memoryPeak && `peak ${bytes(seen.memoryPeak)}`, seen.memoryLimit && `limit ${bytes(seen.memoryLimit)}`];
  const architecture = [seen.imageArchitecture && `image ${seen.imageArchitecture}`, seen.hostArchitecture && `host ${seen.hostArchitecture}`];
  const output = (kind, label, text) => text && html("pre", { class: kind, tabindex: "0", role: "group", "aria-label": label }, html("span", {}, text));
  return [
    diagnosis.hint && html("p", { class: "hint" }, diagnosis.hint),
    facts([
      ...context, ["Exit code", diagnosis.exitCode], ["Signal", diagnosis.signal], ["Image", seen.image], ["Host", seen.host],
      ["Architecture", architecture.filter(Boolean).join(", ")], ["Memory", memory.filter(Boolean).join(", ")],
      ["OOM kill", seen.oomKilled != null && (seen.oomKilled ? "yes" : "no")],
    ]),
    output("detail", "Detail", diagnosis.detail),
    output("tail", "Log tail", diagnosis.logTail?.join("\n")),
  ];
}
