"""Which files of a folder are read: --exclude, and those that are not corpus."""

import pytest

from maskmill.events import ignore
from maskmill.specs.data import CorpusSettings
from maskmill_pipeline.corpus.files import find_inputs
from tests.corpora import read
from tests.corpus_files import PNG, SENTENCES, notices, page, write
from tests.refusals import refused

FIRST = SENTENCES[0]
RECORD = '{"text": "A record."}'


def found(folder, name="", held_out=(), **options):
    settings = CorpusSettings(inputs=[folder / name], **options)
    inputs = find_inputs(settings.inputs, list(map(str, held_out)), "out", ignore, settings)
    return [path.removeprefix(f"{folder}/") for item in inputs for path in item.files]


@pytest.mark.parametrize(
    ("patterns", "left_out"),
    [
        (["*.log"], ["B.LOG", "old/c.log"]),
        (["old"], ["new/old/e.txt", "old/c.log", "old/d.txt"]),
        (["old/", "a.txt"], ["a.txt", "new/old/e.txt", "old/c.log", "old/d.txt"]),
        (["./drafts/old/*.txt"], ["old/d.txt"]),
        (["new/**/*.txt"], ["new/old/e.txt"]),
        (["drafts", "draft*", "ld"], []),
    ],
)
@pytest.mark.parametrize("name", ["", "**/*.*"])
def test_exclude_matches_the_ends_of_paths_below_the_input(tmp_path, name, patterns, left_out):
    names = ["B.LOG", "a.txt", "new/old/e.txt", "old/c.log", "old/d.txt"]
    folder = write(tmp_path / "drafts", dict.fromkeys(names, FIRST))
    assert found(folder, name, exclude=patterns) == [name for name in names if name not in left_out]


def test_exclude_says_what_it_did(tmp_path):
    folder = write(tmp_path, {"a.txt": FIRST, "b.txt": FIRST})
    said = notices(*sorted(folder.iterdir()), exclude=["b.*", "*.txt.bak", "b.txt"])
    assert said.startswith("--exclude leaves out b.txt.\nWarning: --exclude *.txt.bak matches no file.\n")
    assert found(folder, held_out=[folder / "b.txt"], exclude=["b.txt"]) == ["a.txt", "b.txt"]
    with refused("--exclude leaves no file"):
        found(folder, exclude=["*.txt"])


def test_a_sites_other_files_are_skipped_and_listed_together(tmp_path):
    others = {"_sources/a.rst.txt": FIRST, "_static/words.json": "{}", "a_files/ad": "go()", "find.js": "go()"}
    others |= {"font.bin": PNG, "logo.PNG": PNG, "style.css": "p {}"}
    folder = write(tmp_path, {"a.html": page(FIRST), "notes.txt": FIRST, "tax_files/b.txt": FIRST, **others})
    (folder / "find.js").unlink()
    (folder / "find.js").symlink_to("gone.js")
    assert found(folder) == ["a.html", "notes.txt", "tax_files/b.txt"]
    names = "a.rst.txt, ad, find.js, font.bin, logo.PNG, style.css, words.json"
    assert notices(folder).startswith(f"Skipping {names}: not part of the corpus.\nReading ")
    assert "style.css" in found(folder, input_format="text", exclude="*.js")
    assert found(folder, "*.css") == ["style.css"]
    write(folder, {f"{number}.jpg": PNG for number in range(30)})
    assert notices(folder).startswith("Skipping 37 files (*.jpg (30), ")


def test_a_programs_code_is_corpus_although_it_has_a_page(tmp_path):
    folder = write(tmp_path, {"index.html": page(FIRST), **{f"{number}.js": "go()" for number in range(11)}})
    assert len(found(folder)) == 12


def test_a_readme_is_corpus_among_markdown_and_not_among_tables(tmp_path):
    manual = write(tmp_path / "manual", {"README.md": FIRST, "a.md": FIRST, "b.jsonl": RECORD, "mkdocs.yml": "a: b"})
    assert found(manual) == ["README.md", "a.md", "b.jsonl", "mkdocs.yml"]
    assert found(manual, strip_markup=True) == ["README.md", "a.md", "b.jsonl"]
    assert found(write(tmp_path / "data", {"README.md": FIRST, "a.jsonl": RECORD})) == ["a.jsonl"]


def test_a_binary_file_is_refused_if_it_is_named_or_all_there_is(tmp_path):
    folder = write(tmp_path, {"blob": PNG, "report.docx": b"PK\3\4"})
    with refused("blob is a binary file"):
        read(folder / "blob")
    with refused("holds no file that maskmill reads, only blob, report.docx"):
        read(folder)
