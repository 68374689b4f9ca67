// The search page: finds a job ID, a token or a key in every queue.

import { renderEmptyState, renderHeading, renderSection } from "../components/common.js";
import { renderJobTable } from "../components/jobs.js";
import { apiGet } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { buildPageURL, buildQueueURL } from "../lib/route.js";

const states = ["pending", "dead", "done"];

export const getTitle = () => "Search";
export const isAutoRefreshDisabled = () => true;

function ignoreNotFound(error) {
  if (error.code !== "no_job") throw error;
}

async function searchQueue(queue, text) {
  const [byToken, why, ...pages] = await Promise.all([
    apiGet("token", { queue, token: text }).catch(ignoreNotFound),
    apiGet("why", { queue, key: text }),
    ...states.map((state) => apiGet("jobs", { queue, state, key: text, limit: 10 })),
  ]);
  // The "why" endpoint finds the job that blocks a key, even beyond the scan limit.
  const found = [byToken, ...why.causes.map((cause) => cause.job), ...pages.flatMap((page) => page.jobs)];
  return { queue, text, jobs: found.filter(Boolean), unfinished: states.filter((_, i) => pages[i].next) };
}

export async function loadData({ q = "" }, status) {
  const id = q.trim();
  const job = /^[0-9a-f]{32}$/i.test(id) && (await apiGet("job", { id }).catch(ignoreNotFound));
  if (job) return [{ queue: job.queue, jobs: [job], unfinished: [] }];
  // Whitespace around pasted text is usually accidental, but a key may contain it.
  for (const text of new Set([q, id].filter(Boolean))) {
    const results = await Promise.all(status.queues.map(({ name }) => searchQueue(name, text)));
    if (text === id || results.some((r) => r.jobs.length > 0)) return results;
  }
  return [];
}

const deduplicateJobs = (jobs) => jobs.filter((job, i) => jobs.findIndex(({ id }) => id === job.id) === i);

function renderContinuationLinks({ queue, text, unfinished }) {
  return unfinished.map((state) => h("a.button.small", { href: buildQueueURL(queue, { state, key: text }) }, `${queue}: ${state}`));
}

export function renderPage(results, { q }) {
  const found = results.filter((r) => r.jobs.length > 0);
  const partial = results.filter((r) => r.unfinished.length > 0);
  return [
    renderHeading([["Overview", buildPageURL("")]], ["Search for ", h("span.mono", q)]),
    found.map((r) => renderSection(`In ${r.queue}`, null, h("div.card", renderJobTable(deduplicateJobs(r.jobs))))),
    found.length === 0 && h("div.card", renderEmptyState(partial.length > 0
      ? "No job has this ID or token, and none has this key so far."
      : "No job has this ID, key or token. A job that is done is forgotten when its receipt expires.")),
    partial.length > 0 && renderSection("Look further", null,
      h("p.summary", "These lists go on, and may have more jobs of this key."),
      h("div.actions", partial.map(renderContinuationLinks))),
  ];
}
