// Click handlers for operator commands. Those that skip, purge or replay jobs show the job count and require confirmation.

import { apiGet, apiPost } from "../lib/api.js";
import { formatCount, formatNumber } from "../lib/format.js";
import { requestReload } from "../lib/route.js";
import { formatQueuedBehind } from "./common.js";
import { requestConfirmation, runWithProgress, showToast } from "./dialog.js";

const BATCH_SIZE = 1000; // admin.MaxLimit

// defineAction returns a factory of click handlers that run operation(...args).
// The operation returns the message to show, or a falsy value if it was canceled.
const defineAction = (operation) => (...args) => async () => {
  try {
    const outcome = await operation(...args);
    if (outcome) showToast(outcome);
  } catch (error) {
    showToast(error.message, true);
  }
  requestReload();
};

export const createRetryHandler = defineAction(async (job) => (await apiPost("retry", { id: job.id })).text);

export const createSkipHandler = defineAction(async ({ id }) => {
  const job = await apiGet("job", { id });
  const queuedBehindNote = job.behind > 0 ? ` Those behind it (${formatQueuedBehind(job)}) go on without it.` : "";
  const text = `Job ${id} of queue “${job.queue}” ends unsent.${queuedBehindNote} It is kept, and can be replayed.`;
  return (await requestConfirmation("Skip 1 job?", text, "Skip")) && (await apiPost("skip", { id })).text;
});

export const createPauseHandler = defineAction(async (queue) => {
  const text = `Queue “${queue.name}” has ${formatCount(queue.pending, "pending job")}. It will take pushes, and start no job until it is resumed.`;
  return (await requestConfirmation("Pause the queue?", text, "Pause", "primary")) &&
    (await apiPost("pause", { queue: queue.name })) && "The queue is paused.";
});

export const createResumeHandler = defineAction(async (name) => (await apiPost("resume", { queue: name })) && "The queue runs again.");

const verbs = {
  replay: { label: "Replay", pastTense: "Replayed", style: "primary", effect: "will be sent again, after those that are pending now." },
  purge: { label: "Purge", pastTense: "Purged", style: "danger", effect: "will be deleted for good, unsent. This cannot be undone." },
};

async function resolveIDs(verb, queue, ids, note = "") {
  const { label, pastTense, style, effect } = verbs[verb];
  const jobs = formatCount(ids.length, "job");
  if (!(await requestConfirmation(`${label} ${jobs}?`, `In queue “${queue}”, ${jobs} ${effect}${note}`, label, style))) return null;
  let resolvedCount = 0;
  const formatOutcome = () => `${pastTense} ${resolvedCount < ids.length ? `${formatNumber(resolvedCount)} of ` : ""}${jobs}.`;
  await runWithProgress(`${label} ${jobs}`, async (reportProgress) => {
    for (let i = 0; i < ids.length && reportProgress(formatOutcome()); i += BATCH_SIZE) {
      resolvedCount += (await apiPost(verb, { queue }, { ids: ids.slice(i, i + BATCH_SIZE) })).jobs;
    }
  }).catch((error) => {
    throw new Error(`${formatOutcome()} Then: ${error.message}`);
  });
  return formatOutcome();
}

export const createResolveHandler = defineAction(resolveIDs);

// The handler lists the IDs first, so that it affects exactly the confirmed number of jobs.
export const createResolveAllHandler = defineAction(async (verb, queue, filter = {}) => {
  const ids = [];
  let skippedCount = 0, after;
  const complete = await runWithProgress("Counting", async (reportProgress) => {
    do {
      const page = await apiGet("jobs", { queue, state: "dead", ...filter, limit: BATCH_SIZE, after });
      for (const job of page.jobs) {
        if (verb === "replay" && job.state === "skipped") skippedCount++;
        else ids.push(job.id);
      }
      if (!reportProgress(`${formatCount(ids.length, "job")} so far.`)) return false;
      after = page.next;
    } while (after);
    return true;
  });
  if (!complete) return null;
  const note = skippedCount > 0 ? ` This leaves out ${formatCount(skippedCount, "skipped job")}, which you can select and replay.` : "";
  return ids.length > 0 ? resolveIDs(verb, queue, ids, note) : `There is no job to ${verb}.${note}`;
});
