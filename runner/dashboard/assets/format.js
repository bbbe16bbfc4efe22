// Puts times, amounts and jobs into words.

const number = (n) => n.toLocaleString("en");

const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;

const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

function duration(milliseconds) {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes === 0) return `${seconds}s`;
  if (hours === 0) return `${minutes}m ${seconds % 60}s`;
  return hours < 48 ? `${hours}h ${minutes % 60}m` : `${Math.floor(hours / 24)}d`;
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
  const wait = job.queuedAt && job.startedAt && duration(Date.parse(job.startedAt) - Date.parse(job.queuedAt));
  return [["Job", jobTitle(job)], ["Job ID", job.name && job.id], ["Workflow", job.workflow], ["Link", link || job.url], ["Waited", wait]];
}

const badge = (kind) => html("span", { class: `badge ${kind}` }, kind);
