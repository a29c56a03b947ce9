// Asks the relay for listings, once or again and again.

const LONG_INTEGER = /^-?\d{16,}$/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const PATIENCE_MS = 35000; // the relay itself gives up after 30 seconds
const RETRY_MS = 5000;

// The relay has answered, but with an error.
export class Refusal extends Error {}

// A JavaScript number would round a BIGINT, so long ones are read as text.
function parse(text) {
  return JSON.parse(
    text.replace(STRING_OR_NUMBER, (token) => (LONG_INTEGER.test(token) ? `"${token}"` : token)));
}

// A parameter that is a list is repeated, and an empty one is left out.
export async function list(name, parameters = {}, patienceMs = PATIENCE_MS) {
  // The page's own URL may hold a password, which fetch refuses.
  const url = new URL(`api/v1/${name}`, location.origin + location.pathname);
  for (const [key, values] of Object.entries(parameters)) {
    for (const value of [values].flat().filter(Boolean)) url.searchParams.append(key, value);
  }
  const response = await fetch(url, { signal: AbortSignal.timeout(patienceMs) });
  const body = parse(await response.text());
  if (!response.ok) throw new Refusal(body.error.message);
  return body;
}

export function explain(error) {
  return error instanceof Refusal ? error.message : "The relay does not answer.";
}

// Keeps `rows` fresh while the page is visible. After a failure they stay, and `error` is set.
export class Feed {
  rows = null;
  error = null;
  #load;
  #pause;
  #changed;
  #timer;
  #round = 0;

  // `pause` gives the milliseconds until the next request, from the rows and the time they took.
  constructor(load, pause, changed) {
    this.#load = load;
    this.#pause = pause;
    this.#changed = changed;
  }

  async refresh() {
    clearTimeout(this.#timer);
    const round = ++this.#round;
    const began = performance.now();
    const outcome = await this.#load(this.rows).then(
      (rows) => ({ rows, error: null, loadedAt: Date.now() }), (error) => ({ error }));
    if (round !== this.#round) return;
    Object.assign(this, outcome);
    const took = performance.now() - began;
    const failedFast = this.error && took < PATIENCE_MS / 2;
    this.#timer = setTimeout(() => this.#whenVisible(round),
      failedFast ? RETRY_MS : this.#pause(this.rows ?? [], took));
    this.#changed();
  }

  #whenVisible(round) {
    if (round !== this.#round) return;
    if (document.hidden) {
      document.addEventListener("visibilitychange", () => this.#whenVisible(round), { once: true });
    } else {
      this.refresh();
    }
  }
}
