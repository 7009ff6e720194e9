// What the form calls kinds of job, settings and inputs. All that is not here has the words of the service's schema.

import { capitalised } from "../view/format.js";

// For each kind: its tab, the word for its output, and what it does.
const KIND_WORDS = {
  run: ["Files to a model", "model", "Makes a vocabulary and a dataset of your files, and trains a model on them."],
  clean: ["Clean", "clean text", "Drops copies, and the documents that fail your filters."],
  vocab: ["Vocabulary", "vocabulary", "Learns a vocabulary from a corpus."],
  prepare: ["Dataset", "dataset", "Turns a corpus into examples that any number of runs can train on."],
  train: ["Train", "model", "Trains a model on a dataset, or on a mix of several."],
  eval: ["Evaluate", "scores", "Scores a model on a dataset, beside a guess by token frequencies."],
  compare: ["Compare", "comparison", "Scores models on the same hidden words of a text, whatever their vocabularies."],
  probe: ["Probe", "probe", "Scores models on your labelled file, frozen or fine-tuned."],
  fill: ["Fill masks", "guesses", "Asks a model for the words that are masked in a sentence."],
};

const LABELS = {
  inputs: "Files",
  init_checkpoint: "Start from",
  budget: "Time budget",
  clean: "Clean the text first",
  text_field: "Column of the text",
  label_field: "Column of the label",
  checkpoint: "Model",
  checkpoints: "Models",
  model: "Size or config",
  text: "Held-out text",
  task: "Labelled file",
  mask_pii: "Mask addresses",
};

// The schema describes these for the command line, where they are paths.
const HELP = {
  inputs: "Text, tables, JSON, HTML, PDF, web crawls or FASTA, plain or compressed.",
  tokenizer: "A vocabulary job, a model's own, or a vocab.txt, tokenizer.json or spiece.model.",
  dataset: "The output of a dataset job. It need not have finished.",
  checkpoint: "One of your runs, a checkpoint, or the files of a model.",
  checkpoints: "The others are held against the first.",
  init_checkpoint: "Trained weights learn your text far sooner than new ones do.",
  budget: "Such as 10m or 8h. Every setting that you leave empty is chosen to make the best model in this time.",
  clean: "Drops copies, and the documents that fail the filters under More settings.",
  text: "Text that no model was trained on. Each input gets its own scores.",
};

const isFolder = ({ files }) => files > 1;

// For each role of an input: what is typed in place of a pick, and the uploads that may fit.
export const ROLES = {
  corpus: { typed: "A path or URL on the service", fits: () => true },
  tokenizer: { typed: "A hub name or a path", onHub: true, fits: () => true },
  dataset: { typed: "A path or URL on the service", fits: isFolder },
  config: { typed: "A path on the service", fits: ({ name }) => name.endsWith(".json") },
  branch: { typed: "A path on the service", isWeights: true, fits: isFolder },
  checkpoint: {
    typed: "A hub name or a path",
    isWeights: true,
    onHub: true,
    fits: (upload) => isFolder(upload) || /\.(safetensors|bin|pt)$/.test(upload.name),
  },
};

export const WHEN_EMPTY = { init_checkpoint: "A new model" };
export const SHORTCUTS = { budget: { "2m": "2 min", "10m": "10 min", "1h": "1 hour", "8h": "8 hours" } };

export function wordsFor({ name }) {
  const [tab, makes, about] = KIND_WORDS[name] ?? [name, name, ""];
  return { tab, makes, about };
}

export const keyInWords = (name) => capitalised(name.replaceAll("_", " "));
export const labelOf = (name) => LABELS[name] ?? keyInWords(name);

const flagsAsKeys = (text) => text.replace(/--([a-z][a-z-]*)/g, (_, flag) => flag.replaceAll("-", "_"));
export const helpFor = (name, schema) => HELP[name] ?? flagsAsKeys(schema.description ?? "").replaceAll("`", "");
