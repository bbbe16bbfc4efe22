// Draws waiting jobs as a line over stacked runners. A point holds until the next.

const groups = ["busy", "idle", "starting", "leaving"];

const runnersIn = (load, upTo = groups.length) => groups.slice(0, upTo).reduce((sum, group) => sum + (load[group] ?? 0), 0);

// A chart of more than an hour comes from the history, as means by the hour.
const isTrend = (minutes) => minutes > 60;

// chart holds what was last drawn, and the cursor, as a fraction of the axis; 1 is the present.
const chart = { points: null, minutes: 0, cursor: 1, box: null };

function showChart(points, minutes) {
  Object.assign(chart, { points, minutes });
  const element = byID("chart");
  const shown = groups.filter((group) => group in points[0]);
  const axis = timeAxis(points[0].time, points.at(-1).time, minutes);
  const peak = Math.max(...points.map((p) => Math.max(p.waiting, runnersIn(p))));
  const { box, x, y, grid, tick } = plotOn(element, axis, valueAxis(peak, isTrend(minutes) ? 0.1 : 1));
  const steps = (value) => points.map((p, i) => (i ? `H${x(p.time)}V` : `M${x(p.time)} `) + y(value(p))).join("");
  const time = axis.start + chart.cursor * (axis.end - axis.start);
  chart.box = box;

  show(element, svg("svg", { "aria-hidden": "true" },
    grid((value) => number(value, 1)),
    timeTicks(axis, element.clientWidth / 80).filter((t) => x(t.time) < box.right - 24).map((t) => tick(t.time, t.label)),
    // The tallest area comes first, and each lower one is painted over it.
    shown.map((group, i) =>
      svg("path", { class: `area ${group}`, d: `${steps((p) => runnersIn(p, i + 1))}V${box.bottom}H${x(points[0].time)}Z` })).reverse(),
    ["line halo", "line waiting"].map((kind) => svg("path", { class: kind, d: steps((p) => p.waiting) })),
    chart.cursor < 1 && svg("path", { class: "cursor", d: `M${x(time)} ${box.top}V${box.bottom}` })));
  const i = points.findLastIndex((p) => p.time <= time);
  showReading(points[i], ["waiting", ...shown], nameReading(i, time));
}

// nameReading says of which time the point at index i is true.
function nameReading(i, time) {
  const { points, minutes, cursor } = chart;
  if (isTrend(minutes)) {
    const [from, to] = points.slice(Math.min(i, points.length - 2));
    return `mean, ${date(from.time)}, ${clock(from.time).slice(0, 5)} to ${clock(to.time).slice(0, 5)}`;
  }
  if (cursor === 1) return "now";
  return points[i]?.peak ? `peak, ${clock(points[i].time)} to ${clock(points[i + 1].time)}` : clock(time);
}

// showReading gives the values at the cursor, to the eye and to a screen reader.
function showReading(load, names, when) {
  const value = (name) => (load ? number(load[name], 1) : "–");
  const label = (name) => (name === "idle" && !names.includes("starting") ? "idle or starting" : name);
  show(byID("legend"),
    names.map((name) => html("span", { class: `reading ${name}` }, html("b", {}, value(name)), " ", html("span", { class: "key" }, label(name)))),
    html("span", { class: "when quiet" }, when));
  const words = load ? names.map((name) => `${value(name)} ${label(name)}`).join(", ") : "not recorded";
  fill(byID("chart"), { "aria-valuenow": Math.round(100 * chart.cursor), "aria-valuetext": `${when}: ${words}` }, []);
}

function moveCursor(fraction) {
  chart.cursor = Math.min(1, Math.max(0, fraction));
  if (chart.points) showChart(chart.points, chart.minutes);
}

function setUpChart() {
  const element = byID("chart");
  const point = ({ clientX }) =>
    chart.box && moveCursor((clientX - element.getBoundingClientRect().left - chart.box.left) / (chart.box.right - chart.box.left));
  for (const type of ["pointerdown", "pointermove"]) element.addEventListener(type, point);
  // A finger leaves as soon as it has tapped, so its reading stays until the focus moves.
  element.addEventListener("pointerleave", ({ pointerType }) => pointerType === "mouse" && moveCursor(1));
  element.addEventListener("blur", () => moveCursor(1));
  element.addEventListener("keydown", (event) => {
    const by = { ArrowLeft: -0.02, ArrowDown: -0.02, ArrowRight: 0.02, ArrowUp: 0.02, Home: -1, End: 1 }[event.key];
    if (!by) return;
    event.preventDefault();
    moveCursor(chart.cursor + by);
  });
}
