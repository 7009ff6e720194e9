// How a form's files will be read, and their columns, of which the user can pick the one with the text.

import { post } from "../service/api.js";
import { READING_SETTINGS } from "../service/kinds.js";
import { named } from "../service/names.js";
import { h, note, show } from "../view/dom.js";
import { bytes, count } from "../view/format.js";
import { isList } from "./values.js";

const MOST_INPUTS = 5;
const NOTHING = { inputs: [], notes: [], fault: null };

function columnRow({ name, values }, chosen, pick) {
  const button = { type: "button", "data-key": name, "aria-pressed": String(name === chosen) };
  const choice = pick ? h("button", { ...button, onclick: () => pick(name) }, name) : h("strong", {}, name);
  return h("li", {}, choice, h("span", { class: "quiet" }, values.map((value) => h("bdi", {}, value))));
}

function inputBlock({ ref, files, bytes: size, reading, columns, text_field: chosen, text }, pick) {
  const extent = files === null ? "is read when the job starts" : [files > 1 && `${count(files)} files, `, bytes(size)];
  return h("div", {},
    h("h3", {}, named(ref), " ", h("span", { class: "quiet" }, extent)),
    pick && reading.map((words) => h("p", {}, "Read as: ", named(words))),
    columns.length > 0 && [
      note(pick ? "Pick the column that holds the text." : "It has these columns."),
      h("ul", { class: "column-list" }, columns.map((column) => columnRow(column, chosen, pick))),
    ],
    pick && text && h("blockquote", { dir: "auto" }, text));
}

// `source` is the field whose files are shown. `fields` are all of the form's, by name.
export function preview(kind, source, fields) {
  const [blocks, nearby] = [h("div", { class: "preview", "aria-live": "polite" }), h("div", { class: "fields" })];
  // A labelled file is not read as a corpus is, so only its columns are of use.
  const isCorpus = !isList(kind.settings.text_field);
  const columnSettings = isCorpus ? ["text_field"] : ["text_field", "label_field"];
  let [asked, faulty] = [null, null];

  // Takes a setting out of "More settings", and puts it where the user is looking.
  const bringNear = (field) => field.element.matches("details :not(:focus-within)") && nearby.append(field.element);

  function showFault(fault) {
    faulty?.showFault();
    const name = fault?.field.split(".")[1];
    faulty = fault && isCorpus ? (name !== "inputs" && fields[name]) || source : null;
    faulty?.showFault(named(fault.message));
    if (faulty) bringNear(faulty);
  }

  function showAnswer({ inputs, notes, fault }) {
    const pick = isCorpus && fields.text_field.set;
    show(blocks, inputs.map((input) => inputBlock(input, pick)), isCorpus && notes.map((text) => note(named(text))));
    if (inputs.some(({ columns }) => columns.length)) columnSettings.forEach((name) => bringNear(fields[name]));
    showFault(fault);
  }

  async function refresh(spec) {
    const inputs = [spec[source.name] ?? []].flat().slice(0, MOST_INPUTS);
    const settings = READING_SETTINGS.filter((name) => name in kind.settings && (isCorpus || name !== "text_field"))
      .map((name) => [name, spec[name] ?? kind.settings[name].default]);
    const body = { spec: { inputs, ...Object.fromEntries(settings) } };
    const question = JSON.stringify(body);
    if (question === asked) return;
    asked = question;
    try {
      const answer = inputs.length ? await post("previews", body) : NOTHING;
      if (question === asked) showAnswer(answer);
    } catch (error) {
      if (question !== asked) return;
      showAnswer({ ...NOTHING, fault: error.errors?.[0] });
      if (!error.status) asked = null; // The service is away, so ask again.
    }
  }
  return { element: h("div", { class: "wide" }, blocks, nearby), refresh };
}
