// The names of uploads and jobs. Specs, results and messages refer to them by id, and the pages never do.

import { h } from "../view/dom.js";
import { count } from "../view/format.js";
import { api } from "./api.js";

// In turn: the sort of thing, its id, and a checkpoint's step or the slash before the name of an uploaded file.
const MENTION = /\b(job[: ]|Job |upload:)([0-9a-f]{12})(?:\/checkpoints\/step-(\d+)|(\/))?/g;
const MOST_LOOKUPS = 100;
const names = new Map(); // By `job:ID` or `upload:ID`. It has null for what is gone.

export const isStored = (text) => /^(job|upload):[0-9a-f]{12}/.test(text);
export const jobName = (job) => job.name || `${job.kind} ${job.id}`;
export const uploadName = ({ name, files }) => (files > 1 ? `${name} and ${count(files - 1)} more` : name);

export const rememberJob = (job) => names.set(`job:${job.id}`, jobName(job));
export const rememberUpload = (upload) => names.set(upload.ref, uploadName(upload));

const refOf = (sort, id) => `${sort.slice(0, -1).toLowerCase()}:${id}`;

async function lookUp(ref) {
  const [sort, id] = ref.split(":");
  try {
    (sort === "job" ? rememberJob : rememberUpload)(await api(`${sort}s/${id}`));
  } catch (error) {
    if (error.status === 404) names.set(ref, null); // After any other failure, the id is shown for now.
  }
}

// Asks for the names of all that `value` mentions, so that `named` and `nameOf` can give them.
export async function learnNames(value) {
  const refs = new Set([...JSON.stringify(value).matchAll(MENTION)].map(([, sort, id]) => refOf(sort, id)));
  await Promise.all([...refs].filter((ref) => !names.has(ref)).slice(0, MOST_LOOKUPS).map(lookUp));
}

function mention([whole, sort, id, step, slash = ""]) {
  const ref = refOf(sort, id);
  if (names.get(ref) === null) return `${whole} (deleted)`;
  if (!names.has(ref)) return whole;
  if (sort === "upload:") return slash ? "" : h("bdi", {}, names.get(ref));
  const link = h("a", { href: `#/jobs/${id}` }, h("bdi", {}, names.get(ref)));
  return [sort.endsWith(" ") && sort, link, step ? ` at step ${count(+step)}` : slash];
}

// Returns a text with each upload's name, and a link to each job, in place of its id.
export function named(text) {
  const parts = [];
  let end = 0;
  for (const found of text.matchAll(MENTION)) {
    parts.push(text.slice(end, found.index), mention(found));
    end = found.index + found[0].length;
  }
  return [...parts, text.slice(end)];
}

export const nameOf = (text) => h("span", {}, named(text)).textContent;
