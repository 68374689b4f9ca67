// Charts of backlog, age and rate.

import { h } from "../lib/dom.js";
import { formatCompact, formatDuration, formatNumber, formatRate, formatTime, formatWeekdayTime, getSecondsSince } from "../lib/format.js";
import { buildSeries, getCurrentRate, historySettings } from "../lib/history.js";
import { requestRedraw, requestReload } from "../lib/route.js";
import { renderSection } from "./common.js";

const sum = (values) => values.reduce((a, b) => a + b, 0);
const roundUp = (n) => [1, 2, 3, 4, 6, 8, 10].map((m) => m * 10 ** Math.floor(Math.log10(n))).find((axisMax) => axisMax >= n);
const roundUpSeconds = (n) =>
  [10, 30, 60, 120, 240, 600, 1200, 3600, 7200, 14400, 43200, 86400].find((axisMax) => axisMax >= n) ?? 86400 * roundUp(n / 86400);

export const metrics = [
  {
    name: "Backlog", field: "pending", format: formatNumber, formatTick: formatCompact, getAxisMax: (n) => roundUp(Math.max(n, 10)),
    getCurrentValue: (queues) => sum(queues.map((q) => q.pending)),
  },
  {
    name: "Oldest job", field: "age", format: formatDuration, formatTick: formatDuration, getAxisMax: roundUpSeconds,
    getCurrentValue: (queues) => Math.max(0, ...queues.map((q) => (q.oldest ? getSecondsSince(q.oldest) : 0))),
  },
  {
    name: "Rate", field: "rate", format: formatRate, formatTick: formatCompact, getAxisMax: (n) => roundUp(Math.max(n, 1)),
    getCurrentValue(queues) {
      const rates = queues.map((q) => getCurrentRate(q.name)).filter((n) => n !== undefined);
      return rates.length > 0 ? sum(rates) : undefined;
    },
  },
];

export const formatMetric = (metric, value) => (value === undefined ? "–" : metric.format(value));

// renderPlot draws in a 100 by 100 view box, which the stylesheet scales.
export function renderPlot(metric, series, hoveredSample) {
  const samples = series.samples.filter((s) => s[metric.field] !== undefined);
  const peak = Math.max(0, ...samples.map((s) => s[metric.field])), axisMax = metric.getAxisMax(peak);
  const formatX = (s) => ((100 * (s.t - series.from)) / (series.to - series.from || 1)).toFixed(2);
  const formatPoint = (s) => `${formatX(s)} ${(100 - (100 * s[metric.field]) / axisMax).toFixed(1)}`;

  const segments = [];
  samples.forEach((s, i) => (i > 0 && s.t - samples[i - 1].t <= series.gap ? segments.at(-1).push(s) : segments.push([s])));
  const formatPath = (segment) => `M${segment.map(formatPoint).join("L")}h0`;
  const svg = h("svg.plot", { class: metric.field, viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
    h("path.grid", { d: "M0 0H100M0 50H100M0 100H100" }),
    h("path.area", { d: segments.map((segment) => `${formatPath(segment)}V100H${formatX(segment[0])}z`).join("") }),
    h("path.gap", { d: segments.slice(1).map((segment, i) => formatPath([segments[i].at(-1), segment[0]])).join("") }),
    h("path.line", { d: segments.map(formatPath).join("") }),
    hoveredSample && h("path.cursor", { d: `M${formatX(hoveredSample)} 0V100` }));
  return { svg, axisMax, peak };
}

let pointerPosition; // the horizontal position over a chart, from 0 to 1

function handlePointerEvent(event) {
  const { left, width } = event.currentTarget.getBoundingClientRect();
  pointerPosition = event.type === "pointerleave" ? undefined : (event.clientX - left) / width;
  requestRedraw();
}

function findHoveredSample(series) {
  if (pointerPosition === undefined) return undefined;
  const getDistance = (s) => Math.abs(series.from + pointerPosition * (series.to - series.from) - s.t);
  return series.samples.reduce((a, b) => (getDistance(b) < getDistance(a) ? b : a), series.samples[0]);
}

function renderChart(metric, queues, series) {
  const hoveredSample = findHoveredSample(series);
  const { svg, axisMax, peak } = renderPlot(metric, series, hoveredSample);
  const current = metric.getCurrentValue(queues);
  const formatTimestamp = series.to - series.from > 3_600_000 ? formatWeekdayTime : formatTime;
  return h("figure.card.chart",
    h("figcaption",
      h("span.name", metric.name),
      h("span.muted", hoveredSample ? `at ${formatTimestamp(hoveredSample.t)}` : `peak ${metric.format(Math.max(peak, current ?? 0))}`),
      h("strong", formatMetric(metric, hoveredSample ? hoveredSample[metric.field] : current))),
    h("div.axis-y", { "aria-hidden": "true" }, [axisMax, axisMax / 2, 0].map((n) => h("span", n ? metric.formatTick(n) : "0"))),
    h("div.canvas", { onpointermove: handlePointerEvent, onpointerleave: handlePointerEvent }, svg),
    h("div.axis-x", { "aria-hidden": "true" }, h("span", formatTimestamp(series.from)), h("span", formatTimestamp(series.to))));
}

function renderSpanButton(span) {
  const onclick = () => {
    historySettings.span = span;
    requestReload();
  };
  return h("button", { type: "button", "aria-pressed": String(span === historySettings.span), onclick }, span);
}

export function renderCharts(queues) {
  const series = buildSeries(queues.map((q) => q.name));
  return renderSection("Activity",
    h("div.segments", { role: "group", "aria-label": "Span" }, ["5m", "1h", "24h"].map(renderSpanButton)),
    h("div.charts", metrics.map((metric) => renderChart(metric, queues, series))));
}
