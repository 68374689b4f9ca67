// The causes of an explanation, with a button for each fix.

import { h } from "../lib/dom.js";
import { formatNumber } from "../lib/format.js";
import { buildJobURL, buildQueueURL } from "../lib/route.js";
import { createResolveAllHandler, createResumeHandler, createRetryHandler, createSkipHandler } from "./actions.js";
import { formatQueuedBehind, renderJobLink, renderProperties, renderTime } from "./common.js";

const causeKinds = {
  outage: ["error", "Outage"], unhandled: ["error", "No handler"], full: ["error", "Full"], job: ["warning", "Failing job"],
  hanging: ["error", "No answer"], more_errors: ["neutral", "More errors"], paused: ["info", "Paused"], backlog: ["neutral", "Backlog"], dead: ["neutral", "Dead jobs"],
};

export const isBlocking = (cause) => cause.kind !== "backlog" && cause.kind !== "dead";

const hasSeveralJobs = (cause) => cause.group?.count > 1;
const blocksKey = (cause) => cause.kind === "job" && !hasSeveralJobs(cause) && cause.job.key;
const getSubject = (cause) => (blocksKey(cause) ? cause.job.key : cause.target);
const getCauseKey = (cause) => JSON.stringify([cause.kind, cause.kind === "job" ? cause.job.id : cause.target]);

function renderCauseBadge(cause) {
  const [severity, name] = causeKinds[cause.kind] ?? ["neutral", cause.kind];
  return h("span.badge", { class: severity }, hasSeveralJobs(cause) ? "Failing jobs" : blocksKey(cause) ? "Blocked key" : name);
}

function renderFixButton({ verb, arg, text, state, target, error }) {
  if (verb === "jobs") return h("a.button.small", { key: verb, href: buildQueueURL(arg, { state, target, error }), title: text }, "List jobs");
  if (verb === "show") return h("a.button.small", { key: verb, href: buildJobURL(arg), title: text }, "Open job");
  const [name, onclick] = {
    retry: ["Retry now", createRetryHandler({ id: arg })], skip: ["Skip…", createSkipHandler({ id: arg })],
    resume: ["Resume", createResumeHandler(arg)],
    replay: ["Replay all…", createResolveAllHandler("replay", arg)], purge: ["Purge all…", createResolveAllHandler("purge", arg)],
  }[verb];
  return h("button.button.small", { key: verb, type: "button", title: text, onclick }, name);
}

function getCauseProperties(cause, queue) {
  if (hasSeveralJobs(cause)) {
    const formatGroupCount = (n) => n > 0 && `${formatNumber(n)}${cause.group.more ? "+" : ""}`;
    return { Since: renderTime(cause.since), Jobs: formatGroupCount(cause.group.count), "Blocked keys": formatGroupCount(cause.group.blocking) };
  }
  const hanging = cause.kind === "hanging" && queue.hanging.find((t) => t.target === (cause.target ?? ""));
  const outage = cause.kind === "outage" && queue.outages.find((o) => o.target === (cause.target ?? ""));
  return {
    Since: renderTime(cause.since),
    Probes: outage && formatNumber(outage.probes),
    Running: hanging && formatNumber(hanging.running),
    Backlog: ["outage", "unhandled", "paused", "full"].includes(cause.kind) && formatNumber(queue.pending),
    Attempts: cause.kind === "job" && formatNumber(cause.job.attempts),
    "Behind it": cause.job && formatQueuedBehind(cause.job),
    "Next try": renderTime(cause.next_try),
  };
}

const renderError = (cause) => cause.last && h("pre.error-text", cause.group?.error ?? cause.last.error);

function renderGroupTargets({ group }, queue) {
  if (!(group?.target_count > 0)) return null;
  const omittedCount = group.target_count - group.targets.length;
  const renderLink = (target, i) => [i > 0 && ", ", h("a.mono", { href: buildQueueURL(queue.name, { state: "failing", target }) }, target)];
  return [group.targets.map(renderLink), omittedCount > 0 && ` and ${formatNumber(omittedCount)} more`];
}

export function renderCauseCard(cause, queue) {
  return h("article.card.cause", { key: getCauseKey(cause), class: causeKinds[cause.kind]?.[0] },
    h("div.cause-details",
      h("h3", renderCauseBadge(cause), h("span.mono", getSubject(cause))),
      h("p", cause.text),
      renderError(cause),
      renderProperties({
        ...getCauseProperties(cause, queue),
        [hasSeveralJobs(cause) ? "Example" : "Job"]: cause.job && renderJobLink(cause.job.id),
        Targets: renderGroupTargets(cause, queue),
      }, "inline")),
    h("ul.fixes", cause.fixes.map((fix) => h("li", { key: fix.text }, h("span", fix.text), fix.verb && renderFixButton(fix)))));
}

// renderCauseRow is the compact form, for the overview. It offers no skip for an outage
// or for several jobs, because that seldom helps and needs the explanation on the card.
export function renderCauseRow(cause, queue) {
  const verbs = hasSeveralJobs(cause) ? ["jobs"] : cause.kind === "outage" ? ["retry"] : ["retry", "skip", "resume"];
  return h("article.cause-row", { key: JSON.stringify(queue.name) + getCauseKey(cause) },
    renderCauseBadge(cause),
    h("div.cause-details",
      h("h3", h("a", { href: buildQueueURL(queue.name) }, queue.name), h("span.mono", getSubject(cause))),
      renderError(cause) ?? h("p", cause.text)),
    renderProperties(getCauseProperties(cause, queue), "inline"),
    h("div.actions",
      cause.fixes.filter((fix) => verbs.includes(fix.verb)).map(renderFixButton),
      h("a.button.small", { href: buildQueueURL(queue.name) }, "Why?")));
}
