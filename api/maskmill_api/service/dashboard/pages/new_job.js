// The form: blank, on the settings in `spec`, on those of the job `from`, or to `retry` a job with other settings.

import { contentOf, Draft } from "../form/draft.js";
import { jobForm } from "../form/job_form.js";
import { loadOffers } from "../form/offers.js";
import { wordsFor } from "../form/words.js";
import { api, NO_ANSWER, post } from "../service/api.js";
import { KINDS } from "../service/kinds.js";
import { jobName, learnNames, named } from "../service/names.js";
import { address } from "../view/address.js";
import { h, heading, note } from "../view/dom.js";

async function submit(request, draft) {
  try {
    return await post("jobs", request, { "Idempotency-Key": draft.idempotencyKey(request) });
  } catch (error) {
    if (error.message === NO_ANSWER) error.message += " Submit again: the job will not be made twice.";
    throw error;
  }
}

function retry(job, { spec }) {
  const removed = Object.fromEntries(Object.keys(job.spec).map((name) => [name, null]));
  return post(`jobs/${job.id}/retry`, { spec: { ...removed, ...spec } });
}

function kindTabs(current, query) {
  const tab = (kind) =>
    h("a", { href: address(`new/${kind.name}`, query), "aria-current": kind === current && "page" },
      wordsFor(kind).tab);
  return h("nav", { class: "tabs", "aria-label": "Kind of job" }, Object.values(KINDS).map(tab));
}

function newJobWords(kind, query, draft) {
  const onclick = () => {
    draft.reset();
    dispatchEvent(new Event("hashchange"));
  };
  return [
    heading("New job", h("button", { class: "rest", onclick }, "Reset the form")),
    kindTabs(kind, query),
    note(wordsFor(kind).about),
  ];
}

const retryWords = (job) => [
  heading(`Retry ${jobName(job)}`),
  job.error && h("p", { class: "error" }, named(job.error)),
  note(job.checkpoints.length ? ["It goes on from ", named(job.checkpoints.at(-1)), "."] : "It starts again."),
];

function copyOf({ kind, spec, name, priority, webhook }) {
  return contentOf(KINDS[kind], { ...spec, name: name && `${name} (copy)`, priority: priority || null, webhook });
}

async function formOn(kindName, query) {
  const id = query.retry ?? query.from;
  const [offersFor, job] = await Promise.all([loadOffers(), id && api(`jobs/${encodeURIComponent(id)}`)]);
  const kind = Object.hasOwn(KINDS, kindName) && !query.retry ? KINDS[kindName] : KINDS[job?.kind ?? "run"];
  const firstContent = job ? copyOf(job) : contentOf(kind, JSON.parse(query.spec ?? "{}"));
  const draft = new Draft(JSON.stringify(query), firstContent);
  await learnNames([firstContent, job?.error]);

  const send = (request) => submit(request, draft);
  const ways = query.retry
    ? [{ label: "Retry", send: (request) => retry(job, request) }, { label: "Submit as a new job", send }]
    : [{ label: "Submit", send }];
  const inView = job?.error_field ? [job.error_field.replace("spec.", "")] : [];
  const form = jobForm(kind, { draft, offersFor, ways, inView, isBlank: !job, hasLabels: !query.retry });
  return { ...form, words: query.retry ? retryWords(job) : newJobWords(kind, query, draft) };
}

export function newJobPage(root, query, kindName) {
  let form;
  return async () => {
    if (!form) {
      form = await formOn(kindName, query);
      root.append(h("div", { class: "narrow" }, form.words, form.element));
    }
    form.refresh();
  };
}
