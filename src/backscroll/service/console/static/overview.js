// The first page: sources, messages over time, files that were not read, and runs.

import { Call } from "./api.js";
import { timeChart } from "./charts.js";
import { html } from "./dom.js";
import { badge, card, facts, minute, notice, pageOf, quiet, table, tiles } from "./parts.js";
import { ago, number, word } from "./words.js";

const TONES = {
  ok: "good", stale: "warn", incomplete: "warn", failing: "bad", withdrawn: "bad", deleted: "bad",
};

const sum = (values) => values.reduce((total, value) => total + value, 0);

export const overviewPage = (progress, onResult) =>
  pageOf(new Call("overview", { onResult }), drawOverview, progress);

const drawOverview = (overview) => [
  html("h1", {}, word("overviewTitle", overview.department)),
  facts(
    overview.reads.length && word("reads", overview.reads.join(", ")),
    overview.model ?? word("keywordOnly"),
    overview.timezone,
  ),
  overview.warnings.map(notice),
  totals(overview),
  chart(overview),
  sources(overview),
  files(overview),
  runs(overview),
];

function totals({ sources, model, file_count }) {
  const searched = sources.filter((source) => source.state !== "withdrawn");
  const total = (key) => number(sum(searched.map((source) => source[key])));
  return tiles({
    sources: number(searched.length),
    messages: total("messages"),
    documents: total("documents"),
    ...(model && { unembedded: total("unembedded") }),
    files: number(file_count),
  });
}

function chart({ axis, sources }) {
  if (!axis) return card("chart", quiet(word("noMessages")));
  const channels = sources.filter((source) => source.bars);
  const values = axis.starts.map((_, at) => sum(channels.map((source) => source.bars[at])));
  return card(
    "chart",
    quiet(word("chartLegend", axis.days_per_bar, number(Math.max(...values)))),
    timeChart({ name: word("chart"), labels: axis.starts, values }),
  );
}

function connection([name, { state, live, since }]) {
  const label = badge(word(state), live ? "good" : "");
  return html("p", { class: "connection" }, `${name} `, label, since && word("since", minute(since)));
}

function sources({ sources, connections, unread, axis }) {
  const stored = sources.map((source) => [
    [html("strong", {}, source.title), quiet(source.source), source.notices.map((one) => quiet(one))],
    source.department,
    badge(word(source.health), TONES[source.health]),
    source.live
      ? word("live")
      : source.synced_at && [ago(source.synced_at), quiet(minute(source.synced_at))],
    number(source.messages),
    number(source.documents),
    source.bars &&
      timeChart({ name: source.source, labels: axis.starts, values: source.bars, small: true }),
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
    [run.command, " ", run.failed.length && [badge(word("failed"), "bad"), facts(...run.failed)]],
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
