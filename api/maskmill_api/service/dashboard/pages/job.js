// One job: its progress, figures, curves, dataset, settings and log.

import { api, KINDS, request, tail } from "../api.js";
import { curves } from "../charts.js";
import { datasetCards } from "./dataset.js";
import { badge, card, facts, h, show } from "../dom.js";
import { count, decimal, moment, percent } from "../format.js";
import { action, cancelOrRetry, jobLink, status, title, took } from "../status.js";

const FIGURES = {
  masked_lm_loss: ["Masked-LM loss", decimal],
  masked_lm_accuracy: ["Accuracy", percent],
  next_sentence_accuracy: ["Pair accuracy", percent],
  learning_rate: ["Learning rate", (rate) => rate?.toExponential(2)],
  gradient_norm: ["Gradient norm", decimal],
  tokens_per_second: ["Tokens a second", count],
  data_wait_share: ["Waiting for data", percent],
  model_flops_utilisation: ["FLOPs used", percent],
  documents_in: ["Documents read", count],
  documents_out: ["Documents kept", count],
  vocab_size: ["Tokens in the vocabulary", count],
};
const MOST_LOG_LINES = 2000;

async function downloadModel(job) {
  const url = URL.createObjectURL(await (await request(`v1/jobs/${job.id}/model`)).blob());
  h("a", { href: url, download: `model-${job.id}.tar` }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60000);
}

async function remove(job) {
  if (!confirm(`Delete ${title(job)} and its files?`)) return;
  await request(`v1/jobs/${job.id}`, { method: "DELETE" });
  location.hash = "#/";
}

function summary(job, latest) {
  const values = latest ?? job.result ?? {};
  const figures = Object.entries(FIGURES).map(([key, [name, format]]) => [name, format(values[key])]);
  const isActive = !job.finished_at;
  return [
    h("div", { class: "bar" }, h("h1", {}, title(job)), badge(job.state),
      h("div", { class: "rest" },
        KINDS[job.kind].model_folder && job.result && action(job, "Download model", () => downloadModel(job)),
        cancelOrRetry(job),
        job.state !== "running" && action(job, "Delete", () => remove(job)))),
    job.error && h("p", { class: "error" }, job.error),
    (isActive || figures.some(([, value]) => value)) && card(null, isActive && status(job), facts(figures, "large")),
  ];
}

function setting(value) {
  const shown = [value].flat().map((part) => {
    const id = /^job:(\w+)$/.exec(part)?.[1];
    return id ? ["job:", jobLink(id)] : String(part);
  });
  return h("span", { class: "mono" }, shown.map((part, index) => [index > 0 && ", ", part]));
}

function runnerLink(remote) {
  if (!remote?.url.startsWith("https://")) return null;
  return h("a", { href: remote.url, target: "_blank", rel: "noreferrer" }, `${remote.id} (${remote.state})`);
}

function details(job) {
  const about = [
    ["Id", h("span", { class: "mono" }, job.id)], ["Owner", job.owner], ["Priority", job.priority],
    ["Submitted", moment(job.created_at)], ["Worker", job.worker], ["Attempt", job.attempt], ["Took", took(job)],
    ["Dataflow", runnerLink(job.runner_job)],
  ];
  const settings = Object.entries(job.spec).map(([name, value]) => [name, setting(value)]);
  return h("div", { class: "columns" }, card("Job", facts(about)), card("Settings", facts(settings)));
}

function droppedCard({ dropped, documents_in: all }) {
  const reasons = Object.entries(dropped).map(([reason, some]) => [reason, `${count(some)} (${percent(some / all)})`]);
  return card("Dropped", reasons.length ? facts(reasons) : "Nothing.");
}

function addToLog(log, lines) {
  const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 20;
  for (const { time, level, message } of lines.slice(-MOST_LOG_LINES)) {
    const clock = new Date(time).toLocaleTimeString(undefined, { hour12: false });
    log.append(h("div", { class: `level-${level}` }, h("time", {}, clock), h("span", {}, message)));
  }
  while (log.childElementCount > MOST_LOG_LINES) log.firstChild.remove();
  if (isAtEnd) log.scrollTop = log.scrollHeight;
}

export function jobPage(root, id) {
  const [top, middle, bottom, log] = [h("div"), h("div"), h("div"), h("div", { class: "log mono" })];
  const [newLogLines, newMetrics] = [tail(`jobs/${id}/logs`), tail(`jobs/${id}/metrics`)];
  const series = { train: [], eval: [] };
  root.append(top, middle, bottom, card("Log", log));

  return async () => {
    const job = await api(`jobs/${id}`);
    const kind = KINDS[job.kind];
    const lines = kind.delivery === "checkpoints" ? await newMetrics() : [];
    for (const line of lines) {
      const points = (series[line.split] ??= []);
      while (points.at(-1)?.step >= line.step) points.pop(); // A resumed run takes these steps again.
      points.push(line);
    }
    show(top, summary(job, series.train.at(-1)?.figures));
    show(bottom, details(job));
    if (lines.length) {
      show(middle, h("div", { class: "columns" },
        curves("Masked-LM loss", series, "masked_lm_loss", (loss) => +loss.toFixed(3)),
        curves("Masked-LM accuracy", series, "masked_lm_accuracy", (share) => `${+(100 * share).toFixed(2)}%`),
        curves("Frozen probe", series, "score", (score) => +(100 * score).toFixed(1))));
    }
    addToLog(log, await newLogLines());
    if (job.result?.dropped && !middle.firstChild) show(middle, droppedCard(job.result));
    if (kind.makes.includes("dataset") && job.result && !middle.firstChild) show(middle, await datasetCards(job));
  };
}
