// Puts times, amounts and jobs into words.

const number = (n, digits = 0) => n.toLocaleString("en", { maximumFractionDigits: digits });

const percent = (share) => `${number(100 * share)}%`;

const money = (n) => (n > 0 && n < 0.005 ? "<0.01" : n.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 }));

const hours = (seconds) => (seconds < 60 ? `${number(seconds)} s` : seconds < 3600 ? `${number(seconds / 60)} min` : `${number(seconds / 3600, 1)} h`);

const sentence = (text) => text.replace(/^./, (first) => first.toUpperCase()).replace(/[^.:]$/, "$&.");

const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;

const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

const date = (time) => new Date(time).toLocaleDateString("en-GB", { weekday: "short", day: "numeric", month: "short" });

// moment is the time of day, with the date if that is not today's.
const moment = (time, now) => (date(time) === date(now) ? clock(time) : `${date(time)}, ${clock(time).slice(0, 5)}`);

const timeOf = (time, now) =>
  html("time", { class: "when quiet", datetime: new Date(time).toISOString(), title: `${duration(now - new Date(time))} ago` }, moment(time, now));

// between is empty unless both times are known.
const between = (from, to) => (from && to ? duration(new Date(to) - new Date(from)) : "");

function duration(milliseconds) {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  const minutes = Math.floor(seconds / 60);
  const wholeHours = Math.floor(minutes / 60);
  if (minutes === 0) return `${seconds}s`;
  if (wholeHours === 0) return `${minutes}m ${seconds % 60}s`;
  return wholeHours < 48 ? `${wholeHours}h ${minutes % 60}m` : `${Math.floor(wholeHours / 24)}d`;
}

function bytes(n) {
  const [size, unit] = n < 2 ** 30 ? [2 ** 20, "MiB"] : [2 ** 30, "GiB"];
  return `${Number((n / size).toFixed(1))} ${unit}`;
}

// jobTitle is isolated, so that marks of direction in a name cannot reorder its neighbours.
function jobTitle(job) {
  const title = [job?.project, job?.name || job?.id].filter(Boolean).join(" / ");
  return title && html("bdi", {}, title);
}

// jobFacts links a job's URL only if it is that of a web page.
function jobFacts(job = {}) {
  const link = /^https?:\/\//i.test(job.url) && html("a", { href: job.url, rel: "noopener noreferrer" }, job.url);
  return [
    ["Job", jobTitle(job)], ["Job ID", job.name && job.id], ["Workflow", job.workflow], ["Labels", job.labels],
    ["Its page", link || job.url], ["Waited", between(job.queuedAt, job.startedAt)],
  ];
}

const badge = (kind, text = kind) => html("span", { class: `badge ${kind}` }, text);

const figure = (value, label, kind = "") => html("span", { class: `figure ${kind}` }, html("b", {}, value), " ", label);
