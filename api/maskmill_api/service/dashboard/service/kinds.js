// The service's table of job kinds, read from its own schema.

import { request } from "./api.js";

const { paths, components: { schemas } } = await (await request("openapi.json")).json();
const resolved = ({ $ref }) => schemas[$ref.split("/").at(-1)];

// Besides what `kinds.py` says, an entry has the schemas of its settings, and of a job's labels such as its name.
function entryOf(kindName) {
  const submission = Object.values(schemas).find((schema) => schema.properties?.kind?.const === kindName);
  const { kind, spec, ...labels } = submission.properties;
  const { properties: settings, required = [] } = resolved(spec);
  return { ...submission["x-kind"], name: kindName, settings, required, labels };
}

export const KINDS = Object.fromEntries(schemas.Job.properties.kind.enum.map((name) => [name, entryOf(name)]));

const previewBody = resolved(paths["/v1/previews"].post.requestBody.content["application/json"].schema);
export const READING_SETTINGS = Object.keys(resolved(previewBody.properties.spec).properties)
  .filter((name) => name !== "inputs");

export const trains = (job) => KINDS[job.kind].delivery === "checkpoints";
export const hasStopped = (job) => job.state === "failed" || job.state === "cancelled";
