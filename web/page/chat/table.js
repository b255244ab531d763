// The result of a query, as a table or a chart, with the query that gave it.

import { useState } from "preact/hooks";
import { request } from "../api.js";
import { Button, Icon, download, html } from "../ui.js";
import { BarChart, LineChart, seriesOf } from "./chart.js";

/** @import {Cell, Table} from "./types.js" */

/** @param {{table: Table, csvPath: string}} props */
export function ResultTable({ table, csvPath }) {
  const [form, setForm] = useState("Table");
  const { paths, query, rows, count } = table;
  const data = seriesOf(table);
  const save = async () => download(await (await request(csvPath)).blob(), "result.csv");
  const size =
    rows.length < count ? `the first ${rows.length} of ${count} rows` : count === 1 ? "1 row" : `${count} rows`;
  return html`<figure class="result">
    <figcaption class="row">
      <span class="grow clipped note">${paths.join(", ")}: ${size}</span>
      ${
        data &&
        ["Table", "Bar", "Line"].map(
          (name) =>
            html`<${Button} class="quiet" aria-pressed=${form === name} onClick=${() => setForm(name)}>${name}<//>`,
        )
      }
      <${Button} class="quiet" aria-label="Save as CSV" onClick=${save}><${Icon} name="save" />CSV<//>
    </figcaption>
    <div class="frame" tabindex="0" role="group" aria-label="Result">
      ${
        !data || form === "Table"
          ? html`<${Grid} table=${table} />`
          : html`<${form === "Bar" ? BarChart : LineChart} data=${data} />`
      }
    </div>
    <code>${query}</code>
  </figure>`;
}

/** @param {{table: Table}} props */
function Grid({ table: { columns, rows } }) {
  const kinds = columns.map((_, at) => (rows.some((row) => typeof row[at] === "number") ? "number" : ""));
  /** @param {Cell} cell Fractions lose the noise in their last digits. */
  const text = (cell) => (typeof cell === "number" && !Number.isInteger(cell) ? Number(cell.toPrecision(14)) : cell);
  return html`<table>
    <thead>
      <tr>
        ${columns.map((name, at) => html`<th scope="col" class=${kinds[at]}>${name}</th>`)}
      </tr>
    </thead>
    <tbody>
      ${rows.map(
        (row) =>
          html`<tr>
            ${row.map((cell, at) => html`<td class=${kinds[at]}>${text(cell)}</td>`)}
          </tr>`,
      )}
    </tbody>
  </table>`;
}
