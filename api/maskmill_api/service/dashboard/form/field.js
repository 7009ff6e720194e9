// The fields of a form. Each has its `element`, and can give its value and show a fault.

import { h } from "../view/dom.js";
import { choicesOf, isList, valueOf } from "./values.js";
import { helpFor, keyInWords, labelOf, SHORTCUTS } from "./words.js";

// Puts a label, a place for faults, and help around `body`. The label is for `control`, which lies within it.
export function framed(name, help, control, body = control) {
  const fault = h("small", { id: `${name}-fault`, class: "fault", role: "alert" });
  control.id = `${name}-field`;
  control.setAttribute("aria-describedby", `${name}-fault ${name}-help`);
  const label = labelOf(name);
  // Messages name a setting by its key, so the key is shown where the label does not give it away.
  const element = h("div", { class: "field", "data-field": name },
    h("span", {}, h("label", { for: control.id }, label), label !== keyInWords(name) && h("code", {}, name)),
    body, fault, h("small", { id: `${name}-help` }, help));
  function showFault(...words) {
    fault.replaceChildren(...h("span", {}, words).childNodes);
    control.ariaInvalid = words.length ? "true" : null;
  }
  return { name, element, control, showFault };
}

export function typedField(name, schema, draft, firstText = "") {
  const choices = choicesOf(schema);
  const unset = h("option", { value: "" });
  const control = choices.length
    ? h("select", { name }, unset, choices.map(([value, label]) => h("option", { value }, label)))
    : h("input", { name, dir: "auto", autocomplete: "off", autocapitalize: "off", spellcheck: "false" });
  const text = draft.typed(name) ?? firstText;
  control.value = choices.length && !choices.some(([value]) => value === text) ? "" : text;

  function set(value) {
    control.value = value;
    for (const type of ["input", "change"]) control.dispatchEvent(new Event(type, { bubbles: true }));
  }
  const shortcuts = Object.entries(SHORTCUTS[name] ?? {}).map(([value, label]) =>
    h("button", { type: "button", value, onclick: () => set(value) }, label));
  const listHelp = isList(schema) ? " Part several with spaces, and put one that has a space in quotes." : "";
  const entry = h("div", { class: "entry" }, control, shortcuts);
  const field = framed(name, helpFor(name, schema) + listHelp, control, entry);
  control.oninput = () => {
    draft.type(name, control.value);
    field.showFault();
  };

  function refresh(usual) {
    if (choices.length) unset.label = usual ? `default (${usual})` : "default";
    else control.placeholder = usual;
    for (const button of shortcuts) button.ariaPressed = String(button.value === control.value);
  }
  return { ...field, set, refresh, value: () => valueOf(control.value, schema) };
}
