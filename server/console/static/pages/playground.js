// An episode to try by hand: call its tools, reset or fork it, and have its task graded.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { begin, episodePath, ownEpisodes, parse, query, request, useAction, useResource } from "../api.js";
import { Changes, Checks, Doubt, Marks, Nearest, Result, SOURCES, Verdict } from "../calls.js";
import { ToolForm } from "../form.js";
import {
  Card,
  Choices,
  Copyable,
  Dot,
  Failure,
  Loaded,
  Once,
  Page,
  Quiet,
  Search,
  Start,
  useFarm,
} from "../parts.js";
import { go, link, useParameter } from "../route.js";
import { Code, counted, holds, html, isObject, percent, plain } from "../text.js";
import { About, Instructions, Log } from "./episodes.js";

/** The episode that was open last, to come back to from another page. */
let latest = null;

const SHARED = "Other clients may be using this episode. Undo all that has been done in it, for them too?";

function Begin() {
  const farm = useFarm();
  const [name, setName] = useState("");
  return html`<${Page} title="Playground"
    lead="Call tools by hand, in an episode of your own. Nothing here reaches the real service."
    actions=${latest && html`<a class="button" href=${link("playground", { episode: latest })}>Back to ${latest}</a>`}>
    <div class="halves">
      <${Card} title="Explore">
        <p>Start from the recorded world. Every answer says where it came from and what it changed.</p>
        <select aria-label="Environment" value=${name} onChange=${(event) => setName(event.target.value)}>
          <option value="">Every environment</option>
          ${farm.environments.map((each) => html`<option>${each.name}</option>`)}
        </select>
        <div class="row"><${Start} primary wanted=${name ? { environments: [name] } : {}}>Start an episode<//></div>
      <//>
      <${Card} title="Take a task">
        <p>Do what an agent would be asked to do, and have it graded by the same checks.</p>
        <div class="row">
          <a class="button" href=${link("tasks")}>
            ${farm.tasks ? `Choose from ${counted(farm.tasks, "task")}` : "How to add tasks"}
          </a>
        </div>
      <//>
    </div>
  <//>`;
}

function Assignment({ episode, progress: { instructions, turns, calls, diff }, onChange }) {
  const [answer, setAnswer] = useState("");
  const [graded, setGraded] = useState();
  const action = useAction();
  // A verdict is shown only while all that it rests on stays the same.
  const moment = JSON.stringify([answer, instructions.length, calls.at(-1)?.index, diff]);
  function grade(event) {
    event.preventDefault();
    action.run(async () =>
      setGraded({ moment, ...(await request(episodePath(episode.id, "/grade"), "POST", { answer: answer || null })) }),
    );
  }
  const endTurn = () => action.run(() => request(episodePath(episode.id, "/turn"), "POST").then(onChange));
  return html`<${Card} title="Your task"
    aside=${turns > 1 && html`<span class="quiet">Turn ${instructions.length} of ${turns}</span>`}>
    <${Instructions} instructions=${instructions} />
    ${episode.context &&
      html`<details><summary>Context that an agent is given</summary><${Code} text=${episode.context} /></details>`}
    <form class="row" onSubmit=${grade}>
      <input class="grow" aria-label="Final answer" placeholder="Final answer, if the task asks for one"
        value=${answer} onInput=${(event) => setAnswer(event.target.value)} />
      ${instructions.length < turns && html`<${Once} type="button" onClick=${endTurn}>End the turn<//>`}
      <button class="primary">Grade</button>
    </form>
    <${Failure} error=${action.error} />
    <div class="stack" role="status">${
      graded?.moment === moment &&
      html`
      <div class="row"><${Verdict} passed=${graded.passed} /><span>Reward ${percent(graded.reward)}</span></div>
      <${Doubt} calls=${graded.doubtful_calls} />
      <${Checks} checks=${graded.checks} />
    `
    }</div>
  <//>`;
}

const Answer = ({
  call,
}) => html`<${Card} flush title="Answer" aside=${html`<div class="row"><${Marks} call=${call} /></div>`}>
  <div class="body">
    <${Quiet}>${SOURCES[call.source][1]}<//>
    <${Result} result=${call.result} />
    <${Nearest} nearest=${call.nearest} />
  </div>
  <${Changes} changes=${call.changes} />
<//>`;

