// Numbers, JSON and rules as text. Whatever comes from a trace or an agent is only ever put in a text node.

import htm from "htm";
import { h } from "preact";

export const html = htm.bind(h);

export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun, plural = `${noun}s`) => `${number(count)} ${count === 1 ? noun : plural}`;
/** A half is rounded up, but nothing up to 100% or down to 0%. Reports do the same. */
export function percent(share) {
  const tenths = Math.floor(share * 1000 + 0.5 + 1e-9);
  return `${(share > 0 && share < 1 ? Math.min(Math.max(tenths, 1), 999) : tenths) / 10}%`;
}
export const interval = (ends) => ends.map(percent).join(" to ");
export const plain = (value) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));
export const holds = (text, search) => text.toLowerCase().includes(search.trim().toLowerCase());
export const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON?.(value);

export function ago(seconds) {
  if (seconds < 5) return "just now";
  if (seconds < 90) return `${Math.round(seconds)} s ago`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min ago` : `${Math.round(seconds / 3600)} h ago`;
}

/** A message from the server, with its `commands` set as code. */
export const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? html`<code>${part}</code>` : part));

const STRING = String.raw`"(?:[^"\\\n]|\\.)*"`;
const NUMBER = String.raw`-?\b\d+(?:\.\d+)?(?:[eE][+-]?\d+)?\b`;
const GRAMMARS = {
  json: { key: `${STRING}(?=:)`, string: STRING, literal: String.raw`${NUMBER}|\b(?:true|false|null)\b` },
  rule: {
    string: String.raw`${STRING}|'(?:[^'\\\n]|\\.)*'`,
    keyword: String.raw`\b(?:def|if|elif|else|for|in|not|and|or|return|pass|lambda)\b`,
    key: String.raw`\b\w+(?=\()`,
    literal: String.raw`${NUMBER}|\b(?:True|False|None|absent)\b`,
  },
};
const MOST_COLOURED = 40_000;

function coloured(text, language) {
  const kinds = Object.entries(GRAMMARS[language]);
  const parts = text.split(new RegExp(kinds.map(([, pattern]) => `(${pattern})`).join("|")));
  return parts.map((part, at) => {
    const kind = kinds[(at % (kinds.length + 1)) - 1];
    return part && kind ? html`<span class="token-${kind[0]}">${part}</span>` : part;
  });
}

export function Code({ text, language }) {
  const content = language && text.length < MOST_COLOURED ? coloured(text, language) : text;
  return html`<pre class="code" tabindex="0">${content}</pre>`;
}

export const Json = ({ value }) => html`<${Code} text=${JSON.stringify(value, null, 2)} language="json" />`;

/** JSON text with other white space only: parsing it would turn 1.0 into 1, and reorder keys that are numbers. */
function indented(text) {
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(depth, 40))}`;
  return text.replace(new RegExp(String.raw`${STRING}|\{\s*\}|\[\s*\]|[{}[\],:]|\s+`, "g"), (token) => {
    if (token === "{" || token === "[") return (depth++, token + line());
    if (token === "}" || token === "]") return (depth--, line() + token);
    if (token === ",") return token + line();
    return token === ":" ? ": " : token.trim();
  });
}

/** What a tool said: indented if it is JSON, and else as it is. */
export function Said({ text }) {
  try {
    if (typeof JSON.parse(text) === "object") return html`<${Code} text=${indented(text)} language="json" />`;
  } catch {
    // It is prose.
  }
  return html`<${Code} text=${text || "(nothing)"} />`;
}
