"""Tokens that were added to a vocabulary afterwards, which `transformers` records in files beside it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tokenizers

from maskmill.errors import InputError
from maskmill.storage.text_files import read_json_object

TOKENIZER_CONFIG = "tokenizer_config.json"
ADDED_TOKENS, SPECIAL_TOKENS_MAP = "added_tokens.json", "special_tokens_map.json"
DECODER_KEY = "added_tokens_decoder"
_SWITCHES = ("single_word", "lstrip", "rstrip", "normalized", "special")


@dataclass(frozen=True)
class AddedTokens:
    source: Path | None = None  # The file that states the ids.
    by_id: Mapping[int, tokenizers.AddedToken] = field(default_factory=dict)
    special: Collection[str] = ()  # All tokens that the files name as special, added or not.

    @property
    def ids(self) -> dict[str, int]:
        return {token.content: index for index, token in self.by_id.items()}

    def add_to(self, backend: tokenizers.Tokenizer) -> None:
        """Add those that `backend` lacks. A token that is in its vocabulary keeps that id, as in `transformers`."""
        present = {token.content for token in backend.get_added_tokens_decoder().values()}
        lacking = {index: token for index, token in sorted(self.by_id.items()) if token.content not in present}
        new = {index: token.content for index, token in lacking.items() if backend.token_to_id(token.content) is None}
        if lacking:
            backend.add_tokens(list(lacking.values()))
        for index, text in new.items():
            if (given := backend.token_to_id(text)) != index:
                raise InputError(
                    f"{self.source} gives {text!r} the id {index}, and the next free id of the vocabulary is {given}.",
                    "Use the files that were saved together, or take the token out of this one.",
                )
        # A special token without an id has no row in any model, and never comes from text.
        unmarked = set(self.special) - present - self.ids.keys()
        if known := sorted(text for text in unmarked if backend.token_to_id(text) is not None):
            backend.add_special_tokens(known)


NO_ADDED_TOKENS = AddedTokens()


def read_settings(vocabulary: Path) -> tuple[dict[str, Any], AddedTokens]:
    """Return the settings and the added tokens that the files beside `vocabulary` state.

    As in `transformers`, the two older files are ignored if the config lists the added tokens itself.
    """
    config = _read_if_there(source := vocabulary.with_name(TOKENIZER_CONFIG))
    if DECODER_KEY not in config:
        config |= _read_if_there(vocabulary.with_name(SPECIAL_TOKENS_MAP))
        source = vocabulary.with_name(ADDED_TOKENS)
    special = _named_special(config)
    try:
        if DECODER_KEY in config:
            entries = {int(index): entry for index, entry in config[DECODER_KEY].items()}
        else:
            entries = {}
            for text, index in _read_if_there(source).items():
                if entries.setdefault(int(index), {"content": text})["content"] != text:
                    raise InputError(f"{source} gives the id {index} to two tokens.", "Save the tokenizer again.")
        by_id = {index: _added_token(entry, special) for index, entry in entries.items()}
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError):
        raise InputError(
            f"{source} does not list added tokens and their ids as `transformers` does.", "Save the tokenizer again."
        ) from None
    return config, AddedTokens(source, by_id, special)


def content_of(token: Any) -> str:
    """Return a token's text. A config gives a token as a string, or as an object with its switches."""
    return str(token.get("content") if isinstance(token, dict) else token)


def as_decoder(backend: tokenizers.Tokenizer) -> dict[str, dict[str, Any]]:
    """Return the added tokens of `backend`, as a tokenizer_config.json lists them."""
    return {
        str(index): {name: getattr(token, name) for name in ("content", *_SWITCHES)}
        for index, token in sorted(backend.get_added_tokens_decoder().items())
    }


def _read_if_there(path: Path) -> dict[str, Any]:
    return read_json_object(path) if path.is_file() else {}


def _named_special(config: Mapping[str, Any]) -> set[str]:
    named = [value for key, value in config.items() if key.endswith("_token") and isinstance(value, str | dict)]
    for key in ("additional_special_tokens", "extra_special_tokens"):
        if isinstance(tokens := config.get(key), list | dict):
            named += tokens.values() if isinstance(tokens, dict) else tokens
    return set(map(content_of, named))


def _added_token(entry: Mapping[str, Any], special: Collection[str]) -> tokenizers.AddedToken:
    is_special = bool(entry.get("special")) or entry["content"] in special
    switches = {"normalized": not is_special, **{name: entry[name] for name in _SWITCHES if name in entry}}
    return tokenizers.AddedToken(entry["content"], **{**switches, "special": is_special})
