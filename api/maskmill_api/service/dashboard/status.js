// How a job stands, and what can be done to it.

import { request } from "./api.js";
import { announce, h } from "./dom.js";
import { bytes, count, duration } from "./format.js";

export const title = (job) => job.name || `${job.kind} ${job.id}`;
export const jobLink = (id) => h("a", { href: `#/jobs/${id}` }, id);

export function status(job) {
  const quietly = (...words) => h("span", { class: "quiet clip" }, words);
  if (job.state === "queued" && job.waiting_for.length) return quietly("Waiting for ", jobLink(job.waiting_for[0]));
  if (job.state === "queued") return quietly("Waiting for a worker that fits");
  if (job.state === "failed") return quietly(job.error);
  if (job.state === "cancelled") return quietly();
  if (job.state === "succeeded") return quietly("Took ", took(job));
  const { stage = "Starting", done, total, unit, seconds_left: left } = job.progress ?? {};
  const amount = unit === "bytes" ? `${bytes(done)} of ${bytes(total)}` : `${count(done)} of ${count(total)} ${unit}`;
  return h("div", { class: "progress" },
    h("div", { class: "words" },
      h("span", {}, stage, unit && ` · ${amount}`),
      left != null && done < total && h("span", { class: "quiet" }, `${duration(left)} left`)),
    h("progress", { max: total || 1, value: done ?? 0, "aria-label": stage }));
}

export const took = (job) =>
  job.started_at && job.finished_at && duration((new Date(job.finished_at) - new Date(job.started_at)) / 1000);

// The attributes tell buttons apart, so that a refresh never keeps one with another's handler.
export function action(job, label, run) {
  const onclick = async ({ currentTarget: button }) => {
    announce("");
    await run().catch((error) => announce(error.message));
    button.dispatchEvent(new Event("change", { bubbles: true }));
  };
  return h("button", { "data-job": job.id, name: label, onclick }, label);
}

export function cancelOrRetry(job) {
  const post = (verb) => request(`v1/jobs/${job.id}/${verb}`, { method: "POST" });
  if (job.state === "succeeded") return null;
  return job.finished_at ? action(job, "Retry", () => post("retry")) : action(job, "Cancel", () => post("cancel"));
}
