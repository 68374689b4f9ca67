// Components that several pages use.

import { h } from "../lib/dom.js";
import { formatDateTime, formatNumber, formatRelativeTime } from "../lib/format.js";
import { getCurrentRate } from "../lib/history.js";
import { buildJobURL, buildQueueURL } from "../lib/route.js";

const severities = {
  working: "success", done: "success", pending: "info", paused: "info",
  failing: "warning", expired: "warning", down: "error", hanging: "error", unhandled: "error", dead: "error",
};

export const getSeverity = (state) => severities[state] ?? "neutral";
export const renderBadge = (state) => h("span.badge", { class: getSeverity(state) }, state);
// A queue without a backlog is often empty, and would flicker between "idle" and "working".
export const getHealth = (queue) => (queue.health === "idle" && getCurrentRate(queue.name) > 0 ? "working" : queue.health);
export const isStuck = (queue) => queue.full || (queue.health !== "idle" && queue.health !== "working");
export const isFailing = (job) => job.state === "pending" && job.failures?.length > 0;
export const renderJobBadge = (job) => renderBadge(isFailing(job) ? "failing" : job.state);

export const renderTime = (at) => at && h("time", { datetime: at, title: formatDateTime(at) }, formatRelativeTime(at));
export const emptyCell = h("span.muted", "–");
export const formatQueuedBehind = (job) => job.behind > 0 && `${formatNumber(job.behind)}${job.more_behind ? "+" : ""}`;

// The IDs of one store share a prefix, so show the suffix.
export const renderJobLink = (id) => h("a.mono", { href: buildJobURL(id), title: id }, `…${id.slice(-8)}`);
export const renderKeyLink = (job) => job.key && h("a.mono", { href: buildQueueURL(job.queue, { key: job.key }) }, job.key);
export const renderTargetLink = (job) => job.target && h("a.mono", { href: buildQueueURL(job.queue, { target: job.target }) }, job.target);

export const renderButton = (label, onclick, style) => h("button.button", { type: "button", class: style, onclick }, label);
export const renderEmptyState = (...text) => h("p.empty", text);

// renderProperties omits the entries that have no value.
export function renderProperties(pairs, style) {
  const entries = Object.entries(pairs).filter(([, value]) => value || value === 0);
  return h("dl.properties", { class: style }, entries.map(([name, value]) => h("div", { key: name }, h("dt", name), h("dd", value))));
}

export function renderSection(title, controls, ...content) {
  return h("section", { key: title, tabindex: -1, "aria-label": title }, h("div.section-head", h("h2", title), controls), content);
}

export function renderHeading(breadcrumbs, title, ...rest) {
  return h("header.heading",
    breadcrumbs.length > 0 && h("nav.breadcrumbs", { "aria-label": "Breadcrumb" }, breadcrumbs.map(([label, href]) => h("a", { href }, label))),
    h("div.title", h("h1", { tabindex: -1 }, title), rest));
}

// renderTable takes columns of {name, cell, style}. In a narrow viewport each row becomes a card.
export function renderTable(columns, rows, getRowKey) {
  return h("table",
    h("thead", h("tr", columns.map((c) => h("th", { key: c.name, scope: "col", class: c.style }, c.head ?? c.name)))),
    h("tbody", rows.map((row) => h("tr", { key: getRowKey(row) },
      columns.map((c) => h("td", { key: c.name, class: c.style, "data-label": c.name }, c.cell(row)))))));
}

const iconPaths = {
  overview: "M4 4h6.5v6.5H4zM13.5 4H20v6.5h-6.5zM4 13.5h6.5V20H4zM13.5 13.5H20V20h-6.5z",
  search: "M17 10.5a6.5 6.5 0 1 1-13 0 6.5 6.5 0 0 1 13 0zM15.5 15.5 20 20",
  theme: "M20 14.5A8.5 8.5 0 0 1 9.5 4 8.5 8.5 0 1 0 20 14.5z",
};

export const renderIcon = (name) => h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: iconPaths[name] }));
