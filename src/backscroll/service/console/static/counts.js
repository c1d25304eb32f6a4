// The result of `rag_count`, as a chart.

import { rankChart, timeChart } from "./charts.js";
import { addDays, addMonths } from "./days.js";
import { html } from "./dom.js";
import { facts, minute, quiet } from "./parts.js";
import { number, word } from "./words.js";

const MOST_BARS = 366;
const PERIOD_BEFORE = {
  day: (day) => addDays(day, -1),
  week: (day) => addDays(day, -7),
  month: (month) => addMonths(month, -1),
};

export const drawCounts = ({ total, documents, first, last, groups }, by) =>
  html(
    "section",
    { class: "card", id: "counts" },
    html("h2", { role: "status" }, word("counted", number(total - documents), number(documents))),
    facts(word("firstAt", minute(first.time)), word("lastAt", minute(last.time))),
    by in PERIOD_BEFORE
      ? periods(groups, by)
      : rankChart(groups.map((group) => [group.name ?? group.key, group.count])),
  );

/** The service leaves out periods with nothing, which a chart must show. */
function periods(groups, by) {
  const counts = new Map(groups.map((group) => [group.key, group.count]));
  const labels = [groups.at(-1).key];
  const isCut = () => labels[0] > groups[0].key;
  while (isCut() && labels.length < MOST_BARS) labels.unshift(PERIOD_BEFORE[by](labels[0]));
  const values = labels.map((label) => counts.get(label) ?? 0);
  return [
    timeChart({ name: word(`by_${by}`), labels, values }),
    isCut() && quiet(word("latestBars", MOST_BARS)),
  ];
}
