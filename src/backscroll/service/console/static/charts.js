// Bar charts. Every value can be read by pointer, by touch and by keyboard.

import { html, on, svg } from "./dom.js";
import { number, word } from "./words.js";

const AXIS_LABELS = 6;
const BASELINE = 94; // per cent of the height; a period with nothing is marked below it
const EDGE = 0.04; // of the width, within which a centred label would be cut off

const percent = (value) => `${value}%`;

/**
 * Periods in order of time. `values` has a number for each of `labels`, or null for no data.
 * `describe(at)` words one value, and `most` is the value of a full-height bar.
 */
export function timeChart({ name, labels, values, describe, most, small = false }) {
  const slot = 100 / values.length;
  const full = most ?? Math.max(1, ...values);
  const bars = values.map((value, at) => {
    const height = value ? Math.max(3, (BASELINE * value) / full) : 100 - BASELINE;
    return svg("rect", {
      class: value ? "some" : value === 0 ? "gap" : "unknown",
      x: percent((at + 0.1) * slot),
      y: percent(value ? BASELINE - height : BASELINE),
      width: percent(0.8 * slot),
      height: percent(height),
    });
  });
  const text = (at) => `${labels[at]}: ${describe?.(at) ?? number(values[at])}`;
  const readout = html("div", { class: "readout quiet", "data-hint": word("chartHint") });
  return html(
    "div",
    { class: small ? "chart small" : "chart" },
    selectable(name, bars, text, readout),
    !small && axis(labels),
    readout,
  );
}

/** One tab stop, in which the arrow keys move from bar to bar. */
function selectable(name, bars, text, readout) {
  const last = bars.length - 1;
  const plot = svg("svg", {
    class: "bars", tabindex: 0, role: "slider", "aria-label": name, "data-key": `chart ${name}`,
    "aria-valuemin": 0, "aria-valuemax": last,
  }, bars);
  let chosen = last;
  function choose(at) {
    bars[chosen].classList.remove("chosen");
    chosen = Math.max(0, Math.min(last, at));
    bars[chosen].classList.add("chosen");
    plot.ariaValueNow = chosen;
    plot.ariaValueText = readout.textContent = text(chosen);
  }
  function point({ clientX }) {
    const { left, width } = plot.getBoundingClientRect();
    choose(Math.floor(((clientX - left) / width) * bars.length));
  }
  return on(plot, {
    focus: () => choose(chosen),
    pointerdown: point,
    pointermove: point,
    keydown(event) {
      const to = { ArrowLeft: chosen - 1, ArrowRight: chosen + 1, Home: 0, End: last }[event.key];
      if (to === undefined || event.altKey) return;
      event.preventDefault();
      choose(to);
    },
  });
}

/** Each label has a tick under the middle of its own bar. */
function axis(labels) {
  const step = Math.ceil(labels.length / AXIS_LABELS);
  return svg("svg", { class: "axis", "aria-hidden": true }, labels.map((label, at) => {
    if (at % step) return null;
    const middle = (at + 0.5) / labels.length;
    const x = percent(100 * middle);
    const anchor = middle < EDGE ? "start" : middle > 1 - EDGE ? "end" : "middle";
    return svg(
      "g",
      {},
      svg("line", { x1: x, x2: x, y1: 0, y2: 6 }),
      svg("text", { x, y: 19, "text-anchor": anchor }, label),
    );
  }));
}

/** Named values, one to a row. */
export function rankChart(rows) {
  const most = Math.max(1, ...rows.map(([, value]) => value));
  return html("ol", { class: "ranking" }, rows.map(([name, value]) =>
    html(
      "li",
      {},
      html("span", { class: "wide" }, name),
      svg("svg", { "aria-hidden": true },
        svg("rect", { class: "some", width: percent((100 * value) / most), height: "100%" })),
      html("span", { class: "number" }, number(value)),
    )));
}
