// The frame around every page: navigation, the theme, and the farm's overview.

import { render } from "preact";
import { useErrorBoundary, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { Problem, useResource } from "./api.js";
import { Environment, Environments } from "./pages/environments.js";
import { Episode, Episodes } from "./pages/episodes.js";
import { Graph } from "./pages/graph.js";
import { Misses } from "./pages/misses.js";
import { Playground } from "./pages/playground.js";
import { Run, Runs, Trial } from "./pages/runs.js";
import { Task, Tasks } from "./pages/tasks.js";
import { Empty, Failure, FarmContext, Icon, Loaded, Page } from "./parts.js";
import { link, useRoute } from "./route.js";
import { html } from "./text.js";

/** Each section's pages by name. The first is the one in the menu, and names its icon. */
const SECTIONS = {
  Graph: { graph: Graph },
  Environments: { environments: Environments, environment: Environment },
  Playground: { playground: Playground },
  Episodes: { episodes: Episodes, episode: Episode },
  Misses: { misses: Misses },
  Tasks: { tasks: Tasks, task: Task },
  Runs: { runs: Runs, run: Run, trial: Trial },
};
const PAGES = new Map(Object.values(SECTIONS).flatMap(Object.entries));
const THEMES = ["system", "light", "dark"];
const HUES = [155, 258, 55, 320, 200, 20, 105, 290];

const colour = (at) => `oklch(0.66 0.14 ${HUES[at] ?? (at * 97) % 360})`;

const Lost = () => html`<${Page} title="No such page">
  <${Empty} icon="misses" title="The console has nothing at this address">
    <a href=${link("graph")}>Go to the graph</a>
  <//>
<//>`;

/** Storage throws where the browser is set to keep nothing. The theme then lasts for the visit. */
function stored(work) {
  try {
    return work(localStorage);
  } catch {
    return null;
  }
}

function Theme() {
  const [theme, setTheme] = useState(() => stored((storage) => storage.getItem("toolfarm-theme")) ?? THEMES[0]);
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme;
    stored((storage) => storage.setItem("toolfarm-theme", theme));
    dispatchEvent(new Event("themechange"));
  }, [theme]);
  const next = THEMES[(THEMES.indexOf(theme) + 1) % THEMES.length];
  return html`<button class="ghost theme" onClick=${() => setTheme(next)} title="Switch to ${next}">
    <${Icon} name="theme" />
    <span>Theme: ${theme}</span>
  </button>`;
}

function View({ farm, page, parameters }) {
  const [error] = useErrorBoundary(console.error);
  const known = useMemo(
    () => ({ ...farm, colours: new Map(farm.environments.map(({ name }, at) => [name, colour(at)])) }),
    [farm],
  );
  if (error)
    return html`<${Failure} error=${new Problem("This page cannot be shown.", `It is a bug in toolfarm: ${error}`)} />`;
  return html`<${FarmContext.Provider} value=${known}><${PAGES.get(page) ?? Lost} ...${parameters} /><//>`;
}

function Console() {
  const { page, parameters } = useRoute();
  const farm = useResource("console/farm");
  const [main, opened] = [useRef(), useRef(page)];
  // A new page takes the focus, as it would if the browser had loaded it.
  useLayoutEffect(() => {
    if (opened.current === page) return;
    opened.current = page;
    main.current.focus();
    scrollTo(0, 0);
  }, [page]);
  return html`<aside class="side">
      <button class="skip" onClick=${() => main.current.focus()}>Skip to the page</button>
      <a class="brand" href=${link("graph")}><img src="console/static/icon.svg" alt="" />toolfarm</a>
      <nav aria-label="Sections">
        ${Object.entries(SECTIONS).map(([label, pages]) => {
          const [first] = Object.keys(pages);
          return html`<a href=${link(first)} aria-current=${Object.hasOwn(pages, page) ? "page" : undefined}>
            <${Icon} name=${first} />
            ${label}
          </a>`;
        })}
      </nav>
      <${Theme} />
    </aside>
    <main ref=${main} tabindex="-1">
      <${Loaded} resource=${farm}>
        ${(data) => html`<${View} key=${page} farm=${data} page=${page} parameters=${parameters} />`}
      <//>
    </main>`;
}

addEventListener("keydown", (event) => {
  const search = document.querySelector("main input[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  search.focus();
});

document.body.replaceChildren();
render(html`<${Console} />`, document.body);
