// Line charts and a histogram, as SVG. Places are percentages and text is not scaled, so it reads at any width.

import { card, h } from "./dom.js";
import { count, short } from "./format.js";

const MOST_POINTS = 400;
const MOST_DOTS = 30;
const TONES = 8;

// Returns round ticks that cover the values, and where a value falls from 0 to 100.
function axis(values, { whole = false, tight = false } = {}) {
  let [low, high] = [Math.min(...values), Math.max(...values)];
  const rough = Math.max((high - low || Math.abs(high) || 1) / 5, whole ? 1 : 0);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const gap = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
  low = Math.floor(low / gap) * gap;
  high = Math.max(tight ? high : Math.ceil(high / gap) * gap, low + gap);
  const ticks = Array.from({ length: Math.floor((high - low) / gap + 1e-9) + 1 }, (_, index) => low + index * gap);
  return { ticks, at: (value) => +((100 * (value - low)) / (high - low)).toFixed(2) };
}

const heightOf = (y, value) => +(100 - y.at(value)).toFixed(2);

function chart({ label, across, x, y, formatY }, marks) {
  const level = (tick) => {
    const height = `${heightOf(y, tick)}%`;
    return [
      h("line", { x1: 0, x2: "100%", y1: height, y2: height }),
      h("text", { x: -8, y: height, dy: 4, "text-anchor": "end" }, formatY(tick)),
    ];
  };
  const place = (tick) => h("text", { x: `${x.at(tick)}%`, y: "100%", dy: 18, "text-anchor": "middle" }, short(tick));
  return h("figure", { class: "chart" },
    h("svg", { role: "img", "aria-label": label }, y.ticks.map(level), x.ticks.map(place), marks),
    h("figcaption", {}, across));
}

// A long run is drawn as the means of short stretches.
function thinned(points) {
  const size = Math.ceil(points.length / MOST_POINTS);
  return Array.from({ length: Math.ceil(points.length / size) }, (_, index) => {
    const part = points.slice(index * size, (index + 1) * size);
    return [part.at(-1)[0], part.reduce((sum, [, value]) => sum + value, 0) / part.length];
  });
}

const styleOf = ({ tone, isYardstick }) => (isYardstick ? "yardstick" : `tone-${tone % TONES}`);

// Each of `lines` has a `name`, its `points`, and a number as its `tone` unless it `isYardstick`.
export function curves(title, lines, { across = "Steps", format = short } = {}) {
  const drawn = lines.filter(({ points }) => points.length).map((line) => ({ ...line, points: thinned(line.points) }));
  if (!drawn.length) return null;
  const all = drawn.flatMap(({ points }) => points);
  const x = axis([0, ...all.map(([place]) => place)], { whole: true, tight: true });
  const y = axis(all.map(([, value]) => value));
  const dot = ([place, value]) =>
    h("circle", { cx: `${x.at(place)}%`, cy: `${heightOf(y, value)}%`, r: 3 },
      h("title", {}, `${format(value)} at ${count(place)} ${across.toLowerCase()}`));
  const corner = ([place, value]) => `${x.at(place)},${heightOf(y, value)}`;
  const curve = (line) =>
    h("g", { class: styleOf(line) },
      h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
        h("polyline", { points: line.points.map(corner).join(" ") })),
      !line.isYardstick && line.points.length <= MOST_DOTS && line.points.map(dot));
  const legend = drawn.map((line) => h("li", { class: styleOf(line) }, h("bdi", {}, line.name)));
  return card(title,
    h("ul", { class: "legend" }, legend),
    chart({ label: `${title} by ${across.toLowerCase()}`, across, x, y, formatY: format }, drawn.map(curve)));
}

export const shareOnAxis = (share) => `${short(100 * share)}%`;

export function histogram({ bin_width: width, counts }) {
  const x = axis([0, width * counts.length], { whole: true, tight: true });
  const y = axis([0, ...counts], { whole: true });
  const bar = (examples, bin) => {
    const across = { x: `${x.at((bin + 0.1) * width)}%`, width: `${x.at(0.8 * width)}%` };
    return h("rect", { ...across, y: `${heightOf(y, examples)}%`, height: `${y.at(examples)}%`, rx: 1.5 },
      h("title", {}, `${bin * width + 1} to ${(bin + 1) * width} tokens: ${count(examples)}`));
  };
  const frame = { label: "Examples by length", across: "Tokens in an example", x, y, formatY: short };
  return chart(frame, h("g", { class: "tone-0" }, counts.map(bar)));
}
