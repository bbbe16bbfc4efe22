// Draws waiting jobs as a line over stacked runners. A point holds until the next.

const groups = ["busy", "idle", "starting", "leaving"];

const runnersIn = (load, upTo = groups.length) => groups.slice(0, upTo).reduce((sum, group) => sum + load[group], 0);

// timeAxis is the chosen span, or the part of it from first on, but at least a minute.
function timeAxis(first, end, minutes) {
  const start = Math.min(end - 60_000, Math.max(end - minutes * 60_000, first));
  return { start, end, fraction: (time) => Math.min(1, Math.max(0, (time - start) / (end - start))) };
}

// gridStep is a round number, of which four reach peak.
function gridStep(peak) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(1, peak / 4)));
  return [1, 1.5, 2, 3, 5, 10].map((n) => n * magnitude).find((step) => Number.isInteger(step) && 4 * step >= peak);
}

function timeTicks({ start, end }, most) {
  const step = 1000 * ([15, 30, 60, 120, 300, 600, 900].find((seconds) => (end - start) / (1000 * seconds) <= most) ?? 1800);
  const ticks = [];
  for (let time = Math.ceil(start / step) * step; time <= end; time += step) {
    ticks.push({ time, label: clock(time).slice(0, step < 60_000 ? 8 : 5) });
  }
  return ticks;
}

const plotBox = (chart) => ({ left: 44, right: chart.clientWidth - 4, top: 8, bottom: chart.clientHeight - 22 });

// showChart marks the moment at cursor, a fraction of the axis; 1 is the present.
function showChart(points, minutes, cursor) {
  const axis = timeAxis(points[0].time, points.at(-1).time, minutes);
  const chart = byID("chart");
  const box = plotBox(chart);
  const step = gridStep(Math.max(...points.map((p) => Math.max(p.waiting, runnersIn(p)))));
  const x = (time) => Number((box.left + axis.fraction(time) * (box.right - box.left)).toFixed(1));
  const y = (n) => Number((box.bottom - (n / (4 * step)) * (box.bottom - box.top)).toFixed(1));
  const steps = (value) => points.map((p, i) => (i ? `H${x(p.time)}V` : `M${x(p.time)} `) + y(value(p))).join("");
  const moment = axis.start + cursor * (axis.end - axis.start);

  show(chart, svg("svg", { "aria-hidden": "true" },
    [0, 1, 2, 3, 4].map((i) => [
      svg("path", { class: "grid", d: `M${box.left} ${y(i * step)}H${box.right}` }),
      svg("text", { x: box.left - 8, y: y(i * step) + 4, "text-anchor": "end" }, number(i * step)),
    ]),
    timeTicks(axis, chart.clientWidth / 90).filter(({ time }) => x(time) < box.right - 24).map(({ time, label }) =>
      svg("text", { x: x(time), y: box.bottom + 18, "text-anchor": "middle" }, label)),
    // The tallest area comes first, and each lower one is painted over it.
    groups.map((group, i) =>
      svg("path", { class: `area ${group}`, d: `${steps((p) => runnersIn(p, i + 1))}V${box.bottom}H${x(points[0].time)}Z` })).reverse(),
    ["line halo", "line waiting"].map((kind) => svg("path", { class: kind, d: steps((p) => p.waiting) })),
    cursor < 1 && svg("path", { class: "cursor", d: `M${x(moment)} ${box.top}V${box.bottom}` })));
  showReading(points.findLast((p) => p.time <= moment), cursor < 1 ? clock(moment) : "now", cursor);
}

// showReading gives the values at the cursor, to the eye and to a screen reader.
function showReading(load, when, cursor) {
  const names = ["waiting", ...groups];
  show(byID("legend"),
    names.map((name) => html("span", { class: `reading ${name}` }, html("b", {}, load ? number(load[name]) : "–"), " ", html("span", { class: "key" }, name))),
    html("span", { class: "quiet when" }, when));
  const words = load ? names.map((name) => `${load[name]} ${name}`).join(", ") : "not recorded";
  fill(byID("chart"), { "aria-valuenow": Math.round(100 * cursor), "aria-valuetext": `${when}: ${words}` }, []);
}

// cursorAt is the fraction of the axis that a pointer's event is over.
function cursorAt(event) {
  const chart = byID("chart");
  const { left, right } = plotBox(chart);
  return (event.clientX - chart.getBoundingClientRect().left - left) / (right - left);
}
