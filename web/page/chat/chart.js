// Bar and line charts of a query's result.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { html } from "../ui.js";

/** @typedef {{labels: string[], series: {name: string, values: (number | null)[]}[], low: number, high: number}} Data */

/** The style sheet has a colour for each. */
const MAX_SERIES = 4;
const HEIGHT = 240;
const MARGIN = { left: 52, right: 36, top: 12, bottom: 28 };
const LABEL_PIXELS = 84;
const NUMBER = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 10 });
const SHORT_NUMBER = new Intl.NumberFormat(undefined, { notation: "compact", maximumSignificantDigits: 3 });

/**
 * Returns a table's columns of numbers, labelled by its first column of text, or else by its first column. Returns null
 * if there is nothing to compare. The range always includes zero, so that no difference is exaggerated.
 * @param {import("./types.js").Table} table
 * @returns {Data | null}
 */
export function seriesOf({ columns, rows }) {
  const isText = columns.map((_, at) => rows.some((row) => typeof row[at] === "string"));
  const labelColumn = isText.includes(true) ? isText.indexOf(true) : columns.length > 1 ? 0 : -1;
  const series = columns
    .map((name, at) => ({ name, values: rows.map((row) => /** @type {number | null} */ (row[at])) }))
    .filter(({ values }, at) => at !== labelColumn && !isText[at] && values.some((value) => value !== null))
    .slice(0, MAX_SERIES);
  if (rows.length < 2 || !series.length) return null;
  const all = series.flatMap(({ values }) => values.map((value) => value ?? 0));
  const labels = rows.map((row, at) => `${labelColumn < 0 ? at + 1 : (row[labelColumn] ?? "")}`);
  const low = Math.min(0, ...all);
  return { labels, series, low, high: Math.max(0, ...all) || (low ? 0 : 1) };
}

/** @param {{data: Data}} props */
export function BarChart({ data: { labels, series, low, high } }) {
  /** @param {number} length */
  const share = (length) => `${(100 * length) / (high - low)}%`;
  /** @type {(value: number | null, index: number) => unknown} */
  const bar = (value, index) =>
    html`<span class="track series-${index}">
        <i style=${{ marginLeft: share(Math.min(value ?? 0, 0) - low), width: share(Math.abs(value ?? 0)) }}></i>
      </span>
      <span class="number">${value === null ? "" : NUMBER.format(value)}</span>`;
  return html`<${Legend} series=${series} />
    <div class="bars">
      ${labels.map(
        (label, row) =>
          html`<span class="label clipped" title=${label}>${label}</span>
            ${series.map(({ values }, index) => bar(values[row], index))}`,
      )}
    </div>`;
}

/** @param {{data: Data}} props */
export function LineChart({ data: { labels, series, low, high } }) {
  const box = useRef(/** @type {HTMLElement | null} */ (null));
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([{ contentRect }]) => setWidth(contentRect.width));
    if (box.current) observer.observe(box.current);
    return () => observer.disconnect();
  }, []);
  const marks = ticks(low, high);
  const [bottom, top] = [marks[0], marks[marks.length - 1]];
  const inner = Math.max(1, width - MARGIN.left - MARGIN.right);
  /** @param {number} row */
  const x = (row) => MARGIN.left + (row * inner) / (labels.length - 1);
  /** @param {number} value */
  const y = (value) => MARGIN.top + ((top - value) * (HEIGHT - MARGIN.top - MARGIN.bottom)) / (top - bottom);
  const labelStep = Math.ceil(((labels.length - 1) * LABEL_PIXELS) / inner);
  /** @type {(series: Data["series"][number], index: number) => unknown} */
  const line = ({ name, values }, index) => {
    // A missing value leaves a gap.
    const steps = values.map((it, row) =>
      it === null ? "" : `${values[row - 1] == null ? "M" : "L"}${x(row)} ${y(it)}`,
    );
    /** @type {(value: number | null, row: number) => unknown} */
    const dot = (value, row) =>
      value !== null &&
      html`<circle cx=${x(row)} cy=${y(value)} r="3"><title>${`${labels[row]}, ${name}: ${value}`}</title></circle>`;
    return html`<g class="series-${index}"><path d=${steps.join("")} />${values.map(dot)}</g>`;
  };
  return html`<${Legend} series=${series} />
    <div ref=${box} class="plot">
      <svg
        width=${width}
        height=${HEIGHT}
        role="img"
        aria-label="Line chart of ${series.map((it) => it.name).join(", ")}"
      >
        ${marks.map(
          (mark) =>
            html`<line x1=${MARGIN.left} x2=${MARGIN.left + inner} y1=${y(mark)} y2=${y(mark)} />
              <text x=${MARGIN.left - 8} y=${y(mark) + 4} text-anchor="end">${SHORT_NUMBER.format(mark)}</text>`,
        )}
        ${labels.map(
          (label, row) =>
            row % labelStep === 0 &&
            html`<text x=${x(row)} y=${HEIGHT - 8} text-anchor="middle"
              >${label.replace(/^(.{10}).{2,}/su, "$1…")}</text
            >`,
        )}
        ${series.map(line)}
      </svg>
    </div>`;
}

/** @param {{series: Data["series"]}} props */
function Legend({ series }) {
  return html`<p class="legend">${series.map(({ name }, at) => html`<span class="series-${at}">${name}</span>`)}</p>`;
}

/**
 * Returns round values at even steps, which cover the range.
 * @param {number} low
 * @param {number} high
 */
function ticks(low, high) {
  const rough = high / 4 - low / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, at) => (first + at) * step);
}
