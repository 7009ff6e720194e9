// A job's log, which follows new lines unless the user has scrolled up.

import { tail } from "../service/api.js";
import { named } from "../service/names.js";
import { card, h } from "../view/dom.js";

const MOST_LINES = 2000;
const NEAR_THE_END = 20;

function line({ time, level, message }) {
  const clock = new Date(time).toLocaleTimeString(undefined, { hourCycle: "h23" });
  return h("div", { class: `level-${level}` }, h("time", {}, clock), h("span", {}, named(message)));
}

export function jobLog(id) {
  const [newLines, log] = [tail(`jobs/${id}/logs`), h("div", { class: "log mono", tabindex: 0 })];
  async function refresh() {
    const lines = await newLines();
    const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < NEAR_THE_END;
    log.append(...lines.slice(-MOST_LINES).map(line));
    while (log.childElementCount > MOST_LINES) log.firstChild.remove();
    if (isAtEnd) log.scrollTop = log.scrollHeight;
  }
  return { element: card("Log", log), refresh };
}
