"""Refusing files that hold neither text nor DNA, and saying what they are. No setting could make them readable."""

import re

from maskmill.errors import InputError

_EXTRACT = "Extract its text, or leave it out of the input."
# By the first bytes of a file: what it is, and the fix.
_SIGNATURES = {
    rb"version https://git-lfs\.github\.com/spec/v\d\r?\noid ": (
        "a Git LFS pointer, not the file that it stands for",
        "Run `git lfs pull` in its repository, or download the file again.",
    ),
    rb"(\.\./)*(\.git)?/annex/objects/": (
        "a git-annex pointer, not the file that it stands for",
        "Run `git annex get`.",
    ),
    rb"PK\x03\x04": ("a ZIP archive or an Office document, not text", _EXTRACT),
    rb".{257}ustar[ \x00]": ("a tar archive, not text", _EXTRACT),
}
_SIGNATURE = re.compile(b"|".join(b"(?P<n%d>%s)" % numbered for numbered in enumerate(_SIGNATURES)), re.DOTALL)
NOT_BASES = "EFILPQ"  # Amino acids whose letters no base has, not even an ambiguous one.


class NotTextError(InputError):
    """A file is binary. It is refused if it was named, and skipped if it lies in a folder or an archive."""


def refuse_known_signature(path: str, head: bytes) -> None:
    if found := _SIGNATURE.match(head):
        kind, fix = list(_SIGNATURES.values())[int(str(found.lastgroup)[1:])]
        raise (NotTextError if fix == _EXTRACT else InputError)(f"{path} is {kind}.", fix)


def binary_file(path: str, head: bytes) -> InputError:
    import chardet

    kind = chardet.detect(head)["mime_type"] or ""
    named = "a binary file" if kind.startswith(("text/", "application/octet-stream")) else f"a binary file ({kind})"
    return NotTextError(f"{path} is {named}, not text.", _EXTRACT)


def not_a_base(character: str) -> str:
    is_amino_acid = character != "" and character in NOT_BASES
    return f"{character!r} is not a base of DNA{', but a letter of proteins' if is_amino_acid else ''}"
