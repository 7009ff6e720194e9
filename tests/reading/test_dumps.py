"""WARC and WET, WikiExtractor's output, Arrow and FASTQ."""

import gzip
import json

import pyarrow as pa
import pyarrow.feather
import pytest

from tests.corpora import documents_of, read, read_batches, read_skipping
from tests.corpus_files import PNG, SENTENCES, answer, arrow_stream, notices, page, warc_record, wiki_article, write
from tests.refusals import refused

FIRST, SECOND, THIRD = SENTENCES
DOCUMENTS = [f"{text}\n" for text in SENTENCES]
_PACKED = gzip.compress(page(THIRD).encode())
CRAWL = [
    warc_record("software: none", "warcinfo", "application/warc-fields"),
    warc_record("GET / HTTP/1.1\r\n\r\n", "request", "application/http; msgtype=request"),
    answer(page(FIRST)),
    answer(PNG, "Content-Type: image/png"),
    answer(page("There is no such page here, and there never was one."), status="404 Not Found"),
    answer("User-agent: *", "Content-Type: text/plain", url="https://a.test/robots.txt"),
    answer(page(SECOND).encode("cp1252"), "Content-Type: Text/HTML; charset=ISO-8859-1"),
    answer(
        b"%x\r\n%s\r\n0\r\n\r\n" % (len(_PACKED), _PACKED),
        "Content-Type: text/html\r\nTransfer-Encoding: chunked\r\nContent-Encoding: gzip",
    ),
]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_crawl_gives_its_pages_and_counts_the_other_answers(tmp_path, pack):
    batches, counts = read_batches(write(tmp_path, {"crawl": b"".join(map(pack, CRAWL))}))
    assert (documents_of(batches), counts) == (DOCUMENTS, {"answers_without_a_page": 3})


def test_a_page_with_an_unknown_character_set_is_decoded_by_what_it_declares(tmp_path):
    body = page(SECOND, head='<meta charset="latin1">').encode("cp1252")
    path = write(tmp_path, {"a.warc": answer(body, "Content-Type: text/html; charset=iso-9592-1")})
    assert read(path) == DOCUMENTS[1:2]


def test_wet_gives_its_texts_and_its_headers_only_as_plain_text(tmp_path):
    records = [warc_record(f"{text}\n\n{text}", "conversion", "text/plain") for text in SENTENCES]
    path = write(tmp_path, {"a.warc.wet": b"".join([CRAWL[0], *records])})
    assert read(path) == [2 * document for document in DOCUMENTS]
    assert read(path, input_format="text")[0].startswith("WARC/1.0\nWARC-Type: warcinfo\n")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.warc", b"".join(CRAWL)[:-30]),
        ("a.warc", b"".join(CRAWL[:-1]) + CRAWL[-1][:40]),
        ("a.warc", b"".join(CRAWL[:-1]) + b"junk\r\n" + CRAWL[-1]),
        ("a.warc.gz", b"".join(map(gzip.compress, CRAWL))[:-60]),
    ],
    ids=["body", "header", "junk", "gzip"],
)
def test_a_cut_off_crawl_is_named_and_keeps_its_whole_pages(tmp_path, name, content):
    with refused(f"{name} is damaged or cut off"):
        read(path := write(tmp_path, {name: content}))
    documents, counts = read_skipping(path)
    assert (documents, counts["cut_off_files"]) == (DOCUMENTS[:2], 1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gzip.compress(b" " * (20 << 20), 1), "over the limit of 16 MiB"),
        (lambda: b"junk", "cannot be decoded"),
    ],
)
def test_a_bad_page_of_a_crawl_is_named_by_its_address_and_costs_no_other(tmp_path, make, message):
    bad = answer(make(), "Content-Type: text/html\r\nContent-Encoding: gzip", url="https://a.test/bad")
    with refused(f"a.warc, the page 'https://a.test/bad': .*{message}"):
        read(path := write(tmp_path, {"a.warc": bad + CRAWL[2]}))
    assert read_skipping(path) == (DOCUMENTS[:1], {"broken_records": 1})


def test_wikiextractors_articles_lose_their_tags_and_escapes(tmp_path):
    articles = [
        wiki_article(1, "Frost", f'&lt;templatestyles src="a.css"/&gt;{FIRST}\n\nSalt &amp; ice, if a &lt; b.\n'),
        wiki_article(2, "Hoar frost", ""),
        wiki_article(3, "Bell", SECOND),
    ]
    folder = write(tmp_path, {"AA/wiki_00": "".join(articles[:2]), "AA/wiki_01": articles[2].replace("\n", "\r\n")})
    assert read(folder) == [f"Frost\n{FIRST}\nSalt & ice, if a < b.\n", f"Bell\n{SECOND}\n"]
    assert read(folder, input_format="text")[0].startswith('<doc id="1"')
    as_json = {"id": "1", "revid": "9", "url": "https://w.test/?curid=1", "title": "Frost", "text": "Salt &amp; ice."}
    assert read(write(tmp_path, {"wiki_02": json.dumps(as_json)})) == ["Salt & ice.\n"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (wiki_article(2, "Cut", "Half")[:-7], "line 6: the article has no </doc>"),
        ("Stray\n", "line 6: the text has no"),
    ],
)
def test_a_broken_article_is_named_and_costs_no_other(tmp_path, fault, message):
    content = wiki_article(1, "A", FIRST) + fault + wiki_article(3, "B", SECOND)
    with refused(message):
        read(path := write(tmp_path, {"wiki_00": content}))
    assert read_skipping(path) == ([f"A\n{FIRST}\n", f"B\n{SECOND}\n"], {"broken_records": 1})


