// Where the reader is: `#/PAGE?NAME=VALUE`. Every view has such an address, so it can be shared, and Back works.

import { useLayoutEffect, useState } from "preact/hooks";
import { query } from "./api.js";

export const link = (page, parameters) => query(`#/${page}`, parameters);

export function go(page, parameters) {
  location.hash = link(page, parameters);
}

function current() {
  const [, page, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { page: page || "graph", parameters: Object.fromEntries(new URLSearchParams(search)) };
}

export function useRoute() {
  const [route, setRoute] = useState(current);
  useLayoutEffect(() => {
    const follow = () => setRoute(current());
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return route;
}
