// Files on their way to the service. They go on while the user looks at another page.

import { bytes } from "../view/format.js";
import { refreshSoon } from "../view/refreshing.js";
import { api, refusal } from "./api.js";
import { rememberUpload, uploadName } from "./names.js";
import { authorization } from "./sign_in.js";

const BROKEN = "The connection broke, or a file could not be read. Choose it again.";
let started = 0;
export const transfers = new Set(); // One that has failed stays, with its `error`, until it is dismissed.

addEventListener("beforeunload", (event) => {
  if ([...transfers].some(({ error }) => !error)) event.preventDefault();
});

// A browser takes a refusal in the middle of a body for a broken connection, so limits are checked first.
async function requireRoomFor(size) {
  const { disk, max_upload: most } = await api("me");
  if (size > most) {
    throw new Error(`It has ${bytes(size)}, and an upload may have ${bytes(most)}. Compress it, or send it in parts.`);
  }
  if (disk.limit != null && disk.used + size > disk.limit) {
    const left = bytes(Math.max(0, disk.limit - disk.used));
    throw new Error(`It has ${bytes(size)}, and you have room for ${left}. Delete some uploads or jobs.`);
  }
}

// `fetch` does not tell how much it has sent.
function send(files, transfer) {
  const [call, body] = [new XMLHttpRequest(), new FormData()];
  for (const { file, path } of files) body.append("file", file, path);
  call.open("POST", "v1/uploads");
  call.responseType = "json";
  for (const header of Object.entries(authorization())) call.setRequestHeader(...header);
  call.upload.onprogress = ({ loaded, total }) => (transfer.share = loaded / total);
  transfer.abort = () => call.abort();
  return new Promise((resolve, reject) => {
    call.onloadend = () => {
      if (call.status === 201) return resolve(call.response);
      const problem = refusal(call.status, call.response);
      reject(new Error(call.status ? problem.errors[0]?.message ?? problem.message : BROKEN));
    };
    call.send(body);
  });
}

// Sends `files`, each a `{ file, path }`, as one upload. `target` says which part of which page it is for.
export function startUpload(files, target, whenStored = () => {}) {
  const size = files.reduce((sum, { file }) => sum + file.size, 0);
  const name = uploadName({ name: files[0].path, files: files.length });
  const transfer = { number: started++, target, name, size, share: 0 };
  async function run() {
    if (!size) throw new Error("It is empty. Choose another file.");
    await requireRoomFor(size);
    if (!transfers.has(transfer)) return;
    const upload = await send(files, transfer);
    rememberUpload(upload);
    transfers.delete(transfer);
    whenStored(upload);
  }
  transfers.add(transfer);
  transfer.ended = run().catch((error) => (transfer.error = error.message)).then(refreshSoon);
  refreshSoon();
}

export const transfersFor = (target) => [...transfers].filter((transfer) => transfer.target === target);

export function dismiss(transfer) {
  transfers.delete(transfer);
  transfer.abort?.();
  refreshSoon();
}
