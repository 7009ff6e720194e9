// What `clean` and `vocab` report, and the files of a job that makes some.

import { action, refusalOf } from "../view/actions.js";
import { card, columns, facts, h, note, table } from "../view/dom.js";
import { download } from "../view/downloads.js";
import { bytes, count, percent } from "../view/format.js";

export function cleaningCard({ dropped, documents_in: read, documents_out: kept, bytes_in: before, bytes_out: after }) {
  const counts = [["Documents read", count(read), bytes(before)], ["Documents kept", count(kept), bytes(after)]];
  const reasons = Object.entries(dropped).map(([reason, some]) => [reason, `${count(some)} (${percent(some / read)})`]);
  return columns(
    card("Cleaning", facts(counts, "large")),
    card("Dropped", reasons.length ? facts(reasons) : "Nothing."));
}

export function vocabularyCard({ vocab_size: size, added, lowercase, strip_accents: stripsAccents }) {
  return card("Vocabulary", facts([
    ["Tokens", count(size)],
    ["Added", count(added)],
    ["Case", lowercase ? "folded" : "kept"],
    ["Accents", stripsAccents ? "stripped" : "kept"],
  ], "large"));
}

export function filesCard(job, { items, next_cursor: hasMore }) {
  function row({ path, bytes: size }) {
    const parts = path.split("/");
    const save = () => download(`jobs/${job.id}/files/${parts.map(encodeURIComponent).join("/")}`, parts.at(-1));
    return { key: path, cells: [h("bdi", {}, path), bytes(size), [action(path, "Download", save), refusalOf(path)]] };
  }
  return items.length > 0 && card("Files",
    table(["File", "Size", ""], items.map(row)),
    hasMore && note(`These are the first ${count(items.length)}.`));
}
