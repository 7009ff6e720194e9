// The form for a new job. Its fields come from the service's own schema.

import { api, KINDS } from "../api.js";
import { card, h } from "../dom.js";

const UPLOADED_ROLES = ["corpus", "tokenizer", "checkpoint"];
const FIRST_KIND = "prepare";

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

// A field that names files has a role. It suggests those of the `known` uploads and jobs that can play that role.
function field(name, schema, required, role, known = []) {
  const options = known.filter(({ roles }) => roles.includes(role));
  const help = role && role !== "config" ? "upload:ID, job:ID or a path on the service." : schema.description;
  return h("label", {}, name, control(name, schema, required),
    h("datalist", { id: `for-${name}` }, options.map(({ ref, name: label }) => h("option", { value: ref }, label))),
    UPLOADED_ROLES.includes(role) && h("input", { type: "file", multiple: true, name: `${name}-files` }),
    h("small", {}, help));
}

// Shows each fault under its field, and returns the message for those that have none in this form.
function markFaults(form, error) {
  const unplaced = error.errors?.length ? [] : [error.message];
  for (const fault of error.errors ?? []) {
    const input = form.elements[fault.field.replace(/^spec\./, "").split(".")[0]];
    if (!input) {
      unplaced.push(fault.message);
      continue;
    }
    input.ariaInvalid = "true";
    input.after(h("small", { class: "fault", role: "alert" }, fault.message));
    input.closest("details")?.setAttribute("open", "");
  }
  form.querySelector("[aria-invalid]")?.focus();
  return unplaced.join(" ");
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

function formFor(kind, known) {
  const { spec: { properties, required = [] }, inputs, labels, main_fields: main } = KINDS[kind];
  const fields = (names) =>
    names.map((name) => field(name, properties[name], required.includes(name), inputs[name], known));
  const labelFields = Object.entries(labels).map(([name, schema]) => field(name, schema, false));
  const [problem, button] = [h("p", { class: "error", role: "alert", hidden: true }), h("button", { class: "primary" })];
  button.textContent = "Submit";
  const more = h("details", {}, h("summary", {}, "More settings"),
    h("div", { class: "fields" }, fields(Object.keys(properties).filter((name) => !main.includes(name)))));

  async function onsubmit(event) {
    event.preventDefault();
    const form = event.currentTarget;
    Object.assign(button, { disabled: true, textContent: "Sending…" });
    for (const input of form.elements) input.ariaInvalid = null;
    for (const fault of form.querySelectorAll(".fault")) fault.remove();
    try {
      const json = { kind, spec: await specOf(form, properties), ...(await specOf(form, labels)) };
      location.hash = `#/jobs/${(await api("jobs", { method: "POST", json })).id}`;
    } catch (error) {
      const message = markFaults(form, error);
      Object.assign(problem, { hidden: !message, textContent: message });
    }
    Object.assign(button, { disabled: false, textContent: "Submit" });
  }
  return h("form", { onsubmit }, h("div", { class: "fields" }, fields(main), labelFields), more, problem, button);
}

export function submitPage(root) {
  return async () => {
    if (root.firstChild) return;
    const [uploads, jobs] = await Promise.all([api("uploads"), api("jobs")]);
    const usable = jobs.items.filter((job) => !["failed", "cancelled"].includes(job.state));
    const known = [
      ...uploads.items.map((upload) => ({ ...upload, roles: UPLOADED_ROLES })),
      ...usable.map((job) => ({ ref: `job:${job.id}`, name: job.name ?? job.kind, roles: KINDS[job.kind].makes })),
    ];
    const holder = card(null);
    const onchange = () => holder.replaceChildren(formFor(kind.value, known));
    const kind = h("select", { "aria-label": "Kind", onchange },
      Object.keys(KINDS).map((choice) => h("option", { selected: choice === FIRST_KIND }, choice)));
    root.append(h("div", { class: "bar" }, h("h1", {}, "New job"), kind), holder);
    onchange();
  };
}
