// A field for inputs. They are dropped on it or picked by name, and only a path or a hub name is typed.

import { isStored, nameOf } from "../service/names.js";
import { dismiss, startUpload, transfersFor } from "../service/transfers.js";
import { h, show } from "../view/dom.js";
import { acceptDrops, fileButton, removeButton, transferItems } from "../view/files.js";
import { framed } from "./field.js";
import { isList } from "./values.js";
import { helpFor, labelOf, ROLES, WHEN_EMPTY } from "./words.js";

const TO_BE_TYPED = "typed";

function menuOf(name, groups, prompt, typedWords) {
  const group = ([label, offers]) =>
    offers.length > 0 && h("optgroup", { label }, offers.map(([value, text]) => h("option", { value }, text)));
  return h("select", { name }, prompt,
    Object.entries(groups).map(group),
    h("option", { value: TO_BE_TYPED }, `${typedWords}…`));
}

export function picker(name, schema, role, draft, offersFor, isLarge) {
  const takesSeveral = isList(schema);
  const target = `${draft.key} ${name}`;
  const picked = () => draft.picked(name).slice(0, takesSeveral ? undefined : 1);
  const stopUploads = () => transfersFor(target).forEach(dismiss);

  function set(refs) {
    draft.pick(name, refs);
    field.showFault();
    refresh();
  }
  function add(ref) {
    if (!takesSeveral) stopUploads();
    set(takesSeveral ? [...new Set([...picked(), ref])] : [ref]);
  }
  const addFiles = (files) => startUpload(files, target, (upload) => add(upload.ref));
  // As in any field for files, a new choice replaces the last. The earlier upload can still be picked by its name.
  function replaceFiles(files) {
    stopUploads();
    set(takesSeveral ? picked().filter((ref) => !ref.startsWith("upload:")) : []);
    addFiles(files);
  }

  function item(ref, index) {
    const oninput = ({ target: input }) => set(picked().with(index, input.value));
    const words = { placeholder: ROLES[role].typed, "aria-label": `${labelOf(name)}: ${ROLES[role].typed}` };
    return h("li", { "data-key": index },
      isStored(ref) ? h("bdi", {}, nameOf(ref)) : h("input", { ...words, value: ref, autocapitalize: "off", oninput }),
      removeButton(`Remove ${nameOf(ref)}`, () => set(picked().toSpliced(index, 1))));
  }

  const prompt = h("option", { value: "" });
  const menu = menuOf(name, offersFor(role), prompt, ROLES[role].typed);
  menu.onchange = () => {
    const isTyped = menu.value === TO_BE_TYPED;
    add(isTyped ? "" : menu.value);
    menu.value = "";
    if (isTyped) [...list.querySelectorAll("input")].at(-1).focus();
  };
  const [list, invitation] = [h("ul", { class: "items" }), h("strong")];
  const [choose, chooseMore] = [fileButton("Choose files", replaceFiles), fileButton("Add files", addFiles)];
  const body = h("div", { class: isLarge ? "picker drop-zone" : "picker" },
    list, isLarge && invitation, h("div", { class: "entry" }, menu, choose, chooseMore));
  const field = framed(name, helpFor(name, schema), menu, acceptDrops(body, replaceFiles));

  function refresh() {
    const refs = picked();
    const hasFiles = transfersFor(target).length > 0 || refs.some((ref) => ref.startsWith("upload:"));
    show(list, refs.map(item), transferItems(target));
    invitation.textContent = hasFiles ? "Drop other files to replace these" : "Drop files or a folder here";
    chooseMore.hidden = !(takesSeveral && hasFiles);
    if (!refs.length) prompt.label = WHEN_EMPTY[name] ?? "Pick by name…";
    else prompt.label = takesSeveral ? "Add by name…" : "Pick another…";
  }

  function value() {
    const refs = picked().map((ref) => ref.trim()).filter(Boolean);
    return takesSeveral && refs.length ? refs : refs[0];
  }
  return { ...field, refresh, value, target, transfers: () => transfersFor(target) };
}
