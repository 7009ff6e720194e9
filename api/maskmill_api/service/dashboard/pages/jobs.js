// The list of jobs.

import { api, KINDS } from "../api.js";
import { badge, h, show, table } from "../dom.js";
import { moment } from "../format.js";
import { cancelOrRetry, status, title } from "../status.js";

const FILTERS = {
  state: ["queued", "running", "succeeded", "failed", "cancelled"],
  kind: Object.keys(KINDS),
};

function row(job) {
  return h("tr", { "data-job": job.id },
    h("td", {}, h("a", { class: "clip", href: `#/jobs/${job.id}` }, title(job))),
    h("td", {}, job.kind),
    h("td", {}, badge(job.state)),
    h("td", { class: "wide" }, status(job)),
    h("td", { class: "quiet" }, job.owner),
    h("td", { class: "quiet" }, moment(job.created_at)),
    h("td", { class: "end" }, cancelOrRetry(job)));
}

export function jobsPage(root) {
  let cursors = [];
  let next = null;
  const filters = Object.entries(FILTERS).map(([name, choices]) =>
    h("select", { name, "aria-label": name, onchange: () => (cursors = []) },
      h("option", { value: "" }, `Any ${name}`),
      choices.map((choice) => h("option", {}, choice))));
  const turn = (label, move) => {
    const onclick = () => {
      move();
      root.dispatchEvent(new Event("change"));
    };
    return h("button", { hidden: true, onclick }, label);
  };
  const [newer, older] = [turn("Newer", () => cursors.pop()), turn("Older", () => next && cursors.push(next))];
  const list = h("div");
  root.append(
    h("div", { class: "bar" }, h("h1", {}, "Jobs"), h("div", { class: "rest" }, filters)),
    list,
    h("div", { class: "bar" }, newer, older));

  return async () => {
    const query = [...filters.map(({ name, value }) => [name, value]), ["cursor", cursors.at(-1)], ["limit", 50]];
    const page = await api(`jobs?${new URLSearchParams(query.filter(([, value]) => value))}`);
    next = page.next_cursor;
    [newer.hidden, older.hidden] = [!cursors.length, !next];
    const headings = ["Job", "Kind", "State", "Progress", "Owner", "Submitted", ""];
    show(list, table(headings, page.items.map(row), "No jobs here. Start one with New job."));
  };
}
