// One hit, and what it unfolds to.

import { Call, announce } from "./api.js";
import { html, on } from "./dom.js";
import { badge, button, facts, minute, notice, pending, quiet, webLink } from "./parts.js";
import { word } from "./words.js";

const PAGE_CHARS = 6000;

const markedText = (hit) =>
  html("p", { class: "text" }, hit.parts.map(([text, matched]) =>
    matched ? html("mark", {}, text) : text));

/** `place` has the hit's `key` on the page, the `query`, and the page's map of what is `unfolded`. */
export const hitCard = (hit, place) =>
  html(
    "article",
    { class: "card hit" },
    html(
      "div",
      { class: "heading" },
      html("h2", {}, hit.title),
      badge(word(hit.kind)),
      hit.matched.map((reason) => badge(word(`matched_${reason}`), "good")),
      hit.weak && badge(word("weak"), "warn"),
      webLink(hit.url, word("original")),
    ),
    facts(hit.source, hit.locator, minute(hit.time), hit.authors.join(", ")),
    hit.topic && quiet(`${word("topic")}: ${hit.topic}`),
    markedText(hit),
    hit.note && notice(hit.note),
    fold(word(hit.kind === "document" ? "aroundDocument" : "aroundConversation"), hit, place),
    hit.later && laterPassages(hit.later, place),
  );

const laterPassages = (later, place) =>
  html("aside", { class: "later" }, html("h3", {}, word("later")), later.map((one) => [
    html(
      "div",
      { class: "heading" },
      facts(minute(one.time), one.source, one.author ?? one.title),
      webLink(one.url, word("original")),
    ),
    html("p", { class: "text" }, one.text),
    fold(word("inContext"), { ref: one.ref }, within(place, one.ref)),
  ]));

const within = (place, name) => ({ ...place, key: `${place.key} ${name}` });

/** What is unfolded is kept outside the nodes, so that it outlasts their being drawn again. */
function fold(title, item, place) {
  const { key, unfolded } = place;
  const id = `${key} ${item.ref}`;
  const reading = unfolded.get(id);
  function click(event) {
    event.preventDefault();
    if (reading) unfolded.delete(id);
    else unfolded.set(id, new Reading(item, place.query));
    announce();
  }
  return html(
    "details",
    reading ? { open: "" } : {},
    on(html("summary", { "data-key": key }, title), { click }),
    reading && html("div", { class: "around" }, reading.draw(place)),
  );
}

/** The pages of `rag_read` around an item, in reading order. */
class Reading {
  constructor(item, query) {
    Object.assign(this, { item, query });
    this.pages = [this.#read(item.ref)];
  }

  #read(ref, cursor) {
    const body = { ref, cursor, query: this.query, max_chars: PAGE_CHARS };
    return new Call("read", { body, onResult: () => this.#coverItem() });
  }

  get #hits() {
    return this.pages.flatMap((page) => page.result?.hits ?? []);
  }

  /** A read ends at a long pause, but a hit may go on past one, from a question to its answer. */
  #coverItem() {
    const last = this.pages.at(-1).result;
    if (!last || last.next_cursor) return;
    const refs = this.item.refs ?? [];
    const shown = new Set(this.#hits.flatMap((hit) => hit.refs));
    const rest = refs[refs.findLastIndex((ref) => shown.has(ref)) + 1];
    const asked = this.pages.some((page) => page.body.ref === rest);
    if (rest && !asked) this.pages.push(this.#read(rest));
  }

  #addsNothing() {
    const bare = (text) => text.replace(/^\[[\d :-]+\]|\s/gm, "");
    const isShown = (hit) => !hit.threads && bare(this.item.text ?? "").includes(bare(hit.text));
    return this.pages.every((page) => page.result) && this.#hits.every(isShown);
  }

  draw(place) {
    const [first, last] = [this.pages[0], this.pages.at(-1)];
    const earlier = first.result?.hits[0]?.earlier_cursor;
    const onwards = last.result?.next_cursor;
    if (!earlier && !onwards && this.#addsNothing()) return quiet(word("nothingMore"));
    // A button's key passes to the page that it loads, and the focus with it.
    const key = (cursor) => `${place.key} ${cursor}`;
    const readEarlier = () => this.pages.unshift(this.#read(first.body.ref, earlier));
    const readOn = () => this.pages.push(this.#read(last.body.ref, onwards));
    return [
      earlier && [quiet(word("partWay")), button(key(earlier), word("earlier"), readEarlier)],
      this.pages.map((page) =>
        pending(page, "loading", key(page.body.cursor)) ??
        html("div", { tabindex: -1, "data-key": key(page.body.cursor) }, page.result.hits.map((hit) => [
          markedText(hit),
          hit.threads?.map((thread) =>
            fold(`${word("topic")}: ${thread.topic}`, thread, within(place, thread.ref))),
        ]))),
      onwards && button(key(onwards), word("more"), readOn),
    ];
  }
}
