"""Looking at files before a job reads them: the preview, and refusals at submission."""

import gzip
import io
import json
import os
import time
import zipfile
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from maskmill_api import ApiError, limits
from maskmill_api.service.examiner import UnknownError
from tests.tasks import write_task

FIRST, SECOND = "The first note says that all is well today.", "The second note says that the ward is full."
TABLE = f"id,note\n1,{FIRST}\n2,{SECOND}\n".encode()
TWO_TEXTS = f"question,answer\n{FIRST},{SECOND}\n{SECOND},{FIRST}\n".encode()
IMAGE = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 4


def uploaded(service, **files):
    form = [("file", (name.replace("_", "."), content)) for name, content in files.items()]
    return service.http.post("v1/uploads", files=form).json()["ref"]


def packed(write):
    write(file := io.BytesIO())
    return file.getvalue()


def as_zip(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("inner/notes.csv", TABLE)


def test_a_preview_shows_each_formats_columns_and_the_text_that_will_be_read(service):
    lines = "".join(json.dumps({"id": number, "note": text}) + "\n" for number, text in ((1, FIRST), (2, SECOND)))
    cases = {
        "a_csv": (TABLE, "CSV"),
        "b_csv": (TABLE.decode().encode("utf-16"), "in utf-16"),
        "a_jsonl_gz": (gzip.compress(lines.encode()), "JSON"),
        "a_parquet": (packed(partial(pq.write_table, pa.table({"id": [1, 2], "note": [FIRST, SECOND]}))), "Parquet"),
        "a_zip": (packed(as_zip), "in an archive"),
    }
    for name, (content, words) in cases.items():
        preview = service.client.preview({"inputs": [ref := uploaded(service, **{name: content})]})
        (shown,) = preview.inputs
        assert (preview.fault, shown.ref, shown.files, shown.bytes) == (None, ref, 1, len(content))
        assert (words in shown.reading[0], shown.text_field, shown.text) == (True, "note", f"{FIRST}\n\n{SECOND}")
        assert {column.name: column.values for column in shown.columns} == {"id": ["1", "2"], "note": [FIRST, SECOND]}


def test_a_preview_says_what_is_skipped_and_what_it_cannot_look_into(service, cli):
    folder = uploaded(service, long_txt="é".encode() * 5000, logo_png=IMAGE)
    unfinished = service.client.submit("clean", {"inputs": ["corpus.txt"]}).id
    preview = service.client.preview({"inputs": [f"job:{unfinished}", folder]})
    assert [(each.files, each.text, each.columns) for each in preview.inputs] == [(None, "", []), (2, "é" * 1000, [])]
    assert preview.notes == ["Skipping logo.png: not part of the corpus."]
    outcome = cli("jobs", "preview", uploaded(service, a_csv=TWO_TEXTS), "--server", service.url)
    assert (outcome.status, "'question': 'The first" in outcome.out, "plainly the text" in outcome.out) == (
        1,
        True,
        True,
    )


def test_what_would_fail_later_is_refused_with_its_field_and_the_preview_still_has_the_columns(service):
    image, table, unclear = (
        uploaded(service, **file) for file in ({"a_png": IMAGE}, {"a_csv": TABLE}, {"a_csv": TWO_TEXTS})
    )
    cases = [
        ({"inputs": [image]}, "inputs", f"{image}/a.png is a binary file", []),
        ({"inputs": [uploaded(service, a_png=IMAGE, b_jpg=IMAGE)]}, "inputs", "holds no file that maskmill reads", []),
        ({"inputs": [table], "text_field": "noet"}, "text_field", "has no field 'noet'", ["id", "note"]),
        ({"inputs": [unclear]}, "text_field", "no field is plainly the text", ["question", "answer"]),
    ]
    for spec, field, words, columns in cases:
        preview = service.client.preview(spec)
        assert (preview.fault.field, words in preview.fault.message) == (f"spec.{field}", True), preview
        assert [column.name for column in preview.inputs[0].columns] == columns
        for kind in ("run", "clean", "vocab"):
            with pytest.raises(ApiError) as caught:
                service.client.submit(kind, spec)
            assert (caught.value.status, str(caught.value)) == (422, f"spec.{field}: {preview.fault.message}")
    assert not list(service.client.jobs())
    assert service.client.submit("run", {"inputs": [unclear], "text_field": "Answer"})


def test_each_other_setting_that_names_a_column_or_a_file_is_checked_too(stocked):
    table, image = uploaded(stocked, a_csv=TABLE), uploaded(stocked, a_png=IMAGE)
    task = write_task(stocked.data, "classification")[0].name
    model = f"job:{stocked.client.submit('train', {'dataset': 'dataset'}).id}"
    cases = [
        ("run", {"inputs": [table], "split_by": "patient"}, "split_by"),
        ("run", {"inputs": ["corpus.txt"], "split_by": "patient"}, "split_by"),
        ("run", {"inputs": [table], "eval_input": [image]}, "eval_input"),
        ("run", {"inputs": [table], "init_checkpoint": image}, "init_checkpoint"),
        ("run", {"inputs": [table], "runner": "DaskRunner"}, "runner"),
        ("clean", {"inputs": [table], "keep_fields": ["di"]}, "keep_fields"),
        ("compare", {"checkpoints": [model], "text": [image]}, "text"),
        ("compare", {"checkpoints": [table], "text": [table]}, "checkpoints"),
        ("probe", {"checkpoints": [model], "task": task, "label_field": "lable"}, "label_field"),
        ("probe", {"checkpoints": [model], "task": image}, "task"),
        ("train", {"dataset": "dataset", "probe": task, "probe_options": ["label_field=lable"]}, "probe"),
        ("fill", {"checkpoint": model, "sentence": "No mask."}, "sentence"),
    ]
    for kind, spec, field in cases:
        with pytest.raises(ApiError) as caught:
            stocked.client.submit(kind, spec)
        assert (caught.value.field, str(stocked.data) in str(caught.value)) == (f"spec.{field}", False), caught.value
    assert stocked.client.submit("run", {"inputs": [table], "split_by": "ID"})


def test_a_file_whose_reader_only_the_workers_have_is_not_refused(service, monkeypatch):
    from maskmill.corpus import formats

    formats._require_libraries.cache_clear()
    monkeypatch.setattr(formats.FORMATS["html"], "modules", ("a_library_that_is_not_here",))
    spec = {"inputs": [uploaded(service, a_html=b"<!DOCTYPE html><html><body><p>Text.</p></body></html>")]}
    preview = service.client.preview(spec)
    assert (preview.fault, preview.inputs[0].files, "cannot look" in preview.notes[0]) == (None, None, True)
    assert service.client.submit("vocab", spec)


def test_a_look_that_dies_or_hangs_costs_only_that_look(start, monkeypatch):
    service = start(isolated=True)
    with pytest.raises(UnknownError):
        service.context.examiner.call(partial(os._exit, 1))
    with monkeypatch.context() as patch, pytest.raises(UnknownError):  # noqa: PT012
        patch.setattr(limits, "LOOKING_SECONDS", 0.2)
        service.context.examiner.call(partial(time.sleep, 60))
    with pytest.raises(ApiError, match="is a binary file"):
        service.client.submit("vocab", {"inputs": [uploaded(service, a_png=IMAGE)]})
    assert service.client.preview({"inputs": [uploaded(service, a_csv=TABLE)]}).inputs[0].text_field == "note"
