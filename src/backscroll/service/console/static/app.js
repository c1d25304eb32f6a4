// Signing in and out, the language, and which page is shown.

import { WrongToken, call, dropToken, hasToken, keepToken } from "./api.js";
import { byId } from "./dom.js";
import { drawOverview } from "./overview.js";
import { clearSearch, drawSearch, offerSources, startSearch } from "./search.js";
import { applyLanguage, switchLanguage } from "./words.js";

let overview = null;

function draw() {
  const page = overview && (location.hash === "#search" ? "search" : "overview");
  applyLanguage();
  byId("sign-in").hidden = Boolean(overview);
  for (const node of [document.querySelector("nav"), byId("sign-out"), byId("department")]) {
    node.hidden = !overview;
  }
  for (const name of ["overview", "search"]) {
    byId(`${name}-page`).hidden = page !== name;
    document.querySelector(`nav [href="#${name}"]`).ariaCurrent = page === name ? "page" : null;
  }
  byId("department").textContent = overview?.department ?? "";
  drawOverview(overview);
  offerSources(overview?.sources ?? []);
  drawSearch();
}

function signOut() {
  dropToken();
  overview = null;
  clearSearch();
  draw();
  byId("token").focus();
}

/** Run something that calls the service, and show what goes wrong. */
async function attempt(action) {
  byId("error").hidden = true;
  try {
    await action();
  } catch (error) {
    if (error instanceof WrongToken) signOut();
    byId("error").textContent = error.message;
    byId("error").hidden = false;
    byId("error").scrollIntoView({ block: "nearest" });
  }
}

async function refresh() {
  await attempt(async () => {
    const loaded = await call("overview");
    if (hasToken()) overview = loaded; // unless signed out meanwhile
  });
  draw();
}

byId("sign-in").addEventListener("submit", async (event) => {
  event.preventDefault();
  keepToken(byId("token").value.trim());
  byId("token").value = "";
  await refresh();
  document.querySelector("nav [aria-current]")?.focus();
});
byId("sign-out").addEventListener("click", signOut);
byId("language").addEventListener("click", () => {
  switchLanguage();
  draw();
});
addEventListener("hashchange", () => {
  draw();
  if (location.hash === "#search") byId("search-form").elements.query.focus();
  else if (overview) refresh();
});

startSearch(attempt);
applyLanguage();
if (hasToken()) refresh();
else signOut();
