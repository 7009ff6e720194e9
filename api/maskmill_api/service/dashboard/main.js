// Picks the page for the address. A page fills `root`, and returns a function that refreshes it.

import { curvesPage } from "./pages/curves.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { newJobPage } from "./pages/new_job.js";
import { uploadsPage } from "./pages/uploads.js";
import { workersPage } from "./pages/workers.js";
import { api } from "./service/api.js";
import { signOut } from "./service/sign_in.js";
import { forgetRefusals, ignoreRepeatedPresses } from "./view/actions.js";
import { currentAddress, keepInHistory } from "./view/address.js";
import { h, show } from "./view/dom.js";
import { keepFresh } from "./view/refreshing.js";

const PAGES = { jobs: jobPage, new: newJobPage, curves: curvesPage, uploads: uploadsPage, workers: workersPage };

function open() {
  const { page, argument, query } = currentAddress();
  const root = h("div");
  document.querySelector("main").replaceChildren(root);
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#/${page === "jobs" ? "" : page}` ? "page" : null;
  }
  forgetRefusals();
  const top = history.state?.top ?? 0;
  const refresh = (Object.hasOwn(PAGES, page) ? PAGES[page] : jobsPage)(root, query, argument);
  keepFresh(root, refresh, () => scrollTo(0, top));
}

async function showAccount() {
  const { name, role, signed_in: isSignedIn } = await api("me");
  show(document.getElementById("account"), isSignedIn && [
    h("bdi", { title: `Signed in as ${name} (${role})` }, name),
    h("button", { class: "plain", onclick: signOut }, "Sign out"),
  ]);
}

// A page is empty until the service has answered, which is too late for the browser to restore its place.
history.scrollRestoration = "manual";
// A click may leave the page before its scrolling has ended.
for (const type of ["scrollend", "click"]) addEventListener(type, () => keepInHistory({ top: scrollY }));
addEventListener("hashchange", open);
addEventListener("signedin", showAccount);
ignoreRepeatedPresses();
open();
showAccount();
