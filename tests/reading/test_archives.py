"""A tar or zip archive gives what its folder would give."""

import gzip
import io
import json
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.corpora import documents_of, read, read_batches, read_skipping
from tests.corpus_files import PNG, SENTENCES, notices, page, pdf, tar_of, write, zip_of
from tests.refusals import refused

FIRST, SECOND, THIRD = SENTENCES
PACKERS = {
    "a.zip": zip_of,
    "a.tar": tar_of,
    "a.tgz": lambda files: tar_of(files, "gz"),
    "nameless": lambda files: tar_of(files, "xz"),
}
each_archive = pytest.mark.parametrize("name", PACKERS)


def parquet_of(texts):
    pq.write_table(pa.table({"text": texts}), data := io.BytesIO(), row_group_size=50, compression="none")
    return data.getvalue()


def noise(count):
    """Lines that do not compress to nothing."""
    return [np.random.default_rng(number).bytes(500).hex() for number in range(count)]


@each_archive
def test_an_archive_gives_what_its_folder_gives(tmp_path, name):
    files = {
        "README.md": "About these files.",
        "__MACOSX/._a.html": b"\0\5\x16\7",
        "a.html": page(FIRST),
        "b/blob": PNG,
        "b/c.csv": f'id;text\n1;"{SECOND}"\n',
        "b/d.jsonl.gz": gzip.compress(json.dumps({"text": THIRD}).encode()),
        "b/logo.png": PNG,
        "e.parquet": parquet_of(["A row."]),
        "f.pdf": pdf(["A page."]),
        "g.txt": "One.\n\nTwo.".encode("utf-16"),
        "h.txt": "",
        "style.css": "p {}",
    }
    expected = [f"{text}\n" for text in [*SENTENCES, "A row.", "A page.", "One.", "Two."]]
    batches, counts = read_batches(archive := write(tmp_path, {name: PACKERS[name](files)}), split_size=500)
    assert documents_of(batches) == read(write(tmp_path / "unpacked", files)) == expected
    assert counts == {"members_that_are_not_corpus": 5}
    assert "Skipping README.md, blob, logo.png, style.css among" in notices(archive)
    assert read(archive, exclude=["b", "*.P*", "*.md"]) == [expected[0], *expected[-2:]]


@each_archive
def test_members_that_are_too_large_to_hold_are_streamed(tmp_path, monkeypatch, name):
    monkeypatch.setattr("maskmill.corpus.archives.HELD_BYTES", 1000)
    lines = noise(300)
    nested = "".join(json.dumps({"data": {"text": line}}) + "\n" for line in lines)
    files = {"a.jsonl": nested, "b.txt": "\n\n".join(lines)}
    assert read(write(tmp_path, {name: PACKERS[name](files)})) == [f"{line}\n" for line in 2 * lines]
    assert read(write(tmp_path, {name: PACKERS[name]({"c.parquet": parquet_of(lines)})})) == [f"{n}\n" for n in lines]


def test_a_compressed_tar_is_unpacked_again_to_place_a_fault_far_into_a_member(tmp_path, monkeypatch):
    monkeypatch.setattr("maskmill.corpus.archives.RECORD_LIMIT", 2 << 20)
    monkeypatch.setattr("maskmill.corpus.archives.HELD_BYTES", 1000)
    text = ("\n".join(noise(100) * 90) + "\n").encode() + b"caf\xe9\n"
    with refused(r"a.tgz/b.txt, line 9,001 .*not valid UTF-8"):
        read(write(tmp_path, {"a.tgz": gzip.compress(tar_of({"a.txt": FIRST, "b.txt": text}), 1)}))
    with refused("a.tgz/c.parquet is Parquet, which cannot be streamed"):
        read(write(tmp_path, {"a.tgz": gzip.compress(tar_of({"c.parquet": parquet_of(noise(2200))}), 1)}))


def test_an_archive_may_hold_archives_but_those_may_not(tmp_path):
    inner = {"1.xz": tar_of({"a.txt": FIRST}, "xz"), "2.zip": zip_of({"b.txt": SECOND})}
    assert read(write(tmp_path, {"a.tar.gz": tar_of(inner, "gz")})) == [f"{FIRST}\n", f"{SECOND}\n"]
    with refused("a.zip/b.zip/1.xz lies in 2 archives"):
        read(write(tmp_path, {"a.zip": zip_of({"b.zip": zip_of(inner)})}))


