// A page's address is `#/PAGE/ARGUMENT?QUERY`. It holds the filters, so Back, a reload and a link all keep them.

import { buttonLink, h } from "./dom.js";

export function currentAddress() {
  const [, page = "", argument = "", query] = /^(?:#\/(\w*)\/?([^?]*)\??(.*))?/.exec(location.hash);
  return { page, argument: encodeURIComponent(argument), query: Object.fromEntries(new URLSearchParams(query)) };
}

export function address(path, query = {}) {
  const search = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return `#/${path}${search && "?"}${search}`;
}

export const formAddress = (kind, spec) => address(`new/${kind}`, { spec: JSON.stringify(spec) });

// Changes the address without opening the page again.
export const replaceAddress = (path, query) => history.replaceState(history.state, "", address(path, query));
export const keepInHistory = (values) => history.replaceState({ ...history.state, ...values }, "");

// A list goes only forward, so the query has the cursors of all pages so far.
const cursorsIn = (query) => query.pages?.split(",") ?? [];
export const cursorOf = (query) => cursorsIn(query).at(-1);

export function pager(path, query, nextCursor) {
  const cursors = cursorsIn(query);
  const turn = (label, pages) => buttonLink(label, address(path, { ...query, pages: pages.join(",") }));
  return h("div", { class: "bar" },
    cursors.length > 0 && turn("Newer", cursors.slice(0, -1)),
    nextCursor && turn("Older", [...cursors, nextCursor]));
}

export const listQuery = (filters) => new URLSearchParams(Object.entries(filters).filter(([, value]) => value));