@pytest.mark.parametrize(
    "column",
    [
        pa.array(SENTENCES),
        pa.array(SENTENCES, pa.large_string()),
        pa.array(SENTENCES, pa.string_view()),
        pa.array(SENTENCES).dictionary_encode(),
        pa.array([[text] for text in SENTENCES]),
        pa.array([{"story": text} for text in SENTENCES]),
    ],
    ids=lambda column: str(column.type),
)
def test_arrow_streams_and_files_give_their_column_of_prose(tmp_path, column):
    table = pa.table({"id": ["a", "b", "c"], "story": column})
    assert read(write(tmp_path, {"stream": arrow_stream(table)})) == DOCUMENTS
    pyarrow.feather.write_feather(table, tmp_path / "a.feather", compression="zstd", chunksize=2)
    assert read(tmp_path / "a.feather") == DOCUMENTS


def test_a_saved_dataset_is_read_without_its_state_and_its_caches(tmp_path):
    data = arrow_stream(pa.table({"text": SENTENCES}))
    files = {"data-00000-of-00001.arrow": data, "cache-1c80317fa3b1799d.arrow": data}
    folder = write(tmp_path, files | {"state.json": '{"_split": "train"}', "dataset_info.json": '{"citation": ""}'})
    assert read(folder) == DOCUMENTS
    assert notices(folder).startswith("Skipping cache-1c80317fa3b1799d.arrow, dataset_info.json, state.json: not part")


def test_a_saved_test_split_is_not_trained_on_without_a_warning(tmp_path):
    data = arrow_stream(pa.table({"text": SENTENCES}))
    folder = write(tmp_path, {"train/data.arrow": data, "test/data.arrow": data})
    assert "several splits, and all of them are read" in notices(folder)
    assert "Warning" not in notices(folder, exclude="test")


def test_cut_off_arrow_is_named_and_an_oversized_batch_is_refused(tmp_path, monkeypatch):
    path = write(tmp_path, {"a.arrow": arrow_stream(pa.table({"text": SENTENCES}))[:-30]})
    with refused("a.arrow is damaged or cut off"):
        read(path)
    assert read_skipping(path) == (DOCUMENTS[:2], {"cut_off_files": 1})
    monkeypatch.setattr("maskmill.corpus.formats.columnar.arrow.BATCH_LIMIT", 160)
    with refused("a batch of rows is over the limit"):
        read(path)


READS = "@one é\nACGTACGTAC\n+\n@CCCGGGAAA\n@two\nggNttacg\n+two\nACGTACGT\n@trimmed away\n\n+\n\n"


@pytest.mark.parametrize(
    "content",
    [
        READS,
        f"\ufeff\n{READS}\n\n",
        READS.replace("\n", "\r\n"),
        READS.replace("\n", "\r"),
        READS.replace("\n", " \t\n"),
    ],
    ids=["plain", "blank lines", "crlf", "cr", "spaces"],
)
@pytest.mark.parametrize("name", ["a.fq", "reads"])
def test_fastq_gives_its_bases_and_never_its_qualities(tmp_path, name, content):
    assert read(write(tmp_path, {name: content}), kmer_size=3) == ["ACGTACGTAC\n", "TTACG\n"]


def test_a_broken_read_is_named_by_its_line(tmp_path):
    path = write(tmp_path, {"a.fastq": READS.replace("+two\nACGT", "+two\n")})
    with refused(r"a.fastq, line 5: not a read of four lines \(Length of sequence and qualities differ\)"):
        read(path, kmer_size=3)
    assert read_skipping(path, kmer_size=3) == (["ACGTACGTAC\n"], {"broken_records": 1})
    with refused("a.fastq, line 6: .*is not a base"):
        read(write(tmp_path, {"a.fastq": READS.replace("ggN", "gg7")}), kmer_size=3)
    with refused("bad.fq, line 4 .*not valid UTF-8"):
        read(write(tmp_path, {"bad.fq": READS.encode().replace(b"GGGAAA", b"GGG\xffAA")}), kmer_size=3)
    with refused("a.fastq is FASTQ, which needs k-mers"):
        read(path)
