// The environments, and for each its tools and rules, its tables, and how to connect to it.

import { useState } from "preact/hooks";
import { query, useResource } from "../api.js";
import {
  Badge,
  Card,
  Choices,
  Copyable,
  Empty,
  EnvironmentLink,
  Loaded,
  Meter,
  Page,
  Quiet,
  Search,
  Start,
  Stats,
  Table,
  Tabs,
  useFarm,
} from "../parts.js";
import { link, useParameter } from "../route.js";
import { Code, Json, Said, counted, holds, html, interval, number, percent, plain, withCode } from "../text.js";

const KINDS = {
  operation: "Its tools change records.",
  query: "Its tools only read records.",
  stateless: "Its tools need no records.",
};
const CLIENTS = {
  "claude-code": "Claude Code",
  "claude-desktop": "Claude Desktop",
  cursor: "Cursor",
  vscode: "VS Code",
  inspector: "MCP Inspector",
};

function Forecast() {
  const { calls, calls_interval, episodes, episodes_interval, doubt, tried, note } = useFarm().forecast;
  if (calls == null) return html`<${Card} title="Forecast"><${Quiet}>There is none, since ${note}.<//><//>`;
  return html`<${Card} title="Forecast">
    <${Stats} items=${[
      ["New calls answered right", percent(calls), interval(calls_interval)],
      ["New episodes right throughout", percent(episodes), interval(episodes_interval)],
      ...(doubt == null ? [] : [["Answers marked as a guess or a miss", percent(doubt)]]),
    ]} />
    <${Quiet}>
      From ${counted(tried.episodes, "episode")} set aside before anything was learned, with 95% intervals. ${" "}
      <a href=${link("misses")}>What would improve it</a>
    <//>
  <//>`;
}

export function Environments() {
  const { environments, notes } = useFarm();
  const [search, setSearch] = useParameter("search");
  const columns = [
    ["Environment", ({ name }) => html`<${EnvironmentLink} name=${name} />`],
    ["Kind", ({ kind }) => html`<${Badge} title=${KINDS[kind]}>${kind}<//>`],
    ["Tools", ({ tools }) => number(tools.length), "number"],
    ["Records", ({ records }) => number(records), "number"],
    ["Recorded calls", ({ calls }) => number(calls), "number"],
    ["Held-out accuracy", ({ held_out }) => html`<${Meter} share=${held_out} />`],
  ];
  const rows = environments.filter(({ name, tools }) => holds([name, ...tools].join(" "), search));
  return html`<${Page} title="Environments"
    actions=${html`<${Search} label="Find an environment or tool" value=${search} onInput=${setSearch} />`}
    lead="Held-out accuracy is the share of recorded calls that were answered right when their episodes were set aside.">
    <${Forecast} />
    <${Card} flush><${Table} label="Environments" columns=${columns} rows=${rows} /><//>
    ${notes.length > 0 &&
      html`<${Card} title="What the build assumed">
        <ul class="bullets">${notes.map((note) => html`<li>${withCode(note)}</li>`)}</ul>
      <//>`}
  <//>`;
}

const sample = ({ held_out_calls: calls, held_out_interval: ends }) =>
  [calls && `of ${counted(calls, "call")}`, ends && interval(ends)].filter(Boolean).join(", ");

const Points = ({ title, lines }) =>
  lines?.length > 0 &&
  html`<h3>${title}</h3><ul class="bullets">${lines.map((line) => html`<li>${withCode(line)}</li>`)}</ul>`;

