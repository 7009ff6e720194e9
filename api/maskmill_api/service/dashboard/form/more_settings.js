// The settings that most jobs leave alone, folded away, with a search among them.

import { h } from "../view/dom.js";

export function moreSettings(fields) {
  const grid = h("div", { class: "fields" }, fields.map(({ element }) => element));
  const nothingFound = h("p", { class: "quiet", hidden: true }, "No other setting has these words.");

  function filter() {
    const words = search.value.toLowerCase().split(/[\s_-]+/);
    for (const field of grid.children) {
      field.hidden = !words.every((word) => field.textContent.toLowerCase().includes(word));
    }
    nothingFound.hidden = [...grid.children].some((field) => !field.hidden);
  }
  const onkeydown = (event) => {
    if (event.key === "Enter") event.preventDefault(); // It would submit the job.
  };
  const words = { placeholder: "Find a setting", "aria-label": "Find a setting" };
  const search = h("input", { type: "search", ...words, oninput: filter, onkeydown });
  const element = h("details", { class: "card" }, h("summary", {}, "More settings"), search, grid, nothingFound);

  function reveal(field) {
    if (!grid.contains(field.element)) return;
    element.open = true;
    field.element.hidden = false;
  }
  return { element, reveal };
}
