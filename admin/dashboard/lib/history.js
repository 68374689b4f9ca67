// A cache of the server's status history, which is fetched incrementally.

import { apiGet } from "./api.js";
import { getServerTime } from "./format.js";

const timelines = new Map(); // span → {seconds, step, after, queues: name → samples}

export const historySettings = { span: "5m" };

// The shortest span is always fetched, because the current rate comes from it.
export const fetchHistory = () => Promise.all([...new Set(["5m", historySettings.span])].map(extendTimeline));

async function extendTimeline(span) {
  const response = await apiGet("history", { span, after: timelines.get(span)?.after });
  const cached = timelines.get(span);
  const timeline = { ...response, after: cached?.after, queues: new Map() };
  for (const { name, samples } of response.queues) {
    const merged = (cached?.queues.get(name) ?? []).filter(({ t }) => t > getServerTime() - response.seconds * 1000 && t < getServerTime() + 60_000);
    for (const sample of samples) {
      const t = Date.parse(sample.at), last = merged.at(-1);
      if (last && t <= last.t) continue;
      merged.push({ ...sample, t });
    }
    timeline.queues.set(name, merged);
    timeline.after = merged.at(-1)?.at;
  }
  timelines.set(span, timeline);
}

const computeRate = (a, b) => Math.max(0, b.done - a.done) / ((b.t - a.t) / 1000);

// addRates adds to each sample the completion rate over the preceding 7 seconds, or since the previous sample.
function addRates(samples) {
  let from = 0;
  return samples.map((sample, i) => {
    while (from < i - 1 && sample.t - samples[from].t > 7000) from++;
    return { ...sample, rate: i > 0 ? computeRate(samples[from], sample) : undefined };
  });
}

// getCurrentRate is undefined until there are two samples that are both recent.
export function getCurrentRate(name) {
  const recent = timelines.get("5m")?.queues.get(name)?.filter(({ t }) => t > getServerTime() - 12_000) ?? [];
  return recent.length > 1 ? computeRate(recent[0], recent.at(-1)) : undefined;
}

// buildSeries sums the samples of the named queues. An interval longer than `gap` milliseconds means missing data.
export function buildSeries(names) {
  const { seconds = 0, step = 1, queues = new Map() } = timelines.get(historySettings.span) ?? {};
  const sums = new Map();
  for (const sample of names.flatMap((name) => addRates(queues.get(name) ?? []))) {
    const bucket = Math.floor(sample.t / 1000 / step), sum = sums.get(bucket);
    sums.set(bucket, sum ? {
      t: sum.t, pending: sum.pending + sample.pending, age: Math.max(sum.age, sample.age),
      rate: sum.rate === undefined ? sample.rate : sum.rate + (sample.rate ?? 0),
    } : sample);
  }
  const samples = [...sums.values()].sort((a, b) => a.t - b.t);
  const to = samples.at(-1)?.t ?? getServerTime();
  const from = Math.min(samples[0]?.t ?? to, to - (seconds * 1000) / 10);
  return { samples, from, to, gap: Math.max(12_000, 2500 * step) };
}
