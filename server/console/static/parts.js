// The pieces that pages are made of.

import { createContext } from "preact";
import { useContext, useLayoutEffect, useState } from "preact/hooks";
import { begin, useAction } from "./api.js";
import { go, link } from "./route.js";
import { Code, html, number, percent, withCode } from "./text.js";

/** The farm's overview, with `colours` by environment. */
export const FarmContext = createContext();
export const useFarm = () => useContext(FarmContext);

const ICONS = {
  graph:
    "M8 7a2.5 2.5 0 1 1-5 0 2.5 2.5 0 0 1 5 0M21 6a2.5 2.5 0 1 1-5 0 2.5 2.5 0 0 1 5 0M15 18a3 3 0 1 1-6 0 3 3 0 0 1 6 0M8 6.8l8-.6M7 9.2l3.5 6M17.3 8.3l-3.8 7",
  environments: "m12 3 9 5-9 5-9-5zM3 12.5l9 5 9-5M3 16.5l9 5 9-5",
  playground: "M7 4.5v15l12-7.5z",
  episodes: "M3 12h4l3-8 4 16 3-8h4",
  misses: "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0M9.5 9.5a2.5 2.5 0 1 1 3.6 2.2c-.7.4-1.1.9-1.1 1.8M12 17h.01",
  tasks: "m3.5 7 2 2 3.5-4M3.5 17l2 2L9 15M13 7h8M13 17h8",
  runs: "M4 20h16M7 16v-5M12 16V5M17 16V9",
  theme: "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0M12 3v18M12 8l7-1.5M12 13l9-2M12 18l8-2",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  check: "m5 12.5 4.5 4.5L19 7.5",
  cross: "m6 6 12 12M18 6 6 18",
  plus: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  fit: "M4 9V4h5M20 9V4h-5M4 15v5h5M20 15v5h-5",
  alert: "M12 4 2.5 20h19zM12 10v4M12 17h.01",
};

export const Icon = ({ name }) =>
  html`<svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d=${ICONS[name]} /></svg>`;

export function useTitle(title) {
  useLayoutEffect(() => void (document.title = `${title} · toolfarm`), [title]);
}

/** `trail` is a list of `[label, address]` for the pages above this one. */
export function Page({ title, lead, trail = [], actions, children }) {
  useTitle(title);
  return html`<div class="page">
    <header class="page-head">
      <div>
        ${trail.length > 0 &&
          html`<nav class="trail" aria-label="Breadcrumb">
            ${trail.map(([label, href]) => html`<a href=${href}>${label}</a>`)}
          </nav>`}
        <h1>${title}</h1>
        ${lead && html`<p class="lead">${lead}</p>`}
      </div>
      ${actions && html`<div class="row">${actions}</div>`}
    </header>
    ${children}
  </div>`;
}

export const Card = ({ title, aside, flush, children }) => html`<section class="card">
  ${title && html`<header><h2>${title}</h2>${aside}</header>`}
  <div class=${flush ? "flush" : "body"}>${children}</div>
</section>`;

export const Badge = ({ tone = "plain", title, children }) =>
  html`<span class="badge ${tone}" title=${title}>${children}</span>`;
export const Live = () => html`<span class="live">Live</span>`;
export const Quiet = ({ children }) => html`<p class="quiet">${children}</p>`;

export const Stats = ({ items }) => html`<dl class="stats">
  ${items.map(([label, value, note]) =>
    html`<div>
      <dt>${label}</dt>
      <dd>${typeof value === "number" ? number(value) : value}${note && html`<small>${note}</small>`}</dd>
    </div>`)}
</dl>`;

export const Dot = ({ environment }) =>
  html`<span class="dot" style=${{ background: useFarm().colours.get(environment) }} />`;

export const EnvironmentLink = ({ name }) =>
  html`<a class="named" href=${link("environment", { name })}><${Dot} environment=${name} />${name}</a>`;

export function EnvironmentLinks({ names }) {
  const more = names.length - 3;
  if (more > 0 && names.length === useFarm().environments.length) return `All ${number(names.length)} environments`;
  return html`<span class="row">
    ${names.slice(0, 3).map((name) => html`<${EnvironmentLink} name=${name} />`)}
    ${more > 0 && `and ${more} more`}
  </span>`;
}

export function Meter({ share }) {
  if (share == null) return html`<span class="quiet">not measured</span>`;
  const tone = share >= 0.9 ? "good" : share >= 0.6 ? "warn" : "bad";
  return html`<span class="meter ${tone}">
    <span><span style=${{ width: `${share * 100}%` }} /></span>
    ${percent(share)}
  </span>`;
}