function Rule({ environment, operation }) {
  const { rule, evidence, tables, selector, calls, writes, refusals } = operation;
  const tableLinks = (names) =>
    names.map(
      (table) =>
        html`<a class="mono" href=${link("environment", { name: environment, tab: "tables", table })}>${table}</a>`,
    );
  const tested =
    evidence.held_out == null
      ? ["–", "not measured"]
      : [percent(evidence.held_out), sample(evidence)];
  const [tone, standing] = evidence.trusted ? ["good", "trusted"] : ["warn", "a guess"];
  return html`<${Stats} items=${[
    ["Held-out accuracy", ...tested],
    ["Recorded calls", calls],
    ["Wrote", writes],
    ["Refused", refusals],
  ]} />
    ${Object.keys(selector).length > 0 &&
      html`<p>An operation of a dispatcher, selected by <code>${plain(selector)}</code>.</p>`}
    <div class="row">
      <h3>${evidence.override || evidence.edited ? "Your rule" : "Learned rule"}</h3>
      ${rule && html`<${Badge} tone=${tone}>${standing}<//>`}
    </div>
    ${rule
      ? html`<${Copyable} text=${rule.trimEnd()} language="rule" label="the rule" />`
      : html`<${Quiet}>It has no rule, so only recorded calls are answered.<//>`}
    ${Object.entries(tables).map(([how, names]) => names.length > 0 &&
      html`<p class="row"><span class="quiet">Tables ${how}</span>${tableLinks(names)}</p>`)}
    <${Points} title="A success is sure only when" lines=${evidence.conditions} />
    <${Points} title="What would help" lines=${evidence.advice} />`;
}

/** The name that the environment's URL serves. In the whole farm a tool may need its service's name as well. */
const labelOf = (tool, operation) => (Object.keys(operation.selector).length ? operation.name : tool.name);

function Tools({ environment: { name, tools }, tool: wanted }) {
  const [search, setSearch] = useParameter("search");
  const entries = tools.flatMap((tool) =>
    tool.operations.length
      ? tool.operations.map((operation) => ({ label: labelOf(tool, operation), tool, operation }))
      : [{ label: tool.name, tool }],
  );
  const { label, tool, operation } =
    entries.find((entry) => entry.operation?.name === wanted) ??
    entries.find((entry) => entry.label === wanted) ??
    entries[0];
  const items = entries
    .filter((entry) => holds(entry.label, search))
    .map((entry) => {
      const share = entry.operation?.evidence.held_out;
      const after = share == null ? "–" : html`<span class=${share < 0.9 ? "weak" : ""}>${percent(share)}</span>`;
      return {
        href: link("environment", { name, tool: entry.label }),
        label: entry.label,
        open: entry.label === label,
        after,
      };
    });
  const actions = html`<div class="row">
    ${operation && html`<a class="button" href=${link("graph", { tool: operation.name })}>In the graph</a>`}
    <${Start} primary wanted=${{ environments: [name] }} then=${{ tool: tool.name }}>Try it<//>
  </div>`;
  return html`<div class="split">
    <div class="chooser">
      <${Search} label="Find a tool" value=${search} onInput=${setSearch} />
      <${Choices} items=${items} />
    </div>
    <${Card} key=${label} title=${label} aside=${actions}>
      ${tool.definition.description && html`<p class="prose" tabindex="0">${plain(tool.definition.description)}</p>`}
      ${operation
        ? html`<${Rule} environment=${name} operation=${operation} />`
        : html`<p class="notice">It was never called, so every call is a miss. Record some calls to it.</p>`}
      <details><summary>MCP definition</summary><${Json} value=${tool.definition} /></details>
    <//>
  </div>`;
}

/** A long value is cut to a line, and opens to its whole text. */
function Cell({ value }) {
  const [open, setOpen] = useState(false);
  const text = plain(value);
  if (text.length <= 44 && !text.includes("\n")) return text;
  return html`<details class="cell" onToggle=${(event) => setOpen(event.target.open)}>
    <summary>${text.slice(0, 200)}</summary>
    ${open && html`<${Said} text=${text} />`}
  </details>`;
}

function Rows({ environment, table }) {
  const [search, setSearch] = useParameter("search");
  const [from, setFrom] = useParameter("offset");
  const offset = Math.max(0, Number.parseInt(from) || 0);
  const setView = (view) => (setSearch(view.search), setFrom(view.offset > 0 ? String(view.offset) : ""));
  const found = useResource(query("console/table", { environment, name: table.name, search, offset }), { keep: true });
  const remarks = [
    table.key.length ? `Keyed by ${table.key.join(", ")}.` : "It holds a single record.",
    table.incidental
      ? "Incidental: it lasts in an episode but is in no diff."
      : table.complete
        ? "Believed to be complete."
        : "The recordings showed only a part of it.",
    table.unseen > 0 && `${counted(table.unseen, "record")} referred to but never seen.`,
    ...Object.entries(table.references).map(([path, target]) => `${path} refers to ${target}.`),
  ];
  function page({ rows, total, page: size }) {
    if (!total && !search) return html`<p class="quiet padded">It starts empty. Calls add to it in an episode.</p>`;
    const names = [...new Set(rows.flatMap(Object.keys))];
    const columns = names.map((name) => [
      name,
      (row) => Object.hasOwn(row, name) && html`<${Cell} key=${plain(row[name])} value=${row[name]} />`,
      "mono",
    ]);
    return html`<${Table} label="Records" columns=${columns} rows=${rows} />
      ${
        (total > size || offset > 0) &&
        html`<footer class="row">
        <button disabled=${!offset} onClick=${() => setView({ search, offset: offset - size })}>Previous</button>
        <button disabled=${offset + size >= total} onClick=${() => setView({ search, offset: offset + size })}>
          Next
        </button>
        <span class="quiet">${number(offset + 1)} to ${number(offset + rows.length)} of ${number(total)}</span>
      </footer>`
      }`;
  }
  return html`<${Card} flush title=${table.name}
    aside=${html`<${Search} label="Find a record" value=${search} onInput=${(search) => setView({ search, offset: 0 })} />`}>
    <p class="quiet padded">${remarks.filter(Boolean).join(" ")}</p>
    <${Loaded} resource=${found}>${page}<//>
  <//>`;
}

