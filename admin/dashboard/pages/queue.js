// The queue page: explanation, charts, jobs and settings.

import { createPauseHandler, createResolveAllHandler, createResolveHandler, createResumeHandler } from "../components/actions.js";
import { renderCauseCard } from "../components/causes.js";
import { renderCharts } from "../components/chart.js";
import {
  getHealth, renderBadge, renderButton, renderEmptyState, renderHeading, renderProperties, renderSection,
} from "../components/common.js";
import { renderJobTable } from "../components/jobs.js";
import { apiGet } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { formatBytes, formatCount, formatNumber } from "../lib/format.js";
import { buildPageURL, buildQueueURL, navigateTo, requestRedraw } from "../lib/route.js";

const PAGE_SIZE = 25, EXTENDED_SCAN_LIMIT = 100_000;

export const getTitle = ({ name }) => name;

// An extended scan is too expensive to repeat automatically.
export const isAutoRefreshDisabled = ({ scan }) => Boolean(scan);

export async function loadData({ name, state, key, target, error, after, scan }) {
  const [why, page] = await Promise.all([
    apiGet("why", { queue: name, key }),
    apiGet("jobs", { queue: name, state, key, target, error, after, scan, limit: PAGE_SIZE }),
  ]);
  return { why, page };
}

const selectedIDs = new Set(); // in the dead-letter queue
addEventListener("hashchange", () => selectedIDs.clear());

function renderCheckbox(label, jobs) {
  const onchange = ({ target }) => {
    for (const job of jobs) selectedIDs[target.checked ? "add" : "delete"](job.id);
    requestRedraw();
  };
  return h("input", { type: "checkbox", "aria-label": label, checked: jobs.every((job) => selectedIDs.has(job.id)), onchange });
}

function renderBulkActions(jobs, { name, key, target, error }) {
  const ids = jobs.map((job) => job.id).filter((id) => selectedIDs.has(id));
  const scopeLabel = ids.length > 0 ? `${ids.length} selected` : key || target || error ? "all that match" : "all";
  const createHandler = (verb) => (ids.length > 0 ? createResolveHandler(verb, name, ids) : createResolveAllHandler(verb, name, { key, target, error }));
  return h("div.actions",
    renderButton(`Replay ${scopeLabel}…`, createHandler("replay"), "small"),
    renderButton(`Purge ${scopeLabel}…`, createHandler("purge"), "small"));
}

function renderTabs(queue, { name, state = "pending", key, target, error }) {
  const renderTab = (value, label, n, isLowerBound) =>
    h("a", { href: buildQueueURL(name, { state: value, key, target, error }), "aria-current": value === state && "true" },
      label, n > 0 && !key && !target && !error && h("span.count", formatNumber(n), isLowerBound && "+"));
  const failingCount = queue.targets_down > 0 ? 0 : queue.failing; // the tab also lists failed probes, which the count omits
  return h("nav.tabs", { "aria-label": "State" },
    renderTab("pending", "Pending", queue.pending), renderTab("failing", "Failing", failingCount, queue.more_failing),
    renderTab("dead", "Dead", queue.dead), renderTab("done", "Done"));
}

function renderFilters({ name, state, key = "", target = "", error = "" }) {
  const onsubmit = (event) => {
    event.preventDefault();
    navigateTo(buildQueueURL(name, { state, ...Object.fromEntries(new FormData(event.target)) }));
  };
  const renderField = (field, label, value) =>
    h("input", { name: field, value, placeholder: label, "aria-label": label, autocomplete: "off", autocapitalize: "none" });
  return h("form.actions", { onsubmit },
    renderField("key", "Key", key), renderField("target", "Target", target), renderField("error", "Error", error),
    h("button.button.small", "Filter"),
    (key || target || error) && h("a.button.small", { href: buildQueueURL(name, { state }) }, "Clear"));
}

function renderPager(page, { name, after, scan, ...filter }) {
  const scanLimitReached = page.next && page.jobs.length < PAGE_SIZE;
  return (page.next || after) && h("div.pager",
    h("span.muted", scanLimitReached && `Looked at ${formatCount(page.scanned, "job")}, and there are more.`),
    h("div.actions",
      after && h("a.button.small", { key: "first", href: buildQueueURL(name, filter) }, "First page"),
      page.next && h("a.button.small", { key: "next", href: buildQueueURL(name, { ...filter, after: page.next, scan: scanLimitReached ? EXTENDED_SCAN_LIMIT : scan }) },
        scanLimitReached ? `Look at ${formatNumber(EXTENDED_SCAN_LIMIT)} more` : "Next page")));
}

function renderJobList(queue, page, params) {
  const { jobs } = page, selectable = params.state === "dead" && jobs.length > 0;
  const selectColumn = {
    name: "Select", style: "select", head: renderCheckbox("Select all on this page", jobs),
    cell: (job) => renderCheckbox(`Select job ${job.id}`, [job]),
  };
  return renderSection("Jobs", selectable && renderBulkActions(jobs, params),
    h("div.card",
      h("div.toolbar", renderTabs(queue, params), renderFilters(params)),
      jobs.length > 0
        ? renderJobTable(jobs, ...(selectable ? [selectColumn] : []))
        : renderEmptyState(page.next ? "None so far." : `No ${params.state ?? "pending"} jobs here.`),
      renderPager(page, params)));
}

function renderSettings({ settings: s, bytes: usedBytes }) {
  return s && renderSection("Settings", null, h("div.card.padded", renderProperties({
    Workers: s.workers,
    "Jobs without a key": s.ordered ? "go in order" : "are independent",
    "Rate limit": s.rate_limit ?? "none",
    Capacity: formatCount(s.capacity, "job"),
    Size: `${formatBytes(usedBytes)} of ${formatBytes(s.capacity_bytes)}`,
    "Largest job": formatBytes(s.max_job_size),
  }, "spread")));
}

export function renderPage({ why, page }, params) {
  const { queue } = why;
  const omittedTargetCount = queue.targets_down - queue.outages.length;
  return [
    renderHeading([["Overview", buildPageURL("")]], queue.name, renderBadge(getHealth(queue)),
      h("div.actions",
        queue.paused ? renderButton("Resume", createResumeHandler(queue.name), "primary") : renderButton("Pause…", createPauseHandler(queue)))),
    h("section.why", { tabindex: -1, "aria-label": "Why" },
      h("p.summary", why.summary),
      why.causes.map((cause) => renderCauseCard(cause, queue)),
      omittedTargetCount > 0 && !why.key && h("p.muted", `Besides these, ${formatCount(omittedTargetCount, "more target")} went down later.`)),
    !params.key && renderCharts([queue]),
    renderJobList(queue, page, params),
    renderSettings(queue),
  ];
}
