// The first page: sources, messages over time, files that were not read, and runs.

import { badge, byId, html, minute, notice, replace, svg } from "./dom.js";
import { ago, number, word } from "./words.js";

const TONES = { available: "good", imported: "", stale: "warn", incomplete: "warn", withdrawn: "bad" };
const AXIS_LABELS = 6;

const sum = (values) => values.reduce((total, value) => total + value, 0);
const quiet = (text) => html("div", { class: "quiet" }, text);
const card = (title, ...content) =>
  html("section", { class: "card", id: title }, html("h2", {}, word(title)), content);

export function drawOverview(overview) {
  replace(
    byId("overview-page"),
    overview && [
      html("h1", {}, word("overviewTitle", overview.department)),
      quiet(
        [
          overview.reads.length && word("reads", overview.reads.join(", ")),
          overview.model ?? word("keywordOnly"),
          overview.timezone,
        ].filter(Boolean).join(" · "),
      ),
      overview.warnings.map(notice),
      totals(overview),
      chart(overview),
      sources(overview),
      files(overview),
      runs(overview),
    ],
  );
}

function totals({ sources, model, file_count }) {
  const searched = sources.filter((source) => source.state !== "withdrawn");
  const total = (key) => sum(searched.map((source) => source[key]));
  const tiles = {
    sources: searched.length,
    messages: total("messages"),
    documents: total("documents"),
    ...(model && { unembedded: total("unembedded") }),
    files: file_count,
  };
  return html(
    "dl",
    { class: "totals" },
    Object.entries(tiles).map(([name, count]) =>
      html("div", { class: "card" }, html("dt", {}, word(name)), html("dd", {}, number(count))),
    ),
  );
}

function chart({ axis, sources }) {
  if (!axis) return card("chart", quiet(word("noMessages")));
  const channels = sources.filter((source) => source.bars);
  const counts = axis.starts.map((_, at) => sum(channels.map((source) => source.bars[at])));
  const slots = Math.min(AXIS_LABELS, counts.length);
  const labels = Array.from({ length: slots }, (_, at) =>
    axis.starts[Math.floor((at * counts.length) / slots)],
  );
  return card(
    "chart",
    quiet(word("chartLegend", axis.days_per_bar, number(Math.max(...counts)))),
    bars(axis, counts, "tall"),
    html("div", { class: "axis quiet" }, labels.map((day) => html("span", {}, day))),
  );
}

/** A period with no message is marked under the baseline, so that it differs from a quiet one. */
function bars(axis, counts, size) {
  const most = Math.max(1, ...counts);
  const gaps = counts.filter((count) => !count).length;
  return svg(
    "svg",
    {
      class: `bars ${size}`,
      viewBox: `0 0 ${counts.length} 100`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": word("chartSummary", gaps, counts.length),
    },
    counts.map((count, at) => {
      const height = count ? Math.max(6, (94 * count) / most) : 6;
      const place = { x: at + 0.1, y: count ? 94 - height : 94, width: 0.8, height };
      const title = svg("title", {}, `${axis.starts[at]}: ${number(count)}`);
      return svg("rect", { ...place, class: count ? "some" : "gap" }, title);
    }),
  );
}

/** `columns` maps each heading's word to its class. */
function table(columns, rows) {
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

function connection([name, { state, live, since }]) {
  const label = badge(word(state), live ? "good" : "");
  return html("p", { class: "connection" }, `${name} `, label, since && ` ${word("since", minute(since))}`);
}

function sources({ sources, connections, unread, axis }) {
  const stored = sources.map((source) => [
    [html("strong", {}, source.title), quiet(source.source), source.notices.map(quiet)],
    source.department,
    [badge(word(source.state), TONES[source.state]), source.failed && badge(word("failed"), "bad")],
    source.live
      ? word("live")
      : source.synced_at && [ago(source.synced_at), quiet(minute(source.synced_at))],
    number(source.messages),
    number(source.documents),
    source.bars && bars(axis, source.bars, "small"),
  ]);
  const waiting = unread.map((name) => [name, "", badge(word("unread"), "warn"), "", "", "", ""]);
  const columns = {
    source: "wide", department: "", state: "", synced: "",
    messages: "number", documents: "number", history: "strip",
  };
  return card(
    "sources",
    Object.entries(connections).map(connection),
    table(columns, [...stored, ...waiting]),
    sources.some((source) => source.failed) && quiet(word("seeStatus")),
  );
}

function files({ files, file_count }) {
  const rows = files.map((file) => [
    file.item,
    file.source,
    file.permanent ? badge(word("skipped")) : badge(word("retried"), "bad"),
    file.reason,
  ]);
  return card(
    "files",
    rows.length
      ? table({ file: "wide", source: "", state: "", reason: "wide" }, rows)
      : quiet(word("noFiles")),
    file_count > rows.length && quiet(word("moreFiles", number(file_count - rows.length))),
  );
}

function runs({ runs }) {
  const measured = (value) => (value === null ? "–" : number(value));
  const rows = runs.map((run) => [
    minute(run.time),
    run.department,
    [run.command, " ", run.failed.length && [badge(word("failed"), "bad"), run.failed.map(quiet)]],
    ...run.changes.map(number),
    measured(run.tokens),
    measured(run.seconds),
  ]);
  const columns = {
    started: "", department: "", command: "", added: "number", updated: "number",
    removed: "number", tokens: "number", seconds: "number",
  };
  return card("runs", rows.length ? table(columns, rows) : quiet(word("noRuns")));
}
