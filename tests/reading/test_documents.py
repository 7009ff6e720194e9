"""HTML, Markdown, reStructuredText and PDF: a file is one document, and gives its text without markup."""

import gzip

import pytest

from maskmill.corpus import formats
from tests.corpora import read, read_batches, read_skipping
from tests.corpus_files import SENTENCES, notices, page, pdf, write
from tests.refusals import refused

FIRST, SECOND, THIRD = SENTENCES


@pytest.mark.parametrize("name", ["a.html", "A.HTM", "index", "a.html.gz"])
def test_a_page_gives_its_paragraphs_without_navigation(tmp_path, name):
    wrapped = FIRST.replace(" stood ", "\n  <em>stood</em> ")
    docbook = '<div class="navfooter"><table><tr><td>Prev</td><td>Up</td></tr></table></div><script>go()</script>'
    content = page(wrapped, SECOND.replace("é", "&eacute;")).replace("</body>", f"{docbook}</body>").encode()
    path = write(tmp_path, {name: gzip.compress(content) if name.endswith(".gz") else content})
    assert read(path) == [f"{FIRST}\n{SECOND}\n"]
    assert read(path, keep_layout=True) == [f"{FIRST}\n\n{SECOND}\n"]
    assert read(path, documents="blank-line") == [f"{FIRST}\n", f"{SECOND}\n"]
    assert read(path, input_format="text")[0].startswith("<!DOCTYPE html>\n<html>")


@pytest.mark.parametrize(
    ("declared", "real", "options"),
    [
        ("iso-8859-1", "cp1252", {}),
        ("iso-8859-1", "utf-8", {}),
        ("iso-8859-1", "utf-16", {}),
        ("utf-8", "utf-8-sig", {}),
        ("utf-8", "cp1252", {"encoding": "cp1252"}),
    ],
)
def test_a_page_is_decoded_as_it_declares_unless_it_plainly_is_unicode(tmp_path, declared, real, options):
    content = page(f"“{SECOND}”", head=f'<meta http-equiv="Content-Type" content="text/html; charset={declared}">')
    assert read(write(tmp_path, {"a.html": content.encode(real)}), **options) == [f"“{SECOND}”\n"]


def test_a_page_in_an_undeclared_encoding_is_refused_with_its_line(tmp_path):
    with refused(r"a\.html, line 3 .*not valid UTF-8.*--encoding cp1252"):
        read(write(tmp_path, {"a.html": page(FIRST, SECOND).encode("cp1252")}))


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("a.html", lambda: "<div></span>" * 200_000, "nested deeper than the limit of 1,000"),
        ("a.html", lambda: "<div/>" * 200_000, "nested deeper than the limit of 1,000"),
        ("a.html.gz", lambda: gzip.compress(b"<p>word " * 3_000_000, 1), "over the limit of 16 MiB for HTML"),
        ("a.md", lambda: "word " * 1_000_000, "over the limit of 4 MiB for Markdown"),
        ("a.rst", lambda: "".join(f"{' ' * depth}a\n\n" for depth in range(200)), "docutils cannot parse it"),
        ("a.pdf", lambda: pdf([FIRST])[:60], "the PDF is damaged or cut off"),
        ("a.pdf", lambda: page("Not found"), "the PDF is damaged or cut off"),
    ],
)
def test_a_file_that_is_past_a_limit_or_damaged_is_named_and_can_be_skipped(tmp_path, name, make, message):
    folder = write(tmp_path, {name: make(), "b.txt": FIRST})
    with refused(rf"{name}: .*{message}.*--on-error skip"):
        read(folder, strip_markup=True)
    assert read_skipping(folder, strip_markup=True) == ([f"{FIRST}\n"], {"broken_records": 1})


def test_a_list_of_prose_is_kept_and_a_list_of_links_is_not(tmp_path):
    menu = '<ul><li><a href="/a">Apples</a></li><li><a href="/b">Pears</a> (3)</li></ul>'
    prose = f'<UL class="plain"><li>{SECOND}<ul><li><a href="/c">See</a> above.</li></ul></li></UL>'
    content = page(FIRST).replace("</body>", f"{menu}{prose}</body>")
    assert read(write(tmp_path, {"a.html": content})) == [f"{FIRST}\n{SECOND}\nSee above.\n"]


def test_a_character_that_stands_alone_between_tags_is_kept(tmp_path):
    content = page("<q>“<b>x</b>&rdquo;</q> → <i>y</i>", "我<b>的</b>书<i>\ue001</i>").replace(
        "<body>", "<body><div><div>"
    )
    assert read(write(tmp_path, {"a.html": content})) == ["“x” → y\n我的书\n"]


