"""`maskmill demo`: the whole path, offline, on the documentation strings of the running Python."""

import ast
import re
import sysconfig
import tokenize
import warnings
from collections.abc import Iterator
from pathlib import Path

from pydantic import Field

from maskmill.errors import MaskmillError
from maskmill.events import Listener, Notice
from maskmill.specs import Location, OutputSettings
from maskmill.specs.training import RunSpec
from maskmill.storage.local_folder import LocalFolder
from maskmill_cli.end_to_end.run import run
from maskmill_cli.reports import Report

CORPUS = "python-docstrings.txt"
_SKIPPED = {"test", "tests", "idle_test", "site-packages", "dist-packages", "encodings", "pydoc_data"}
# Short examples and no dropout: that is how a tiny model learns most in a minute.
_SETTINGS = {
    "vocab_size": 2000,
    "lowercase": True,
    "max_seq_length": 32,
    "mask_prob": 0.2,
    "eval_fraction": 0.05,
    "batch_size": 48,
    "learning_rate": 2e-3,
    "dropout": 0.0,
}


class DemoSpec(OutputSettings):
    out: Location = Field("maskmill-demo", description="Folder to write to. An earlier demo there is replaced.")
    steps: int = Field(1500, ge=1, description="Optimizer steps; the default takes a minute or two on two cores.")


def demo(spec: DemoSpec, listener: Listener) -> Report:
    folder = LocalFolder.at(spec.out)
    folder.require_empty(spec.overwrite or folder.exists(CORPUS))
    listener(Notice("Collecting English from Python's documentation strings."))
    documents = list(_documents(Path(sysconfig.get_path("stdlib"))))
    if len(documents) < 100:
        raise MaskmillError("This Python has no library sources to read. Try `maskmill run` on text of your own.")
    folder.put(CORPUS, "\n\n".join(documents).encode())
    settings = {"inputs": [str(folder.path / CORPUS)], "out": spec.out, "overwrite": True, "steps": spec.steps}
    return run(RunSpec.parse({**_SETTINGS, **settings, "eval_every": max(1, spec.steps // 5)}), listener)


def _documents(library: Path) -> Iterator[str]:
    """One document for each module, with a sentence on each line."""
    for entry in sorted(library.iterdir()):
        if entry.is_dir() and entry.name not in _SKIPPED:
            yield from _documents(entry)
        elif entry.suffix == ".py" and len(sentences := list(_sentences(entry))) > 1:
            yield "\n".join(sentences)


def _sentences(module: Path) -> Iterator[str]:
    try:
        with tokenize.open(module) as file, warnings.catch_warnings(action="ignore"):
            tree = ast.parse(file.read())
    except (OSError, SyntaxError, ValueError):
        return
    for docstring in _docstrings(tree):
        for paragraph in re.split(r"\n\s*\n", docstring):
            for sentence in re.split(r"(?<=[.!?]) (?=[A-Z])", " ".join(paragraph.split())):
                is_prose = len(re.findall(r"[A-Za-z ]", sentence)) > 0.85 * len(sentence) and ">>>" not in sentence
                if is_prose and sentence.count(" ") >= 2 and sentence.isascii():
                    yield sentence


def _docstrings(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
        yield ast.get_docstring(node) or ""
        for child in node.body:
            yield from _docstrings(child)
