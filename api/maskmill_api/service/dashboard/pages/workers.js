// The list of workers.

import { api } from "../api.js";
import { badge, h, show, table } from "../dom.js";
import { moment } from "../format.js";
import { jobLink } from "../status.js";

function row(worker) {
  const cells = [
    worker.name, badge(worker.state), worker.job && jobLink(worker.job), worker.can.join(", "),
    worker.cores, worker.gpus.join(", ") || "none", moment(worker.seen_at),
  ];
  return h("tr", {}, cells.map((cell) => h("td", {}, cell)));
}

export function workersPage(root) {
  const list = h("div");
  const headings = ["Worker", "State", "Job", "Can", "Cores", "GPUs", "Last seen"];
  const advice = `No workers. Start one: maskmill worker --server ${location.origin}`;
  root.append(h("div", { class: "bar" }, h("h1", {}, "Workers")), list);
  return async () => show(list, table(headings, (await api("workers")).map(row), advice));
}
