// The job page: state, attempts and payload.

import {
  formatQueuedBehind, getSeverity, renderEmptyState, renderHeading, renderJobBadge, renderKeyLink, renderProperties,
  renderSection, renderTargetLink, renderTime,
} from "../components/common.js";
import { renderJobActions, renderWaitReason } from "../components/jobs.js";
import { apiGet } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { formatBytes, formatCount, formatDateTime, formatNumber, indentJSON } from "../lib/format.js";
import { buildPageURL, buildQueueURL } from "../lib/route.js";

export const getTitle = ({ id }) => `Job ${id}`;
export const loadData = ({ id }) => apiGet("job", { id });

function renderEvent(style, name, at, detail) {
  return h("li", { key: `${name} ${at}` },
    h("span.dot", { class: style }),
    h("div", h("strong", name), " ", renderTime(at), at && h("span.muted", formatDateTime(at)), detail && h("pre.error-text", detail)));
}

const finalStateLabels = { done: "Done", dead: "Given up", expired: "Expired", skipped: "Skipped" };

function renderAttempts(job) {
  const failures = job.failures ?? [];
  const omittedCount = job.attempts - failures.length - (job.state === "done" ? 1 : 0);
  return h("ol.timeline",
    renderEvent("neutral", "Pushed", job.pushed),
    omittedCount > 0 && renderEvent("neutral", `${formatCount(omittedCount, "earlier attempt")}, not kept`),
    failures.map((failure) => renderEvent("error", "Failed", failure.at, failure.error)),
    job.next_try && renderEvent("info", "Next try", job.next_try),
    job.ended && renderEvent(getSeverity(job.state), job.kept || job.state === "done" ? finalStateLabels[job.state] : "Purged", job.ended));
}

// An HTTP payload's body follows its header and an empty line.
const formatPayload = (text) => text.replace(/^(\S+ .*?\n\n)?(.*)$/s, (_, header = "", body) => header + indentJSON(body));

function renderPayload({ payload: p, damaged }) {
  if (!p) return renderEmptyState("Only the job's receipt is left, and that has no payload.");
  return [
    damaged && h("p.banner", "The stored job is damaged: it fails its checksum."),
    h("pre.payload", { tabindex: 0 }, p.binary ? p.text : formatPayload(p.text)),
    h("p.more", p.binary && "It is binary, and shown in hexadecimal. ", p.cut && "This is only its beginning. ", "Secrets show as ***."),
  ];
}

export function renderPage(job) {
  return [
    renderHeading([["Overview", buildPageURL("")], [job.queue, buildQueueURL(job.queue)]],
      h("span.mono", job.id), renderJobBadge(job), h("div.actions", renderJobActions(job))),
    h("div.card.padded", renderProperties({
      Queue: h("a", { href: buildQueueURL(job.queue) }, job.queue),
      Key: renderKeyLink(job),
      Target: renderTargetLink(job),
      Token: job.token && h("span.mono", job.token),
      Attempts: formatNumber(job.attempts),
      "Waits for": renderWaitReason(job),
      "Behind it": formatQueuedBehind(job),
      Expires: renderTime(job.expires),
      Size: job.kept && formatBytes(job.payload_bytes),
    }, "spread")),
    h("div.two-columns",
      renderSection("Attempts", null, h("div.card.padded", renderAttempts(job))),
      renderSection("Payload", null, h("div.card", renderPayload(job)))),
  ];
}
