// The overview page: all queues, with the blocking causes first.

import { isBlocking, renderCauseRow } from "../components/causes.js";
import { formatMetric, metrics, renderCharts, renderPlot } from "../components/chart.js";
import {
  emptyCell, getHealth, isStuck, renderBadge, renderEmptyState, renderHeading, renderSection, renderTable,
} from "../components/common.js";
import { apiGet } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { formatCount, formatNumber } from "../lib/format.js";
import { buildSeries } from "../lib/history.js";
import { buildQueueURL } from "../lib/route.js";

const MAX_EXPLAINED_QUEUES = 5, MAX_CAUSES_PER_QUEUE = 2;
const severityOrder = ["unhandled", "down", "hanging", "failing", "paused"];

export const getTitle = () => "Overview";

export function loadData(params, status) {
  const stuck = status.queues.filter(isStuck).sort((a, b) => severityOrder.indexOf(a.health) - severityOrder.indexOf(b.health));
  return Promise.all(stuck.slice(0, MAX_EXPLAINED_QUEUES).map((q) => apiGet("why", { queue: q.name })));
}

function renderBlockingCauses(explanations, stuck) {
  const rows = explanations.map(({ queue, causes }) => {
    const blocking = causes.filter(isBlocking);
    return [
      blocking.slice(0, MAX_CAUSES_PER_QUEUE).map((cause) => renderCauseRow(cause, queue)),
      blocking.length > MAX_CAUSES_PER_QUEUE && h("a.more", { href: buildQueueURL(queue.name) }, `More in ${queue.name}`),
    ];
  });
  const omittedCount = stuck - explanations.length;
  return explanations.some((e) => e.stuck) &&
    renderSection("What holds jobs up", null,
      h("div.card", rows, omittedCount > 0 && h("p.more", `The table below has ${formatCount(omittedCount, "more such queue")}.`)));
}

const columns = [
  { name: "Queue", style: "text name", cell: (q) => h("a", { href: buildQueueURL(q.name) }, q.name) },
  { name: "Health", style: "nowrap", cell: (q) => renderBadge(getHealth(q)) },
  ...metrics.map((metric) => ({
    name: metric.name, style: "trend",
    cell: (q) => h("div", h("span", formatMetric(metric, metric.getCurrentValue([q]))), renderPlot(metric, q.series).svg),
  })),
  {
    name: "Dead", style: "number",
    cell: (q) => (q.dead > 0 ? h("a", { href: buildQueueURL(q.name, { state: "dead" }) }, formatNumber(q.dead)) : emptyCell),
  },
  { name: "Done", style: "number minor", cell: (q) => formatNumber(q.done) },
];

export function renderPage(explanations, params, { queues }) {
  if (queues.length === 0) {
    return [renderHeading([], "No queues yet"), h("div.card", renderEmptyState("A queue appears here with its first handler or push."))];
  }
  const stuck = queues.filter(isStuck).length;
  const rows = queues.map((q) => ({ ...q, series: buildSeries([q.name]) }));
  return [
    renderHeading([],
      stuck === 0 ? "Nothing is stuck" : `${formatNumber(stuck)} of ${formatCount(queues.length, "queue")} ${stuck === 1 ? "needs" : "need"} attention`),
    renderBlockingCauses(explanations, stuck),
    renderCharts(queues),
    renderSection("Queues", null, h("div.card", renderTable(columns, rows, (q) => q.name))),
  ];
}