function Tables({ environment: { name, tables }, table: wanted }) {
  if (!tables.length)
    return html`<${Empty} icon="environments" title="No tables">
      <p>Its tools answer from their arguments and from recordings alone.</p>
    <//>`;
  const table = tables.find((each) => each.name === wanted) ?? tables[0];
  const items = tables.map((each) => ({
    href: link("environment", { name, tab: "tables", table: each.name }),
    label: each.name,
    open: each === table,
    after: number(each.records),
  }));
  return html`<div class="split">
    <div class="chooser"><${Choices} items=${items} /></div>
    <${Rows} key=${table.name} environment=${name} table=${table} />
  </div>`;
}

function Connect({ environment: { name, mcp_url, clients, instructions }, client: wanted }) {
  const { client, config, place, command } = clients.find((each) => each.client === wanted) ?? clients[0];
  const tabs = clients.map((each) => [
    CLIENTS[each.client] ?? each.client,
    link("environment", { name, tab: "connect", client: each.client }),
    each.client === client,
  ]);
  return html`<${Card} title="MCP URL">
      ${
        mcp_url
          ? html`<${Copyable} text=${mcp_url} label="the URL" />
            <${Quiet}>
              This is the <a href=${link("episode", { id: `standing-${name}` })}>standing episode</a>, which all
              its clients share. For a private copy, use the playground or <code>POST /episodes</code>.
            <//>`
          : html`<${Quiet}>
            This server has no standing episodes. Start one in the playground or with <code>POST /episodes</code>,
            or have the client start its own as below.
          <//>`
      }
    <//>
    <${Card} title="Client configuration">
      <${Tabs} label="Clients" tabs=${tabs} />
      <p>Put this in ${place}</p>
      <${Copyable} text=${JSON.stringify(config, null, 2)} language="json" label="the configuration" />
      ${command && html`<p>Or run:</p><${Copyable} text=${command} />`}
    <//>
    ${instructions && html`<${Card} title="Instructions that clients are given"><${Code} text=${instructions} /><//>`}`;
}

export function Environment({ name, tab, ...chosen }) {
  const summary = useFarm().environments.find((each) => each.name === name);
  const views = { Tools, Tables, Connect };
  const open = Object.keys(views).find((label) => label.toLowerCase() === tab) ?? "Tools";
  const tabOf = (label) => [label, link("environment", { name, tab: label.toLowerCase() }), label === open];
  const lead =
    summary &&
    `${KINDS[summary.kind]} ${counted(summary.tools.length, "tool")} and ${counted(summary.records, "record")}, ` +
      `learned from ${counted(summary.calls, "call")} to ${summary.services.join(", ")}.`;
  return html`<${Page} title=${name} lead=${lead} trail=${[["Environments", link("environments")]]}>
    <${Loaded} resource=${useResource(query("console/environment", { name }))}>${(environment) => html`
      <${Tabs} label="Views" tabs=${Object.keys(views).map(tabOf)} />
      <${views[open]} ...${chosen} environment=${environment} />
    `}<//>
  <//>`;
}
