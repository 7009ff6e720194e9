"""Texts that a Python program holds in memory, as a file that the pipeline's processes can read."""

import atexit
import contextlib
import functools
import hashlib
import json
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from maskmill.errors import InputError
from maskmill.system.scratch import scratch_folder

_FORM = "Give a list of strings, one for each document, or one split of a `datasets` dataset."


def is_table(value: Any) -> bool:
    """Return whether a value is a `datasets.Dataset` or a pandas DataFrame, without importing either library."""
    return hasattr(value, "to_parquet")


def as_corpus(texts: Iterable[str] | Any) -> Path:
    """Write texts to a temporary file, and return its path, to give as a spec's `inputs` or `eval_input`.

    `texts` is any iterable of strings, each a document, or a `datasets.Dataset` or pandas DataFrame, whose columns
    `text_field` and `split_by` can name. The file is under $TMPDIR, and lasts until this process ends.
    """
    if isinstance(texts, str | bytes | Mapping):
        raise InputError(f"A {type(texts).__name__} is not a list of texts.", _FORM)
    path = _folder() / f"{uuid.uuid4().hex}.{'parquet' if is_table(texts) else 'jsonl'}"
    try:
        if is_table(texts):
            texts.to_parquet(str(path))  # type: ignore[union-attr]
        else:
            _write_lines(texts, path)
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        # Named by content, so that a cell that is run again gets the same file, and can resume.
        if not (named := path.with_stem(f"texts-{digest[:16]}")).exists():
            path.rename(named)
        return named
    finally:
        path.unlink(missing_ok=True)


def _write_lines(texts: Iterable[Any], path: Path) -> None:
    with path.open("w", encoding="ascii") as file:
        for index, text in enumerate(texts):
            if not isinstance(text, str):
                raise InputError(f"Item {index:,} of the texts is a {type(text).__name__}, and not a string.", _FORM)
            file.write(json.dumps({"text": text}) + "\n")


@functools.cache
def _folder() -> Path:
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(scratch_folder())
