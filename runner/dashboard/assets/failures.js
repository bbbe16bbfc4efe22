// Shows failures and their evidence.

function showFailures(failures, now) {
  const list = byID("failures");
  // Only the first that the reader sees is unfolded, so that nothing later opens under their eyes.
  const unfold = !list.querySelector("details");
  show(list, failures.length ? failures.map((failure, i) => failureRow(failure, unfold && i === 0, now)) : placeholder("Nothing has failed."));
}

function failureRow(failure, open, now) {
  return html("li", { "data-key": [failure.runner, failure.time, failure.job?.id, failure.cause].join(" ") }, html("details", { open: open && "" },
    html("summary", {},
      html("code", { class: "cause" }, failure.cause),
      html("span", { class: "quiet what" }, jobTitle(failure.job) || failure.pool),
      html("time", { class: "quiet when", datetime: new Date(failure.time).toISOString() }, `${duration(now - Date.parse(failure.time))} ago`),
      html("span", { class: "message" }, failure.repeats ? `${failure.message} (${failure.repeats + 1} times)` : failure.message)),
    html("div", { class: "more" },
      html("p", { class: "hint" }, failure.hint),
      evidence(failure, [["Pool", failure.pool], ["Runner", failure.runner], ...jobFacts(failure.job)]))));
}

function evidence(diagnosis, context = []) {
  const seen = diagnosis.facts ?? {};
  const memory = [seen.memoryPeak && `peak ${bytes(seen.memoryPeak)}`, seen.memoryLimit && `limit ${bytes(seen.memoryLimit)}`];
  const architecture = [seen.imageArchitecture && `image ${seen.imageArchitecture}`, seen.hostArchitecture && `host ${seen.hostArchitecture}`];
  const output = (label, text) => text && html("pre", { tabindex: "0", role: "group", "aria-label": label, "data-key": label }, text);
  return [
    facts([
      ...context, ["Exit code", diagnosis.exitCode], ["Signal", diagnosis.signal], ["Image", seen.image], ["Host", seen.host],
      ["Architecture", architecture.filter(Boolean).join(", ")], ["Memory", memory.filter(Boolean).join(", ")],
      ["OOM kill", seen.oomKilled != null && (seen.oomKilled ? "yes" : "no")],
    ]),
    output("Detail", diagnosis.detail),
    output("Log tail", diagnosis.logTail?.join("\n")),
  ];
}
