// What has been entered into a form. It is kept in the tab's storage, so it outlives a change of kind or of page.

import { keepInHistory } from "../view/address.js";
import { textOf } from "./values.js";

// Returns a draft's content for the values of a spec.
export function contentOf(kind, spec) {
  const content = { typed: {}, picked: {} };
  for (const [name, value] of Object.entries(spec)) {
    if (name in kind.inputs) content.picked[name] = [value ?? []].flat();
    else content.typed[name] = textOf(name, value);
  }
  return content;
}

export class Draft {
  #firstContent;

  // All kinds share the draft of one `origin`, which is what the form was opened on.
  constructor(origin, firstContent) {
    this.key = `maskmill-draft ${origin}`;
    this.#firstContent = firstContent;
    if (!this.#stored && history.state?.draft) this.#store(history.state.draft);
  }

  get #stored() {
    return JSON.parse(sessionStorage.getItem(this.key));
  }

  get #content() {
    return this.#stored ?? structuredClone(this.#firstContent);
  }

  #store(content) {
    sessionStorage.setItem(this.key, JSON.stringify(content));
  }

  #change(edit) {
    const content = this.#content;
    edit(content);
    this.#store(content);
  }

  typed = (name) => this.#content.typed[name];
  picked = (name) => this.#content.picked[name] ?? [];
  type = (name, text) => this.#change(({ typed }) => (typed[name] = text));
  pick = (name, refs) => this.#change(({ picked }) => (picked[name] = refs));

  reset() {
    keepInHistory({ draft: null });
    sessionStorage.removeItem(this.key);
  }

  // Returns the same key for the same request, so that one whose reply was lost makes no second job.
  idempotencyKey(request) {
    const body = JSON.stringify(request);
    if (this.#content.sent?.body !== body) {
      const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
      this.#change((content) => (content.sent = { body, key }));
    }
    return this.#content.sent.key;
  }

  // After a submission, a new form is empty, and Back still finds this one filled in.
  retire() {
    const { typed, picked } = this.#content;
    keepInHistory({ draft: { typed, picked } });
    sessionStorage.removeItem(this.key);
  }
}
