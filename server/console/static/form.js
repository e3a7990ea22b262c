// A form made from a tool's input schema. It converts what is typed and checks nothing else: the service has its own say.

import { useState } from "preact/hooks";
import { Problem, parse } from "./api.js";
import { Failure, Once, Quiet } from "./parts.js";
import { html, isObject, plain } from "./text.js";

/** A schema with its local `$ref` followed, and "this or null" taken as "this". */
function resolved(schema, root, depth = 0) {
  if (!isObject(schema) || depth > 8) return {};
  const { $ref, anyOf, oneOf, allOf, ...own } = schema;
  const target =
    typeof $ref === "string" &&
    $ref
      .split("/")
      .slice(1)
      .reduce((part, name) => part?.[name], root);
  const choices = [anyOf ?? oneOf ?? allOf ?? []].flat().filter((choice) => choice?.type !== "null");
  const merged = { ...resolved(target || (choices.length === 1 && choices[0]), root, depth + 1), ...own };
  const types = [merged.type].flat().filter((type) => type !== "null");
  return { ...merged, type: types.length === 1 ? types[0] : undefined };
}

/** A value of the schema's shape, to show what goes in a JSON field. */
function outline(part, root, depth = 0) {
  const schema = resolved(part, root);
  if (Array.isArray(schema.enum)) return schema.enum[0];
  if (schema.type === "array") return depth > 3 ? [] : [outline(schema.items, root, depth + 1)];
  if (schema.type !== "object") return { integer: 0, number: 0, boolean: false }[schema.type] ?? "…";
  const properties = Object.entries(depth > 3 ? {} : (schema.properties ?? {}));
  return Object.fromEntries(properties.map(([name, inner]) => [name, outline(inner, root, depth + 1)]));
}

function fieldsOf(root) {
  const { properties, required } = resolved(root, root);
  return Object.entries(properties ?? {}).map(([name, part]) => {
    const schema = resolved(part, root);
    const options = Array.isArray(schema.enum) ? schema.enum : schema.type === "boolean" ? [true, false] : null;
    const nested = schema.type === "object" || schema.type === "array";
    const placeholder = schema.default != null ? plain(schema.default) : nested ? plain(outline(part, root)) : "";
    return { name, schema, options, nested, placeholder, required: Array.isArray(required) && required.includes(name) };
  });
}

const isText = (field) => field.schema.type === "string" && !field.options;

/** A field holds its value as JSON, but a text as itself. An empty field is left out of the call. */
function read(field, typed) {
  if (isText(field)) return typed;
  try {
    return parse(typed);
  } catch (error) {
    if (!field.schema.type) return typed;
    if (!field.nested) throw new Problem(`${field.name} is not a number.`, "Write it like 12 or 3.5.");
    throw new Problem(`${field.name} is not JSON.`, `${error.message}.`);
  }
}

function fromFields(fields, texts) {
  const given = fields.filter((field) => texts.get(field.name));
  return Object.fromEntries(given.map((field) => [field.name, read(field, texts.get(field.name))]));
}

function fromJson(json) {
  const values = read({ name: "The text", schema: { type: "object" }, nested: true }, json.trim() || "{}");
  if (!isObject(values)) throw new Problem("The arguments must be one JSON object.", 'Write them like {"id": 7}.');
  return values;
}

/** The form's state for these arguments: its fields if they can hold them exactly, and else JSON. */
function holding(fields, values) {
  const texts = new Map();
  for (const [name, value] of Object.entries(values)) {
    const field = fields.find((each) => each.name === name);
    const fits =
      field &&
      (field.options?.includes(value) ?? (!isText(field) || (typeof value === "string" && /^[^\r]+$/.test(value))));
    if (!fits) return { json: JSON.stringify(values, null, 2) };
    texts.set(name, isText(field) ? value : JSON.stringify(value));
  }
  return { texts };
}

function Field({ field, id, value, onInput }) {
  const { name, schema, options, nested, placeholder, required } = field;
  const shared = { id, value, "aria-describedby": `${id}-about`, onInput: (event) => onInput(event.target.value) };
  // Enter sends the form from a one-line field, as it would from an input. Unlike an input, this can hold line breaks.
  const enter = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || (nested && !event.ctrlKey && !event.metaKey))
      return;
    event.preventDefault();
    if (!event.repeat) event.target.form.requestSubmit();
  };
  return html`<div class="field">
    <div class="row">
      <label for=${id}>${name}</label>
      <span class="quiet">${[schema.type, required && "required"].filter(Boolean).join(" · ")}</span>
    </div>
    ${
      options
        ? html`<select ...${shared}>
          <option value="">(left out)</option>
          ${options.map((option) => html`<option value=${JSON.stringify(option)}>${plain(option)}</option>`)}
        </select>`
        : html`<textarea ...${shared} rows=${nested ? 3 : 1} placeholder=${placeholder} spellcheck=${false}
          onKeyDown=${enter} />`
    }
    <p id="${id}-about" class="quiet">${plain(schema.description)}</p>
  </div>`;
}

/** What was typed in each form, so that it is still there after a look at another tool, page or episode. */
const drafts = new Map();

export function ToolForm({ draft, schema, examples, initial = {}, action, onCall }) {
  const fields = fieldsOf(schema);
  const [state, setState] = useState(() => drafts.get(draft) ?? holding(fields, initial));
  const { texts, json } = state;
  drafts.set(draft, state);
  const values = () => (texts ? fromFields(fields, texts) : fromJson(json));
  function switchView() {
    const next = texts ? { json: JSON.stringify(values(), null, 2) } : holding(fields, values());
    if (!texts && !next.texts) throw new Problem("The form cannot hold these arguments.", "They can be sent as JSON.");
    setState(next);
  }
  function submit(event) {
    event.preventDefault();
    action.run(() => onCall(values()));
  }
  const fill = (event) => event.target.value && setState(holding(fields, examples[event.target.value].arguments));
  return html`<form class="stack" onSubmit=${submit}>
    ${
      examples.length > 0 &&
      fields.length > 0 &&
      html`<select aria-label="Fill from a recording" onChange=${fill}>
      <option value="">Fill from a recording…</option>
      ${examples.map((example, at) =>
        html`<option value=${String(at)}>${plain(example.arguments).slice(0, 120)}</option>`)}
    </select>`
    }
    ${
      texts
        ? fields.map(
            (field, at) => html`<${Field} field=${field} id="field-${at}" value=${texts.get(field.name) ?? ""}
          onInput=${(typed) => setState((last) => ({ texts: new Map(last.texts).set(field.name, typed) }))} />`,
          )
        : html`<textarea aria-label="Arguments as JSON" rows="8" spellcheck=${false} value=${json}
          onInput=${(event) => setState({ json: event.target.value })} />`
    }
    ${texts && !fields.length && html`<${Quiet}>It takes no arguments.<//>`}
    <${Failure} error=${action.error} />
    <div class="row">
      <${Once} class="primary" aria-busy=${action.busy}>Call<//>
      <button type="button" class="ghost" onClick=${() => action.run(switchView)}>
        ${texts ? "Edit as JSON" : "Edit in the form"}
      </button>
    </div>
  </form>`;
}
