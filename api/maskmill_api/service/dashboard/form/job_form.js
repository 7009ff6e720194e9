// The form for one kind of job, made from the service's schema. It lays the fields out, and submits them.

import { learnNames, named, nameOf } from "../service/names.js";
import { card, h, show } from "../view/dom.js";
import { refreshSoon } from "../view/refreshing.js";
import { defaultOf } from "./defaults.js";
import { typedField } from "./field.js";
import { moreSettings } from "./more_settings.js";
import { picker } from "./picker.js";
import { preview } from "./preview.js";
import { textOf } from "./values.js";
import { wordsFor } from "./words.js";

const FIRST_TEXTS = { run: { budget: "10m" } };
const LONGEST_BORROWED_NAME = 150;

const valuesOf = (fields) =>
  Object.fromEntries(fields.map((field) => [field.name, field.value()]).filter(([, value]) => value !== undefined));

// A job is named after its first input unless the user names it, so that it can be picked by name later.
function usualName(kind, spec) {
  const [first] = kind.main_fields.filter((name) => name in kind.inputs).flatMap((name) => spec[name] ?? []);
  const subject = first && [...nameOf(first).split(" · ")[0]].slice(0, LONGEST_BORROWED_NAME).join("");
  return subject ? `${subject} · ${wordsFor(kind).makes}` : "";
}

// Returns the field that a fault is about. One that is about several settings goes to the first that it names.
function fieldAtFault(fault, error, fields) {
  const [name] = fault.field.replace(/^spec\./, "").split(".");
  const mentioned = error.parts.filter(Array.isArray).map(([key]) => key);
  return [name, ...mentioned].filter((key) => Object.hasOwn(fields, key)).map((key) => fields[key])[0];
}

// `ways` are the form's buttons: each has a `label`, and a `send` that takes the request and returns the job.
// `isBlank` says that the form was not opened on a job. `inView` names settings that are not to be folded away.
export function jobForm(kind, { draft, offersFor, ways, isBlank, hasLabels, inView }) {
  const sourceName = kind.main_fields.find((name) => kind.inputs[name] === "corpus");
  const settings = Object.entries(kind.settings).map(([name, schema]) =>
    name in kind.inputs
      ? picker(name, schema, kind.inputs[name], draft, offersFor, name === sourceName)
      : typedField(name, schema, draft, isBlank ? FIRST_TEXTS[kind.name]?.[name] : ""));
  const labels = Object.entries(hasLabels ? kind.labels : {}).map(([name, schema]) => typedField(name, schema, draft));
  const fields = Object.fromEntries([...settings, ...labels].map((field) => [field.name, field]));

  const main = [...kind.main_fields, "name"].map((name) => fields[name]).filter(Boolean);
  const others = Object.values(fields).filter((field) => !main.includes(field));
  // Nothing that is sent is out of sight.
  const changed = others.filter((field) => field.value() !== undefined || inView.includes(field.name));
  const more = moreSettings(others.filter((field) => !changed.includes(field)));
  const reading = sourceName && preview(kind, fields[sourceName], fields);
  const grid = (some) =>
    h("div", { class: "fields" }, some.map(({ name, element }) => [element, name === sourceName && reading.element]));

  const [problem, progress] = [h("div", { role: "alert" }), h("span", { class: "quiet", role: "status" })];
  const buttons = ways.map(({ label }, index) => h("button", { class: index ? null : "primary" }, label));

  function point(field) {
    more.reveal(field);
    field.element.scrollIntoView({ block: "center" });
    field.control.focus({ preventScroll: true });
  }

  async function showRefusal(error) {
    await learnNames(error.message);
    const faults = (error.errors ?? []).map((fault) => [fieldAtFault(fault, error, fields), fault.message]);
    const placed = faults.filter(([field]) => field);
    for (const [field, message] of placed.toReversed()) {
      field.showFault(named(message));
      point(field);
    }
    const unplaced = faults.length ? faults.filter(([field]) => !field).map(([, text]) => text) : [error.message];
    show(problem, unplaced.map((message) => h("p", { class: "error" }, named(message))));
  }

  // Waits for files that are on their way, and returns a field whose files did not arrive, if there is one.
  async function failedUpload() {
    const pickers = settings.filter((field) => field.transfers);
    const underWay = () => pickers.flatMap((field) => field.transfers()).filter(({ error }) => !error);
    while (underWay().length) {
      progress.textContent = "The job starts once its files are here.";
      const awaited = underWay();
      await Promise.all(awaited.map(({ ended }) => ended));
      const lost = pickers.find((field) => awaited.some(({ error, target }) => error && target === field.target));
      if (lost) return lost;
    }
    return pickers.find((field) => field.transfers().length);
  }

  async function submit({ send }) {
    const lost = await failedUpload();
    if (lost) return point(lost);
    if (!element.isConnected) return;
    progress.textContent = "Sending…";
    for (const field of Object.values(fields)) field.showFault();
    const spec = valuesOf(settings);
    const job = await send({ kind: kind.name, name: usualName(kind, spec) || null, ...valuesOf(labels), spec });
    draft.retire();
    location.hash = `#/jobs/${job.id}`;
    return job;
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (buttons[0].disabled) return;
    for (const button of buttons) button.disabled = true;
    show(problem);
    const job = await submit(ways[Math.max(0, buttons.indexOf(event.submitter))]).catch(showRefusal);
    progress.textContent = "";
    for (const button of buttons) button.disabled = Boolean(job);
  }

  function refresh() {
    const spec = valuesOf(settings);
    for (const field of settings) field.refresh(defaultOf(field.name, kind, spec));
    for (const { name, refresh: showDefault } of labels) {
      showDefault(name === "name" ? usualName(kind, spec) : textOf(name, kind.labels[name].default));
    }
    reading?.refresh(spec);
  }

  const element = h("form", { class: "job-form", onsubmit, onchange: refreshSoon },
    card(null, grid(main)),
    changed.length > 0 && card("Other settings", grid(changed)),
    more.element,
    h("div", { class: "submit-bar" }, problem, h("div", { class: "buttons" }, buttons, progress)));
  return { element, refresh };
}
