// The tables of `compare` and `probe`.

import { named } from "../service/names.js";
import { card, h, note, table } from "../view/dom.js";
import { capitalised, count, decimal, interval, percent, points, signed } from "../view/format.js";

function estimate({ score, low, high }, format) {
  const range = interval(low, high, format);
  return [h("strong", {}, format(score)), range && h("span", { class: "quiet" }, ` (${range})`)];
}

function againstFirst(difference, isBeyondNoise, isBetter, format) {
  const [style, verdict] = !isBeyondNoise ? ["", "within noise"] : isBetter ? ["better", "better"] : ["worse", "worse"];
  return [h("span", { class: `state ${style}` }, verdict), " ", estimate(difference, signed(format))];
}

function textTable(name, hidden, results) {
  const row = ({ checkpoint, texts }, index) => {
    const { difference, unknown_share: unknown } = texts[name];
    const against = index > 0 && againstFirst(difference, difference.beyond_noise, difference.score < 0, decimal);
    return [named(checkpoint), estimate(texts[name], decimal), against, percent(unknown)];
  };
  const extent = ` ${count(hidden.words)} hidden words in ${count(hidden.documents)} documents`;
  return [
    h("h3", {}, named(name), h("span", { class: "quiet" }, extent)),
    table(["Model", "Bits per byte", "Against the first", "In unknown tokens"], results.map(row)),
  ];
}

function differences(settings, results) {
  const shown = (value) => named([value ?? "none"].flat().join(", "));
  const rows = results.map(({ checkpoint }, index) =>
    [named(checkpoint), ...Object.values(settings).map((values) => shown(values[index]))]);
  return [h("h3", {}, "The runs differ in"), table(["Model", ...Object.keys(settings)], rows)];
}

export function comparisonCard({ results, texts, settings, notes }) {
  return card("Comparison",
    note("The bits that a model needs for a byte of the hidden words, with 95% intervals. Lower is better."),
    Object.entries(texts).map(([name, hidden]) => textTable(name, hidden, results)),
    Object.keys(settings).length > 0 && differences(settings, results),
    notes.map((text) => note(named(text))));
}

export function probeCard({ task, kind, metric, finetuned, tested, folds, results, baselines }) {
  const hasF1 = Boolean(results[0].macro_f1);
  const row = (own, index) => [
    named(own.name),
    estimate(own, points),
    ...(hasF1 ? [own.macro_f1 && estimate(own.macro_f1, points)] : []),
    index > 0 && againstFirst(own.difference, own.beyond_noise, own.difference.score > 0, points),
  ];
  const headings = ["Model", capitalised(metric), ...(hasF1 ? ["Macro F1"] : []), "Against the first"];
  const extent = `${count(tested)} rows tested${folds > 1 ? ` in ${folds} folds` : ""}`;
  return card(finetuned ? "Fine-tuned" : "Frozen probe",
    note(named(task), `: ${kind}, ${extent}. In points, with 95% intervals. Higher is better.`),
    table(headings, [...results, ...baselines].map(row)));
}
