// Trying a masked sentence on a model. A worker answers it as a `fill` job, which is then deleted.

import { api, post, remove } from "../service/api.js";
import { named } from "../service/names.js";
import { card, h, note, show } from "../view/dom.js";
import { percent } from "../view/format.js";
import { sleep } from "../view/refreshing.js";
import { progressBar } from "../view/status.js";

const MASK = "[MASK]";
const SEPARATOR = /\[(?:CLS|SEP)\]|<\/?s>/;
const POLLING_PAUSE = 400;

function guessLists(masks) {
  const guess = ({ token, probability }) => progressBar(h("bdi", {}, token), percent(probability), probability, token);
  const list = (guesses, index) =>
    h("div", {}, masks.length > 1 && h("h3", {}, `Mask ${index + 1}`), guesses.map(guess));
  return h("div", { class: "guesses" }, masks.map(list));
}

export const guessesCard = ({ sentence, masks }) =>
  card("Guesses", h("p", { dir: "auto" }, sentence), guessLists(masks));

async function ask(model, sentence, answer) {
  const spec = { checkpoint: `job:${model.id}`, sentence };
  let job = await post("jobs", { kind: "fill", name: "A masked sentence", spec });
  while (!job.finished_at && answer.isConnected) {
    show(answer, note(job.state === "queued" ? "Waiting for a worker that can train…" : "The model is loading…"));
    await sleep(POLLING_PAUSE);
    job = await api(`jobs/${job.id}`);
  }
  if (!job.finished_at) await post(`jobs/${job.id}/cancel`);
  await remove(`jobs/${job.id}`);
  if (!job.result) throw new Error(job.error ?? "It was cancelled.");
  return job.result.masks;
}

// Returns a masked piece of the model's own held-out text, if its result has one.
function exampleFor(model) {
  const text = model.result.filled_masks?.[0]?.text.replace("<mask>", MASK);
  return text?.split(SEPARATOR).find((piece) => piece.includes(MASK))?.trim() ?? `The cat sat on the ${MASK}.`;
}

export function sentenceTrial(model) {
  const input = h("input", { id: "sentence", dir: "auto", required: true, value: exampleFor(model) });
  const [button, answer] = [h("button", { class: "primary" }, "Guess"), h("div", { "aria-live": "polite" })];
  async function onsubmit(event) {
    event.preventDefault();
    button.disabled = true;
    try {
      show(answer, guessLists(await ask(model, input.value, answer)));
    } catch (error) {
      show(answer, h("p", { class: "fault", role: "alert" }, named(error.errors?.[0]?.message ?? error.message)));
    }
    button.disabled = false;
  }
  return card("Try it",
    h("form", { class: "field", onsubmit },
      h("label", { for: "sentence", class: "quiet" }, `A sentence, with ${MASK} for each token to guess`),
      h("div", { class: "entry" }, input, button)),
    answer);
}
