// The second page: what `rag_search` and `rag_read` would give the department's bot.

import { call } from "./api.js";
import { badge, button, byId, html, minute, notice, replace, webLink } from "./dom.js";
import { word } from "./words.js";

const form = byId("search-form");
let attempt;
let latest = null; // the arguments of the latest search, and its result once that has come

export function startSearch(runSafely) {
  attempt = runSafely;
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const given = [...new FormData(form)].filter(([, value]) => value.trim());
    const search = (latest = { arguments: Object.fromEntries(given), waiting: true });
    drawSearch();
    attempt(async () => {
      try {
        search.result = await call("search", search.arguments);
      } finally {
        search.waiting = false;
        if (search === latest) drawSearch();
      }
    });
  });
}

export function clearSearch() {
  latest = null;
  form.reset();
}

export function offerSources(sources) {
  const menu = form.elements.source;
  const chosen = menu.value;
  const open = sources.filter((source) => source.state !== "withdrawn");
  const option = (value, text) => html("option", { value }, text);
  replace(menu, option("", word("all")), open.map(({ source }) => option(source, source)));
  menu.value = open.some(({ source }) => source === chosen) ? chosen : "";
}

export function drawSearch() {
  const result = latest?.result;
  drawSummary();
  replace(byId("results"), result && [result.warnings.map(notice), pageOfHits(latest, result)]);
}

function drawSummary() {
  const count = latest?.result?.hits.length;
  const idle = latest?.waiting ? "searching" : "searchHint";
  byId("summary").textContent = word(count === undefined ? idle : count ? "found" : "nothing", count);
}

/** The next page is added in place, so that whatever has been unfolded stays so. */
function pageOfHits(search, page) {
  const more = moreButton(page.next_cursor, async (cursor, pressed) => {
    const next = await call("search", { ...search.arguments, cursor });
    if (!pressed.isConnected) return; // another search has taken its place
    search.result = { ...next, hits: [...search.result.hits, ...next.hits] };
    const nodes = pageOfHits(search, next);
    pressed.replaceWith(...nodes);
    nodes[0]?.querySelector("summary")?.focus();
    drawSummary();
  });
  return [...page.hits.map((hit) => hitCard(hit, search.arguments.query)), more].filter(Boolean);
}

const moreButton = (cursor, load) =>
  cursor &&
  button(word("more"), async (node) => {
    node.disabled = true;
    await attempt(() => load(cursor, node));
    node.disabled = false;
  });

const markedText = (hit) =>
  html("p", { class: "text" }, hit.parts.map(([text, matched]) =>
    matched ? html("mark", {}, text) : text));

function hitCard(hit, query) {
  const facts = [hit.source, hit.locator, minute(hit.time), hit.authors.join(", ")];
  return html(
    "article",
    { class: "card hit" },
    html(
      "div",
      { class: "heading" },
      html("h2", {}, hit.title),
      badge(word(hit.kind)),
      hit.matched.map((way) => badge(word("matchedBy", word(way)), "good")),
      hit.weak && badge(word("weak"), "warn"),
      webLink(hit.url, word("original")),
    ),
    html("div", { class: "quiet" }, facts.filter(Boolean).join(" · ")),
    hit.topic && html("div", { class: "quiet" }, `${word("topic")}: ${hit.topic}`),
    markedText(hit),
    hit.note && notice(hit.note),
    surroundings(hit, query),
  );
}

function surroundings(hit, query) {
  const body = html("div", { class: "around" });
  const title = word(hit.kind === "document" ? "aroundDocument" : "aroundConversation");
  const details = html("details", {}, html("summary", {}, title), body);
  async function load(cursor, pressed) {
    const page = await call("read", { ref: hit.ref, query, cursor });
    const more = moreButton(page.next_cursor, load);
    if (pressed) pressed.remove();
    else body.replaceChildren();
    body.append(...page.hits.map(markedText), more || "");
    if (pressed) (more || details.firstChild).focus({ preventScroll: true });
  }
  details.addEventListener("toggle", () => {
    if (details.open && !body.hasChildNodes()) attempt(load);
  });
  return details;
}
