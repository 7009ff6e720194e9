// Buttons that change something. Each acts once for a press, and its refusal is shown beside it.

import { learnNames, named } from "../service/names.js";
import { h } from "./dom.js";
import { refreshSoon } from "./refreshing.js";

const underWay = new Set();
const refusals = new Map();

// The first click may change the page, and the second would then land on something else. So would a held Enter.
export function ignoreRepeatedPresses() {
  const ignore = (event) => {
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("click", (event) => event.detail > 1 && event.target.closest("a, button") && ignore(event), true);
  addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && ignore(event), true);
}

// `subject` is the id of what it acts on.
export function action(subject, label, run, style = "") {
  const key = `${subject} ${label}`;
  async function onclick() {
    if (underWay.has(key)) return;
    underWay.add(key);
    refusals.delete(subject);
    refreshSoon();
    try {
      await run();
    } catch (error) {
      await learnNames(error.message);
      refusals.set(subject, error.message);
    }
    underWay.delete(key);
    refreshSoon();
  }
  return h("button", { type: "button", class: style, "data-key": key, "aria-busy": underWay.has(key), onclick }, label);
}

export const refusalOf = (subject) =>
  refusals.has(subject) && h("p", { class: "error", role: "alert" }, named(refusals.get(subject)));

export const forgetRefusals = () => refusals.clear();
