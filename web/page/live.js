// The hook that keeps a part of the page equal to what the server has.

import { useEffect, useState } from "preact/hooks";
import { api } from "./api.js";
import { listen } from "./events.js";

/** The least time between two reads of one route, so that a burst of changes costs few requests. */
const PAUSE_MILLISECONDS = 60;

/**
 * Reads a route, and reads it again whenever the server says that one of `topics` has changed. `data` is undefined
 * until the first answer. It stays while only the query string changes, so that a list does not blink during a search.
 * @template [Data=any]
 * @param {string | null} path Null reads nothing.
 * @param {import("./events.js").Topic[]} [topics]
 * @returns {{data: Data | undefined, error: import("./api.js").ApiError | undefined}}
 */
export function useLive(path, topics = ["database", "home", "server"]) {
  const route = path?.split("?")[0];
  const [state, setState] = useState(/** @type {{route?: string, data?: Data, error?: any}} */ ({}));
  useEffect(() => {
    if (path === null) return;
    const stop = new AbortController();
    let isReading = false;
    let isStale = false;
    const refresh = async () => {
      isStale = true;
      if (isReading) return;
      for (isReading = true; isStale && !stop.signal.aborted;) {
        isStale = false;
        try {
          const data = await api(path, undefined, { signal: stop.signal });
          if (!stop.signal.aborted) setState({ route, data });
        } catch (error) {
          if (!stop.signal.aborted) setState((old) => ({ ...(old.route === route && old), route, error }));
        }
        await new Promise((resolve) => setTimeout(resolve, PAUSE_MILLISECONDS));
      }
      isReading = false;
    };
    refresh();
    const unlisten = listen((event) => {
      if (event.kind === "changed" && event.topics.some((topic) => topics.includes(topic))) refresh();
    });
    return () => (stop.abort(), unlisten());
  }, [path]);
  return state.route === route ? { data: state.data, error: state.error } : { data: undefined, error: undefined };
}
