// The token, and the dialog that asks for one. It lies over the page, which so keeps all that was typed.
// The token is sent as a header and never as a cookie, so no other site can borrow it.

import { h } from "../view/dom.js";

const STORED = "maskmill-token";
let asking = null;

export const authorization = (token = localStorage.getItem(STORED)) =>
  token ? { Authorization: `Bearer ${token}` } : {};

// Returns why the service does not take a token, or null if it does.
async function objectionTo(token) {
  const response = await fetch("v1/me", { headers: authorization(token) }).catch(() => null);
  if (response?.ok) return null;
  if (response?.status === 401) return "This token is unknown, or was revoked.";
  if (response?.status === 403) return "This is a worker's token. Use a user's or an admin's.";
  return "The service does not answer. Try again in a moment.";
}

function ask(resolve) {
  const input = h("input", { id: "token", type: "password", required: true, pattern: "\\s*[!-~]+\\s*" });
  const fault = h("small", { class: "fault", role: "alert" });
  async function onsubmit(event) {
    event.preventDefault();
    const token = input.value.trim();
    fault.textContent = await objectionTo(token);
    if (fault.textContent) return;
    localStorage.setItem(STORED, token);
    dialog.remove();
    asking = null;
    dispatchEvent(new Event("signedin"));
    resolve();
  }
  // Nothing works without a token, so Escape does not dismiss it.
  const dialog = h("dialog", { "aria-label": "Sign in", onclose: () => dialog.isConnected && dialog.showModal() },
    h("form", { onsubmit },
      h("h2", {}, "Sign in"),
      localStorage.getItem(STORED) && h("p", {}, "Your token no longer works. What you have typed is kept."),
      h("div", { class: "field" },
        h("label", { for: "token" }, "Token"), input, fault,
        h("small", {}, "Whoever runs this service makes one with ", h("code", {}, "maskmill tokens create"), ".")),
      h("div", { class: "buttons" }, h("button", { class: "primary" }, "Sign in"))));
  document.body.append(dialog);
  dialog.showModal();
}

export const signIn = () => (asking ??= new Promise(ask));

export function signOut() {
  localStorage.removeItem(STORED);
  sessionStorage.clear();
  location.assign(location.pathname);
}
