// The search page: what `rag_search` and `rag_count` would give the department's bot.

import { addressOf } from "./address.js";
import { Call } from "./api.js";
import { drawCounts } from "./counts.js";
import { addDays } from "./days.js";
import { html } from "./dom.js";
import { hitCard } from "./hits.js";
import { button, notice, pageOf, pending, quiet } from "./parts.js";
import { fillForm } from "./search-form.js";
import { number, word } from "./words.js";

const FIELDS = { after: "from", before: "to" }; // of the arguments that the form calls otherwise
const MOST_GROUPS = 1000;

export function searchPage(address, { sources }) {
  const values = fillForm(address, sources);
  const { from, to, pinned, by, sort, mode, ...plain } = values;
  if (from > to) return fixedPage(() => notice(word("datesReversed")));
  if (plain.file_type && plain.kind === "conversation") {
    return fixedPage(() => notice(word("fileTypeOfChat")));
  }
  // The form's last day is included, and the tools' `before` is not.
  const body = { ...plain, after: from, before: to && addDays(to, 1), pinned: pinned && true };
  if (by) return countsPage({ ...body, by, limit: MOST_GROUPS }, values);
  if (sort || Object.values(body).some(Boolean)) return hitsPage({ ...body, sort, mode }, values);
  return fixedPage(() => summary(word("searchHint")));
}

const fixedPage = (draw) => ({ draw, translate() {} });
const summary = (text) => html("p", { id: "summary", class: "quiet", role: "status" }, text);

const countsPage = (body, values) =>
  pageOf(new Call("count", { body }), (result) => [
    result.warnings.map(notice),
    result.empty ? whyEmpty(result.empty, values) : drawCounts(result, body.by),
  ], "searching");

function hitsPage(body, values) {
  const pages = [new Call("search", { body })];
  const unfolded = new Map();
  const isWorded = ({ result }) => !result || result.warnings.length || result.hits.some((hit) => hit.note);

  function draw() {
    const [first, last] = [pages[0], pages.at(-1)];
    if (!first.result) return pending(first, "searching");
    const warnings = first.result.warnings.map(notice);
    if (first.result.empty) return [warnings, whyEmpty(first.result.empty, values)];
    const hits = pages.flatMap((page) => page.result?.hits ?? []);
    const cursor = last.result?.next_cursor;
    const loadMore = () => pages.push(new Call("search", { body: { ...body, cursor } }));
    // The button's key passes to its progress and then to the next hit, and the focus with it.
    const key = (at) => `hit ${at}`;
    return [
      summary(word(last.result && !cursor ? "allHits" : "firstHits", number(hits.length))),
      warnings,
      hits.map((hit, at) => hitCard(hit, { key: key(at), query: body.query, unfolded })),
      pending(last, "searching", key(hits.length)),
      cursor && button(key(hits.length), word("more"), loadMore),
    ];
  }
  return { draw, translate: () => pages.filter(isWorded).forEach((page) => page.send()) };
}

function whyEmpty({ filters, together, begins }, values) {
  const fields = filters.map((name) => FIELDS[name] ?? name);
  const names = (some) => some.map((name) => word(name)).join(", ");
  function without(some) {
    const kept = Object.entries(values).filter(([name]) => !some.includes(name));
    const link = html("a", { href: addressOf("search", kept) }, word("searchWithout", names(some)));
    return html("li", {}, link);
  }
  return html(
    "section",
    { class: "card", id: "empty", role: "status" },
    html("h2", {}, word("nothing")),
    fields.length && [
      html("p", {}, word(together ? "emptiedTogether" : "emptiedBy", names(fields))),
      html("ul", {}, together ? without(fields) : fields.map((name) => without([name]))),
    ],
    begins.conversation && quiet(word("messagesBegin", begins.conversation.slice(0, 10))),
    begins.document && quiet(word("documentsBegin", begins.document.slice(0, 10))),
    !begins.conversation && !begins.document && quiet(word("indexEmpty")),
  );
}
