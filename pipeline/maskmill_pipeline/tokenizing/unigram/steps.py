"""Reading a tokenizer's normalizer and pre-tokenizer as the few steps that the kernels know."""

import json
from dataclasses import dataclass
from typing import Any

import tokenizers

Step = dict[str, Any]  # As a tokenizer.json states it.

# What these make of a character depends on no neighbours but those of its own grapheme.
_LOCAL = ("Precompiled", "NFC", "NFD", "NFKC", "NFKD", "Nmt", "Lowercase", "StripAccents")
_RUN_OF_SPACES, _OUTER_SPACES = " {2,}", r"\A +| +\z"


@dataclass(frozen=True)
class Steps:
    local: list[Step]  # The normalizers, without those that the next two fields stand for.
    strips_lines: bool  # White space at a line's start or end may be removed.
    folds_spaces: bool  # A run of spaces counts as one.
    drops_whitespace: bool  # White space only separates words.
    marker: str  # What stands for a space.
    prepends: bool  # Text that does not start with the marker is given one.
    splits: bool  # Each marker starts a word.

    @staticmethod
    def of(backend: tokenizers.Tokenizer) -> "Steps | None":
        """Return a tokenizer's steps, or None if the kernels could give other ids or cuts than it."""
        splitters = _steps_in(backend.pre_tokenizer, "pretokenizers")
        if [step["type"] for step in splitters] not in (["Metaspace"], ["WhitespaceSplit", "Metaspace"]):
            return None
        metaspace, drops_whitespace = splitters[-1], len(splitters) > 1
        marker, scheme = metaspace["replacement"], metaspace["prepend_scheme"]

        normalizers = _steps_in(backend.normalizer, "normalizers")
        local = [step for step in normalizers if step["type"] != "Strip" and step != _replacing(_OUTER_SPACES, "")]
        strips_lines = len(local) < len(normalizers)
        folds = [_replacing(_RUN_OF_SPACES, " ")]
        if not drops_whitespace:  # Metaspace puts the marker for each space anyway.
            folds.append(_replacing(_RUN_OF_SPACES, marker))
            if local and local[-1] == _replacing(" ", marker, "String"):
                local.pop()
        has_fold = bool(local) and local[-1] in folds
        if has_fold:
            local.pop()

        # "first" is "always" if a line is one stretch of text, whose first character is not replaced with its second.
        has_added = not all(token.special for token in backend.get_added_tokens_decoder().values())
        is_one_stretch = not (drops_whitespace or has_added)
        if scheme == "first" and not (is_one_stretch and all(step["type"] in _LOCAL for step in local)):
            return None
        if not all(map(_is_local, local)) or not marker.isprintable() or marker == " ":
            return None
        if any(step.get("trim_offsets") for step in _steps_in(backend.post_processor, "processors")):
            return None  # That moves the starts of tokens, by which cuts are placed.
        folds_spaces, prepends = has_fold and not drops_whitespace, scheme != "never"
        return Steps(local, strips_lines, folds_spaces, drops_whitespace, marker, prepends, metaspace["split"])


def _steps_in(part: Any, key: str) -> list[Step]:
    """Return the steps of a normalizer or the like, whose sequences list theirs under `key`."""
    return [] if part is None else _flattened(json.loads(part.__getstate__()), key)


def _flattened(step: Step, key: str) -> list[Step]:
    return [inner for each in step[key] for inner in _flattened(each, key)] if step["type"] == "Sequence" else [step]


def _replacing(pattern: str, content: str, kind: str = "Regex") -> Step:
    return {"type": "Replace", "pattern": {kind: pattern}, "content": content}


def _is_local(step: Step) -> bool:
    if step["type"] != "Replace":
        return step["type"] in _LOCAL
    pattern = step["pattern"].get("String", "")
    return bool(pattern and step["content"]) and "\0" not in pattern + step["content"]
