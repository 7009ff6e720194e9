// Calls to the service. One that lacks a valid token waits for a sign-in, and is then made again.

import { authorization, signIn } from "./sign_in.js";

const PAGE = 1000;
export const NO_ANSWER = "The service does not answer.";

// Returns the error for a reply that is no success. A proxy's reply may be no JSON.
export function refusal(status, problem) {
  const message = problem?.detail ?? `The service answers with the status ${status}.`;
  return Object.assign(new Error(message), { status, errors: problem?.errors ?? [], parts: problem?.parts ?? [] });
}

export async function request(path, { method = "GET", json, headers } = {}) {
  for (;;) {
    const sent = authorization();
    const response = await fetch(path, {
      method,
      headers: { ...headers, ...sent, ...(json && { "Content-Type": "application/json" }) },
      body: json && JSON.stringify(json),
    }).catch(() => {
      throw new Error(NO_ANSWER);
    });
    if (response.ok) return response;
    if (response.status !== 401) throw refusal(response.status, await response.json().catch(() => null));
    if (authorization().Authorization === sent.Authorization) await signIn();
  }
}

export const api = async (path, options) => (await request(`v1/${path}`, options)).json();
export const post = (path, json, headers) => api(path, { method: "POST", json, headers });
export const remove = (path) => request(`v1/${path}`, { method: "DELETE" });

// Returns the items of all pages of a list.
export async function everything(path, filters = {}) {
  const items = [];
  for (let place = {}; place; ) {
    const page = await api(`${path}?${new URLSearchParams({ ...filters, ...place, limit: PAGE })}`);
    items.push(...page.items);
    place = page.next_cursor && { cursor: page.next_cursor };
  }
  return items;
}

// Returns a function that gives the lines that have come since its last call.
export function tail(path) {
  let cursor = "0";
  return async () => {
    const items = [];
    for (let next = cursor; ; ) {
      const page = await api(`${path}?cursor=${next}&limit=${PAGE}`);
      items.push(...page.items);
      next = page.next_cursor;
      if (page.items.length < PAGE) {
        cursor = next;
        return items;
      }
    }
  };
}
