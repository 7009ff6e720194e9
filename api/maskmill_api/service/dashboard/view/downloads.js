// Saving a job's files. A plain link would not carry the token.

import { request } from "../service/api.js";
import { h } from "./dom.js";

const MILLISECONDS_TO_SAVE = 60000;

export async function download(path, name) {
  const url = URL.createObjectURL(await (await request(`v1/${path}`)).blob());
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), MILLISECONDS_TO_SAVE);
}