def test_joined_tars_are_read_to_the_end_and_links_and_paths_lead_nowhere(tmp_path):
    with tarfile.open(fileobj=(links := io.BytesIO()), mode="w") as archive:
        link = tarfile.TarInfo("link.txt")
        link.type, link.linkname = tarfile.SYMTYPE, str(write(tmp_path, {"secret.txt": "A secret."}))
        archive.addfile(link)
    path = write(tmp_path / "in", {"a.tar": tar_of({"../a.txt": FIRST}) + links.getvalue() + tar_of({"/b": SECOND})})
    assert read(path) == [f"{FIRST}\n", f"{SECOND}\n"]
    assert sorted(file.name for file in tmp_path.rglob("*")) == ["a.tar", "in", "secret.txt"]


def test_a_genome_archive_gives_its_genome(tmp_path):
    files = {"README.md": "About.", "md5sum.txt": f"{'0' * 32}  a.fna\n", "data/dataset_catalog.json": '{"a": "b"}'}
    files |= {"data/genomic.gff": "##gff", "data/z.fna": ">chr1\nACGTACGT\n"}
    assert read(write(tmp_path, {"ncbi.zip": zip_of(files)}), kmer_size=3) == ["ACGTACGT\n"]


def test_each_member_is_a_file_of_its_own(tmp_path):
    path = write(tmp_path, {"a.zip": zip_of({"a.txt": "One.\n\nTwo.", "b.txt": "Three."})})
    assert read(path, documents="file") == ["One.\nTwo.\n", "Three.\n"]
    groups = [group for batch in read_batches(path, split_by="file")[0] for group in batch.table["group"]]
    assert groups[0] == groups[1] != groups[2]


def _declaring(size, kind=tarfile.REGTYPE):
    entry = tarfile.TarInfo("huge.txt")
    entry.size, entry.type = size, kind
    return gzip.compress(entry.tobuf(tarfile.GNU_FORMAT) + b"a" * 2000)


def _zip_with(change):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("a.txt", FIRST)
        change(archive.infolist()[0])
    return data.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (_declaring(1 << 40), "unpacks to more than the limit for an archive"),
        (_zip_with(lambda entry: setattr(entry, "file_size", 1 << 30)), "unpacks to more than the limit"),
        (_declaring(1 << 30, tarfile.XHDTYPE), "a member's header is over the limit of 32 MiB"),
        (_zip_with(lambda entry: setattr(entry, "flag_bits", 1)), "a.txt needs a password"),
        (zip_of({"a.txt": FIRST}, zipfile.ZIP_BZIP2), "another method than Deflate"),
        (zip_of({"[Content_Types].xml": "<a/>"}), "an Office document"),
    ],
    ids=["tar bomb", "zip bomb", "header", "password", "method", "office"],
)
def test_an_archive_past_a_limit_is_refused_before_it_is_unpacked(tmp_path, content, message):
    with refused(message):
        notices(write(tmp_path, {"archive": content}), on_error="skip")


THREE = {f"{number}.txt": text for number, text in enumerate(SENTENCES)}


def _flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize(
    ("content", "named", "kept"),
    [
        (tar_of(THREE)[:2570], "a/2.txt", [0, 1]),
        (tar_of(THREE)[:2048], "a", [0, 1]),
        (tar_of(THREE)[:2100], "a", [0, 1]),
        (_flipped(tar_of(THREE), 1024), "a", [0]),
        (gzip.compress(tar_of(THREE), 0)[:2600], "a", [0, 1]),
        (zip_of(THREE)[:-30], "a", []),
        (zip_of(THREE)[:40] + zip_of(THREE)[60:], "a", []),
        (zip_of(THREE, zipfile.ZIP_STORED).replace(b"pupils", b"pupilz"), "a/1.txt", [0, 2]),
        (zip_of({**THREE, "1.txt": _flipped(gzip.compress("".join(noise(99)).encode()), -6)}), "a/1.txt", [0, 2]),
    ],
    ids=["member", "between", "in header", "header", "tgz", "zip", "gap", "checksum", "gzip in zip"],
)
def test_damage_is_named_and_skipping_keeps_the_sound_members(tmp_path, content, named, kept):
    with refused(f"/{named} is damaged or cut off.*--on-error skip"):
        read(path := write(tmp_path, {"a": content}))
    documents, counts = read_skipping(path)
    assert documents == [f"{SENTENCES[number]}\n" for number in kept]
    assert counts.keys() <= {"cut_off_files", "damaged_members"}
    assert counts
