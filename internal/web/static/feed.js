// @ts-check

/** A gather has its own, shorter deadline, so only a daemon that has hung takes this long. */
const patienceSeconds = 30;
const retrySeconds = 5;

/**
 * A feed asks for one URL again and again, one request at a time, and not while
 * the tab is hidden: every request makes the daemon ask other nodes.
 * @template T
 */
export class Feed {
  /** The latest answer for the URL. @type {T | null} */
  value = null;
  /** Why the latest request failed, if it did. @type {Error | null} */
  error = null;
  url = "";
  #timer = 0;
  #request = new AbortController();
  #interval;
  #changed;

  /** @param {(value: T) => number} interval in seconds @param {() => void} changed */
  constructor(interval, changed) {
    this.#interval = interval;
    this.#changed = changed;
    document.addEventListener("visibilitychange", () => this.#ask());
  }

  /** @param {string} url empty for none */
  follow(url) {
    if (url === this.url) return;
    [this.url, this.value, this.error] = [url, null, null];
    this.#ask();
  }

  async #ask() {
    clearTimeout(this.#timer);
    this.#request.abort();
    if (!this.url || document.hidden) return;
    const { signal } = (this.#request = new AbortController());
    let wait = retrySeconds;
    try {
      const value = /** @type {T} */ (await get(this.url, signal));
      [this.value, this.error, wait] = [value, null, this.#interval(value)];
    } catch (error) {
      if (signal.aborted) return;
      this.error = error instanceof Error ? error : new Error(String(error));
    }
    this.#timer = setTimeout(() => this.#ask(), wait * 1000);
    this.#changed();
  }
}

/** @param {string} path @param {AbortSignal} cancelled @returns {Promise<unknown>} */
async function get(path, cancelled) {
  // fetch refuses a URL with a password, as a relative one has if the page's does.
  const url = new URL(path, location.origin + location.pathname);
  const signal = AbortSignal.any([cancelled, AbortSignal.timeout(patienceSeconds * 1000)]);
  const response = await fetch(url, { signal }).catch(() => {
    throw new Error("the daemon does not answer");
  });
  if (response.ok) return response.json();
  const plain = response.headers.get("Content-Type")?.startsWith("text/plain");
  throw new Error((plain && (await response.text()).trim()) || `the answer is HTTP ${response.status}`);
}
