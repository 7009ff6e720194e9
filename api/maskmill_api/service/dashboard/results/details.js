// Whose a job is, when it ran, and its settings.

import { textOf } from "../form/values.js";
import { named } from "../service/names.js";
import { card, columns, facts, h } from "../view/dom.js";
import { duration, moment } from "../view/format.js";

export function settingsList(spec) {
  const shown = (name, value) => [value].flat().map((part, index) => [index > 0 && ", ", named(textOf(name, part))]);
  return facts(Object.entries(spec).map(([name, value]) => [name, value === null ? null : shown(name, value)]));
}

function runnerLink(remote) {
  if (!remote?.url.startsWith("https://")) return null;
  return h("a", { href: remote.url, target: "_blank", rel: "noreferrer" }, `${remote.id} (${remote.state})`);
}

export function details(job) {
  const about = [
    ["Kind", job.kind],
    ["Id", h("span", { class: "mono" }, job.id)],
    ["Owner", job.owner],
    ["Priority", job.priority],
    ["Submitted", moment(job.created_at)],
    [job.finished_at ? "Took" : "Worked so far", job.attempt ? duration(job.seconds_worked) : null],
    ["Worker", job.worker],
    ["Attempts", job.attempt || null],
    ["Dataflow", runnerLink(job.runner_job)],
  ];
  return columns(card("Job", facts(about)), card("Settings", settingsList(job.spec)));
}
