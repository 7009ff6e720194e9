// Picks the page for the address, and keeps it fresh. A page fills `root`, and returns how to refresh it.

import { token } from "./api.js";
import { announce, h } from "./dom.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { submitPage } from "./pages/submit.js";
import { workersPage } from "./pages/workers.js";

const PAGES = { jobs: jobPage, new: submitPage, workers: workersPage };
const signOut = document.getElementById("sign-out");

function signIn(root, message) {
  const input = h("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*", autofocus: true });
  const onsubmit = (event) => {
    event.preventDefault();
    token.set(input.value.trim());
    open();
  };
  root.replaceChildren(
    h("form", { class: "card sign-in", onsubmit },
      token.get() && h("p", { class: "error" }, message.split(". ")[0], "."),
      h("div", { class: "fields" }, h("label", {}, "Token", input, h("small", {}, "From maskmill tokens create."))),
      h("button", { class: "primary" }, "Sign in")));
}

async function open() {
  const [, name, argument] = location.hash.split("/");
  const root = h("div");
  document.querySelector("main").replaceChildren(root);
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === (name === "workers" ? "#/workers" : "#/") ? "page" : null;
  }
  signOut.hidden = !token.get();
  announce("");
  const refresh = (Object.hasOwn(PAGES, name) ? PAGES[name] : jobsPage)(root, encodeURIComponent(argument ?? ""));
  for (let failed = false; root.isConnected; await pause(root)) {
    try {
      await refresh();
      if (failed) announce("");
      failed = false;
    } catch (error) {
      if (error.status === 401) return signIn(root, error.message);
      if (root.isConnected) announce(error.message);
      failed = true;
    }
  }
}

// A "change" event in the page ends the pause early.
function pause(root) {
  return new Promise((resolve) => {
    setTimeout(resolve, document.hidden ? 10000 : 1000);
    root.onchange = resolve;
  });
}

signOut.onclick = () => {
  token.set(null);
  open();
};
addEventListener("hashchange", open);
open();
