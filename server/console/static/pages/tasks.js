// The suite that the server offers.

import { query, useResource } from "../api.js";
import { Assertion } from "../assertions.js";
import { Arguments } from "../calls.js";
import {
  Badge,
  Card,
  Copyable,
  Empty,
  EnvironmentLinks,
  Loaded,
  Page,
  Search,
  Start,
  Table,
  useFarm,
} from "../parts.js";
import { link, useParameter } from "../route.js";
import { Code, Json, counted, holds, html, number } from "../text.js";
import { Instructions } from "./episodes.js";

const Patterns = ({ patterns }) => patterns.map((pattern) => html`<${Badge}>${pattern}<//>`);

export function Tasks() {
  const count = useFarm().tasks;
  const [search, setSearch] = useParameter("search");
  const columns = [
    ["Task", ({ id }) => html`<a class="mono" href=${link("task", { id })}>${id}</a>`],
    [
      "Request",
      (task) =>
        html`<p class="clamp">${task.instruction}</p><div class="row"><${Patterns} patterns=${task.patterns} /></div>`,
      "wide",
    ],
    ["Environments", ({ environments }) => html`<${EnvironmentLinks} names=${environments} />`],
    ["Steps", ({ steps }) => number(steps), "number"],
    ["Turns", ({ turns }) => number(turns), "number"],
  ];
  const matches = (task) =>
    holds([task.id, task.instruction, ...task.environments, ...task.patterns].join(" "), search);
  const list = (tasks) =>
    tasks.length
      ? html`<${Card} flush><${Table} label="Tasks" columns=${columns} rows=${tasks.filter(matches)} /><//>`
      : html`<${Empty} icon="tasks" title="This server has no suite">
          <p>Make one from the farm, and start the server with it.</p>
          <${Copyable}
            text=${"toolfarm tasks FARM --count 20 --out suite.jsonl\ntoolfarm serve FARM --suite suite.jsonl"} />
        <//>`;
  return html`<${Page} title="Tasks"
    lead=${count > 0 && `${counted(count, "task")}, graded by the records that an agent leaves and by its answer.`}
    actions=${count > 0 && html`<${Search} label="Find a task" value=${search} onInput=${setSearch} />`}>
    <${Loaded} resource=${useResource("console/tasks")}>${list}<//>
  <//>`;
}

const Step = ({ step, at, staged }) => html`<div class="change">
  <div class="row">
    <span class="index">${at + 1}</span><b class="mono">${step.tool}</b>
    ${step.write && html`<${Badge}>write<//>`}
    ${step.expect && html`<${Badge} tone="warn">is refused<//>`}
    ${staged && html`<span class="quiet">turn ${step.turn + 1}</span>`}
  </div>
  <${Arguments} values=${step.arguments} />
</div>`;

const Solution = ({ steps, answer, staged }) => html`
  ${steps.map((step, at) => html`<${Step} step=${step} at=${at} staged=${staged} />`)}
  ${!steps.length && html`<p class="quiet padded">It makes no calls.</p>`}
  ${answer && html`<p class="padded"><span class="quiet">Answer: </span>${answer}</p>`}
`;

export function Task({ id }) {
  const resource = useResource(query("console/task", { id }));
  const task = resource.data;
  return html`<${Page} title=${id} trail=${[["Tasks", link("tasks")]]}
    lead=${task && html`<span class="row">
      <${EnvironmentLinks} names=${task.environments} />
      <${Patterns} patterns=${task.patterns} />
    </span>`}
    actions=${task && html`<${Start} primary wanted=${{ task: id }}>Take this task<//>`}>
    <${Loaded} resource=${resource}>${() => html`
      <${Card} title="Request">
        <${Instructions} instructions=${[task.instruction, ...task.turns]} />
        ${task.withheld && html`<p><span class="quiet">Said only when asked: </span>${task.withheld}</p>`}
        ${task.context &&
          html`<details><summary>Context that an agent is given</summary><${Code} text=${task.context} /></details>`}
        ${task.records.length > 0 &&
          html`<details>
            <summary>${counted(task.records.length, "record")} added for this task</summary>
            <${Json} value=${task.records} />
          </details>`}
      <//>
      <div class="halves">
        <${Card} flush title="One solution">
          <${Solution} steps=${task.reference} answer=${task.answer} staged=${task.turns.length > 0} />
        <//>
        <${Card} flush title="What must hold afterwards">
          ${task.assertions.map((assertion) => html`<${Assertion} assertion=${assertion} />`)}
          <p class="quiet padded">Nothing else may change.</p>
        <//>
      </div>
      ${task.traps.length > 0 &&
        html`<${Card} title="Wrong solutions that fail">
          ${task.traps.map(({ name, steps, answer }) => html`<details>
            <summary>${name}</summary>
            <${Solution} steps=${steps} answer=${answer} staged=${task.turns.length > 0} />
          </details>`)}
        <//>`}
    `}<//>
  <//>`;
}
