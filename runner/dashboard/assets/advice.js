// Draws wait against cost, for a pool's recent jobs as they are replayed with other settings.

const nanosecond = 1e-9;

const wait = (seconds) => (seconds < 60 ? `${number(seconds, seconds < 1 ? 2 : 1)}s` : duration(1000 * seconds));

function showAdvice({ options, noJobs, since, max, startTime, hourlyPrice }, pool) {
  show(byID("advised"), `pool ${pool}`);
  byID("comparison").hidden = !options;
  if (!options) {
    show(byID("advice-notes"), noJobs ? "The pool has finished no job in the last four weeks." : "The pool's jobs are being replayed…");
    return;
  }
  const cost = (option) => (option.runnerSeconds * (hourlyPrice || 1)) / 3600;
  showScatter(options.map((option) => ({ cost: cost(option), wait: option.meanWaitSeconds })), hourlyPrice ? "cost" : "runner hours");
  show(byID("options"), table(["Settings", "Mean wait", hourlyPrice > 0 && "Cost", "Runner time", "Warm", "95% wait"], options.map((option, i) => [
    [html("span", { class: "marker" }, String(i + 1)), " ", html("code", {}, option.settings)],
    wait(option.meanWaitSeconds), hourlyPrice > 0 && money(cost(option)), hours(option.runnerSeconds), percent(option.warm), wait(option.p95WaitSeconds),
  ])));
  show(byID("advice-notes"), `${count(options[0].jobs, "job")} since ${date(since)}, replayed with max ${number(max)} and a start of `,
    `${wait(startTime * nanosecond)}. A warm job finds a runner ready. Lower and further left is better.`);
}

// showScatter numbers the points from 1. Those that lie close together share a label.
function showScatter(points, unit) {
  const element = byID("scatter");
  const across = valueAxis(Math.max(...points.map((p) => p.cost)), 0.001);
  const up = valueAxis(Math.max(...points.map((p) => p.wait)), 0.01);
  const { box, x, y, grid, tick } = plotOn(element, across, up, { left: 56, right: 28, top: 32, bottom: 42 });
  const spots = points.map((point, i) => ({ x: x(point.cost), y: y(point.wait), name: i + 1 }));
  const clusters = Map.groupBy(spots, (spot) => spots.find((other) => Math.hypot(other.x - spot.x, other.y - spot.y) < 14));
  show(element, svg("svg", { "aria-hidden": "true" },
    grid(wait), across.ticks.map((value) => tick(value, number(value, 3))),
    svg("text", { x: 10, y: 12 }, "mean wait"), svg("text", { x: box.right, y: box.bottom + 36, "text-anchor": "end" }, unit),
    spots.map((spot) => svg("circle", { class: "spot", cx: spot.x, cy: spot.y, r: 6 })),
    [...clusters].map(([first, all]) => svg("text", { class: "marker", x: first.x + 10, y: first.y - 6 }, all.map(({ name }) => name).join(", ")))));
}
