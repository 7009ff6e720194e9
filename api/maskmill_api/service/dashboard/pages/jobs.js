// The list of jobs.

import { api } from "../service/api.js";
import { KINDS } from "../service/kinds.js";
import { jobName, learnNames, named, rememberJob } from "../service/names.js";
import { refusalOf } from "../view/actions.js";
import { cursorOf, listQuery, pager, replaceAddress } from "../view/address.js";
import { badge, buttonLink, card, empty, h, heading, labelled, show, table, time } from "../view/dom.js";
import { refreshSoon } from "../view/refreshing.js";
import { cancelOrRetry, status } from "../view/status.js";

const FILTERS = { State: ["queued", "running", "succeeded", "failed", "cancelled"], Kind: Object.keys(KINDS) };
const HEADINGS = ["Job", "Kind", "State", "Progress", "Owner", "Submitted", ""];
const ROWS = 50;

const row = (job) => ({
  key: job.id,
  cells: [
    h("a", { href: `#/jobs/${job.id}`, dir: "auto" }, jobName(job)),
    job.kind,
    badge(job.state),
    [job.error ? h("div", { class: "quiet" }, named(job.error)) : status(job), refusalOf(job.id)],
    job.owner,
    time(job.created_at),
    cancelOrRetry(job),
  ],
});

const welcome = () =>
  empty(h("h2", {}, "No jobs yet"),
    h("p", {}, "Drop some files, say how long training may take, and get a model of your text."),
    buttonLink("Train a model", "#/new", "primary"));

export function jobsPage(root, query) {
  function filter([label, choices]) {
    const name = label.toLowerCase();
    const onchange = ({ target }) => {
      query = { state: query.state, kind: query.kind, [name]: target.value };
      replaceAddress("", query);
      refreshSoon();
    };
    const options = choices.map((choice) => h("option", { selected: choice === query[name] }, choice));
    return labelled(label, h("select", { onchange }, h("option", { value: "" }, "any"), options));
  }
  const list = h("div");
  root.append(heading("Jobs", h("div", { class: "rest" }, Object.entries(FILTERS).map(filter))), list);

  return async () => {
    const filters = { state: query.state, kind: query.kind, cursor: cursorOf(query) };
    const { items: jobs, next_cursor: next } = await api(`jobs?${listQuery({ ...filters, limit: ROWS })}`);
    jobs.forEach(rememberJob);
    await learnNames(jobs.map((job) => [job.error, job.waiting_for.map((id) => `job:${id}`)]));
    const whenNone = Object.values(filters).some(Boolean) ? empty("No jobs match.") : welcome();
    show(list, jobs.length ? card(null, table(HEADINGS, jobs.map(row), "jobs")) : whenNone, pager("", query, next));
  };
}
