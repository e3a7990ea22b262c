// The tool graph on a canvas. force-graph lays it out, zooms it and finds what is under the pointer.

import { counted, percent } from "./text.js";

export const TYPES = {
  data: { dash: null, meaning: "a value from the first call is an argument of the second" },
  state: { dash: [7, 3], meaning: "the first call changed a record that the second used" },
  retry: { dash: [2, 3], meaning: "the first call failed and the next succeeded" },
};

const CHARGE = 420;
const COHESION = 0.11;
const GRAVITY = 0.085;
const MARGIN = 34;
const LARGE = 400;
const MOST_LABELS = 250;

const isInner = (edge) => edge.source.environment === edge.target.environment;

/** Nodes and edges that point at one another, in groups by environment. Each group starts in a place of its own. */
function connect({ nodes: listed, edges: joined }) {
  const busiest = listed.reduce((most, node) => Math.max(most, node.calls), 1);
  const nodes = listed.map((node) => ({ ...node, id: node.name, radius: 5 + 6 * Math.sqrt(node.calls / busiest) }));
  const named = new Map(nodes.map((node) => [node.name, node]));
  const edges = joined.map((edge) => ({ ...edge, source: named.get(edge.source), target: named.get(edge.target) }));
  const groups = [...Map.groupBy(nodes, (node) => node.environment).values()].sort((a, b) => b.length - a.length);
  const spiral = (at, distance) => [Math.cos(at * 2.4) * distance, Math.sin(at * 2.4) * distance];
  let placed = 0;
  for (const [at, group] of groups.entries()) {
    const [x, y] = spiral(at, Math.sqrt(((placed + group.length / 2) * CHARGE) / GRAVITY));
    for (const [place, node] of group.entries()) {
      const [dx, dy] = spiral(place, Math.sqrt((place * CHARGE) / (COHESION + GRAVITY)));
      Object.assign(node, { x: x + dx, y: y + dy });
    }
    placed += group.length;
  }
  return { nodes: nodes.sort((a, b) => b.calls - a.calls), edges, groups };
}

/** A force that holds each environment together, and the whole near the middle. */
const gathering = (groups) => (alpha) => {
  for (const group of groups) {
    const [x, y] = ["x", "y"].map((axis) => group.reduce((sum, node) => sum + node[axis], 0) / group.length);
    for (const node of group) {
      node.vx += ((x - node.x) * COHESION - node.x * GRAVITY) * alpha;
      node.vy += ((y - node.y) * COHESION - node.y * GRAVITY) * alpha;
    }
  }
};

/** The convex hull's corners in order, by Andrew's monotone chain. */
function hull(group) {
  const sorted = group.toSorted((a, b) => a.x - b.x || a.y - b.y);
  const turnsLeft = (a, b, c) => (b.x - a.x) * (c.y - a.y) > (b.y - a.y) * (c.x - a.x);
  function half(points) {
    const chain = [];
    for (const point of points) {
      while (chain.length > 1 && !turnsLeft(chain.at(-2), chain.at(-1), point)) chain.pop();
      chain.push(point);
    }
    return chain.slice(0, -1);
  }
  return group.length < 2 ? group : [...half(sorted), ...half(sorted.toReversed())];
}

/** The ground that an environment stands on: its hull with a rounded margin. */
function field(group) {
  const corners = hull(group);
  const outline = new Path2D();
  const outward = (from, to) => Math.atan2(to.y - from.y, to.x - from.x) - Math.PI / 2;
  for (const [at, corner] of corners.entries()) {
    const angles = [outward(corners.at(at - 1), corner), outward(corner, corners[(at + 1) % corners.length])];
    outline.arc(corner.x, corner.y, MARGIN, ...(corners.length > 1 ? angles : [0, 2 * Math.PI]));
  }
  outline.closePath();
  const top = corners.reduce((highest, corner) => (corner.y < highest.y ? corner : highest));
  return { name: top.environment, size: Math.sqrt(group.length), outline, x: top.x, y: top.y - MARGIN };
}

function themeColours(element) {
  const names = ["text", "quiet", "page", ...Object.keys(TYPES)];
  const probe = element.appendChild(document.createElement("span"));
  const colours = names.map((name) => ((probe.style.color = `var(--${name})`), [name, getComputedStyle(probe).color]));
  probe.remove();
  return { ...Object.fromEntries(colours), font: getComputedStyle(element).fontFamily };
}

/** The library would take a string for HTML. */
const tooltip = (textContent) => Object.assign(document.createElement("span"), { textContent });

export class Drawing {
  #graph;
  #model;
  #colours;
  #theme;
  #fields = [];
  #tool;
  #lit = null;
  #framed = null;
  #wasFramed = false;
  #scale = 1;
  #resizing;

