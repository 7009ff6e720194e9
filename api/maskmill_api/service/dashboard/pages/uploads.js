// The uploads, those on their way, and how much of their quotas the user has taken.

import { api } from "../service/api.js";
import { uploadName } from "../service/names.js";
import { startUpload } from "../service/transfers.js";
import { action, refusalOf } from "../view/actions.js";
import { cursorOf, formAddress, listQuery, pager } from "../view/address.js";
import { askAndDelete } from "../view/deleting.js";
import { buttonLink, card, empty, facts, h, heading, note, show, table, time } from "../view/dom.js";
import { acceptDrops, fileButton, transferItems } from "../view/files.js";
import { bytes, count } from "../view/format.js";

const HEADINGS = ["Upload", "Size", "Owner", "Uploaded", ""];
const ROWS = 50;
const MILLISECONDS_A_DAY = 86_400_000;
const TARGET = "the uploads page";

const row = (upload) => ({
  key: upload.id,
  cells: [
    [h("bdi", {}, uploadName(upload)), refusalOf(upload.id)],
    bytes(upload.bytes),
    upload.owner,
    time(upload.created_at),
    h("div", { class: "buttons" },
      buttonLink("Train on it", formAddress("run", { inputs: [upload.ref] })),
      action(upload.id, "Delete", () => askAndDelete("upload", upload.id, uploadName(upload)))),
  ],
});

function usage({ disk, running, queued, keep_days: days }) {
  const share = ({ used, limit }, format) => (limit == null ? format(used) : `${format(used)} of ${format(limit)}`);
  return facts([
    ["Your uploads and jobs", share(disk, bytes)],
    ["Running jobs", share(running, count)],
    ["Queued jobs", share(queued, count)],
    ["Deleted when unused for", days && `${days} days`],
  ]);
}

// Lists what is in the last quarter of the time for which the service keeps unused things.
async function expiringCard(keptDays) {
  const { items } = await api(`expired?days=${0.75 * keptDays}`);
  const expiringRow = ({ ref, name, bytes: size, last_used_at: used }) => [
    ref.startsWith("job:") ? h("a", { href: `#/jobs/${ref.slice("job:".length)}` }, name ?? ref) : name,
    bytes(size),
    time(new Date(Date.parse(used) + keptDays * MILLISECONDS_A_DAY).toISOString()),
  ];
  const rows = items.map(expiringRow);
  return card("Soon to be deleted, unless a job uses it",
    rows.length ? table(["Name", "Size", "Goes"], rows) : note("Nothing."));
}

export function uploadsPage(root, query) {
  const receive = (files) => startUpload(files, TARGET);
  const [underWay, used, list] = [h("ul", { class: "items" }), h("div"), h("div")];
  let expiring;
  const zone = h("div", { class: "picker drop-zone" },
    underWay, h("strong", {}, "Drop files or a folder here"), fileButton("Choose files", receive));
  root.append(heading("Uploads"), card(null, acceptDrops(zone, receive), used), list);

  return async () => {
    show(underWay, transferItems(TARGET));
    const wanted = listQuery({ cursor: cursorOf(query), limit: ROWS });
    const [{ items, next_cursor: next }, me] = await Promise.all([api(`uploads?${wanted}`), api("me")]);
    show(used, usage(me));
    const uploads = items.length ? card(null, table(HEADINGS, items.map(row))) : empty("No uploads here.");
    show(list, uploads, pager("uploads", query, next));
    if (me.keep_days && !expiring) root.append((expiring = await expiringCard(me.keep_days)));
  };
}
