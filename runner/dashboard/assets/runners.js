// Shows a page of runners, with their timelines on one axis.

function showRunners({ rows, matches, page, pages }, now, { minutes, state, search }) {
  const axis = timeAxis(Math.min(now, ...rows.flatMap((row) => row.timeline.map(({ time }) => Date.parse(time)))), now, minutes);
  show(byID("runners"), rows.length ? rows.map((row) => runnerRow(row, axis)) : placeholder(state || search ? "No runner matches." : "There is no runner now."));
  show(byID("matches"), count(matches, "runner"), pages > 1 && `, page ${page} of ${pages}`);
  // A disabled button would lose the keyboard's focus.
  byID("previous").setAttribute("aria-disabled", page === 1);
  byID("next").setAttribute("aria-disabled", page === pages);
}

function runnerRow(runner, axis) {
  const spells = runner.timeline.map(({ state, time }, i, all) =>
    ({ state, start: Date.parse(time), end: i + 1 < all.length ? Date.parse(all[i + 1].time) : axis.end }));
  const length = (spell) => duration(spell.end - spell.start);
  const percent = (time) => 100 * axis.fraction(time);
  return html("li", { "data-key": runner.name }, html("details", {},
    html("summary", {},
      html("span", { class: "who" },
        html("span", { class: "what" }, jobTitle(runner.job) || runner.reason || runner.pool),
        html("code", { class: "quiet" }, runner.name)),
      badge(runner.state),
      svg("svg", { class: "bar", "aria-hidden": "true" }, spells.map((spell) =>
        svg("rect", { class: spell.state, x: `${percent(spell.start)}%`, width: `${percent(spell.end) - percent(spell.start)}%`, height: "100%" },
          svg("title", {}, `${spell.state} for ${length(spell)}`)))),
      html("span", { class: "quiet when" }, spells.length > 0 && length(spells.at(-1)))),
    html("div", { class: "more" },
      html("ol", { class: "timeline" }, spells.map((spell) =>
        html("li", {}, html("span", { class: "quiet" }, clock(spell.start)), " ", badge(spell.state), " ", length(spell)))),
      facts([["Pool", runner.pool], ["Backend", runner.backend], ["Why there", runner.placement], ["Reason", runner.reason], ...jobFacts(runner.job), ...Object.entries(runner.metadata ?? {})]))));
}
