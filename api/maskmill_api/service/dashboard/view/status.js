// How a job stands, and the button that stops or restarts it.

import { post } from "../service/api.js";
import { hasStopped, trains } from "../service/kinds.js";
import { named } from "../service/names.js";
import { action } from "./actions.js";
import { h } from "./dom.js";
import { bytes, count, duration } from "./format.js";

export const progressBar = (words, remark, share, label) =>
  h("div", { class: "progress" },
    h("div", { class: "words" }, h("span", {}, words), remark && h("span", { class: "quiet" }, remark)),
    h("progress", { value: share, "aria-label": label }));

function amountOf({ done, total, unit }) {
  return unit === "bytes" ? `${bytes(done)} of ${bytes(total)}` : `${count(done)} of ${count(total)} ${unit}`;
}

// A training job is as far as its run is, also while it evaluates or fetches files.
function progressOf(job) {
  const progress = job.run_progress ?? job.progress;
  if (!progress) return progressBar("Starting", null, 0, "Starting");
  const { stage, done, total, seconds_left: left } = progress;
  const tellsTime = left != null && done < total && (job.run_progress || !trains(job));
  const words = `${job.progress?.stage ?? stage} · ${amountOf(progress)}`;
  return progressBar(words, tellsTime && `${duration(left)} left`, done / (total || 1), stage);
}

function wordsFor(job) {
  if (job.state === "succeeded") return `Took ${duration(job.seconds_worked)}`;
  if (job.saving) return "Saving a last checkpoint";
  const reached = job.run_progress && amountOf(job.run_progress);
  if (hasStopped(job)) return reached && `Stopped at ${reached}`;
  const awaited = job.waiting_for.length ? named(`job:${job.waiting_for[0]}`) : "a worker that fits";
  return ["Waiting for ", awaited, reached && `, at ${reached}`];
}

export const status = (job) =>
  job.state === "running" ? progressOf(job) : h("div", { class: "quiet" }, wordsFor(job));

export function cancelOrRetry(job) {
  if (hasStopped(job)) return action(job.id, "Retry", () => post(`jobs/${job.id}/retry`));
  return !job.finished_at && action(job.id, "Cancel", () => post(`jobs/${job.id}/cancel`));
}
