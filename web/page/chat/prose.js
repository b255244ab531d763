// A model's answer. The server has rendered its Markdown, in which the model's own markup is text.

import { render } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { IconButton, copy, html } from "../ui.js";

/** @param {{markup: string, tables?: import("./types.js").Table[]}} props `tables` are drawn below the answer. */
export function Prose({ markup, tables = [] }) {
  const box = useRef(/** @type {HTMLElement | null} */ (null));
  useLayoutEffect(() => {
    const prose = box.current;
    if (!prose) return;
    prose.innerHTML = markup;
    for (const link of prose.querySelectorAll("a"))
      Object.assign(link, { target: "_blank", rel: "noopener noreferrer" });
    for (const box of prose.querySelectorAll("input")) box.ariaLabel = box.checked ? "Done" : "To do";
    for (const table of prose.querySelectorAll("table")) {
      const heads = [...table.querySelectorAll("th")].map((head) => head.textContent).join();
      if (tables.some(({ columns }) => columns.join() === heads)) table.remove();
      else table.tabIndex = 0;
    }
    for (const block of prose.querySelectorAll("pre")) {
      const frame = Object.assign(document.createElement("div"), { className: "code" });
      block.replaceWith(frame);
      render(html`<${IconButton} icon="copy" label="Copy the code" onClick=${() => copy(block.innerText)} />`, frame);
      frame.prepend(Object.assign(block, { tabIndex: 0 }));
    }
  }, [markup, tables.length]);
  return html`<div class="prose" dir="auto" ref=${box}></div>`;
}
