// Formatting of numbers and times. Relative times use the server's clock, which produced the timestamps.

let clockSkewMs = 0;
export const syncClock = (at) => { clockSkewMs = Date.parse(at) - Date.now(); };
export const getServerTime = () => Date.now() + clockSkewMs;
export const getSecondsSince = (at) => (getServerTime() - Date.parse(at)) / 1000;

const createNumberFormatter = (options) => new Intl.NumberFormat("en", options).format;
export const formatNumber = createNumberFormatter({});
export const formatCompact = createNumberFormatter({ notation: "compact", maximumSignificantDigits: 3 });
export const formatCount = (n, noun) => `${formatNumber(n)} ${noun}${n === 1 ? "" : "s"}`;
export const formatRate = (n) => `${n >= 100 ? formatNumber(Math.round(n)) : Number(n.toFixed(n >= 0.1 ? 1 : 3))}/s`;

export function formatDuration(seconds) {
  const s = Math.max(0, Math.round(seconds));
  const formatUnits = (big, bigUnit, small, smallUnit) => `${Math.floor(big)}${bigUnit}${small >= 1 ? ` ${Math.floor(small)}${smallUnit}` : ""}`;
  if (s < 60) return `${s}s`;
  if (s < 3600) return formatUnits(s / 60, "m", s % 60, "s");
  if (s < 86400) return formatUnits(s / 3600, "h", (s % 3600) / 60, "m");
  return formatUnits(s / 86400, "d", (s % 86400) / 3600, "h");
}

export function formatRelativeTime(at) {
  const seconds = getSecondsSince(at);
  if (Math.abs(seconds) < 1) return "now";
  return seconds > 0 ? `${formatDuration(seconds)} ago` : `in ${formatDuration(-seconds)}`;
}

const dateTimeFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });
export const formatDateTime = (at) => dateTimeFormat.format(new Date(at));
export const formatTime = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" }).format;
export const formatWeekdayTime = new Intl.DateTimeFormat(undefined, { weekday: "short", hour: "numeric", minute: "2-digit" }).format;

export function formatBytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(n || 1) / 10));
  return `${Number((n / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

// indentJSON works on tokens, because JSON.parse would round large numbers. It returns other text unchanged.
export function indentJSON(text) {
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  let depth = 0;
  const buildLineBreak = () => `\n${"  ".repeat(Math.min(depth, 20))}`;
  return text.replace(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
    if ("{[,".includes(token)) return token + buildLineBreak();
    if ("}]".includes(token)) return buildLineBreak() + token;
    return token === ":" ? ": " : token.trim();
  });
}
