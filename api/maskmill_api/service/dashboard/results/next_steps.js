// What a job that has ended leads to. Each step is a form that has this job in it already.

import { hasStopped, READING_SETTINGS, trains } from "../service/kinds.js";
import { address, formAddress } from "../view/address.js";
import { buttonLink, card, h } from "../view/dom.js";

const step = (label, kind, spec) => buttonLink(label, formAddress(kind, spec));
const overlay = (label, ids) => buttonLink(label, address("curves", { runs: ids.join(",") }));

const corpusOf = (spec) =>
  Object.fromEntries(Object.entries(spec).filter(([name]) => name === "inputs" || READING_SETTINGS.includes(name)));

const afterModel = (ref) => [
  step("Compare with another model", "compare", { checkpoints: [ref] }),
  step("Probe with labelled data", "probe", { checkpoints: [ref] }),
  step("Score on a dataset", "eval", { checkpoint: ref }),
  step("Adapt to other text", "run", { init_checkpoint: ref }),
];

function afterJudging({ checkpoints }) {
  const ids = new Set(checkpoints.map((ref) => /^job:(\w+)/.exec(ref)?.[1]).filter(Boolean));
  return ids.size > 1 ? [overlay("Lay their curves over each other", [...ids])] : [];
}

const AFTER_SUCCESS = {
  clean: (ref) => [
    step("Train a model on it", "run", { inputs: [ref] }),
    step("Learn a vocabulary", "vocab", { inputs: [ref] }),
  ],
  vocab: (ref, spec) => [step("Make a dataset with it", "prepare", { ...corpusOf(spec), tokenizer: ref })],
  prepare: (ref) => [step("Train on it", "train", { dataset: ref })],
  train: afterModel,
  run: afterModel,
  eval: (ref, spec) => [step("Compare with another model", "compare", { checkpoints: [spec.checkpoint] })],
  compare: (ref, spec) => afterJudging(spec),
  probe: (ref, spec) => afterJudging(spec),
};

function stepsAfter(job) {
  if (job.state === "succeeded") return AFTER_SUCCESS[job.kind]?.(`job:${job.id}`, job.spec) ?? [];
  return hasStopped(job) && job.checkpoints.length ? afterModel(job.checkpoints.at(-1)) : [];
}

export function nextSteps(job) {
  const steps = stepsAfter(job);
  if (!steps.length) return null;
  const title = hasStopped(job) ? "Next, with its last checkpoint" : "Next";
  return card(title, h("div", { class: "buttons" }, steps, trains(job) && overlay("Lay other runs over it", [job.id])));
}
