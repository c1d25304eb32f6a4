// The pieces that several pages share.

import { html, on } from "./dom.js";
import { word } from "./words.js";

export const badge = (text, tone = "") => html("span", { class: `badge ${tone}` }, text);
export const notice = (text) => html("p", { class: "notice" }, text);
export const quiet = (...content) => html("div", { class: "quiet" }, content);
export const facts = (...values) => quiet(values.filter(Boolean).join(" · "));

export const card = (title, ...content) =>
  html("section", { class: "card", id: title }, html("h2", {}, word(title)), content);

export const button = (key, text, click) =>
  on(html("button", { type: "button", "data-key": key }, text), { click });

/** A link if the address is http(s), and otherwise nothing. */
export const webLink = (url, text) =>
  /^https?:\/\//i.test(url ?? "") &&
  html("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, text);

/** As the service gave it, in its time zone, so that it agrees with the times in the text. */
export const minute = (time) => time.slice(0, 16).replace("T", " ");

/** What stands in for a call's result: its progress, or its error and a way to retry. */
export function pending(call, progress = "loading", key = "retry") {
  if (call.result) return null;
  if (!call.error) {
    const attributes = { class: "progress", role: "status", tabindex: -1, "data-key": key };
    return html("p", attributes, word(progress));
  }
  return html(
    "div",
    { class: "notice bad failure" },
    html("span", { role: "alert" }, call.errorText),
    button(key, word(call.waiting ? "retrying" : "retry"), () => call.send()),
  );
}

/** A page that draws the result of one call. */
export const pageOf = (call, drawResult, progress) => ({
  draw: () => pending(call, progress) ?? drawResult(call.result),
  translate: () => call.send(),
});

/** `values` maps each tile's word to its text. */
export const tiles = (values) =>
  html("dl", { class: "totals" }, Object.entries(values).map(([name, text]) =>
    html("div", { class: "card" }, html("dt", {}, word(name)), html("dd", {}, text))));

/** `columns` maps each heading's word to its class. */
export function table(columns, rows) {
  const [names, classes] = [Object.keys(columns), Object.values(columns)];
  const cell = (content, at) =>
    html("td", { class: classes[at], "data-label": word(names[at]) }, html("div", {}, content));
  return html(
    "table",
    {},
    html("thead", {}, html("tr", {}, names.map((name, at) =>
      html("th", { scope: "col", class: classes[at] }, word(name))))),
    html("tbody", {}, rows.map((row) => html("tr", {}, row.map(cell)))),
  );
}
