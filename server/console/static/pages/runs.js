// Evaluation runs, from the pass rate down to one trial's checks and transcript.

import { useState } from "preact/hooks";
import { query, useResource } from "../api.js";
import { Checks, Doubt, Verdict } from "../calls.js";
import {
  Badge,
  Card,
  Copyable,
  Empty,
  Icon,
  Live,
  Loaded,
  Meter,
  Page,
  Stats,
  Table,
  useFarm,
  useFirst,
} from "../parts.js";
import { link } from "../route.js";
import { Code, Said, counted, html, interval, number, percent, plain, withCode } from "../text.js";

const EVAL = "toolfarm eval FARM --suite SUITE --agent reference --out runs/first";
const GROUPS = { by_environment: "Environment", by_length: "Length", by_pattern: "Pattern" };

/** Of a run, or of some of its tasks. Trials with no grade count as neither passed nor failed. */
function Rate({ group: { graded, planned, pass_rate, trustworthy } }) {
  if (!graded) return html`<span class="quiet">no grade yet</span>`;
  return html`<span class="row">
    <${Meter} share=${pass_rate} />
    ${graded < planned && html`<${Badge} tone="warn">at least<//>`}
    ${trustworthy === false && html`<${Badge} tone="bad" title="The farm guessed or missed in many trials.">doubtful<//>`}
  </span>`;
}

function RunList() {
  const readable = (cell) => (run) => (run.error ? "–" : cell(run));
  const columns = [
    [
      "Run",
      ({ name, error, hint }) =>
        error
          ? html`<b>${name}</b><p class="quiet">${error} ${withCode(hint)}</p>`
          : html`<a href=${link("run", { name })}>${name}</a>`,
    ],
    ["Agent", readable((run) => run.agent)],
    ["Graded", readable((run) => `${number(run.graded)} of ${number(run.planned)}`), "number"],
    ["Errors", readable((run) => number(run.errored)), "number"],
    ["Pass rate", readable((run) => html`<${Rate} group=${run} />`)],
    ["95% interval", readable((run) => (run.graded ? interval(run.interval) : "–")), "number"],
  ];
  const list = (runs) =>
    runs.length
      ? html`<${Card} flush><${Table} label="Runs" columns=${columns} rows=${runs} /><//>`
      : html`<${Empty} icon="runs" title="No runs yet">
        <p>A run appears here once its <code>--out</code> is inside this server's <code>--runs</code> folder.</p>
        <${Copyable} text=${EVAL} />
      <//>`;
  return html`<${Loaded} resource=${useResource("console/runs", { live: true })}>${list}<//>`;
}

export function Runs() {
  const { runs } = useFarm();
  return html`<${Page} title="Runs" lead="How agents did on a suite." actions=${runs && html`<${Live} />`}>
    ${
      runs
        ? html`<${RunList} />`
        : html`<${Empty} icon="runs" title="This server shows no runs">
          <p>Run an agent, and start the server with the folder that holds the results.</p>
          <${Copyable} text="${EVAL}${"\n"}toolfarm serve FARM --suite SUITE --runs runs" />
        <//>`
    }
  <//>`;
}

function Trials({ run }) {
  const [onlyFailed, setOnlyFailed] = useState(false);
  function mark(task, { trial, passed, doubtful_calls }) {
    const [tone, icon, word] =
      passed === null ? ["warn", "alert", "error"] : passed ? ["good", "check", "passed"] : ["bad", "cross", "failed"];
    const label = `${task}, trial ${trial + 1}: ${word}${doubtful_calls ? ", with guesses or misses" : ""}`;
    return html`<a class="trial ${tone} ${doubtful_calls ? "doubtful" : ""}"
      href=${link("trial", { run: run.name, task, trial })} aria-label=${label} title=${label}><${Icon} name=${icon} /></a>`;
  }
  const columns = [
    ["Task", ({ id }) => html`<span class="mono">${id}</span>`],
    ["Steps", ({ length }) => number(length), "number"],
    [
      "Trials",
      ({ id, trials }) =>
        html`<div class="trials">
          ${trials.length ? trials.map((trial) => mark(id, trial)) : html`<span class="quiet">not run</span>`}
        </div>`,
    ],
    ["First failure", ({ failure }) => html`<p class="clamp quiet">${failure}</p>`, "wide"],
  ];
  const filter = html`<label class="row">
    <input type="checkbox" checked=${onlyFailed} onChange=${() => setOnlyFailed(!onlyFailed)} />
    Only tasks with a failure
  </label>`;
  const rows = run.rows.filter(({ trials }) => !onlyFailed || trials.some((trial) => !trial.passed));
  return html`<${Card} flush title="Tasks" aside=${filter}>
    <${Table} label="Tasks" columns=${columns} rows=${rows} />
  <//>`;
}

