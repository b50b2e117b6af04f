// @ts-check

/** A gather has its own, shorter deadline, so only a daemon that has hung takes this long. */
const patienceSeconds = 30;
const retrySeconds = 5;
/** The daemon itself is checked this often, and may take this long to answer. */
const checkSeconds = 1;
const checkPatienceSeconds = 4;

/** The daemon gave no answer, so no other question will get one. */
class Silence extends Error {
  constructor() {
    super("the daemon does not answer");
  }
}

/** The daemon answered that it cannot take the question. */
export class Refusal extends Error {}

/**
 * An answer comes with the parameters of its question and the time of its arrival by the browser's clock.
 * @template T
 * @typedef {{url: string, asked: URLSearchParams, value: T, arrived: number}} Answer
 */

/**
 * A feed asks for one URL again and again, one request at a time, and not while
 * the tab is hidden: every request makes the daemon ask other nodes.
 * @template {{refresh_seconds: number}} T
 */
export class Feed {
  /** The latest answer may be for an earlier URL. It outlasts errors. @type {Answer<T> | null} */
  last = null;
  /** Why the latest request failed, if it did. @type {Error | null} */
  error = null;
  url = "";
  #timer = 0;
  #request = new AbortController();
  #changed;

  /** @param {() => void} changed */
  constructor(changed) {
    this.#changed = changed;
    document.addEventListener("visibilitychange", () => this.refresh());
  }

  /** This is the latest answer, if it is for the URL. */
  get current() {
    return this.last?.url === this.url ? this.last.value : null;
  }

  /** @param {string} url empty for none */
  follow(url) {
    if (url === this.url) return;
    this.url = url;
    if (!(this.error instanceof Silence) || !url) this.error = null;
    this.refresh();
  }

  /** Takes another spelling of the current answer's URL, without asking again. @param {string} url */
  rename(url) {
    this.url = url;
    if (this.last) this.last = { ...this.last, url, asked: parametersOf(url) };
  }

  /** Records a failure that was seen elsewhere. It stands until the next answer. @param {Error} error */
  fail(error) {
    if (!this.url || this.error?.message === error.message) return;
    this.error = error;
    this.#changed();
  }

  async refresh() {
    clearTimeout(this.#timer);
    this.#request.abort();
    if (!this.url || document.hidden) return;
    this.#request = new AbortController();
    const { signal } = this.#request;
    let wait = retrySeconds;
    try {
      const value = /** @type {T} */ (await get(this.url, signal));
      this.last = { url: this.url, asked: parametersOf(this.url), value, arrived: Date.now() };
      this.error = null;
      wait = value.refresh_seconds;
    } catch (error) {
      if (signal.aborted) return;
      this.error = error instanceof Error ? error : new Error(String(error));
    }
    this.#timer = setTimeout(() => this.refresh(), wait * 1000);
    this.#changed();
  }
}

/**
 * Fails the feeds as soon as the daemon stops answering, and refreshes them when it is back.
 * A feed alone may not notice for half a minute. This check costs the other nodes nothing.
 * @param {Pick<Feed<never>, "fail" | "refresh">[]} feeds
 */
export async function watchDaemon(...feeds) {
  let wasUp = true;
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, checkSeconds * 1000));
    if (document.hidden) continue;
    const up = await isUp();
    for (const feed of feeds) {
      if (!up) feed.fail(new Silence());
      else if (!wasUp) feed.refresh();
    }
    wasUp = up;
  }
}

/** A proxy answers for a dead daemon with a status from 500 on. */
async function isUp() {
  const signal = AbortSignal.timeout(checkPatienceSeconds * 1000);
  const response = await fetch(absolute("-/ready"), { method: "HEAD", cache: "no-store", signal }).catch(() => null);
  return response !== null && response.status < 500;
}

/** fetch refuses a URL with a password, as a relative one has if the page's does. @param {string} path */
export function absolute(path) {
  return new URL(path, location.origin + location.pathname);
}

/** @param {string} path */
function parametersOf(path) {
  return absolute(path).searchParams;
}

/** @param {string} path @param {AbortSignal} cancelled @returns {Promise<unknown>} */
async function get(path, cancelled) {
  const signal = AbortSignal.any([cancelled, AbortSignal.timeout(patienceSeconds * 1000)]);
  const response = await fetch(absolute(path), { signal }).catch(() => {
    throw new Silence();
  });
  if (response.ok) return response.json();
  const plain = response.headers.get("Content-Type")?.startsWith("text/plain");
  const why = (plain && (await response.text()).trim()) || `the answer is HTTP ${response.status}`;
  throw [404, 422].includes(response.status) ? new Refusal(why) : new Error(why);
}
