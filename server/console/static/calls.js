// Calls, the changes that they make, and the checks that grade them.

import { useState } from "preact/hooks";
import { worded } from "./assertions.js";
import { Badge, Icon, Quiet, useFirst } from "./parts.js";
import { Json, Said, counted, html, isObject } from "./text.js";

export const SOURCES = {
  replay: ["info", "From a recording that still holds in this state."],
  state: ["good", "From a rule that agrees with the recordings."],
  guess: ["warn", "From a rule that is imperfect, or is used beyond its evidence."],
  miss: ["bad", "Nothing could answer this call, and nothing was changed."],
};

export const Source = ({ source }) =>
  html`<${Badge} tone=${SOURCES[source][0]} title=${SOURCES[source][1]}>${source}<//>`;

export const Marks = ({ call }) => html`
  ${call.write && html`<${Badge}>write<//>`}
  ${call.refused && html`<${Badge}>${call.fault ? "injected fault" : "refused"}<//>`}
  ${call.source && html`<${Source} source=${call.source} />`}
`;

/** An MCP CallToolResult. */
export function Result({ result }) {
  const blocks = result.content ?? [];
  if (!blocks.length)
    return "structuredContent" in result
      ? html`<${Json} value=${result.structuredContent} />`
      : html`<${Said} text="" />`;
  return blocks.map((block) => {
    const { uri, text } = block.resource ?? block;
    const label = block.type !== "text" && html`<p class="caption">${block.type} ${uri}</p>`;
    return html`${label}${typeof text === "string" && html`<${Said} text=${text} />`}`;
  });
}

/** Arguments on one line, with the names in `marked` standing out. */
export function Arguments({ values, marked = [] }) {
  const names = [...new Set([...Object.keys(values), ...marked])];
  if (!names.length) return html`<span class="quiet">no arguments</span>`;
  return html`<span class="arguments">${names.map((name) => {
    const value = Object.hasOwn(values, name) ? JSON.stringify(values[name]) : "(left out)";
    return html`<span>${name}: ${marked.includes(name) ? html`<mark>${value}</mark>` : html`<b>${value}</b>`}</span>`;
  })}</span>`;
}

export const Nearest = ({ nearest }) =>
  nearest?.length > 0 &&
  html`<div class="nearest">
    <p class="caption">Nearest recordings</p>
    <ul>
      ${nearest.map((found) => html`<li><${Arguments} values=${found.arguments} marked=${found.differs} /></li>`)}
    </ul>
  </div>`;

/** One line that opens to show the whole call. Its body is made only then, since results can be large. */
export function Call({ call, open = false }) {
  const [opened, setOpened] = useState(open);
  return html`<details class="call" open=${opened} onToggle=${(event) => setOpened(event.target.open)}>
    <summary>
      <span class="index">${call.index + 1}</span>
      <span class="tool">${call.tool}</span>
      <span class="preview"><${Arguments} values=${call.arguments} /></span>
      <${Marks} call=${call} />
    </summary>
    ${
      opened &&
      html`<div class="stack">
      ${call.omitted && html`<${Quiet}>Too large for the log: ${call.omitted.join(", ")}.<//>`}
      <p class="caption">Arguments</p>
      <${Json} value=${call.arguments} />
      <p class="caption">Result</p>
      <${Result} result=${call.result} />
      ${call.source === "guess" && call.reason && html`<${Quiet}>A guess because ${call.reason}.<//>`}
      <${Nearest} nearest=${call.nearest} />
    </div>`
    }
  </details>`;
}

export function Calls({ calls }) {
  const [shown, more] = useFirst(calls.toReversed(), 50);
  if (!calls.length) return html`<p class="quiet padded">No calls yet.</p>`;
  return html`${shown.map((call) => html`<${Call} key=${call.index} call=${call} />`)}${more}`;
}

const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

/** The items that went from a list, and those that came, between the ends that stayed. */
function spliced(before, after, path) {
  const shorter = Math.min(before.length, after.length);
  let [head, tail] = [0, 0];
  while (head < shorter && same(before[head], after[head])) head++;
  while (head + tail < shorter && same(before.at(-1 - tail), after.at(-1 - tail))) tail++;
  const middle = (list) =>
    list.slice(head, list.length - tail).map((item, at) => [[...path, head + at].join("."), item]);
  return [...middle(before), ...middle(after).map(([place, item]) => [place, undefined, item])];
}

/** `[path, before, after]` for each field that differs. */
function differences(before, after, path = []) {
  if (same(before, after)) return [];
  const lists = Array.isArray(before) && Array.isArray(after);
  if (lists && before.length !== after.length) return spliced(before, after, path);
  if (!lists && !(isObject(before) && isObject(after))) return [[path.join("."), before, after]];
  const own = (from, name) => (Object.hasOwn(from, name) ? from[name] : undefined);
  const names = new Set([...Object.keys(before), ...Object.keys(after)]);
  return [...names].flatMap((name) => differences(own(before, name), own(after, name), [...path, name]));
}

function Change({ change: { table, key, before, after } }) {
  const [verb, tone] =
    before === null ? ["created", "good"] : after === null ? ["deleted", "bad"] : ["updated", "info"];
  return html`<div class="change">
    <div class="row"><${Badge} tone=${tone}>${verb}<//><span class="mono"><b>${table}</b> ${key}</span></div>
    <dl>
      ${differences(before ?? {}, after ?? {}).map(
        ([path, old, now]) => html`<dt>${path}</dt>
        <dd>
          ${old !== undefined && html`<del>${JSON.stringify(old)}</del>`}
          ${now !== undefined && html`<ins>${JSON.stringify(now)}</ins>`}
        </dd>`,
      )}
    </dl>
  </div>`;
}

export function Changes({ changes }) {
  const [shown, more] = useFirst(changes, 30);
  if (!changes.length) return html`<p class="quiet padded">No record has changed.</p>`;
  return html`${shown.map((change) => html`<${Change} change=${change} />`)}${more}`;
}

export function Verdict({ passed }) {
  const [tone, word] = passed === null ? ["warn", "error"] : passed ? ["good", "passed"] : ["bad", "failed"];
  return html`<${Badge} tone=${tone}>${word}<//>`;
}

export const Doubt = ({ calls }) =>
  calls > 0 &&
  html`<p class="notice">
    The farm guessed or missed ${counted(calls, "call")}, so a failure may be its fault and not the agent's.
  </p>`;

/** The failed checks come first. */
export function Checks({ checks }) {
  const staged = checks.some((check) => check.turn > 0);
  return html`<ul class="checks">
    ${checks
      .toSorted((a, b) => a.passed - b.passed)
      .map(
        (check) => html`<li class=${check.passed ? "good" : "bad"}>
      <span role="img" aria-label=${check.passed ? "Passed" : "Failed"}>
        <${Icon} name=${check.passed ? "check" : "cross"} />
      </span>
      <div>
        <p>${staged && html`<span class="quiet">Turn ${check.turn + 1}: </span>`}${check.message}</p>
        ${!check.passed && check.field &&
          html`<dl>
            ${(check.fields ?? [check]).map(({ field, expected, actual }) => html`<dt>${field}</dt>
              <dd>expected ${worded(expected)}, found ${worded(actual)}</dd>`)}
          </dl>`}
        ${check.others?.map((message) => html`<p>${message}</p>`)}
      </div>
    </li>`,
      )}
  </ul>`;
}
