"""A table that says which records are alike, as MMseqs2, DIAMOND and CD-HIT write it."""

import array
import functools
import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from maskmill.corpus.faults import Faults
from maskmill.corpus.formats.base import CorpusFile
from maskmill.errors import InputError
from maskmill.numeric.arrays import Array
from maskmill.specs.data import CorpusSettings
from maskmill.storage import open_file

MOST_ROWS = 20_000_000  # Each process holds the table, at 16 bytes a row.
_CD_HIT_CLUSTER, _CD_HIT_MEMBER = re.compile(rb">Cluster\s+(\d+)"), re.compile(rb"\d+\s+\d+(?:aa|nt), >(\S+)\.\.\.")
_ACCESSION = re.compile(rb"(?:[a-z]{2,3}\||UniRef\d+_)([^|]+)")  # MMseqs2 cuts such names down to this.
_FIX = "Give two columns, a cluster and a record's name, as `mmseqs easy-cluster` writes, or CD-HIT's .clstr file."


@dataclass(frozen=True)
class Clusters:
    """The hashes of the records' names in ascending order, and that of each one's cluster."""

    members: Array
    groups: Array

    def group_of(self, name: bytes) -> int | None:
        """Return the hash of a record's cluster, or None if the table lacks the record."""
        for spelling in (name, *_ACCESSION.findall(name)[:1]):
            at = np.searchsorted(self.members, key := np.uint64(_hash(spelling)))
            if at < len(self.members) and self.members[at] == key:
                return int(self.groups[at])
        return None


@dataclass(frozen=True)
class ClusterFile:
    """Names a table for the workers, each of which reads it once."""

    path: str
    sha256: str

    @staticmethod
    def at(path: str) -> "ClusterFile":
        digest = hashlib.sha256()
        with open_file(path) as file:
            while block := file.read(1 << 20):
                digest.update(block)
        return ClusterFile(path, digest.hexdigest())


@functools.lru_cache(1)
def read_clusters(file: ClusterFile) -> Clusters:
    """Read a table. Of its two columns, that of the records is the one in which no name has two partners."""
    hashes = array.array("Q")
    for row in _rows(file.path):
        hashes.extend(map(_hash, row))
        if len(hashes) > 2 * MOST_ROWS:
            raise InputError(
                f"{file.path} has over {MOST_ROWS:,} rows, which is the limit.", "Hold out a file instead."
            )
    if not hashes:
        raise InputError(f"{file.path} is not a table of clusters.", _FIX)
    first, second = np.frombuffer(hashes, np.uint64).reshape(-1, 2).T
    for members, groups in ((second, first), (first, second)):
        order = np.argsort(members)
        members, groups = members[order], groups[order]
        if not ((members[1:] == members[:-1]) & (groups[1:] != groups[:-1])).any():
            return Clusters(members, groups)
    raise InputError(f"{file.path} puts a record in several clusters, as a table of search hits does.", _FIX)


def _hash(name: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(name, digest_size=8).digest(), "little")


def _rows(path: str) -> Iterator[tuple[bytes, ...]]:
    cluster, has_begun = None, False
    for number, line in enumerate(_lines(path), 1):
        if found := _CD_HIT_CLUSTER.match(line):
            cluster = found[1]
        elif cluster and (found := _CD_HIT_MEMBER.match(line)):
            yield cluster, found[1]
        elif len(names := _names(line)) == 2:
            has_begun = True
            yield names
        elif names and has_begun:  # Before the first row, it is a title.
            raise InputError(f"{path}, line {number}: it has {len(names)} column(s).", _FIX)


def _names(line: bytes) -> tuple[bytes, ...]:
    """Return the first word of each of a line's fields."""
    separator = next((each for each in (b"\t", b";", b",") if each in line), None)
    fields = (field.strip(b' \t\r">').split() for field in line.split(separator))
    return tuple(words[0] for words in fields if words)


def _lines(path: str) -> Iterator[bytes]:
    with open_file(path) as raw:
        rest = b""
        for block in CorpusFile(raw, CorpusSettings(inputs=[path]), Faults(skip=False)).text.blocks():
            *lines, rest = re.split(rb"\r\n|\n|\r(?=.)", rest + block)
            yield from lines
        yield rest
