"""What the tokens of one vocabulary are in another, which may be of any other kind."""

from collections.abc import Iterable

from maskmill.tokenizer.base import Tokenizer
from maskmill.tokenizer.spelling import Speller, as_byte_level


def shared_ids(old: Tokenizer, new: Tokenizer) -> dict[int, int]:
    """Return the old id of each new token that stands for the same text, or has the same special role."""
    old_ids = {text: index for index, text in enumerate(_texts(old)) if text}
    shared = {index: old_ids[text] for index, text in enumerate(_texts(new)) if text in old_ids}
    roles = old.special_ids.model_dump()
    return shared | {index: roles[role] for role, index in new.special_ids.model_dump().items()}


def pieces_of(old: Tokenizer, new: Tokenizer, ids: Iterable[int]) -> list[list[int]]:
    """Return the old ids that spell each of these new tokens, leaving out unknown ones."""
    texts = _texts(new)
    return [[piece for piece in _pieces(old, texts[index]) if piece not in old.control_ids] for index in ids]


def _texts(tokenizer: Tokenizer) -> list[bytes]:
    """Return what each token stands for. One that starts a word has a space in front, as in byte-level BPE."""
    if tokenizer.word_marker:
        return list(map(Speller(tokenizer).bytes_of, range(tokenizer.vocab_size)))
    if not tokenizer.is_wordpiece or tokenizer.kmer_size or tokenizer.has_residues:
        return [token.encode() for token in tokenizer.tokens]
    prefix, texts = tokenizer.backend.model.continuing_subword_prefix, []
    joining = {
        first: _joins_a_word(tokenizer, first) for first in {t.removeprefix(prefix)[:1] for t in tokenizer.tokens}
    }
    for token in tokenizer.tokens:
        if joining[token.removeprefix(prefix)[:1]]:  # Punctuation and ideographs stand alone, with or without a space.
            token = token.removeprefix(prefix) if token.startswith(prefix) else f" {token}"
        texts.append(token.encode())
    return texts


def _joins_a_word(tokenizer: Tokenizer, character: str) -> bool:
    return bool(character) and len(tokenizer.words(f"a{character}")) == 1


def _pieces(old: Tokenizer, content: bytes) -> list[int]:
    model, marker = old.backend.model, old.word_marker
    text = content.decode(errors="ignore")
    if size := old.kmer_size:
        kmers = (model.token_to_id(text[at : at + size]) for at in range(len(text)))
        return [index for index in kmers if index is not None]
    if marker == "Ġ" and text.encode() != content:  # It holds a part of a character.
        return [token.id for token in model.tokenize(as_byte_level(content))]
    words, pieces = old.words(text), []
    if words and not text[0].isspace():  # The token continues a word.
        if marker:
            words[0] = words[0].removeprefix(marker)
        elif old.is_wordpiece and _joins_a_word(old, text[0]):
            pieces = _as_continuation(old, words.pop(0))
    return pieces + [token.id for word in words for token in model.tokenize(word)]


def _as_continuation(old: Tokenizer, text: str) -> list[int]:
    """Split the end of a word as WordPiece does, but pass over a character that it lacks."""
    model, pieces, start = old.backend.model, [], 0
    while start < len(text):
        for end in range(len(text), start, -1):
            if (index := model.token_to_id(model.continuing_subword_prefix + text[start:end])) is not None:
                pieces.append(index)
                break
        start = end
    return pieces
