// Keeps the open page fresh, with its title, and says when that fails.

import { buttonLink, empty, h, heading } from "./dom.js";

const PAUSE = 1000;
const PAUSE_WHILE_HIDDEN = 10000;
let wake = () => {};

// Ends the pause, or skips the next one if a refresh is under way.
export const refreshSoon = () => wake();

function announce(message) {
  Object.assign(document.getElementById("banner"), { textContent: message, hidden: !message });
}

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export async function keepFresh(root, refresh, whenFirstShown) {
  let isShown = false;
  while (root.isConnected) {
    const woken = new Promise((resolve) => (wake = resolve));
    const failure = await refresh().then(() => null, (error) => error);
    if (!root.isConnected) return;
    const isGone = failure?.status === 404;
    if (isGone) {
      root.replaceChildren(heading("Not found"), empty(h("p", {}, failure.message), buttonLink("See all jobs", "#/")));
    }
    announce(failure && !isGone ? failure.message : "");
    document.title = [root.querySelector("h1")?.textContent, "maskmill"].filter(Boolean).join(" · ");
    if (isGone) return;
    if (!failure && !isShown) whenFirstShown();
    isShown ||= !failure;
    await Promise.race([woken, sleep(document.hidden ? PAUSE_WHILE_HIDDEN : PAUSE)]);
  }
}