  /** `onPick` gets `{tool}`, `{from, to}` or, for a click on nothing, `{}`. */
  constructor(element, data, colours, onPick) {
    this.element = element;
    this.#colours = colours;
    this.#theme = themeColours(element);
    const { nodes, edges, groups } = (this.#model = connect(data));
    const ticks = nodes.length > LARGE ? 30 : 300;
    const graph = (this.#graph = new ForceGraph(element));
    graph
      .width(element.clientWidth)
      .height(element.clientHeight)
      .warmupTicks(ticks)
      .d3AlphaDecay(1 - 0.002 ** (1 / ticks))
      .cooldownTicks(0)
      .enableNodeDrag(false)
      .maxZoom(6)
      .nodeRelSize(1)
      .nodeVal((node) => (node.radius + 2) ** 2)
      .nodeLabel((node) => tooltip(`${node.name}, in ${node.environment}: ${counted(node.calls, "call")}`))
      .linkLabel((edge) => tooltip(`${edge.source.name} → ${edge.target.name}: ${edge.type}, ${percent(edge.weight)}`))
      .linkVisibility((edge) => Boolean(edge.type) && !(this.#isFar && isInner(edge)))
      .linkColor((edge) => this.#edgeColour(edge))
      .linkWidth((edge) => (0.8 + Math.round(edge.weight * 4) / 2) * Math.min(1, 0.4 + this.#scale))
      .linkLineDash((edge) => TYPES[edge.type].dash)
      .linkCurvature((edge) => (edge.source === edge.target ? 0.4 : 0.13))
      .linkDirectionalArrowLength((edge) =>
        this.#scale > 0.5 && this.#isLit(edge) && edge.source !== edge.target ? 10 : 0,
      )
      .linkDirectionalArrowRelPos(1)
      .linkHoverPrecision(6)
      .showPointerCursor(Boolean)
      .onNodeClick((node) => onPick({ tool: node.name }))
      .onLinkClick((edge) => onPick({ from: edge.source.name, to: edge.target.name }))
      .onBackgroundClick(() => onPick({}))
      .onRenderFramePre((context, scale) => this.#drawFields(context, scale))
      .onRenderFramePost((context, scale) => this.#drawLabels(context, scale))
      .onEngineStop(() => {
        this.#fields = groups.map(field);
        this.fit();
        element.setAttribute("aria-busy", "false");
      })
      .d3Force("center", null)
      .d3Force("gather", gathering(groups));
    graph.d3Force("charge").strength(-CHARGE);
    graph
      .d3Force("link")
      .distance(120)
      .strength((edge) => (isInner(edge) ? 0.02 + 0.1 * edge.weight : 0.002));
    graph.graphData({ nodes, links: edges });
    this.#resizing = new ResizeObserver(() => graph.width(element.clientWidth).height(element.clientHeight));
    this.#resizing.observe(element);
  }

  close() {
    this.#resizing.disconnect();
    this.#graph._destructor();
  }

  /** Draw the edges of these `types` from a `weight` up, and light up what is chosen. */
  show({ types, weight, tool, from, to, environment }) {
    const { nodes, edges } = this.#model;
    const isChosen = (edge) => edge.source.name === from && edge.target.name === to;
    for (const edge of edges) {
      const offered = isChosen(edge) ? Object.keys(TYPES) : edge.weight >= weight ? types : [];
      edge.type = offered.filter((type) => edge.types[type]).sort((a, b) => edge.types[b] - edge.types[a])[0];
    }
    const chosen = new Set(nodes.filter((node) => node.name === tool || node.environment === environment));
    const near = edges.filter(
      (edge) => edge.type && (isChosen(edge) || chosen.has(edge.source) || chosen.has(edge.target)),
    );
    const lit = new Set([...chosen, ...near, ...near.flatMap((edge) => [edge.source, edge.target])]);
    this.#tool = tool;
    this.#lit = lit.size ? lit : null;
    const homes = [
      environment,
      ...(nodes.length > LARGE / 4
        ? nodes.filter((node) => [tool, from, to].includes(node.name)).map((node) => node.environment)
        : []),
    ];
    this.#framed = homes.some(Boolean) ? new Set(nodes.filter((node) => homes.includes(node.environment))) : null;
    this.repaint();
  }

  repaint() {
    this.#theme = themeColours(this.element);
    // Giving an accessor anew is how the library is told to draw again.
    this.#graph.nodeCanvasObject((node, context, scale) => this.#drawNode(node, context, scale));
  }

  /** Bring into view the environments of what is chosen, or else all. A small graph is readable whole. */
  fit() {
    const box = this.#graph.getGraphBbox((node) => !this.#framed?.size || this.#framed.has(node));
    if (!box) return;
    const [width, height] = [box.x, box.y].map(([low, high]) => high - low + 2 * MARGIN);
    const scale = Math.min(1.5, (this.element.clientWidth - 90) / width, (this.element.clientHeight - 140) / height);
    this.#graph.centerAt((box.x[0] + box.x[1]) / 2, (box.y[0] + box.y[1]) / 2 - 30 / scale).zoom(scale);
  }

  /** After a choice: move only if the view is to change, so that a reader who has zoomed in stays there. */
  follow() {
    if (this.#fields.length && (this.#framed || this.#wasFramed)) this.fit();
    this.#wasFramed = Boolean(this.#framed);
  }

  zoom(factor) {
    this.#graph.zoom(this.#graph.zoom() * factor);
  }

  pan(right, down) {
    const [{ x, y }, step] = [this.#graph.centerAt(), 80 / this.#graph.zoom()];
    this.#graph.centerAt(x + right * step, y + down * step);
  }

  /** From this far, an environment is a patch of colour, and only the edges between them are drawn. */
  get #isFar() {
    return this.#scale < 0.2;
  }

  #isLit(part) {
    return this.#lit?.has(part) ?? true;
  }

  #edgeColour(edge) {
    const alpha = this.#lit ? (this.#lit.has(edge) ? 0.95 : 0.07) : 0.24 + Math.round(edge.weight * 3) * 0.2;
    return this.#theme[edge.type].replace(")", `, ${alpha})`);
  }

  #drawFields(context, scale) {
    this.#scale = scale;
    context.save();
    context.lineWidth = 1 / scale;
    for (const { name, outline } of this.#fields) {
      context.fillStyle = context.strokeStyle = this.#colours.get(name);
      context.globalAlpha = this.#isFar ? 0.25 : 0.09;
      context.fill(outline);
      context.globalAlpha = 0.3;
      if (!this.#isFar) context.stroke(outline);
    }
    context.restore();
  }

  #drawNode(node, context, scale) {
    const radius = Math.max(node.radius, 1.6 / scale);
    context.save();
    context.globalAlpha = this.#isLit(node) ? 1 : 0.25;
    context.fillStyle = this.#colours.get(node.environment);
    context.beginPath();
    context.roundRect(node.x - radius, node.y - radius, 2 * radius, 2 * radius, node.writes ? radius / 3 : radius);
    context.fill();
    if (node.name === this.#tool) {
      Object.assign(context, { strokeStyle: this.#theme.text, lineWidth: 2 / scale });
      context.stroke();
    }
    context.restore();
  }

  /** Labels keep their size on the screen. One that would cover a node or a label waits until the reader zooms in. */
  #drawLabels(context, scale) {
    const { text, quiet, page, font } = this.#theme;
    const origin = this.#graph.graph2ScreenCoords(0, 0);
    const [right, bottom] = [this.#graph.width(), this.#graph.height()];
    const onScreen = ({ x, y }, shift = 0) => ({ x: origin.x + x * scale, y: origin.y + y * scale + shift });
    const inView = ({ x, y }) => x > -50 && y > 0 && x < right + 50 && y < bottom;
    const named = this.#model.nodes
      .filter((node) => (scale > 0.4 || this.#lit) && this.#isLit(node) && inView(onScreen(node)))
      .slice(0, MOST_LABELS);
    const taken = named.map((node) => ({
      ...onScreen(node),
      half: node.radius * scale,
      height: node.radius * scale + 6,
    }));
    const write = (whole, { x, y }, colour) => {
      if (!inView({ x, y })) return false;
      const label = whole.length > 34 ? `${whole.slice(0, 14)}…${whole.slice(-19)}` : whole;
      const half = context.measureText(label).width / 2 + 3;
      if (taken.some((box) => Math.abs(box.x - x) < box.half + half && Math.abs(box.y - y) < box.height)) return false;
      taken.push({ x, y, half, height: 14 });
      context.fillStyle = colour;
      context.strokeText(label, x, y);
      context.fillText(label, x, y);
      return true;
    };
    context.save();
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    Object.assign(context, {
      textAlign: "center",
      textBaseline: "middle",
      lineJoin: "round",
      lineWidth: 3,
      strokeStyle: page,
    });
    context.font = `600 13px ${font}`;
    for (const each of this.#fields.filter(({ size }) => !this.#isFar || size * scale > 0.6))
      write(each.name, onScreen(each, -11), text);
    context.font = `11.5px ${font}`;
    for (const node of named) {
      const [gap, colour] = [node.radius * scale + 9, this.#lit ? text : quiet];
      [gap, -gap, gap + 8].some((shift) => write(node.name, onScreen(node, shift), colour));
    }
    context.restore();
  }
}
