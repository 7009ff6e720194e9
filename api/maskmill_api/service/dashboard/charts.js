// Line charts and a histogram, as SVG.

import { card, h } from "./dom.js";
import { count } from "./format.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [520, 210, 48, 500, 8, 188];
const MOST_POINTS = 400;
const SERIES_NAMES = { train: "training", eval: "held out" };
const tone = (split, index) => (SERIES_NAMES[split] ? split : `dataset-${index % 4}`);

// Round ticks that cover the values, and where a value falls between `from` and `to`.
function axis(values, from, to, { whole = false, tight = false } = {}) {
  let [low, high] = [Math.min(...values), Math.max(...values)];
  const rough = Math.max((high - low || Math.abs(high) || 1) / 5, whole ? 1 : 0);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const gap = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
  low = Math.floor(low / gap) * gap;
  high = Math.max(tight ? high : Math.ceil(high / gap) * gap, low + gap);
  const ticks = Array.from({ length: Math.floor((high - low) / gap + 1e-9) + 1 }, (_, index) => low + index * gap);
  return { ticks, at: (value) => +(from + ((value - low) / (high - low)) * (to - from)).toFixed(1) };
}

function chart(label, x, y, formatY, marks) {
  return h("svg", { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label },
    y.ticks.map((tick) => [
      h("line", { x1: LEFT, x2: RIGHT, y1: y.at(tick), y2: y.at(tick) }),
      h("text", { x: LEFT - 8, y: y.at(tick) + 4, "text-anchor": "end" }, formatY(tick)),
    ]),
    x.ticks.map((tick) => h("text", { x: x.at(tick), y: HEIGHT - 4, "text-anchor": "middle" }, count(tick))),
    marks);
}

// A long run is drawn as the means of short stretches.
function thinned(points) {
  const size = Math.ceil(points.length / MOST_POINTS);
  return Array.from({ length: Math.ceil(points.length / size) }, (_, index) => {
    const part = points.slice(index * size, (index + 1) * size);
    return [part.at(-1)[0], part.reduce((sum, [, value]) => sum + value, 0) / part.length];
  });
}

export function curves(title, series, key, format) {
  const drawn = Object.entries(series)
    .map(([split, lines]) => [split, lines.map((line) => [line.step, line.figures[key]])])
    .map(([split, points]) => [split, thinned(points.filter(([, value]) => value != null))])
    .filter(([, points]) => points.length);
  if (!drawn.length) return null;
  const all = drawn.flatMap(([, points]) => points);
  const x = axis(all.map(([step]) => step), LEFT, RIGHT, { whole: true, tight: true });
  const y = axis(all.map(([, value]) => value), BOTTOM, TOP);
  const dot = ([step, value]) =>
    h("circle", { cx: x.at(step), cy: y.at(value), r: 3 }, h("title", {}, `Step ${count(step)}: ${format(value)}`));
  const marks = drawn.map(([split, points], index) =>
    h("g", { class: tone(split, index) },
      h("polyline", { points: points.map(([step, value]) => `${x.at(step)},${y.at(value)}`).join(" ") }),
      points.length <= 30 && points.map(dot)));
  const legend = drawn.map(([split], index) =>
    h("span", { class: tone(split, index) }, `● ${SERIES_NAMES[split] ?? split.replace("eval/", "")}`));
  return card([title, h("span", { class: "legend" }, legend)], chart(`${title} by step`, x, y, format, marks));
}

export function histogram({ bin_width: width, counts }) {
  const x = axis([0, width * counts.length], LEFT, RIGHT, { whole: true, tight: true });
  const y = axis([0, ...counts], BOTTOM, TOP, { whole: true });
  const bars = counts.map((examples, bin) => {
    const [left, top] = [x.at(bin * width), y.at(examples)];
    return h("rect", { x: left + 1, y: top, width: x.at((bin + 1) * width) - left - 2, height: BOTTOM - top, rx: 1.5 },
      h("title", {}, `${bin * width + 1} to ${(bin + 1) * width} tokens: ${count(examples)}`));
  });
  return chart("Examples by length", x, y, count, h("g", { class: "train" }, bars));
}
