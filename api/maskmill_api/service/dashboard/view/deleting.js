// Deleting a job or an upload, after a warning of what still needs it.

import { everything, remove } from "../service/api.js";
import { hasStopped } from "../service/kinds.js";
import { jobName } from "../service/names.js";
import { badge, h } from "./dom.js";
import { count } from "./format.js";

const MOST_LISTED = 8;

function confirmed(question, ...explanation) {
  return new Promise((resolve) => {
    const onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "delete");
    };
    const dialog = h("dialog", { "aria-label": question, onclose },
      h("form", { method: "dialog" },
        h("h2", {}, question), explanation,
        h("div", { class: "buttons" },
          h("button", {}, "Keep"), h("button", { class: "danger", value: "delete" }, "Delete"))));
    document.body.append(dialog);
    dialog.showModal();
  });
}

function warningOf(stopped) {
  const item = (job) => h("li", {}, h("bdi", {}, jobName(job)), " ", badge(job.state));
  return h("div", { class: "warning" }, "These jobs need it, and could no longer be retried:",
    h("ul", {},
      stopped.slice(0, MOST_LISTED).map(item),
      stopped.length > MOST_LISTED && h("li", {}, `and ${count(stopped.length - MOST_LISTED)} more`)));
}

// `sort` is "job" or "upload". Returns whether it was deleted.
export async function askAndDelete(sort, id, name) {
  const readers = await everything("jobs", { reads: `${sort}:${id}` });
  const active = readers.find((job) => !job.finished_at);
  if (active) throw new Error(`Job ${active.id} still needs it. Wait for that job, or cancel it.`);
  const stopped = readers.filter(hasStopped);
  const loss = h("p", {}, "Its files are removed from the service for good.");
  if (!(await confirmed(`Delete ${name}?`, loss, stopped.length > 0 && warningOf(stopped)))) return false;
  await remove(`${sort}s/${id}`);
  return true;
}
