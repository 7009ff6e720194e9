// All that a user can pick as an input: uploads, jobs, checkpoints, and the names that the service knows.

import { api, everything } from "../service/api.js";
import { hasStopped, KINDS } from "../service/kinds.js";
import { jobName, nameOf, rememberJob, rememberUpload, uploadName } from "../service/names.js";
import { bytes, moment } from "../view/format.js";
import { ROLES } from "./words.js";

// Returns a function that gives, for a role, groups of `[ref, label]`.
export async function loadOffers() {
  const [uploads, jobs, me] = await Promise.all([everything("uploads"), everything("jobs"), api("me")]);
  uploads.forEach(rememberUpload);
  jobs.forEach(rememberJob);

  // Names may be alike, so a label has more.
  const label = ({ owner, created_at: time }, ...words) =>
    [...words, owner !== me.name && owner, moment(time)].filter(Boolean).join(" — ");
  const ofUpload = (upload) => [upload.ref, label(upload, uploadName(upload), bytes(upload.bytes))];
  const ofJob = (job) => [`job:${job.id}`, label(job, jobName(job), !job.finished_at && job.state)];
  const ofCheckpoints = (job) => job.checkpoints.toReversed().map((ref) => [ref, label(job, nameOf(ref))]);
  const asItself = (name) => [name, name];

  return (role) => {
    const { onHub, isWeights, fits } = ROLES[role];
    return {
      "Built in": (KINDS.run.built_in[role] ?? []).map(asItself),
      Jobs: jobs.filter((job) => KINDS[job.kind].makes.includes(role) && !hasStopped(job)).map(ofJob),
      Uploads: uploads.filter(fits).map(ofUpload),
      "On the hub": onHub ? me.hub.filter((pattern) => !/[*?[]/.test(pattern)).map(asItself) : [],
      Checkpoints: isWeights ? jobs.flatMap(ofCheckpoints) : [],
    };
  };
}
