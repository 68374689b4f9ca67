// The layout around every page, and the sign-in form that replaces it until the server accepts the token.

import { clearToken, hasToken, setToken } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { formatCompact, formatTime } from "../lib/format.js";
import { buildPageURL, buildQueueURL, navigateTo, requestReload } from "../lib/route.js";
import { getHealth, getSeverity, renderButton, renderIcon } from "./common.js";

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("later-theme") ?? "";

function toggleTheme() {
  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const nextTheme = (root.dataset.theme || systemTheme) === "dark" ? "light" : "dark";
  root.dataset.theme = nextTheme === systemTheme ? "" : nextTheme;
  localStorage.setItem("later-theme", root.dataset.theme);
}

addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.ctrlKey && !event.metaKey && !event.target.closest("input, dialog")) {
    event.preventDefault();
    document.getElementById("search")?.select();
  }
});

const createSubmitHandler = (onValue) => (event) => {
  event.preventDefault();
  onValue(event.target.querySelector("input").value);
};

const logo = [h("img", { src: "dashboard/icon.svg", alt: "", width: 26, height: 26 }), "Later"];

function renderSidebar(queues, { page, params }) {
  const renderItem = (q) => h("a", { key: q.name, href: buildQueueURL(q.name), "aria-current": page === "queue" && params.name === q.name && "page" },
    h("span.dot", { class: getSeverity(getHealth(q)), role: "img", "aria-label": getHealth(q), title: getHealth(q) }),
    h("span.name", q.name),
    h("span.muted", q.pending > 0 && formatCompact(q.pending)));
  return h("nav.sidebar", { "aria-label": "Queues" },
    h("a", { href: buildPageURL(""), "aria-current": page === "" && "page" }, renderIcon("overview"), h("span.name", "Overview")),
    h("h2", "Queues"),
    queues.map(renderItem));
}

function signOut() {
  clearToken();
  location.reload();
}

export function renderShell({ status, route, live, transientError }, toggleLive, content) {
  const [liveSeverity, liveText] = !live ? ["neutral", "Frozen"] : transientError ? ["error", "Offline"] : ["success", "Live"];
  return h("div.shell", { key: "shell" },
    h("button.button.skip-link", { type: "button", onclick: () => document.querySelector("main").focus() }, "Skip to content"),
    h("header.top",
      h("a.brand", { href: buildPageURL("") }, logo),
      h("form.search", { role: "search", onsubmit: createSubmitHandler((q) => q && navigateTo(buildPageURL("search", { q }))) },
        renderIcon("search"),
        h("input", {
          id: "search", type: "search", value: route.params.q ?? "", placeholder: "Job ID, key or token",
          "aria-label": "Search by job ID, key or token", autocomplete: "off", autocapitalize: "none", spellcheck: "false",
        }),
        h("kbd", { "aria-hidden": "true" }, "/")),
      h("div.actions",
        h("button.button.borderless", { id: "live", type: "button", "aria-pressed": String(live), title: "Freeze or resume this page's updates", onclick: toggleLive },
          h("span.dot", { class: liveSeverity }), liveText),
        h("button.button.borderless", { id: "theme", type: "button", "aria-label": "Switch between light and dark", onclick: toggleTheme },
          renderIcon("theme")),
        hasToken() && renderButton("Sign out", signOut, "borderless"))),
    renderSidebar(status?.queues ?? [], route),
    h("main", { tabindex: -1 },
      transientError && h("p.banner", { role: "alert" }, transientError.message, status && ` What you see is from ${formatTime(Date.parse(status.at))}.`),
      content));
}

export function renderSignIn() {
  const onValue = (token) => {
    setToken(token);
    requestReload();
  };
  return h("main.sign-in", { key: "sign-in" },
    h("form.card", { onsubmit: createSubmitHandler(onValue) },
      h("h1.brand", logo),
      h("label", { for: "token" }, "The server's token"),
      h("input", { id: "token", type: "password", autocomplete: "current-password", required: true, "aria-describedby": "token-help" }),
      hasToken() && h("p.banner", { role: "alert" }, "The server does not take that token."),
      h("p.muted", { id: "token-help" }, "It is the one that later serve was given. This tab keeps it until you close it."),
      h("button.button.primary", "Sign in")));
}
