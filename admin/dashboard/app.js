// Selects the page for the current route, and refreshes it while the tab is visible.

import { isStuck, renderEmptyState, renderHeading } from "./components/common.js";
import { renderShell, renderSignIn } from "./components/shell.js";
import { apiGet } from "./lib/api.js";
import { h, patchChildren } from "./lib/dom.js";
import { syncClock } from "./lib/format.js";
import { fetchHistory } from "./lib/history.js";
import { buildPageURL, getCurrentRoute } from "./lib/route.js";
import * as job from "./pages/job.js";
import * as overview from "./pages/overview.js";
import * as queue from "./pages/queue.js";
import * as search from "./pages/search.js";

const REFRESH_MS = 2000;

// A page module exports getTitle(params), loadData(params, status) and
// renderPage(data, params, status), and optionally isAutoRefreshDisabled(params).
const pages = new Map(Object.entries({ job, queue, search }));
const findPage = (route) => pages.get(route.page) ?? overview;
const getPageKey = ({ page, params }) => JSON.stringify([page, params.name, params.id, params.q]);

// `transientError` is shown above the last data; `pageError`, such as "not found", replaces the page.
let state = { route: getCurrentRoute(), live: true };
let refreshTimer, latestRequestID = 0;

async function fetchPage(route, isUserInitiated) {
  const page = findPage(route);
  const status = await apiGet("status");
  syncClock(status.at);
  const reuseData = !isUserInitiated && page.isAutoRefreshDisabled?.(route.params) && state.data;
  try {
    const [data] = await Promise.all([reuseData || page.loadData(route.params, status), fetchHistory()]);
    return { status, data };
  } catch (error) {
    if (!["no_queue", "no_job", "invalid"].includes(error.code)) throw error;
    return { status, pageError: error };
  }
}

// isUserInitiated is false for a refresh by the timer.
async function refresh(isUserInitiated) {
  clearTimeout(refreshTimer);
  const requestID = ++latestRequestID, route = getCurrentRoute(), previous = state;
  const routeChanged = JSON.stringify(route) !== JSON.stringify(previous.route);
  document.body.classList.toggle("loading", isUserInitiated);
  const fetched = await fetchPage(route, isUserInitiated || routeChanged)
    .catch((transientError) => ({ status: previous.status, data: routeChanged ? undefined : previous.data, transientError }));
  if (requestID !== latestRequestID) return;
  document.body.classList.remove("loading");

  state = { route, live: state.live, ...fetched };
  renderApp(isUserInitiated || routeChanged);
  if (state.transientError?.requiresToken) {
    document.getElementById("token").select();
    return;
  }
  if (getPageKey(route) !== getPageKey(previous.route) || previous.transientError?.requiresToken) {
    const jobsSection = route.params.state && document.querySelector("section[aria-label=Jobs]");
    if (jobsSection) jobsSection.scrollIntoView();
    else scrollTo(0, 0);
    (jobsSection || document.querySelector("h1"))?.focus({ preventScroll: true });
  }
  if (state.live) refreshTimer = setTimeout(refreshIfLive, REFRESH_MS);
}

function refreshIfLive() {
  if (state.live && !document.hidden && !state.transientError?.requiresToken) refresh(false);
}

function toggleLive() {
  state.live = !state.live;
  renderApp();
  refreshIfLive();
}

function renderApp(force = false) {
  const { route, status, data, transientError, pageError } = state, page = findPage(route);
  const content = pageError
    ? [renderHeading([["Overview", buildPageURL("")]], "Not found"), h("div.card", renderEmptyState(pageError.message))]
    : data && page.renderPage(data, route.params, status);
  const view = transientError?.requiresToken
    ? renderSignIn()
    : renderShell(state, toggleLive, h("div.page", { key: getPageKey(route) }, content));
  patchChildren(document.getElementById("app"), view, force);

  const stuckCount = status?.queues.filter(isStuck).length;
  document.title = `${stuckCount ? `(${stuckCount}) ` : ""}${page.getTitle(route.params)} · Later`;
}

addEventListener("hashchange", () => refresh(true));
addEventListener("reload", () => refresh(true));
addEventListener("redraw", () => renderApp());
document.addEventListener("visibilitychange", refreshIfLive);
refresh(true);
