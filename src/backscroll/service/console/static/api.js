// Calls to the service. The token stays in this tab, and travels only in the Authorization header.

import { currentLanguage, word } from "./words.js";

const KEY = "backscroll-token";
const TIMEOUT_MS = 60_000;
const RETRY_MS = 3_000;

export const hasToken = () => sessionStorage.getItem(KEY) !== null;
export const keepToken = (token) => sessionStorage.setItem(KEY, token);
export const dropToken = () => sessionStorage.removeItem(KEY);

/** Fires `change` when a call starts or ends, and `wrong-token` when the token opens nothing. */
export const calls = new EventTarget();

let current = new AbortController();

/** After this, no earlier call is answered or retried. */
export function cancelCalls() {
  current.abort();
  current = new AbortController();
}

/** One call, whose state the page draws: `waiting`, and then a `result` or an `error`. */
export class Call {
  waiting = false;
  result = null;
  error = null;
  #signal = current.signal;
  #retry;

  constructor(route, { body, onResult } = {}) {
    Object.assign(this, { route, body, onResult });
    this.send();
  }

  async send() {
    if (this.waiting || this.#signal.aborted) return;
    clearTimeout(this.#retry);
    this.waiting = true;
    queueMicrotask(announce); // by then, whoever made this call has kept it
    const language = currentLanguage();
    const { result = null, error = null } = await ask(this.route, this.body, this.#signal);
    if (this.#signal.aborted) return;
    if (error?.status === 401) return void calls.dispatchEvent(new Event("wrong-token"));
    Object.assign(this, { waiting: false, result, error });
    if (error?.unreachable) this.#retry = setTimeout(() => this.send(), RETRY_MS);
    if (!error) this.onResult?.(result);
    const isOutdated = language !== currentLanguage() && (error || result.warnings?.length);
    if (isOutdated) this.send();
    announce();
  }

  get errorText() {
    return this.error.unreachable ? word("unreachable") : this.error.message;
  }
}

export const announce = () => calls.dispatchEvent(new Event("change"));

async function ask(route, body, signal) {
  const token = sessionStorage.getItem(KEY) ?? "";
  // A header cannot carry Hangul, which is what an input method left on would type.
  if (!/^[ -~]+$/.test(token)) return { error: { status: 401 } };
  try {
    const response = await fetch(`console/${route}`, {
      method: body ? "POST" : "GET",
      headers: { Authorization: `Bearer ${token}`, "Accept-Language": currentLanguage() },
      body: body && JSON.stringify(body),
      signal: AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]),
    });
    if (!response.ok) {
      return { error: { status: response.status, message: (await response.json()).error.message } };
    }
    const isFile = response.headers.get("Content-Type").startsWith("text/csv");
    return { result: await (isFile ? response.blob() : response.json()) };
  } catch {
    return { error: { unreachable: true } };
  }
}
