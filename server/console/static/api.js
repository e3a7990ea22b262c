// Talking to the server. Paths are relative, so the console also works below a proxy's prefix.

import { useCallback, useEffect, useRef, useState } from "preact/hooks";

export class Problem extends Error {
  constructor(cause, hint = "") {
    super(cause);
    this.hint = hint;
  }
}

/** JSON.parse, except that an integer too large for a double keeps its digits. */
export function parse(text) {
  if (!JSON.rawJSON || !/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source }) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value,
  );
}

export function query(path, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export const episodePath = (id, rest = "") => `episodes/${encodeURIComponent(id)}${rest}`;

/** The episodes that this page has begun. Any other may be in use by someone else. */
export const ownEpisodes = new Set();

/** Begins an episode by a POST to `path`, and gives its id. */
export async function begin(path, body) {
  const { id } = await request(path, "POST", body);
  ownEpisodes.add(id);
  return id;
}

export async function request(path, method = "GET", body = undefined) {
  // Browsers refuse to fetch from an address that holds a password, as the page's own may.
  const url = new URL(path, location.origin + location.pathname);
  let response, text;
  try {
    response = await fetch(url, { method, body: body && JSON.stringify(body), cache: "no-store" });
    text = await response.text();
  } catch {
    throw new Problem("The server does not answer.", "Check that `toolfarm serve` is still running.");
  }
  const isJson = response.headers.get("content-type")?.startsWith("application/json");
  const answer = isJson && text ? parse(text) : null;
  if (response.ok) return answer;
  throw new Problem(answer?.error ?? `The server answered ${response.status}.`, answer?.hint ?? "Its log may say why.");
}

/** `{data, error, reload}` for a GET. `live` repeats it while the tab shows; `keep` shows the last path's data meanwhile. */
export function useResource(path, { live = false, keep = false } = {}) {
  const [state, setState] = useState({});
  const [round, setRound] = useState(0);
  useEffect(() => {
    let timer;
    let wanted = true;
    async function load(first) {
      if (first || !document.hidden) {
        const outcome = await request(path).then(
          (data) => ({ data }),
          (error) => ({ error }),
        );
        // A poll that fails leaves the last answer in place, and with it whatever has been typed beside it.
        if (wanted) setState((last) => ({ path, data: last.path === path ? last.data : undefined, ...outcome }));
      }
      if (wanted && live) timer = setTimeout(load, 2000);
    }
    load(true);
    return () => {
      wanted = false;
      clearTimeout(timer);
    };
  }, [path, live, round]);
  const reload = useCallback(() => setRound((count) => count + 1), []);
  return { ...(keep || state.path === path ? state : {}), reload };
}

/** `run(work)` does one thing at a time, and keeps its failure in `error`. */
export function useAction() {
  const [state, setState] = useState({ busy: false });
  const running = useRef(false);
  async function run(work) {
    if (running.current) return;
    running.current = true;
    setState({ busy: true });
    try {
      await work();
      setState({ busy: false });
    } catch (error) {
      setState({ busy: false, error });
    } finally {
      running.current = false;
    }
  }
  return { ...state, run };
}
