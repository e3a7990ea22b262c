// The tool graph, beside a panel that gives all of it as text and links.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { query, useResource } from "../api.js";
import { Call } from "../calls.js";
import { Drawing, TYPES } from "../drawing.js";
import {
  Choices,
  Dot,
  EnvironmentLink,
  Icon,
  Loaded,
  Quiet,
  Search,
  Start,
  Stats,
  useFarm,
  useTitle,
} from "../parts.js";
import { go, link } from "../route.js";
import { counted, holds, html, number, percent, plain } from "../text.js";

const KEYS = {
  ArrowLeft: (drawing) => drawing.pan(-1, 0),
  ArrowRight: (drawing) => drawing.pan(1, 0),
  ArrowUp: (drawing) => drawing.pan(0, -1),
  ArrowDown: (drawing) => drawing.pan(0, 1),
  "+": (drawing) => drawing.zoom(1.4),
  "=": (drawing) => drawing.zoom(1.4),
  "-": (drawing) => drawing.zoom(1 / 1.4),
  0: (drawing) => drawing.fit(),
  Escape: () => go("graph"),
};

const Stroke = ({ type }) =>
  html`<svg class="stroke ${type}" viewBox="0 0 18 4" role="img" aria-label=${type}>
    <path d="M0 2h18" stroke-dasharray=${TYPES[type].dash?.join(" ")} />
  </svg>`;

