// Signing in and out, the language, and which page is shown.
//
// A page is an object that holds its calls and their results: `draw()` returns its nodes, and
// `translate()` asks again for whatever the service worded. Leaving a page drops all of it.

import { addressOf, readAddress } from "./address.js";
import { calls, cancelCalls, dropToken, hasToken, keepToken } from "./api.js";
import { byId, redraw } from "./dom.js";
import { feedbackPage, gapsPage } from "./learning.js";
import { overviewPage } from "./overview.js";
import { clearForm, drawForm } from "./search-form.js";
import { searchPage } from "./search.js";
import { applyLanguage, switchLanguage } from "./words.js";

const PAGES = new Map([["search", searchPage], ["gaps", gapsPage], ["feedback", feedbackPage]]);

let account = null; // the token's department and its sources, once the service has accepted it
let page = null;

function pageName() {
  const { page } = readAddress();
  return PAGES.has(page) ? page : "overview";
}

function open() {
  cancelCalls();
  const start = account && PAGES.get(pageName());
  if (!hasToken()) page = null;
  else if (start) page = start(readAddress().values, account);
  else page = overviewPage(account ? "loading" : "signingIn", accept);
  draw();
}

function accept({ department, sources }) {
  const signingIn = !account;
  account = { department, sources };
  if (pageName() !== "overview") open();
  else draw();
  if (signingIn && pageName() !== "search") document.querySelector("nav [aria-current]").focus();
}

function draw() {
  const name = account && pageName();
  applyLanguage();
  byId("sign-in").hidden = Boolean(page);
  byId("sign-out").hidden = !page;
  byId("search-form").hidden = name !== "search";
  byId("department").hidden = document.querySelector("nav").hidden = !account;
  byId("department").textContent = account?.department ?? "";
  // Each link leads back to its page as it was left.
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.dataset.word === name ? "page" : null;
    if (link.ariaCurrent) link.hash = addressOf(name, readAddress().values);
    if (!account) link.hash = link.dataset.word;
  }
  drawForm();
  redraw(byId("page"), page?.draw());
}

function signOut({ wrongToken }) {
  dropToken();
  account = null;
  clearForm();
  open();
  byId("wrong-token").hidden = !wrongToken;
  byId("token").focus();
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  keepToken(byId("token").value.trim());
  byId("token").value = "";
  open();
});
byId("sign-out").addEventListener("click", () => {
  history.replaceState(null, "", location.pathname); // the address holds the last query
  signOut({ wrongToken: false });
});
byId("language").addEventListener("click", () => {
  switchLanguage();
  page?.translate();
  draw();
});
calls.addEventListener("change", draw);
calls.addEventListener("wrong-token", () => signOut({ wrongToken: true }));
addEventListener("hashchange", open);

if (hasToken()) open();
else signOut({ wrongToken: false });
