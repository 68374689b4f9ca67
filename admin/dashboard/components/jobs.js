// A table of jobs.

import { h } from "../lib/dom.js";
import { formatNumber } from "../lib/format.js";
import { createResolveHandler, createRetryHandler, createSkipHandler } from "./actions.js";
import {
  emptyCell, formatQueuedBehind, renderButton, renderJobBadge, renderJobLink, renderKeyLink, renderTable,
  renderTargetLink, renderTime,
} from "./common.js";

const waitLabels = {
  worker: "a worker", delay: "its delay", retry: "a retry", target: "its target", key: "an earlier job", operator: "a retry or a skip",
  retry_budget: "the retry budget", handover: "its attempt in another process",
};

export const renderWaitReason = (job) => job.waits && [waitLabels[job.waits], job.next_try && [", ", renderTime(job.next_try)]];

export function renderJobActions(job, size = "") {
  if (job.state === "pending") {
    return [
      !["key", "worker", "handover"].includes(job.waits) && renderButton("Retry now", createRetryHandler(job), size),
      renderButton("Skip…", createSkipHandler(job), size),
    ];
  }
  return job.kept && [
    renderButton("Replay…", createResolveHandler("replay", job.queue, [job.id]), size),
    renderButton("Purge…", createResolveHandler("purge", job.queue, [job.id]), size),
  ];
}

function renderLastError(job) {
  const error = job.failures?.at(-1)?.error;
  return error && h("span.mono.clamp", error);
}

const columns = [
  { name: "Job", style: "nowrap", cell: (job) => renderJobLink(job.id) },
  { name: "State", style: "nowrap", cell: renderJobBadge },
  { name: "Key", style: "text", cell: renderKeyLink },
  { name: "Target", style: "text", cell: renderTargetLink },
  { name: "Token", style: "text", cell: (job) => !job.kept && job.token && h("span.mono", job.token) },
  { name: "Last error", style: "text wide", cell: renderLastError },
  { name: "Attempts", style: "number", cell: (job) => job.attempts > 0 && formatNumber(job.attempts) },
  { name: "Behind it", style: "number", cell: formatQueuedBehind },
  { name: "Waits for", style: "wrap-words", cell: renderWaitReason },
  { name: "Pushed", style: "nowrap", cell: (job) => renderTime(job.pushed) },
  { name: "Ended", style: "nowrap", cell: (job) => renderTime(job.ended) },
  {
    name: "Actions", style: "row-actions", head: h("span.visually-hidden", "Actions"),
    cell: (job) => job.kept && h("div.actions", renderJobActions(job, "small")),
  },
];

// renderJobTable omits the columns that are empty for every job.
export function renderJobTable(jobs, ...extraColumns) {
  const visibleColumns = columns.filter((c) => jobs.some(c.cell)).map((c) => ({ ...c, cell: (job) => c.cell(job) || emptyCell }));
  return renderTable([...extraColumns, ...visibleColumns], jobs, (job) => job.id);
}
