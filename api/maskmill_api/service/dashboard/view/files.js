// Getting files from the user, by a button or a drop, and showing them on their way.
// A receiver is called with a list of `{ file, path }`.

import { dismiss, transfersFor } from "../service/transfers.js";
import { h } from "./dom.js";
import { bytes } from "./format.js";
import { progressBar } from "./status.js";

// A file that is dropped beside its target would otherwise replace the page.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}

export function fileButton(label, receive) {
  const onchange = () => {
    if (input.files.length) receive([...input.files].map((file) => ({ file, path: file.name })));
    input.value = "";
  };
  const input = h("input", { type: "file", multiple: true, hidden: true, onchange });
  return h("span", {}, h("button", { type: "button", onclick: () => input.click() }, label), input);
}

async function entriesIn(folder) {
  const [reader, entries] = [folder.createReader(), []];
  for (;;) {
    const more = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!more.length) return entries.filter(({ name }) => !name.startsWith("."));
    entries.push(...more);
  }
}

async function filesOf(entry, prefix = "") {
  const path = prefix + entry.name;
  if (entry.isFile) return [{ file: await new Promise((resolve, reject) => entry.file(resolve, reject)), path }];
  return (await Promise.all((await entriesIn(entry)).map((inner) => filesOf(inner, `${path}/`)))).flat();
}

async function droppedFiles({ items, files }) {
  const entries = [...items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  if (!entries.some((entry) => entry.isDirectory)) return [...files].map((file) => ({ file, path: file.name }));
  // A lone folder becomes the upload itself, so that a model's files lie at its top.
  const tops = entries.length === 1 ? await entriesIn(entries[0]) : entries;
  return (await Promise.all(tops.map((entry) => filesOf(entry)))).flat();
}

export function acceptDrops(element, receive) {
  element.ondragover = () => element.classList.add("dropping");
  element.ondragleave = () => element.classList.remove("dropping");
  element.ondrop = async ({ dataTransfer }) => {
    element.classList.remove("dropping");
    const files = await droppedFiles(dataTransfer);
    if (files.length) receive(files);
  };
  return element;
}

export const removeButton = (label, onclick) =>
  h("button", { type: "button", class: "plain remove", "aria-label": label, title: label, onclick }, "×");

function transferItem(transfer) {
  const { name, size, share, error } = transfer;
  const amount = share < 1 ? `${bytes(share * size)} of ${bytes(size)}` : "Storing";
  return h("li", { "data-key": `transfer ${transfer.number}` },
    error
      ? h("span", { class: "fault", role: "alert" }, h("bdi", {}, name), ` was not uploaded. ${error}`)
      : progressBar(h("bdi", {}, name), amount, share, `Uploading ${name}`),
    removeButton(`${error ? "Dismiss" : "Stop uploading"} ${name}`, () => dismiss(transfer)));
}

export const transferItems = (target) => transfersFor(target).map(transferItem);
