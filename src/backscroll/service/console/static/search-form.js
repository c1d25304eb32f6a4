// The search form. It is filled from the address, and submitting it changes the address.

import { goTo } from "./address.js";
import { byId, html, replace } from "./dom.js";
import { word } from "./words.js";

const form = byId("search-form");
const filters = byId("filters");

/** The fields that are filled in. An address's unknown names and impossible dates are not. */
const filledIn = () => Object.fromEntries([...new FormData(form)].filter(([, text]) => text.trim()));

/** Show these values, and return those that the form could take. */
export function fillForm(values, sources) {
  const open = sources.filter((one) => one.state !== "withdrawn").map((one) => one.source);
  // An address may name a source that is not open here. Left out, it would widen the search.
  const offered = new Set([...open, values.source].filter(Boolean));
  replace(
    form.elements.source,
    html("option", { value: "", "data-word": "all" }),
    [...offered].map((source) => html("option", { value: source }, source)),
  );
  for (const field of form.querySelectorAll("[name]")) {
    if (field.type === "checkbox") field.checked = values[field.name] === field.value;
    else field.value = values[field.name] ?? "";
    if (field.selectedIndex < 0) field.selectedIndex = 0;
  }
  // On a phone the filters would push the first hit off the screen.
  filters.open = !matchMedia("(max-width: 50rem)").matches;
  if (!Object.keys(values).length) queueMicrotask(() => form.elements.query.focus());
  return filledIn();
}

export function clearForm() {
  form.reset();
  replace(form.elements.source);
}

export function drawForm() {
  const set = Object.keys(filledIn()).filter((name) => filters.contains(form.elements[name]));
  byId("filters-set").textContent = set.length ? `: ${set.map((name) => word(name)).join(", ")}` : "";
}

form.addEventListener("change", drawForm);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  goTo("search", filledIn());
});
