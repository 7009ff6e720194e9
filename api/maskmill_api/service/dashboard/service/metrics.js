// The metrics of a training job.

import { tail } from "./api.js";

// Returns a function that gives all lines so far, by their split.
export function metricsOf(id) {
  const newLines = tail(`jobs/${id}/metrics`);
  const series = { train: [], eval: [], probe: [] };
  return async () => {
    for (const line of await newLines()) {
      const lines = (series[line.split] ??= []);
      while (lines.at(-1)?.step >= line.step) lines.pop(); // A resumed run takes these steps again.
      lines.push(line);
    }
    return series;
  };
}

export const pointsOf = (lines, figure) =>
  lines.map(({ step, figures }) => [step, figures[figure]]).filter(([, value]) => value != null);
