// What a prepare job made: its counts, its lengths, and examples with their masks.

import { api } from "../api.js";
import { histogram } from "../charts.js";
import { card, facts, h } from "../dom.js";
import { bytes, count, percent } from "../format.js";

const onOneLine = (text) => text.replaceAll("\n", "↵");

function piece({ text, shown }) {
  if (shown === null) return text.replaceAll("\n", "↵\n");
  return [h("mark", {}, `${onOneLine(shown)}→`, h("b", {}, onOneLine(text))), text.replace(/[^\n]/g, "")];
}

const example = ({ pieces }) => h("p", { class: "example mono" }, pieces.map(piece));

export async function datasetCards(job) {
  const [lengths, examples] = await Promise.all([api(`datasets/${job.id}/lengths`), api(`datasets/${job.id}/examples`)]);
  const { train, eval: heldOut } = job.result.splits;
  const counts = [
    ["Examples", count(train.examples)], ["Tokens", count(train.tokens)], ["Documents", count(train.documents)],
    ["Held out", count(heldOut?.examples)], ["Masked", percent(train.masked_share) ?? "dynamic"],
    ["Unknown tokens", percent(train.unknown_share)], ["Shards", count(train.shards)], ["Size", bytes(train.bytes)],
  ];
  return [
    h("div", { class: "columns" },
      card("Dataset", facts(counts, "large"), job.result.notes.map((note) => h("p", { class: "quiet" }, note))),
      card("Examples by length", histogram(lengths))),
    card(["Examples", h("span", { class: "legend" }, h("mark", {}, "shown→", h("b", {}, "to predict")))],
      h("p", { class: "quiet" }, "↵ is a line end, and … a part of a character."), examples.map(example)),
  ];
}
