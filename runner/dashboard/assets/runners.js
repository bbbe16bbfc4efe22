// Shows a page of runners, with their timelines on one axis.

function showRunners({ runners: { rows, matches, page, pages }, unfolded = [] }, now, { pool, minutes, state, search }) {
  const axis = timeAxis(Math.min(now, ...rows.flatMap((row) => row.timeline.map(({ time }) => Date.parse(time)))), now, Math.min(minutes, 60));
  const revise = (runner) => withNews(runner, unfolded.find(({ name }) => name === runner.name));
  showRows(byID("runners"), `${pool} ${state} ${search} ${readSelection().page}`, rows.map(revise), {
    key: (runner) => runner.name,
    row: (runner) => runnerRow(runner, axis),
    revise,
    empty: state || search ? "No runner matches." : "There is no runner now.",
  });
  show(byID("runners-pager"), pages === 1 ? pager(count(matches, "runner")) : pager(`${count(matches, "runner")}, page ${page} of ${pages}`,
    ["Previous", page > 1 && { page: page - 1 }], ["Next", page < pages && { page: page + 1 }]));
}

// withNews brings a runner up to date. Of one that has gone, the news has at most its ending.
function withNews(runner, news) {
  if (!news) return runner;
  if (news.state) return news;
  const ending = news.ending ?? runner.ending;
  const seen = ({ state, time }) => runner.timeline.some((entry) => entry.state === state && entry.time === time);
  return { ...runner, state: "gone", reason: "", ending, timeline: [...runner.timeline, ...(ending?.timeline ?? []).filter((entry) => !seen(entry))] };
}

function runnerRow(runner, axis) {
  const gone = runner.state === "gone";
  // The ending's job is the last that ended, which a reusable runner may have followed with another.
  const { job: lastJob, result, diagnosis } = (gone || !runner.job || runner.job.id === runner.ending?.job?.id ? runner.ending : null) ?? {};
  const job = lastJob ?? runner.job;
  const spells = runner.timeline.map(({ state, time }, i, all) =>
    ({ state, start: Date.parse(time), end: all[i + 1] ? Date.parse(all[i + 1].time) : gone ? null : axis.end }));
  const length = (spell) => between(spell.start, spell.end);
  const place = runner.backend && runner.backend + (runner.placement ? ` (${runner.placement})` : "");
  return disclosure([
    html("span", { class: "who" },
      html("span", { class: "what" }, jobTitle(job) || runner.reason || runner.pool),
      html("span", { class: "what quiet" }, place && `on ${place} · `, html("code", {}, runner.name))),
    badge(runner.state),
    bar(spells.filter(({ end }) => end).map((spell) =>
      ({ kind: spell.state, from: axis.fraction(spell.start), to: axis.fraction(spell.end), title: `${spell.state} for ${length(spell)}` }))),
    html("span", { class: "when quiet" }, gone ? result : spells.length > 0 && length(spells.at(-1))),
  ], [
    html("div", { class: "halves" },
      html("ol", { class: "timeline" }, spells.map((spell) =>
        html("li", { "data-key": `${spell.state} ${spell.start}` }, html("span", { class: "quiet" }, clock(spell.start)), " ", badge(spell.state), " ", length(spell)))),
      facts([
        ["Runner", runner.name], ["Pool", runner.pool], ["Backend", runner.backend], ["Why there", runner.placement], ["Reason", runner.reason],
        ...jobFacts(job), ["Result", result ? badge(result) : gone && job && "not known yet"], ...Object.entries(runner.metadata ?? {}),
      ])),
    diagnosis && explanation(diagnosis),
  ]);
}
