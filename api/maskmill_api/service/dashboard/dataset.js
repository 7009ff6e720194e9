// What a prepare job made: its counts, its lengths, and examples with their masks.

import { api } from "./api.js";
import { histogram } from "./charts.js";
import { card, facts, h } from "./dom.js";
import { bytes, count, percent } from "./format.js";

function example({ tokens, masked_lm_positions: positions, masked_lm_tokens: originals }) {
  const hidden = new Map(positions.map((position, index) => [position, originals[index]]));
  const words = tokens.map((token, position) =>
    hidden.has(position) ? h("mark", {}, `${token}→`, h("b", {}, hidden.get(position))) : token);
  return h("p", { class: "example mono" }, words.map((word) => [word, " "]));
}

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
      examples.map(example)),
  ];
}
