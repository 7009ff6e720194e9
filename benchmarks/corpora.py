"""Texts of a wanted size, made from one corpus."""

import lzma
import math
from pathlib import Path


def read_corpus(path: Path) -> bytes:
    return lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()


def write_corpus(source: Path, size: int, target: Path) -> int:
    """Returns how many copies it took."""
    text = read_corpus(source).rstrip() + b"\n\n"
    copies = max(1, math.ceil(size / len(text)))
    with target.open("wb") as file:
        for _ in range(copies):
            file.write(text)
    return copies


def first_part(source: Path, size: int, target: Path) -> Path:
    if size >= source.stat().st_size:
        return source
    with source.open("rb") as file:
        target.write_bytes(b"".join(file.readlines(size)))
    return target
