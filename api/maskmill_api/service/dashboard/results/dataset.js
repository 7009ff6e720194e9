// A dataset: its counts, its lengths, and examples with their masks.

import { api } from "../service/api.js";
import { named } from "../service/names.js";
import { histogram } from "../view/charts.js";
import { card, columns, facts, h, note } from "../view/dom.js";
import { bytes, count, percent } from "../view/format.js";

const SPECIAL_TOKEN = /\[[A-Z]+\]|<\/?[a-z]+>/g;
const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}]/u;

// Returns the direction of most of a text's letters, or null if it has none.
// A browser would go by the first letter, which in every example is that of [CLS].
function directionOf(text) {
  const letters = text.replace(SPECIAL_TOKEN, "").match(/\p{L}/gu);
  if (!letters) return null;
  return letters.filter((letter) => RIGHT_TO_LEFT.test(letter)).length > letters.length / 2 ? "rtl" : "ltr";
}

const onOneLine = (text) => text.replaceAll("\n", "↵");

function mask(shown, text, direction) {
  const arrow = direction === "rtl" ? "←" : "→";
  return h("mark", { dir: direction }, h("span", {}, h("bdi", {}, shown), arrow), h("b", {}, h("bdi", {}, text)));
}

function example({ pieces }) {
  const direction = directionOf(pieces.map(({ text }) => text).join("")) ?? "ltr";
  function piece({ text, shown }) {
    if (shown === null) return text.replaceAll("\n", "↵\n");
    return [mask(onOneLine(shown), onOneLine(text), directionOf(text) ?? direction), text.replace(/[^\n]/g, "")];
  }
  return h("p", { class: "example", dir: direction }, pieces.map(piece));
}

function lengthsCard(lengths) {
  const counted = lengths.counts.reduce((sum, examples) => sum + examples, 0);
  const extent = counted < lengths.examples
    ? `A sample of ${count(counted)} of the ${count(lengths.examples)} examples.`
    : `All ${count(counted)} examples.`;
  return card("Examples by length", note(extent), histogram(lengths));
}

export async function datasetCards(job) {
  const path = `datasets/${job.id}`;
  const [lengths, examples] = await Promise.all([api(`${path}/lengths`), api(`${path}/examples`)]);
  // A `run` job reports its dataset under this key, where a `prepare` job has the dataset's place.
  const { splits: { train, eval: heldOut }, notes } = job.result.splits ? job.result : job.result.dataset;
  const counts = [
    ["Examples", count(train.examples)], ["Tokens", count(train.tokens)], ["Documents", count(train.documents)],
    ["Held-out examples", count(heldOut?.examples)], ["Masked", percent(train.masked_share) ?? "dynamic"],
    ["Unknown tokens", percent(train.unknown_share)], ["Shards", count(train.shards)], ["Size", bytes(train.bytes)],
  ];
  return [
    columns(card("Dataset", facts(counts, "large"), notes.map((text) => note(named(text)))), lengthsCard(lengths)),
    card("Examples",
      note("A mask reads ", mask("shown", "to predict", "ltr"), ". ↵ is a line end, and … a part of a character."),
      examples.map(example)),
  ];
}
