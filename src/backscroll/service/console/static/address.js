// The page and its arguments, kept after `#` so that no proxy's log holds a query.

export function readAddress() {
  const [, page, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  return { page, values: Object.fromEntries(new URLSearchParams(query)) };
}

export function addressOf(page, values) {
  const query = String(new URLSearchParams(values));
  return `#${page}${query && `?${query}`}`;
}

/** Going to the present address loads it again, without a step in the history. */
export function goTo(page, values) {
  const address = addressOf(page, values);
  if (address === location.hash) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = address;
}
