// The token stays in this tab, and travels only in the Authorization header.

import { word } from "./words.js";

const KEY = "backscroll-token";

export class WrongToken extends Error {}

export const hasToken = () => sessionStorage.getItem(KEY) !== null;
export const keepToken = (token) => sessionStorage.setItem(KEY, token);
export const dropToken = () => sessionStorage.removeItem(KEY);

export async function call(route, body) {
  const token = sessionStorage.getItem(KEY) ?? "";
  // A header cannot carry Hangul, which is what an input method left on would type.
  if (!/^[ -~]+$/.test(token)) throw new WrongToken(word("wrongToken"));
  let response, result;
  try {
    response = await fetch(`console/${route}`, {
      method: body ? "POST" : "GET",
      headers: { Authorization: `Bearer ${token}` },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(60_000),
    });
    result = await response.json();
  } catch {
    throw new Error(word("unreachable"));
  }
  if (response.status === 401) throw new WrongToken(word("wrongToken"));
  if (!response.ok) throw new Error(result.error.message);
  return result;
}
