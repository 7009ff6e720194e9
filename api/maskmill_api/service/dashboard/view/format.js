// Numbers and times for people. Each gives undefined for a value that is missing.

const unlessMissing = (format) => (value) => (value == null ? undefined : format(value));
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });

export const count = unlessMissing((value) => Math.round(value).toLocaleString("en"));
export const short = unlessMissing((value) => (Math.abs(value) < 1e15 ? SHORT.format(value) : value.toExponential(1)));
export const decimal = unlessMissing((value) => (Math.abs(value) < 1e4 ? value.toFixed(3) : short(value)));
export const percent = unlessMissing((value) => `${(100 * value).toFixed(1)}%`);
export const points = unlessMissing((value) => (100 * value).toFixed(1));

export const capitalised = (text) => text[0].toUpperCase() + text.slice(1);
export const interval = (low, high, format) => (low == null ? undefined : `${format(low)} to ${format(high)}`);
export const signed = (format) => (value) => `${value > 0 ? "+" : ""}${format(value)}`;

export const bytes = unlessMissing((size) => {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, size)) / 3));
  return `${(size / 1000 ** power).toFixed(power && 1)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
});

export const duration = unlessMissing((value) => {
  const seconds = Math.max(0, Math.round(value));
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  if (hours >= 24) return `${Math.floor(hours / 24)} d ${hours % 24} h`;
  return hours ? `${hours} h ${minutes} min` : minutes ? `${minutes} min ${seconds % 60} s` : `${seconds} s`;
});

export const moment = unlessMissing((time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }));