function Canvas({ data, tool, from, to, environment }) {
  const { colours } = useFarm();
  const [element, drawing] = [useRef(), useRef()];
  const [types, setTypes] = useState(Object.keys(TYPES));
  const [weight, setWeight] = useState(0);
  useLayoutEffect(() => {
    const made = (drawing.current = new Drawing(element.current, data, colours, (picked) => go("graph", picked)));
    const [system, leaving] = [matchMedia("(prefers-color-scheme: dark)"), new AbortController()];
    system.addEventListener("change", () => made.repaint(), { signal: leaving.signal });
    addEventListener("themechange", () => made.repaint(), { signal: leaving.signal });
    return () => (leaving.abort(), made.close());
  }, [data]);
  const chosen = [tool, from, to, environment];
  useLayoutEffect(
    () => drawing.current.show({ types, weight, tool, from, to, environment }),
    [types, weight, ...chosen],
  );
  useLayoutEffect(() => drawing.current.follow(), chosen);
  function press(event) {
    if (!KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    KEYS[event.key](drawing.current);
  }
  const toggle = (type) => setTypes(types.includes(type) ? types.filter((other) => other !== type) : [...types, type]);
  const control = (key, icon, label) =>
    html`<button class="square" aria-label=${label} title=${label} onClick=${() => KEYS[key](drawing.current)}>
      <${Icon} name=${icon} />
    </button>`;
  return html`<div class="canvas">
    <div class="filters">
      ${Object.keys(TYPES).map((type) =>
        html`<button aria-pressed=${types.includes(type)} aria-label="${type} edges" title=${TYPES[type].meaning}
          onClick=${() => toggle(type)}><${Stroke} type=${type} />${type}</button>`)}
      <label>
        Weight from
        <input type="range" min="0" max="1" step="0.05" value=${weight}
          onInput=${(event) => setWeight(event.target.valueAsNumber)} />
        <span>${percent(weight)}</span>
      </label>
    </div>
    <div class="surface" ref=${element} tabindex="0" role="application" aria-busy="true" onKeyDown=${press}
      aria-label="The tool graph, which the panel also lists. Arrows move it, plus and minus zoom, zero fits." />
    <p class="legend">
      <span class="shape" />
      reads
      <span class="shape writes" />
      writes
      <span>Larger tools were called more. Thicker edges weigh more.</span>
    </p>
    <div class="zoom">
      ${control("+", "plus", "Zoom in")}
      ${control("-", "minus", "Zoom out")}
      ${control("0", "fit", "Fit")}
    </div>
  </div>`;
}

const toolChoice = (node) => ({
  href: link("graph", { tool: node.name }),
  label: node.name,
  before: html`<${Dot} environment=${node.environment} />`,
  after: counted(node.calls, "call"),
});

function Overview({ data }) {
  const farm = useFarm();
  const tools = farm.environments.reduce((sum, environment) => sum + environment.tools.length, 0);
  const environments = farm.environments.map(({ name, tools }) => ({
    href: link("graph", { environment: name }),
    label: name,
    before: html`<${Dot} environment=${name} />`,
    after: counted(tools.length, "tool"),
  }));
  const commonest = data.edges
    .toSorted((a, b) => b.count - a.count)
    .slice(0, 5)
    .map(({ source, target, count }) => ({
      href: link("graph", { from: source, to: target }),
      label: `${source} → ${target}`,
      after: `${number(count)}×`,
    }));
  return html`<h1>${farm.name}</h1>
    <${Quiet}>Learned from ${counted(farm.calls, "call")} in ${counted(farm.episodes, "recorded episode")}.<//>
    ${farm.forecast.episodes != null &&
      html`<${Quiet}>
        It <a href=${link("environments")}>expects</a> to get ${percent(farm.forecast.calls)} of new calls right,
        and ${percent(farm.forecast.episodes)} of whole episodes.
      <//>`}
    <${Stats} items=${[
      ["Environments", environments.length],
      ["Tools", tools],
      ["Edges", data.edges.length],
    ]} />
    <${Quiet}>${
      data.edges.length
        ? "An edge joins a call to a later one that depended on it. Choose one to see the recordings that show it."
        : "There are no edges: no recorded call depended on an earlier one."
    }<//>
    ${commonest.length > 0 && html`<h2>Commonest edges</h2><${Choices} items=${commonest} />`}
    <h2>Environments</h2>
    <${Choices} items=${environments} />`;
}

const EnvironmentPanel = ({ data, name }) => html`<h1>${name}</h1>
  <a href=${link("environment", { name })}>Its rules, tables and MCP URL</a>
  <h2>Tools</h2>
  <${Choices} items=${data.nodes.filter((node) => node.environment === name).map(toolChoice)} />`;

function ToolPanel({ data, name }) {
  const node = data.nodes.find((each) => each.name === name);
  if (!node) return html`<h1>${name}</h1><${Quiet}>This farm has no such tool.<//>`;
  function edges(title, near, far) {
    const own = data.edges.filter((edge) => edge[near] === name).sort((a, b) => b.weight - a.weight);
    const items = own.map((edge) => ({
      href: link("graph", { from: edge.source, to: edge.target }),
      label: edge[far],
      after: html`${Object.keys(TYPES).map((type) => edge.types[type] > 0 && html`<${Stroke} type=${type} />`)}
        <span class="share">${percent(edge.weight)}</span>`,
    }));
    return html`<h2>
      ${title}
    </h2>${items.length ? html`<${Choices} items=${items} />` : html`<${Quiet}>Nothing, in the recordings.<//>`}`;
  }
  return html`<h1>${name}</h1>
    <${EnvironmentLink} name=${node.environment} />
    <${Stats} items=${[
      ["Calls", node.calls],
      ["Wrote", node.writes],
      ["Refused", node.refusals],
    ]} />
    <div class="row">
      <${Start} primary wanted=${{ environments: [node.environment] }} then=${{ tool: node.tool }}>Try it<//>
      <a class="button" href=${link("environment", { name: node.environment, tool: name })}>See its rule</a>
    </div>
    ${edges("Leads to", "source", "target")}
    ${edges("Comes after", "target", "source")}`;
}

function Witness({ witness, open }) {
  const code = (value) => html`<code>${plain(value)}</code>`;
  const reasons = {
    data: () =>
      html`${code(witness.value)} went from ${witness.from ? code(witness.from) : "the result"} to ${code(witness.to)}.`,
    state: () => html`Both concern ${code(`${witness.table} ${witness.key}`.trim())}, which the first changed.`,
    retry: () => `The first failed, and the second succeeded (${witness.how}).`,
  };
  return html`<section class="card witness">
    <div class="body">
      <div class="row">
        <${Stroke} type=${witness.type} />
        <b>${witness.type}</b>
        <span class="quiet">in ${witness.trace}</span>
      </div>
      <p>${reasons[witness.type]()}</p>
    </div>
    ${witness.calls.map((call) => html`<${Call} call=${call} open=${open} />`)}
  </section>`;
}

function EdgePanel({ from, to }) {
  const edge = useResource(query("console/edge", { source: from, target: to }));
  const end = (tool) => html`<a href=${link("graph", { tool })}>${tool}</a>`;
  return html`<h1>${end(from)} → ${end(to)}</h1>
    <${Loaded} resource=${edge}>${({ weight, count, types, witnesses }) => html`
      <${Quiet}>
        Seen ${counted(count, "time")}. Its weight, ${percent(weight)}, is the share of calls to ${from} that have this edge.
      <//>
      <${Stats} items=${Object.entries(types).map(([type, times]) => [type, number(times)])} />
      <h2>Recorded calls that witness it</h2>
      ${witnesses.map((witness, at) => html`<${Witness} witness=${witness} open=${at === 0} />`)}
    `}<//>`;
}

function Panel({ data, tool, from, to, environment }) {
  const [search, setSearch] = useState("");
  const panel = useRef();
  const chosen = JSON.stringify([tool, from, to, environment]);
  useLayoutEffect(() => setSearch(""), [chosen]);
  // A link that is followed goes away, and would take the keyboard's focus with it.
  const keepFocus = (event) => event.target.closest("a") && (panel.current.focus(), setSearch(""));
  function content() {
    if (search) {
      const found = data.nodes.filter((node) => holds(`${node.environment} ${node.name}`, search));
      return html`<h1>Tools</h1><${Choices} items=${found.map(toolChoice)} />`;
    }
    const back = html`<a class="back" href=${link("graph")}>← Whole farm</a>`;
    if (tool) return html`${back}<${ToolPanel} data=${data} name=${tool} />`;
    if (from) return html`${back}<${EdgePanel} from=${from} to=${to} />`;
    if (environment) return html`${back}<${EnvironmentPanel} data=${data} name=${environment} />`;
    return html`<${Overview} data=${data} />`;
  }
  return html`<section class="panel" aria-label="Details" ref=${panel} tabindex="-1" onClick=${keepFocus}>
    <${Search} label="Find a tool" value=${search} onInput=${setSearch} />
    <div class="stack" key=${chosen}>${content()}</div>
  </section>`;
}

export function Graph(chosen) {
  useTitle("Graph");
  return html`<${Loaded} resource=${useResource("console/graph")}>${(data) => html`<div class="graph">
    <${Canvas} ...${chosen} data=${data} />
    <${Panel} ...${chosen} data=${data} />
  </div>`}<//>`;
}
