// An image from the server or from a draft. It is fetched by script, since an `img` cannot send the token.

import { useEffect, useState } from "preact/hooks";
import { html } from "../ui.js";

/** @param {{id: string, label: string, load: () => Promise<Blob>}} props It is loaded again when `id` changes. */
export function Picture({ id, label, load }) {
  const [source, setSource] = useState(/** @type {string | null} */ (""));
  useEffect(() => {
    const address = load().then(URL.createObjectURL, () => null);
    address.then(setSource);
    return () => void address.then((address) => address && URL.revokeObjectURL(address));
  }, [id]);
  if (source === null) return html`<span class="note">${label} cannot be shown.</span>`;
  return html`<img class="picture" src=${source || undefined} alt=${label} onError=${() => setSource(null)} />`;
}
