"""English that every machine has: the documentation strings of Python's library."""

import ast
import re
import tokenize
import warnings
from collections.abc import Iterator
from pathlib import Path

_SKIPPED = {"test", "tests", "idle_test", "site-packages", "dist-packages", "encodings", "pydoc_data"}


def documents_in(library: Path) -> Iterator[str]:
    """Yield one document for each module, with a sentence on each line."""
    for entry in sorted(library.iterdir()):
        if entry.is_dir() and entry.name not in _SKIPPED:
            yield from documents_in(entry)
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
