// The list of workers.

import { api } from "../service/api.js";
import { learnNames, named } from "../service/names.js";
import { badge, card, empty, h, heading, show, table, time } from "../view/dom.js";

const HEADINGS = ["Worker", "State", "Job", "Can", "Cores", "GPUs", "Last report"];

const row = (worker) => [
  h("bdi", {}, worker.name), badge(worker.state), worker.job && named(`job:${worker.job}`), worker.can.join(", "),
  worker.cores, worker.gpus.join(", ") || "none", time(worker.seen_at),
];

export function workersPage(root) {
  const list = h("div");
  root.append(heading("Workers"), list);
  return async () => {
    const workers = await api("workers");
    await learnNames(workers.map(({ job }) => `job:${job}`));
    const advice = ["No workers. Start one with ", h("code", {}, `maskmill worker --server ${location.origin}`)];
    show(list, workers.length ? card(null, table(HEADINGS, workers.map(row))) : empty(advice));
  };
}
