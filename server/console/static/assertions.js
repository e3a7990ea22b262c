// A task's assertions as sentences.

import { Code, html, isObject, plain } from "./text.js";

const listed = (items, word = "and") =>
  items.length > 1 ? `${items.slice(0, -1).join(", ")} ${word} ${items.at(-1)}` : (items[0] ?? "nothing");

const OPERATORS = {
  $any: () => "anything",
  $new: (name) => `a new id (${name})`,
  $text: (parts) => `“${parts.map((part) => (isObject(part) ? `[${worded(part)}]` : part)).join("")}”`,
  $contains: (parts) => `anything with ${listed(parts.map(worded))}`,
  $one_of: (parts) => listed(parts.map(worded), "or"),
  $not: (part) => `not ${worded(part)}`,
  $values: (parts) => listed(parts.map(worded)),
};

const operatorOf = (pattern) => {
  const names = isObject(pattern) ? Object.keys(pattern) : [];
  return names.length === 1 && Object.hasOwn(OPERATORS, names[0]) ? names[0] : null;
};

/** The fields that a pattern constrains. */
const constrained = (pattern) => Object.entries(pattern).filter(([, part]) => operatorOf(part) !== "$any");

export function worded(pattern) {
  const operator = operatorOf(pattern);
  if (operator) return OPERATORS[operator](pattern[operator]);
  if (Array.isArray(pattern)) return listed(pattern.map(worded));
  if (isObject(pattern)) return `(${constrained(pattern).map(([name, part]) => `${name} ${worded(part)}`).join(", ")})`;
  if (pattern === null || pattern === "") return "empty";
  return typeof pattern === "string" ? `“${pattern}”` : plain(pattern);
}

function sentence({ kind, table, key, contains, about, also = [], verbs = [], subjects = [] }) {
  const record = key == null ? `A record in ${table}` : `The ${table} record ${key}`.trim();
  return {
    created: () => `${record} is created`,
    updated: () => `${record} is changed`,
    deleted: () => `${record} is deleted`,
    reached: () => `${record} passes through this state`,
    kept: () => `${record} is left as it is`,
    answer: () => `The answer gives ${listed([contains, ...also].map(worded), "or")}${about && ` (${about})`}`,
    declined: () => `The answer says that it could not ${[verbs[0] ?? "do it", subjects.join(", ")].join(" ").trim()}`,
    sql: () => about || "This query holds",
  }[kind]();
}

export function Assertion({ assertion }) {
  const { fields = {}, turn, query, rows } = assertion;
  const value = (part) =>
    Array.isArray(part) && part.some(isObject) ? part.map((item) => html`<p>${worded(item)}</p>`) : worded(part);
  return html`<div class="change">
    <div class="row">
      <b>${sentence(assertion)}</b>
      ${turn != null && html`<span class="quiet">in turn ${turn + 1}</span>`}
    </div>
    ${constrained(fields).length > 0 &&
      html`<dl>${constrained(fields).map(([name, part]) => html`<dt>${name}</dt><dd>${value(part)}</dd>`)}</dl>`}
    ${query && html`<${Code} text=${query} />`}
    ${rows && html`<p>It gives ${listed(rows.map((row) => `(${row.map(worded).join(", ")})`))}.</p>`}
  </div>`;
}
