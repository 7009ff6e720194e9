// A training run: its held-out scores first, then its curves, and the rest of its report.

import { pointsOf } from "../service/metrics.js";
import { named, nameOf } from "../service/names.js";
import { curves, shareOnAxis } from "../view/charts.js";
import { card, columns, facts, note, table } from "../view/dom.js";
import { count, decimal, interval, percent } from "../view/format.js";
import { settingsList } from "./details.js";
import { comparisonCard } from "./judging.js";
import { heldOutCard } from "./scores.js";

const STEP_FIGURES = {
  masked_lm_loss: ["Training loss", decimal],
  learning_rate: ["Learning rate", (rate) => rate?.toExponential(2)],
  gradient_norm: ["Gradient norm", decimal],
  tokens: ["Tokens", count],
  tokens_per_second: ["Tokens a second", count],
  data_wait_share: ["Waiting for data", percent],
  model_flops_utilisation: ["FLOPs used", percent],
};
const RANDOM_HEAD = "The starting weights had no masked-LM head, so the first score is that of a random one.";
const NO_HELD_OUT = "Its data has no held-out split, so it has no fair score. Compare or probe it to judge it.";

const reportOf = (job) => job.result?.training ?? job.result;

function headline(job, series) {
  const [report, first, latest] = [reportOf(job), series.eval[0], series.eval.at(-1)];
  if (report?.after) {
    return heldOutCard("Held-out scores", report.after, report.before, report.random_head && note(RANDOM_HEAD));
  }
  if (report) return card("Held-out scores", note(NO_HELD_OUT));
  if (!latest) return null;
  const before = first === latest ? null : first.figures;
  return heldOutCard(`Held-out scores at step ${count(latest.step)}`, latest.figures, before);
}

function linesOf(series, figure) {
  const ofDatasets = Object.keys(series).filter((split) => split.startsWith("eval/"));
  const line = (name, split, tone) => ({ name, tone, points: pointsOf(series[split], figure) });
  return [
    line("training", "train", 0),
    line(ofDatasets.length ? "held out, the mix" : "held out", "eval", 1),
    ...ofDatasets.map((split, index) => line(nameOf(split.slice("eval/".length)), split, index + 2)),
  ];
}

function charts(series) {
  const frequencies = { name: "token frequencies", isYardstick: true, points: pointsOf(series.eval, "frequency_loss") };
  const probeLines = [
    { name: "score", tone: 1, points: pointsOf(series.probe, "score") },
    { name: "a plain guess", isYardstick: true, points: pointsOf(series.probe, "baseline") },
  ];
  return columns(
    curves("Masked-LM loss", [...linesOf(series, "masked_lm_loss"), frequencies]),
    curves("Masked-LM accuracy", linesOf(series, "masked_lm_accuracy"), { format: shareOnAxis }),
    curves("Frozen probe", probeLines, { format: shareOnAxis }));
}

function latestSteps({ step, figures }) {
  const entries = Object.entries(STEP_FIGURES).map(([key, [name, format]]) => [name, format(figures[key])]);
  return card(`Training batches at step ${count(step)}`, facts(entries));
}

export function trainingCards(job, series) {
  const isUnderWay = !job.result && series.train.length > 0;
  return [headline(job, series), charts(series), isUnderWay && latestSteps(series.train.at(-1))];
}

function mixCard(datasets) {
  const headings = ["Dataset", "Share", "Tokens", "Loss at the start", "Loss", "95% interval", "By token frequencies"];
  const row = ([name, { weight, tokens, before, after }]) => [
    named(name), percent(weight), count(tokens), decimal(before?.masked_lm_loss), decimal(after?.masked_lm_loss),
    interval(after?.masked_lm_loss_low, after?.masked_lm_loss_high, decimal), decimal(after?.frequency_loss),
  ];
  return card("Held out, by dataset", table(headings, Object.entries(datasets).map(row)));
}

export function trainingRemarks(job) {
  const report = reportOf(job);
  if (!report) return null;
  const { datasets = {}, chosen = {}, comparison } = report; // Earlier releases stored none of these.
  const extent = [
    ["Steps", count(report.steps)],
    ["Tokens", count(report.tokens)],
    ["Passes over the text", report.text_passes?.toFixed(2)],
    ["Skipped steps", count(report.skipped_steps || null)],
  ];
  return [
    Object.keys(datasets).length > 0 && mixCard(datasets),
    comparison && comparisonCard(comparison),
    columns(
      card("Training", facts(extent, "large")),
      Object.keys(chosen).length > 0 && card("The budget chose", settingsList(chosen))),
  ];
}
