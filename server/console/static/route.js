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

/** Like `useState` for a text, but kept in the address, so that it outlasts a reload. It adds no step to Back. */
export function useParameter(name) {
  const [value, setValue] = useState(() => current().parameters[name] ?? "");
  useLayoutEffect(() => {
    const follow = () => setValue((last) => current().parameters[name] ?? last);
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, [name]);
  useLayoutEffect(() => {
    const { page, parameters } = current();
    if ((parameters[name] ?? "") !== value) history.replaceState(null, "", link(page, { ...parameters, [name]: value }));
  });
  return [value, setValue];
}
