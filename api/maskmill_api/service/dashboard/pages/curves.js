// The curves of several runs, laid over each other.

import { api, everything } from "../service/api.js";
import { KINDS, trains } from "../service/kinds.js";
import { metricsOf, pointsOf } from "../service/metrics.js";
import { jobName } from "../service/names.js";
import { formAddress, replaceAddress } from "../view/address.js";
import { curves, shareOnAxis } from "../view/charts.js";
import { badge, buttonLink, card, columns, empty, h, heading, labelled, note, show, table } from "../view/dom.js";
import { removeButton } from "../view/files.js";
import { count, decimal, moment } from "../view/format.js";
import { refreshSoon } from "../view/refreshing.js";

const HEADINGS = ["Run", "State", "Steps", "Tokens", "Held-out loss", "By token frequencies", ""];

// Only training lines count tokens, so a step between two of them gets its share of the later one's.
function tokensAt(step, { train }) {
  const line = train.find((each) => each.step >= step) ?? train.at(-1);
  return line ? (line.figures.tokens * step) / line.step : 0;
}

function chartsOf(runs, byTokens) {
  const lines = (split, figure) =>
    runs.map(({ job, series }, tone) => {
      const placed = ([step, value]) => [byTokens ? tokensAt(step, series) : step, value];
      return { name: jobName(job), tone, points: pointsOf(series[split], figure).map(placed) };
    });
  const across = byTokens ? "Tokens" : "Steps";
  return columns(
    curves("Held-out loss", lines("eval", "masked_lm_loss"), { across }),
    curves("Held-out accuracy", lines("eval", "masked_lm_accuracy"), { across, format: shareOnAxis }),
    curves("Training loss", lines("train", "masked_lm_loss"), { across }),
    curves("Frozen probe", lines("probe", "score"), { across, format: shareOnAxis }));
}

function runsCard(runs, drop) {
  const row = ({ job, series }) => {
    const [trained, scored] = [series.train.at(-1), series.eval.at(-1)?.figures];
    const cells = [
      h("a", { href: `#/jobs/${job.id}`, dir: "auto" }, jobName(job)), badge(job.state),
      count(trained?.step), count(trained?.figures.tokens),
      decimal(scored?.masked_lm_loss), decimal(scored?.frequency_loss),
      removeButton(`Remove ${jobName(job)}`, () => drop(job.id)),
    ];
    return { key: job.id, cells };
  };
  return card(null, table(HEADINGS, runs.map(row)));
}

function advice(runs) {
  const checkpoints = runs.filter(({ job }) => job.state === "succeeded").map(({ job }) => `job:${job.id}`);
  return h("div", { class: "bar" },
    note("Losses compare only between runs that have the same vocabulary and held-out text."),
    checkpoints.length > 1 && buttonLink("Compare them on one text", formAddress("compare", { checkpoints })));
}

async function allRuns() {
  const kinds = Object.keys(KINDS).filter((kind) => trains({ kind }));
  const runs = (await Promise.all(kinds.map((kind) => everything("jobs", { kind })))).flat();
  return runs.sort((one, other) => Date.parse(other.created_at) - Date.parse(one.created_at));
}

const option = (job) => h("option", { value: job.id }, `${jobName(job)} — ${moment(job.created_at)}`);

export function curvesPage(root, query) {
  let ids = query.runs?.split(",") ?? [];
  let offered;
  const metrics = {};
  function choose(chosen = ids) {
    ids = chosen;
    replaceAddress("curves", { runs: ids.join(","), across: across.value });
    refreshSoon();
  }
  const menu = h("select", {}, h("option", { value: "" }, "Pick by name…"));
  menu.onchange = () => {
    choose([...new Set([...ids, menu.value])]);
    menu.value = "";
  };
  const across = h("select", { onchange: () => choose() },
    h("option", { value: "" }, "steps"), h("option", { selected: query.across === "tokens" }, "tokens"));
  const body = h("div");
  const controls = h("div", { class: "rest" }, labelled("Add a run", menu), labelled("Across", across));
  root.append(heading("Curves", controls), body);

  async function load(id) {
    const [job, series] = await Promise.all([api(`jobs/${id}`), (metrics[id] ??= metricsOf(id))()]);
    return { job, series };
  }

  return async () => {
    if (!offered) {
      offered = await allRuns();
      menu.append(...offered.map(option));
      ids = ids.filter((id) => offered.some((job) => job.id === id));
    }
    const runs = await Promise.all(ids.map(load));
    const drop = (id) => choose(ids.filter((other) => other !== id));
    show(body, runs.length
      ? [chartsOf(runs, across.value === "tokens"), runsCard(runs, drop), advice(runs)]
      : empty("Add runs to lay their curves over each other."));
  };
}