export const Empty = ({ icon, title, children }) => html`<div class="empty">
  <${Icon} name=${icon} />
  <h2>${title}</h2>
  ${children}
</div>`;

export const Failure = ({ error, children }) =>
  error &&
  html`<div class="failure" role="alert">
    <${Icon} name="alert" />
    <div><strong>${error.message}</strong><p>${withCode(error.hint ?? "")}</p></div>
    ${children}
  </div>`;

/** Shows `children(data)` once the resource has come. A later failure appears above it. */
export function Loaded({ resource: { data, error, reload }, children }) {
  return html`<${Failure} error=${error}><button onClick=${reload}>Try again</button><//>
    ${data === undefined ? !error && html`<p class="loading" role="status">Loading…</p>` : children(data)}`;
}

/** A button whose work should not be done twice. The answer can come between the two clicks of a double click. */
export const Once = ({ onClick, children, ...attributes }) => html`<button ...${attributes}
  onClick=${(event) => (event.detail > 1 ? event.preventDefault() : onClick?.(event))}>${children}</button>`;

export function Copy({ text, label }) {
  const [done, setDone] = useState(false);
  async function copy(event) {
    try {
      await navigator.clipboard.writeText(text);
      setDone(true);
      setTimeout(() => setDone(false), 1500);
    } catch {
      // Browsers offer the clipboard only on loopback and over HTTPS. A selection is one key away from it.
      getSelection().selectAllChildren(event.target.closest(".copyable").firstElementChild);
    }
  }
  return html`<button class="square" onClick=${copy} aria-label=${done ? "Copied" : `Copy ${label}`} title="Copy">
    <${Icon} name=${done ? "check" : "copy"} />
  </button>`;
}

export const Copyable = ({ text, language, label = "the command" }) => html`<div class="copyable">
  <${Code} text=${text} language=${language} />
  <${Copy} text=${text} label=${label} />
</div>`;

export const Search = ({ label, value, onInput }) => html`<input
  type="search" aria-label=${label} placeholder=${label} value=${value} spellcheck=${false}
  onInput=${(event) => onInput(event.target.value)}
/>`;

/** Each of `tabs` is `[label, address, whether it is open]`. */
export const Tabs = ({ label, tabs }) => html`<nav class="tabs" aria-label=${label}>
  ${tabs.map(([text, href, open]) => html`<a href=${href} aria-current=${open ? "page" : undefined}>${text}</a>`)}
</nav>`;

/** The first of many items, and a button for the next. A page with thousands of rows would be slow to draw. */
export function useFirst(items, step = 100) {
  const [count, setCount] = useState(step);
  const rest = items.length - count;
  const more =
    rest > 0 &&
    html`<button class="more" onClick=${() => setCount(count + step)}>Show more (${number(rest)} left)</button>`;
  return [items.slice(0, count), more];
}

/** `columns` is a list of `[heading, cell of a row, class]`. */
export function Table({ label, columns, rows }) {
  const [shown, more] = useFirst(rows);
  if (!rows.length) return html`<p class="quiet padded">Nothing matches.</p>`;
  return html`<div class="scroll" tabindex="0" role="group" aria-label=${label}>
    <table>
      <thead><tr>${columns.map(([heading, , kind]) => html`<th scope="col" class=${kind}>${heading}</th>`)}</tr></thead>
      <tbody>
        ${shown.map((row) =>
          html`<tr>${columns.map(([, cell, kind]) => html`<td class=${kind}>${cell(row)}</td>`)}</tr>`)}
      </tbody>
    </table>
    ${more}
  </div>`;
}

/** A list of links, each `{href, label, before, after, open}`. */
export function Choices({ items }) {
  const [shown, more] = useFirst(items, Math.max(100, items.findIndex((item) => item.open) + 1));
  if (!items.length) return html`<p class="quiet padded">Nothing matches.</p>`;
  return html`<div class="choices">
    <ul>
      ${shown.map((item) =>
        html`<li key=${item.href}>
          <a href=${item.href} title=${item.label} aria-current=${item.open ? "true" : undefined}>
            ${item.before}
            <span class="label">${item.label}</span>
            <span class="after">${item.after}</span>
          </a>
        </li>`)}
    </ul>
    ${more}
  </div>`;
}

/** Makes the episode that `wanted` describes, and opens it in the playground with the parameters `then`. */
export function Start({ wanted, then, primary, children }) {
  const action = useAction();
  const start = async () => go("playground", { episode: await begin("episodes", wanted), ...then });
  return html`<${Once} class=${primary ? "primary" : ""} onClick=${() => action.run(start)}>${children}<//>
    <${Failure} error=${action.error} />`;
}
