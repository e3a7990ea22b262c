// Live episodes, as agents work in them.

import { episodePath, useResource } from "../api.js";
import { Calls, Changes } from "../calls.js";
import { Badge, Card, Copyable, Empty, EnvironmentLinks, Live, Loaded, Page, Table, useFarm } from "../parts.js";
import { link } from "../route.js";
import { ago, html, number } from "../text.js";

const LISTED = 200;

const TaskLink = ({ id }) => html`<a href=${link("task", { id })}>${id}</a>`;

export const About = ({ episode }) => html`<span class="row">
  <${EnvironmentLinks} names=${episode.environments} />
  <span>seed ${JSON.stringify(episode.seed)}</span>
  ${episode.task !== null && html`<span>task <${TaskLink} id=${episode.task} /></span>`}
</span>`;

export const Instructions = ({ instructions }) =>
  instructions.map(
    (text, turn) =>
      html`<blockquote>
        ${instructions.length > 1 && html`<span class="quiet">Turn ${turn + 1}</span>`}
        ${text}
      </blockquote>`,
  );

const Database = ({ id }) =>
  html`<a href=${episodePath(id, "/database")} download title="Every table as it is now">Download as SQLite</a>`;

export const Log = ({ id, progress: { diff, calls } }) => html`
  <${Card} flush title="Calls" aside=${html`<span class="quiet">latest first</span>`}><${Calls} calls=${calls} /><//>
  <${Card} flush title="Changes since the start" aside=${html`<${Database} id=${id} />`}>
    <${Changes} changes=${diff} />
  <//>
`;

export function Episodes() {
  const token = useFarm().token ? ' -H "Authorization: Bearer $TOOLFARM_TOKEN"' : "";
  const columns = [
    ["Episode", ({ id }) => html`<a class="mono" href=${link("episode", { id })}>${id}</a>`],
    ["Environments", ({ environments }) => html`<${EnvironmentLinks} names=${environments} />`],
    ["Task", ({ task }) => (task === null ? "–" : html`<${TaskLink} id=${task} />`)],
    ["Calls", ({ calls }) => number(calls), "number"],
    [
      "Guessed or missed",
      ({ doubtful_calls: count }) => (count ? html`<${Badge} tone="warn">${number(count)}<//>` : "0"),
      "number",
    ],
    ["Last used", ({ idle_seconds }) => ago(idle_seconds), "number"],
  ];
  const list = (episodes) =>
    episodes.length
      ? html`<${Card} flush><${Table} label="Episodes" columns=${columns} rows=${episodes} /><//>
          ${episodes.length === LISTED && html`<p class="quiet">These are the ${LISTED} that were used last.</p>`}`
      : html`<${Empty} icon="episodes" title="No episodes yet">
          <p>
            One appears here as soon as a client connects,
            or you <a href=${link("playground")}>start one in the playground</a>. From a program:
          </p>
          <${Copyable} text="curl${token} -d '{}' ${location.origin}${location.pathname}episodes" />
        <//>`;
  return html`<${Page} title="Episodes" lead="Each is one agent's private copy of the farm."
    actions=${html`<${Live} />`}>
    <${Loaded} resource=${useResource(`episodes?limit=${LISTED}`, { live: true })}>${list}<//>
  <//>`;
}

export function Episode({ id }) {
  const { data: episode } = useResource(episodePath(id));
  const progress = useResource(episodePath(id, "/console/progress"), { live: true });
  const actions =
    progress.data &&
    html`<${Live} /><a class="button" href=${link("playground", { episode: id })}>Open in the playground</a>`;
  return html`<${Page} title=${id} trail=${[["Episodes", link("episodes")]]}
    lead=${episode && html`<${About} episode=${episode} />`} actions=${actions}>
    <${Loaded} resource=${progress}>${(data) => html`
      ${episode && html`<${Copyable} text=${episode.mcp_url} label="the MCP URL" />`}
      <${Instructions} instructions=${data.instructions} />
      <div class="halves"><${Log} id=${id} progress=${data} /></div>
    `}<//>
  <//>`;
}
