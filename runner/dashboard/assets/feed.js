// Polls the handler for one part of the page's data, and shows whether that can be trusted.

const requestTimeout = 8000;

class Feed {
  // data is the latest answer, and fault says why a later one is missing.
  data = null;
  fault = "";
  #options;
  #wanted = null;
  #answered = null;
  #request = null;
  #timer = 0;

  // query gives what is to be asked, or nothing while the part is out of sight. extra gives more
  // parameters, which leave the meaning of the data as it is. changed is called after each answer.
  constructor(options) {
    this.#options = options;
  }

  // fits says that data is of the present selection, and pending that such data is on its way.
  get fits() {
    return this.#wanted !== null && this.#answered === this.#wanted;
  }

  get pending() {
    return !this.fits && this.#request !== null && !this.fault;
  }

  // follow asks at once if the selection has changed, or if again is set.
  follow(again = false) {
    const query = this.#options.query();
    const wanted = query ? String(new URLSearchParams({ part: this.#options.part, ...query })) : null;
    if (wanted === this.#wanted && !again) return;
    this.#wanted = wanted;
    this.stop();
    if (wanted) this.#ask();
  }

  // stop also drops a request in flight, so that a late answer never undoes a choice.
  stop() {
    clearTimeout(this.#timer);
    this.#request?.abort();
    this.#request = null;
  }

  async #ask() {
    const { extra, interval, repeats, changed } = this.#options;
    const request = (this.#request = new AbortController());
    const query = `${this.#wanted}&${new URLSearchParams(extra?.())}`;
    const { data, fault } = await fetchPart(query, AbortSignal.any([request.signal, AbortSignal.timeout(requestTimeout)]));
    if (request !== this.#request) return;
    this.#request = null;
    this.fault = fault ?? "";
    if (data) [this.data, this.#answered] = [data, this.#wanted];
    if (repeats()) this.#timer = setTimeout(() => this.#ask(), fault ? Math.min(interval, 5000) : interval);
    changed();
  }
}

async function fetchPart(query, signal) {
  try {
    // By convention, this header asks a server to refuse without having the browser prompt for a password.
    const headers = { "X-Requested-With": "XMLHttpRequest" };
    // A relative URL would inherit any password in the page's own, which fetch refuses.
    const response = await fetch(`${location.origin}${location.pathname}?${query}`, { signal, headers, redirect: "manual" });
    return response.ok ? { data: await response.json() } : { fault: await explainRefusal(response) };
  } catch {
    return { fault: "The manager does not answer." };
  }
}

async function explainRefusal(response) {
  if (response.status === 401 || response.type === "opaqueredirect") {
    return "The password or session is no longer accepted: reload the page to sign in again.";
  }
  const type = response.headers.get("Content-Type") ?? "";
  const words = type.startsWith("text/plain") ? await response.text() : type.includes("json") && (await response.json()).error;
  return words ? sentence(String(words).trim().slice(0, 400)) : `The manager does not answer (HTTP ${response.status}).`;
}

// showPanel has draw fill a panel from feed. Data of another selection is hidden, and never drawn.
function showPanel(id, feed, draw) {
  const panel = byID(id);
  const lacking = !feed.fits && !feed.pending;
  panel.setAttribute("aria-busy", feed.pending);
  panel.classList.toggle("lacking", lacking);
  panel.classList.toggle("stale", Boolean(feed.fault));
  show(panel.querySelector(".fault"), lacking ? `Nothing is known of this choice. ${feed.fault}` : feed.fault && `Stale. ${feed.fault}`);
  if (feed.fits) draw(feed.data);
}
