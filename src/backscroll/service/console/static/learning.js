// The pages that learn from use: questions that found nothing, and reactions to the bot's answers.

import { addressOf } from "./address.js";
import { Call } from "./api.js";
import { timeChart } from "./charts.js";
import { html } from "./dom.js";
import {
  badge, button, card, facts, minute, notice, pageOf, pending, quiet, table, tiles, webLink,
} from "./parts.js";
import { number, share, word } from "./words.js";

const PERIODS = [7, 30, 90, 365];
const DEFAULT_DAYS = 30;

const daysIn = (address) => PERIODS.find((days) => String(days) === address.days) ?? DEFAULT_DAYS;
const searchLink = (query) => html("a", { href: addressOf("search", { query }) }, query);
const tableOr = (nothing, columns, rows) => (rows.length ? table(columns, rows) : quiet(word(nothing)));

/** The title, the periods to choose from, and how much of the chosen one is on record. */
const heading = (page, asked, { days, warnings }) => [
  html("h1", {}, word(`${page}Title`)),
  html("p", { class: "periods" }, PERIODS.map((one) => {
    const link = { href: addressOf(page, { days: one }), "aria-current": one === asked };
    return html("a", link, word("lastDays", one));
  })),
  days < asked && notice(days ? word("keptDays", days) : word("keptNothing")),
  warnings.map(notice),
];

export function gapsPage(address) {
  const days = daysIn(address);
  return pageOf(new Call(`gaps?days=${days}`), (result) => [
    heading("gaps", days, result),
    card(
      "unanswered",
      quiet(word("ofSearches", number(result.searches))),
      tableOr(
        "noGaps",
        { question: "wide", outcome: "", unknownWords: "wide", lastAsked: "", times: "number" },
        result.gaps.map((gap) => [
          [searchLink(gap.query), facts(...gap.variants)],
          badge(word(gap.outcome), gap.outcome === "weak" ? "warn" : "bad"),
          gap.unknown_words.join(", "),
          minute(gap.last_asked),
          number(gap.count),
        ]),
      ),
    ),
    card("unknownWords", tableOr(
      "none",
      { term: "wide", times: "number" },
      result.unknown_words.map((one) => [one.word, number(one.count)]),
    )),
    card("glossary", quiet(word("glossaryHint")), tableOr(
      "none",
      { term: "wide", times: "number" },
      result.glossary.map((one) => [one.words.join(" = "), number(one.count)]),
    )),
  ]);
}

export function feedbackPage(address) {
  const days = daysIn(address);
  let download = null;
  const startDownload = () => (download = new Call(`feedback.csv?days=${days}`, { onResult: save }));
  return pageOf(new Call(`feedback?days=${days}`), (result) => [
    heading("feedback", days, result),
    tiles({
      answers: number(result.answers),
      liked: number(result.liked),
      disliked: number(result.disliked),
      rate: share(result.rate),
    }),
    card("rateByWeek", result.rate === null ? quiet(word("noFeedback")) : rateChart(result.weeks)),
    card("dislikedQuestions", tableOr(
      "none",
      { question: "wide", queries: "wide", askedAt: "", liked: "number", disliked: "number" },
      result.disliked_questions.map((one) => [
        [one.question, quiet(webLink(one.url, word("openAnswer")))],
        one.queries.map((query) => html("div", {}, searchLink(query))),
        minute(one.time),
        number(one.up),
        number(one.down),
      ]),
    )),
    button("export", word("export"), startDownload),
    download && pending(download),
  ]);
}

const rateChart = (weeks) =>
  timeChart({
    name: word("rateByWeek"),
    labels: weeks.map((week) => week.start),
    values: weeks.map((week) => week.rate),
    most: 1,
    describe: (at) => `${share(weeks[at].rate)} (👍 ${weeks[at].liked}, 👎 ${weeks[at].disliked})`,
  });

/** A plain link could not carry the token. */
function save(file) {
  const href = URL.createObjectURL(file);
  html("a", { href, download: "feedback.csv" }).click();
  URL.revokeObjectURL(href);
}
