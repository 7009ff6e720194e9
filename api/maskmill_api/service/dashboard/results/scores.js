// Masked-LM scores beside their yardstick, with the verdict that the command line gives.

import { card, facts, h } from "../view/dom.js";
import { count, decimal, interval, percent } from "../view/format.js";

const FEWEST_MASKS = 500;
const FEWEST_DOCUMENTS = 5;

function verdictOn(scores) {
  const { masked_lm_loss: loss, frequency_loss: yardstick, gain_low: low, gain_high: high } = scores;
  if (loss == null || yardstick == null) return null;
  const gain = yardstick - loss;
  const margin = high == null ? "" : ` ± ${decimal(high - gain)}`;
  const figures = `loss is ${gain > 0 ? "lower" : "higher"} by ${decimal(Math.abs(gain))}${margin}`;
  if (low > 0 && scores.hidden_gain_low != null && scores.hidden_gain_low <= 0) {
    return h("p", { class: "verdict" },
      `At [MASK] the model has not beaten token frequencies beyond noise. Its ${figures}, but that `,
      "counts the tokens that masking leaves as they are, which it can copy.");
  }
  if (low > 0) return h("p", { class: "verdict good" }, `The model beats token frequencies: its ${figures}.`);
  const reservation = gain > 0 ? " beyond noise" : "";
  return h("p", { class: "verdict" }, `The model has not beaten token frequencies${reservation}: its ${figures}.`);
}

function doubtOf({ num_masked: masks, num_documents: documents }) {
  if (documents == null || (masks >= FEWEST_MASKS && documents >= FEWEST_DOCUMENTS)) return null;
  const size = `${count(masks)} masked tokens from ${count(documents)} document(s)`;
  return h("p", { class: "quiet" }, `This sample is too small to tell how good the model is: ${size}.`);
}

export function heldOutCard(title, scores, before, ...more) {
  const range = interval(scores.masked_lm_loss_low, scores.masked_lm_loss_high, decimal);
  const atFirst = (figure, format) => before?.[figure] != null && `${format(before[figure])} at the start`;
  return card(title,
    facts([
      ["Loss", decimal(scores.masked_lm_loss), range && `95%: ${range}`],
      ["Loss by token frequencies", decimal(scores.frequency_loss), "the yardstick"],
      ["Loss at the start", decimal(before?.masked_lm_loss)],
      ["Accuracy", percent(scores.masked_lm_accuracy), atFirst("masked_lm_accuracy", percent)],
      ["Pair accuracy", percent(scores.next_sentence_accuracy), atFirst("next_sentence_accuracy", percent)],
      ["Masked tokens", count(scores.num_masked)],
    ], "large"),
    verdictOn(scores), doubtOf(scores), more);
}
