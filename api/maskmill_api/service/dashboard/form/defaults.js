// What a field that is left empty will be, given the others.

import { textOf } from "./values.js";

// docs/budget.md says how a budget chooses these.
const BUDGETED = [
  "recipe", "max_seq_length", "mask_prob", "masking", "dupe_factor", "eval_fraction", "vocab_size", "algorithm",
  "extend_vocab", "transplant_vocab", "initialisation", "optimizer", "schedule", "beta2", "epsilon", "batch_size",
  "learning_rate", "dropout", "steps", "warmup_steps", "decay_steps", "eval_every", "max_eval_examples", "save_every",
  "start_length", "vocab_sample", "precision",
];
const INHERITED_BY_A_BRANCH = [
  "seed", "batch_size", "optimizer", "learning_rate", "beta1", "beta2", "epsilon", "bias_correction", "weight_decay",
  "max_grad_norm",
];
const IN_WORDS = { true: "yes", false: "no" };

// Returns the recipe that the job will have, or undefined if that depends on a model's files.
function recipeOf(kind, spec) {
  if (spec.recipe) return spec.recipe;
  if (/^dna\d+$/i.test(spec.tokenizer)) return "dnabert";
  if (/^protein$/i.test(spec.tokenizer)) return "protein";
  return spec.init_checkpoint || spec.branch_from || spec.model ? undefined : kind.settings.recipe?.default;
}

function valueBy(recipe, name, kind, spec) {
  const preset = kind.recipes[recipe] ?? {};
  const usual = (key) => preset[key] ?? kind.settings[key]?.default;
  // A recipe's cap is for its own length and rate.
  const isRescaled = ["max_seq_length", "mask_prob"].some((key) => spec[key] && +spec[key] !== usual(key));
  if (name === "max_predictions" && isRescaled) return undefined;
  return name === "recipe" ? recipe : usual(name);
}

export function defaultOf(name, kind, spec) {
  const isByRecipe = name === "recipe" || Object.values(kind.recipes).some((preset) => name in preset);
  const isPreset = name in (kind.recipes[spec.recipe] ?? {});
  if (spec.branch_from && INHERITED_BY_A_BRANCH.includes(name)) return "as in the parent run";
  if (spec.budget && BUDGETED.includes(name) && !isPreset) return "by the budget";
  const recipe = recipeOf(kind, spec);
  if (isByRecipe && !recipe) return "by the model";
  const text = textOf(name, valueBy(recipe, name, kind, spec));
  return IN_WORDS[text] ?? text;
}