def test_many_tags_that_are_closed_or_need_no_end_are_not_deep(tmp_path):
    content = page(*[f"<b>{FIRST}</b><br><a name=x><svg><path/></svg><font>"] * 1200)
    assert read(write(tmp_path, {"a.html": content})) == [f"{FIRST}\n" * 1200]


MARKDOWN = """---
title: Frost
---
# The *orchard* {#top}

After the [frost](https://a.test/frost "Frost"), the `orchard`
stood **bare**[^1] &amp; cold. ![A tree](tree.png)<!-- a note -->

{{< note >}}

- one
- two<br>three

| Tree | Age |
|---|---|
| pear | 7 |

```python
if cold:
    wait()
```

<div align="center"><p>A <b>centred</b>
line.</p><script>go()</script></div>
"""
RST = """.. _top:

The *orchard*
=============

.. module:: orchard
   :synopsis: Trees.

After the :ref:`frost <weather>`, the ``orchard``
stood |state|, see :func:`~trees.prune` and `this <https://a.test>`_.

.. |state| replace:: bare
.. A comment.
.. include:: secret.txt

.. function:: prune(tree, depth=1)
   :noindex:

   Cut a :class:`Tree` back.

   .. versionchanged:: 3.2
      It waits for
      the thaw.

.. code-block:: python
   :linenos:
   :caption: Waiting

   if cold:
       wait()

====  ===
Tree  Age
====  ===
pear  7
====  ===
"""


@pytest.mark.parametrize(
    ("name", "source", "expected"),
    [
        (
            "a.md",
            MARKDOWN,
            "The orchard\nAfter the frost, the orchard stood bare & cold.\none\ntwo\nthree\nTree\tAge\npear\t7\n"
            "if cold:\nwait()\nA centred line.\n",
        ),
        (
            "a.rst",
            RST,
            "The orchard\nAfter the frost, the orchard stood bare, see prune and this.\nprune(tree, depth=1)\n"
            "Cut a Tree back.\nIt waits for the thaw.\nif cold:\nwait()\nTree\tAge\npear\t7\n",
        ),
    ],
    ids=["markdown", "rst"],
)
def test_markup_goes_only_if_that_is_asked_for(tmp_path, monkeypatch, name, source, expected):
    monkeypatch.chdir(write(tmp_path, {name: source, "secret.txt": "A secret.", "plain.txt": source}))
    assert read(tmp_path / name, strip_markup=True) == [expected]
    assert read(tmp_path / "plain.txt", input_format={"a.md": "markdown", "a.rst": "rst"}[name]) == [expected]
    assert read(tmp_path / name) == read(tmp_path / "plain.txt", strip_markup=True)
    assert read(write(tmp_path, {name: source.replace("\n", "\r\n").encode("utf-16")}), strip_markup=True) == [
        expected
    ]


def test_a_pdf_gives_whole_sentences_without_running_heads(tmp_path):
    trees = ["pear", "plum", "quince"]
    pages = [
        [
            "A Book of Orchards",
            f"The {tree}",
            f"After the frost, the {tree} tree stood bare for many weeks, and no-",
            f"body came up from the village to prune the {tree} until the month of",
            f"May, at the café of the {tree}.",
            f"Page {number}",
        ]
        for number, tree in enumerate(trees, 9)
    ]
    expected = "".join(
        f"The {tree}\nAfter the frost, the {tree} tree stood bare for many weeks, and nobody came up from the village "
        f"to prune the {tree} until the month of May, at the café of the {tree}.\n"
        for tree in trees
    )
    for name, content in {"a.pdf": pdf(*pages), "b.pdf.gz": gzip.compress(pdf(*pages)), "c": pdf(*pages)}.items():
        assert read(write(tmp_path, {name: content})) == [expected]
    with refused("a.pdf is PDF. Leave --input-format out"):
        read(tmp_path / "a.pdf", input_format="text")


def test_a_scan_is_counted_and_a_pdf_of_too_many_pages_is_refused(tmp_path, monkeypatch):
    assert read_batches(write(tmp_path, {"scan.pdf": pdf([], [])}))[1]["PDFs_without_text"] == 1
    monkeypatch.setattr("maskmill.corpus.formats.documents.pdf.MOST_PAGES", 1)
    with refused("scan.pdf: it has 2 pages, and the limit is 1"):
        read(tmp_path / "scan.pdf")


def test_a_missing_extra_is_named_with_the_file_and_can_be_avoided(tmp_path, monkeypatch):
    monkeypatch.setattr("maskmill.errors.is_installed", lambda module: module != "pypdfium2")
    formats._require_libraries.cache_clear()
    folder = write(tmp_path, {"a.pdf": pdf([FIRST]), "b.txt": SECOND})
    with refused(r'a\.pdf is PDF\. .*documents extra.*--exclude.*pip install "\.\[documents\]"$'):
        notices(folder)
    assert read(folder, exclude="*.pdf") == [f"{SECOND}\n"]
