// The form for a new job. Its fields come from the service's own schema.

import { api, request } from "../api.js";
import { card, h } from "../dom.js";

const KINDS = {
  vocab: ["VocabSettings", "inputs", "size", "algorithm", "lowercase"],
  prepare: ["PrepareSettings", "inputs", "tokenizer", "recipe", "max_seq_length"],
  train: ["TrainSettings", "dataset", "model", "init_checkpoint", "steps", "batch_size"],
  eval: ["EvalSpec", "dataset", "checkpoint", "split"],
};
// The fields that name files, and what to suggest for each: uploads, or the outputs of these kinds of job.
const SOURCES = {
  inputs: ["upload"],
  eval_input: ["upload"],
  tokenizer: ["upload", "vocab", "prepare"],
  dataset: ["prepare"],
  init_checkpoint: ["upload", "train"],
  checkpoint: ["upload", "train"],
  branch_from: ["train"],
  eval_datasets: ["prepare"],
};

function control(name, schema, required) {
  const types = schema.anyOf ?? [schema];
  const isSwitch = types.some((type) => type.type === "boolean");
  const choices = isSwitch ? ["true", "false"] : types.flatMap((type) => type.enum ?? type.const ?? []);
  const usual = String(schema.default ?? "");
  if (!choices.length) return h("input", { name, placeholder: usual, list: `for-${name}`, "aria-required": required });
  return h("select", { name },
    h("option", { value: "" }, usual ? `default (${usual})` : "default"),
    choices.map((choice) => h("option", {}, choice)));
}

function field(name, schema, required, known) {
  const sources = SOURCES[name] ?? [];
  const options = known.filter(({ kind }) => sources.includes(kind));
  const help = sources.length ? "upload:ID, job:ID or a path on the service." : schema.description;
  return h("label", {}, name, control(name, schema, required),
    h("datalist", { id: `for-${name}` }, options.map(({ ref, name: label }) => h("option", { value: ref }, label))),
    sources.includes("upload") && h("input", { type: "file", multiple: true, name: `${name}-files` }),
    h("small", {}, help));
}

async function uploaded(files) {
  const body = new FormData();
  for (const file of files) body.append("file", file);
  return (await api("uploads", { method: "POST", body })).ref;
}

// Values go as text, which the service converts and checks. One that is left empty keeps its default.
async function specOf(form, properties) {
  const spec = {};
  for (const [name, schema] of Object.entries(properties)) {
    const [input, picker] = [form.elements[name], form.elements[`${name}-files`]];
    const isList = (schema.anyOf ?? [schema]).some((type) => type.type === "array");
    if (picker?.files.length) {
      input.value = [isList && input.value.trim(), await uploaded(picker.files)].filter(Boolean).join(", ");
      picker.value = "";
    }
    const text = input.value.trim();
    if (text) spec[name] = isList ? text.split(/,\s+/) : text;
  }
  return spec;
}

function formFor(kind, schemas, known) {
  const [model, ...main] = KINDS[kind];
  const { properties, required } = schemas[model];
  const fields = (names) => names.map((name) => field(name, properties[name], required.includes(name), known));
  const labels = ["name", "priority"].map((name) => field(name, schemas.JobLabels[name], false, []));
  const [problem, button] = [h("p", { class: "error", role: "alert", hidden: true }), h("button", { class: "primary" })];
  button.textContent = "Submit";
  const more = h("details", {}, h("summary", {}, "More settings"),
    h("div", { class: "fields" }, fields(Object.keys(properties).filter((name) => !main.includes(name)))));

  async function onsubmit(event) {
    event.preventDefault();
    const form = event.currentTarget;
    Object.assign(button, { disabled: true, textContent: "Sending…" });
    for (const input of form.elements) input.ariaInvalid = null;
    try {
      const json = { kind, spec: await specOf(form, properties), ...(await specOf(form, schemas.JobLabels)) };
      location.hash = `#/jobs/${(await api("jobs", { method: "POST", json })).id}`;
    } catch (error) {
      Object.assign(problem, { hidden: false, textContent: error.message });
      for (const fault of error.errors ?? []) {
        const input = form.elements[fault.field.replace(/^spec\./, "").split(".")[0]];
        if (input) input.ariaInvalid = "true";
        more.open ||= more.contains(input ?? null);
      }
    }
    Object.assign(button, { disabled: false, textContent: "Submit" });
  }
  return h("form", { onsubmit }, h("div", { class: "fields" }, fields(main), labels), more, problem, button);
}

export function submitPage(root) {
  return async () => {
    if (root.firstChild) return;
    const [uploads, jobs] = await Promise.all([api("uploads"), api("jobs")]);
    const { schemas } = (await (await request("openapi.json")).json()).components;
    const { name, priority } = schemas.TrainJob.properties;
    const usable = jobs.items.filter((job) => !["failed", "cancelled"].includes(job.state));
    const known = [
      ...uploads.items.map((upload) => ({ ...upload, kind: "upload" })),
      ...usable.map((job) => ({ ...job, ref: `job:${job.id}`, name: job.name ?? job.kind })),
    ];
    const holder = card(null);
    const onchange = () => holder.replaceChildren(formFor(kind.value, { ...schemas, JobLabels: { name, priority } }, known));
    const kind = h("select", { "aria-label": "Kind", onchange },
      Object.keys(KINDS).map((choice) => h("option", { selected: choice === "prepare" }, choice)));
    root.append(h("div", { class: "bar" }, h("h1", {}, "New job"), kind), holder);
    onchange();
  };
}