function Breakdown({ heading, groups }) {
  const columns = [
    [heading, ([label]) => label],
    ["Tasks", ([, group]) => number(group.tasks), "number"],
    ["Pass rate", ([, group]) => html`<${Rate} group=${group} />`],
  ];
  const rows = Object.entries(groups);
  return (
    rows.length > 0 &&
    html`<${Card} flush><${Table} label="By ${heading.toLowerCase()}" columns=${columns} rows=${rows} /><//>`
  );
}

export function Run({ name }) {
  const resource = useResource(query("console/run", { name }), { live: true });
  const run = resource.data;
  const lead = run && `${run.agent} on ${counted(run.tasks, "task")}, with ${counted(run.trials, "trial")} each.`;
  const share = (label, value, note) =>
    run.graded ? [run.complete ? label : `${label}, at least`, percent(value), note] : [label, "–", "no grade yet"];
  const figures = () => [
    share("Pass rate", run.pass_rate, interval(run.interval)),
    ...(run.trials > 1 ? [share(`pass^${run.trials}`, run.pass_hat[run.trials], "every trial passes")] : []),
    share("Mean reward", run.mean_reward, "of assertions met"),
    ["Graded", run.graded, `of ${number(run.planned)}, with ${counted(run.errored, "error")}`],
    ["Doubtful", run.doubtful.graded, "met a guess or a miss"],
  ];
  return html`<${Page} title=${name} lead=${lead} trail=${[["Runs", link("runs")]]}>
    <${Loaded} resource=${resource}>${() => html`
      <${Card}><${Stats} items=${figures()} /><//>
      ${run.notes.map((note) => html`<p class="notice">${withCode(note)}</p>`)}
      <div class="thirds">
        ${Object.entries(GROUPS).map(([part, heading]) =>
          html`<${Breakdown} heading=${heading} groups=${run[part]} />`)}
      </div>
      <${Trials} run=${run} />
    `}<//>
  <//>`;
}

function Message({ message: { role, content, tool_calls: calls, _is_error: failed } }) {
  const text = plain(content ?? "");
  if (role === "system")
    return html`<details class="message"><summary>System prompt</summary><${Code} text=${text} /></details>`;
  return html`<div class="message">
    <span class="quiet">${role === "assistant" ? "agent" : role}</span>
    <div class="stack">
      ${role === "tool"
        ? html`${failed && html`<div><${Badge} tone="bad">error<//></div>`}<${Said} text=${text} />`
        : (text || !calls) && html`<p class="said">${text || "(nothing)"}</p>`}
      ${calls?.map((call) =>
        html`<p class="mono"><b>${plain(call.function?.name)}</b> ${plain(call.function?.arguments)}</p>`)}
    </div>
  </div>`;
}

function Transcript({ messages }) {
  const [shown, more] = useFirst(messages);
  return html`<${Card} flush title="Transcript">
    ${shown.map((message) => html`<${Message} message=${message} />`)}${more}
    ${!messages.length && html`<p class="quiet padded">The trial ended before its first message.</p>`}
  <//>`;
}

export function Trial({ run, task, trial: index }) {
  const resource = useResource(query("console/trial", { run, task, trial: index }));
  const trial = resource.data;
  const lead =
    trial &&
    html`<span class="row"><${Verdict} passed=${trial.passed} />
    ${!trial.error && html`<span>Reward ${percent(trial.reward)}</span>`}
    <span>
      ${counted(trial.calls, "call")}
    </span>${trial.stop !== "done" && !trial.error && html`<${Badge} tone="warn">${trial.stop}<//>`}</span>`;
  return html`<${Page} title="${task}, trial ${Number(index) + 1}" lead=${lead} trail=${[
    ["Runs", link("runs")],
    [run, link("run", { name: run })],
  ]}>
    <${Loaded} resource=${resource}>${() => html`
      <${Card} title=${trial.error ? "Not graded" : "Checks"}>
        ${trial.error
          ? html`<${Code} text=${trial.error} />`
          : html`<${Doubt} calls=${trial.doubtful_calls} /><${Checks} checks=${trial.checks} />`}
      <//>
      <${Transcript} messages=${trial.messages} />
    `}<//>
  <//>`;
}
