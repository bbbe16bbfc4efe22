// Has what the charts share: scales, grids and labels.

// valueAxis runs from zero past peak, in four round steps of at least finest.
function valueAxis(peak, finest = 1) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(finest, peak / 4)));
  const step = [1, magnitude > finest && 1.5, 2, 3, 5, 10].map((n) => n * magnitude).find((n) => n > 0 && 4 * n >= peak);
  return { ticks: [0, 1, 2, 3, 4].map((i) => i * step), fraction: (value) => value / (4 * step) };
}

// timeAxis is the chosen span, or the part of it from first on, but at least a minute.
function timeAxis(first, end, minutes = Infinity) {
  const start = Math.min(end - 60_000, Math.max(end - minutes * 60_000, first));
  return { start, end, fraction: (time) => Math.min(1, Math.max(0, (time - start) / (end - start))) };
}

// timeTicks returns at most so many round moments on the reader's clock.
function timeTicks({ start, end }, most) {
  const minutes = [0.25, 0.5, 1, 2, 5, 10, 15, 30, 120, 180, 360, 720, 1440, 2880].find((n) => (end - start) / (60_000 * n) <= most) ?? 5760;
  const step = 60_000 * minutes;
  const offset = (time) => 60_000 * new Date(time).getTimezoneOffset();
  const ticks = [];
  for (let local = Math.ceil((start - offset(start)) / step) * step; local + offset(local) <= end; local += step) {
    const time = local + offset(local);
    ticks.push({ time, label: minutes >= 120 && local % 86_400_000 === 0 ? date(time).replace(/,? (\d+).*/, " $1") : clock(time).slice(0, minutes < 1 ? 8 : 5) });
  }
  return ticks;
}

// plotOn places two axes in an element, and leaves room for their labels.
function plotOn(element, across, up, { left = 44, right = 4, top = 8, bottom = 22 } = {}) {
  const box = { left, right: element.clientWidth - right, top, bottom: element.clientHeight - bottom };
  const x = (value) => Number((box.left + across.fraction(value) * (box.right - box.left)).toFixed(1));
  const y = (value) => Number((box.bottom - up.fraction(value) * (box.bottom - box.top)).toFixed(1));
  return {
    box, x, y,
    grid: (label) => up.ticks.map((value) => [
      svg("path", { class: "grid", d: `M${box.left} ${y(value)}H${box.right}` }),
      svg("text", { x: box.left - 8, y: y(value) + 4, "text-anchor": "end" }, label(value)),
    ]),
    tick: (value, label) => svg("text", { x: x(value), y: box.bottom + 18, "text-anchor": "middle" }, label),
  };
}
