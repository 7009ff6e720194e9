// One job: how it stands, what it made, what can follow it, its settings and its log.

import { datasetCards } from "../results/dataset.js";
import { details } from "../results/details.js";
import { guessesCard, sentenceTrial } from "../results/guesses.js";
import { comparisonCard, probeCard } from "../results/judging.js";
import { jobLog } from "../results/log.js";
import { nextSteps } from "../results/next_steps.js";
import { cleaningCard, filesCard, vocabularyCard } from "../results/outputs.js";
import { heldOutCard } from "../results/scores.js";
import { trainingCards, trainingRemarks } from "../results/training.js";
import { api } from "../service/api.js";
import { hasStopped, KINDS, trains } from "../service/kinds.js";
import { metricsOf } from "../service/metrics.js";
import { jobName, learnNames, named, rememberJob } from "../service/names.js";
import { action, refusalOf } from "../view/actions.js";
import { address } from "../view/address.js";
import { askAndDelete } from "../view/deleting.js";
import { badge, buttonLink, card, h, heading, show } from "../view/dom.js";
import { download } from "../view/downloads.js";
import { cancelOrRetry, status } from "../view/status.js";

// What each kind shows of its result, besides its training and its dataset.
const RESULTS = {
  clean: cleaningCard,
  vocab: vocabularyCard,
  eval: (scores) => heldOutCard("Scores", scores),
  compare: comparisonCard,
  probe: probeCard,
  fill: guessesCard,
};

const hasModel = (job) => Boolean(KINDS[job.kind].model_folder) && job.state === "succeeded";

async function deleteJob(job) {
  if (await askAndDelete("job", job.id, jobName(job))) location.replace("#/");
}

function summary(job) {
  const form = (query) => address(`new/${job.kind}`, query);
  const saveModel = () => download(`jobs/${job.id}/model`, `model-${job.id}.tar`);
  const buttons = h("div", { class: "rest" },
    hasModel(job) && action(job.id, "Download model", saveModel, "primary"),
    hasStopped(job) && buttonLink("Change settings and retry", form({ retry: job.id }), "primary"),
    cancelOrRetry(job),
    buttonLink("Copy to a new job", form({ from: job.id })),
    job.state !== "running" && action(job.id, "Delete", () => deleteJob(job)));
  const hasStatus = !job.finished_at || job.saving || (hasStopped(job) && job.run_progress);
  return [
    heading(jobName(job), badge(job.state), buttons),
    refusalOf(job.id),
    job.error && h("p", { class: "error" }, named(job.error)),
    hasStatus && card(null, status(job)),
  ];
}

// Each part has a place of its own, so that one that appears does not make the next be drawn again.
export function jobPage(root, query, id) {
  const [top, result, steps, trial, remarks, dataset, files, about] = Array.from({ length: 8 }, () => h("div"));
  const [metrics, log] = [metricsOf(id), jobLog(id)];
  root.append(top, result, steps, trial, remarks, dataset, files, about, log.element);
  let fileList;

  return async () => {
    const job = await api(`jobs/${id}`);
    const kind = KINDS[job.kind];
    rememberJob(job);
    const [series] = await Promise.all([trains(job) && metrics(), learnNames([job.spec, job.error])]);
    show(top, summary(job));
    show(result, series ? trainingCards(job, series) : job.result && RESULTS[job.kind]?.(job.result));
    show(steps, nextSteps(job));
    if (hasModel(job) && !trial.firstChild) trial.append(sentenceTrial(job));
    show(remarks, series && trainingRemarks(job));
    show(about, details(job));
    await log.refresh();
    if (job.state !== "succeeded") return;
    if (kind.dataset_folder && !dataset.firstChild) show(dataset, await datasetCards(job));
    if (kind.delivery === "files") show(files, filesCard(job, (fileList ??= await api(`jobs/${id}/files?limit=100`))));
  };
}