/** The arguments in the page's address, if it has any that can be read. */
function given(text) {
  try {
    return isObject(parse(text)) ? parse(text) : {};
  } catch {
    return {};
  }
}

function Bench({ id, name, initial, onChange }) {
  const [answer, setAnswer] = useState();
  const [action, shown] = [useAction(), useRef()];
  useLayoutEffect(() => {
    shown.current.querySelector("header")?.scrollIntoView({ block: "nearest" });
  }, [answer]);
  async function call(values) {
    setAnswer(undefined);
    setAnswer(await request(episodePath(id, "/console/call"), "POST", { tool: name, arguments: values }));
    onChange();
  }
  return html`<div class="stack">
    <${Card} title=${name}>
      <${Loaded} resource=${useResource(query(episodePath(id, "/console/tool"), { name }))}>${({
        definition,
        examples,
      }) => html`
        ${definition.description && html`<p class="prose" tabindex="0">${plain(definition.description)}</p>`}
        <${ToolForm} draft="${name} ${initial}" schema=${definition.inputSchema} examples=${examples}
          initial=${given(initial)} action=${action} onCall=${call} />
      `}<//>
    <//>
    <div role="status" ref=${shown}>${answer && html`<${Answer} call=${answer} />`}</div>
  </div>`;
}

function Workshop({ id, parent, tool: wanted, initial }) {
  const episode = useResource(episodePath(id));
  const tools = useResource(episodePath(id, "/console/tools"));
  const progress = useResource(episodePath(id, "/console/progress"), { live: true });
  const [search, setSearch] = useParameter("search");
  const [resets, setResets] = useState(0);
  const action = useAction();
  const button = (label, work) => html`<${Once} onClick=${() => action.run(work)}>${label}<//>`;
  const actions = html`
    ${button("Reset", async () => {
      if (!ownEpisodes.has(id) && !confirm(SHARED)) return;
      await request(episodePath(id, "/reset"), "POST");
      setResets(resets + 1);
      progress.reload();
    })}
    ${button("Fork", async () => {
      go("playground", { episode: await begin(episodePath(id, "/fork")), parent: id, tool: wanted });
    })}
    <a class="button" href=${link("playground")}>New episode</a>
  `;
  function bench(listed) {
    const { name } =
      listed.find((each) => each.name === wanted) ?? listed.find((each) => each.tool === wanted) ?? listed[0];
    const items = listed
      .filter((each) => holds(`${each.environment} ${each.name}`, search))
      .map((each) => ({
        href: link("playground", { episode: id, parent, tool: each.name }),
        label: each.name,
        before: html`<${Dot} environment=${each.environment} />`,
        open: each.name === name,
      }));
    return html`<div class="split">
      <div class="chooser">
        <${Search} label="Find a tool" value=${search} onInput=${setSearch} />
        <${Choices} items=${items} />
      </div>
      <div class="halves">
        <${Bench} key="${resets} ${name} ${initial}" id=${id} name=${name} initial=${initial}
          onChange=${progress.reload} />
        <div class="stack">
          <${Loaded} resource=${progress}>${(data) => html`<${Log} id=${id} progress=${data} />`}<//>
          <${Card} title="Connect a client to this episode">
            <${Copyable} text=${episode.data.mcp_url} label="the MCP URL" />
          <//>
        </div>
      </div>
    </div>`;
  }
  return html`<${Page} title="Playground"
    lead=${episode.data && html`<span class="row">
      <span>episode <span class="mono">${id}</span></span>
      <${About} episode=${episode.data} />
    </span>`}
    actions=${actions}>
    ${parent && html`<p class="notice forked" role="status">
      This is a fork of <a class="mono" href=${link("playground", { episode: parent, tool: wanted })}>${parent}</a>.
      What you do here leaves that episode as it is.
    </p>`}
    <${Failure} error=${action.error} />
    <${Loaded} resource=${episode}>${(data) => html`
      ${progress.data?.turns > 0 &&
        html`<${Assignment} key=${resets} episode=${data} progress=${progress.data} onChange=${progress.reload} />`}
      <${Loaded} resource=${tools}>${bench}<//>
    `}<//>
  <//>`;
}

export function Playground({ episode, parent, tool, arguments: initial }) {
  latest = episode ?? latest;
  return episode
    ? html`<${Workshop} key=${episode} id=${episode} parent=${parent} tool=${tool} initial=${initial} />`
    : html`<${Begin} />`;
}
