// What to record next: the calls that the farm missed or guessed at, and the rules that it does not trust.

import { useResource } from "../api.js";
import { Arguments, Nearest } from "../calls.js";
import {
  Badge,
  Card,
  Copyable,
  Empty,
  EnvironmentLink,
  Live,
  Loaded,
  Meter,
  Page,
  Start,
  Table,
  useFarm,
  useFirst,
} from "../parts.js";
import { link } from "../route.js";
import { counted, html, number, percent, withCode } from "../text.js";

const RECORD =
  "toolfarm record --out more.jsonl -- YOUR_MCP_SERVER\ntoolfarm rebuild FARM more.jsonl";

function Missed({ entry: { environment, tool, operation, source, count, calls } }) {
  const [shown, more] = useFirst(calls, 3);
  const others = count - calls.reduce((sum, call) => sum + call.count, 0);
  const aside = html`<div class="row">
    <${EnvironmentLink} name=${environment} />
    <${Badge} tone=${source === "miss" ? "bad" : "warn"}>${counted(count, source, `${source}es`)}<//>
  </div>`;
  return html`<${Card} flush title=${operation.endsWith(`__${tool}`) ? tool : operation} aside=${aside}>
    ${shown.map(
      (call) => html`<div class="missed">
      <b>${number(call.count)}×</b>
      <div class="stack">
        <div><${Arguments} values=${call.arguments} />
          <p class="quiet">${source === "guess" && "Answered with: "}${call.reason}</p>
          ${call.why && html`<p class="quiet">A guess because ${call.why}.</p>`}</div>
        <${Nearest} nearest=${call.nearest} />
      </div>
      <div>
        <${Start} wanted=${{ environments: [environment] }} then=${{ tool, arguments: JSON.stringify(call.arguments) }}>
          Try it
        <//>
      </div>
    </div>`,
    )}
    ${more}
    ${others > 0 && html`<p class="quiet padded">${counted(others, "other call")} counted but not kept.</p>`}
  <//>`;
}

function Ranking({ entries }) {
  const [shown, more] = useFirst(entries, 20);
  if (!entries.length) {
    return html`<${Empty} icon="check" title="No misses or guesses since the server started">
      <p>
        A call that the farm cannot answer, or can only guess at, is listed here as soon as an agent makes it.
      </p>
    <//>`;
  }
  return html`${shown.map((entry) => html`<${Missed} key="${entry.service} ${entry.operation} ${entry.source}" entry=${entry} />`)}${more}
    <${Card} title="Teach the farm these calls">
      <p>Make them on the real service through the recorder, build again, and restart this server.</p>
      <${Copyable} text=${RECORD} />
    <//>`;
}

export function Misses() {
  const { advice, guessing } = useFarm();
  const columns = [
    [
      "Tool",
      ({ environment, operation }) =>
        html`<a class="mono" href=${link("environment", { name: environment, tool: operation })}>${operation}</a>`,
    ],
    ["Recorded calls", ({ calls }) => number(calls), "number"],
    ["Held-out accuracy", ({ held_out }) => html`<${Meter} share=${held_out} />`],
    ["What would help", (row) => withCode(row.advice[0]), "wide"],
  ];
  return html`<${Page} title="Misses"
    lead="What to record next: the calls that the farm missed or guessed at, most frequent first."
    actions=${html`<${Live} />`}>
    <${Loaded} resource=${useResource("console/misses", { live: true })}>
      ${(entries) => html`<${Ranking} entries=${entries} />`}
    <//>
    ${advice.length > 0 &&
      html`<${Card} flush title="What would improve the forecast">
        <${Table} label="What would improve the forecast" rows=${advice} columns=${[
          ["Episodes that it would win", ({ episodes }) => (episodes ? `up to ${percent(episodes)}` : "–"), "number"],
          ["Cause and remedy", ({ says }) => withCode(says), "wide"],
        ]} />
      <//>`}
    ${
      guessing.length > 0 &&
      html`<${Card} flush title="Rules that are still a guess">
      <${Table} label="Rules that are still a guess" columns=${columns}
        rows=${guessing.toSorted((a, b) => b.calls - a.calls)} />
    <//>`
    }
  <//>`;
}
