"""Examples as readable text."""

from typing import Any

from maskmill.specs.recipes import RECIPES
from maskmill.tokenizer.spelling import PART_OF_A_CHARACTER, Piece

LEGEND = f"⟦shown→original⟧ marks what to predict, ↵ a line end, and {PART_OF_A_CHARACTER} a part of a character."


def on_one_line(text: str) -> str:
    return text.replace("\n", "↵")


def _show_piece(piece: Piece) -> str:
    if piece["shown"] is None:
        return piece["text"].replace("\n", "↵\n")
    return on_one_line(f"⟦{piece['shown']}→{piece['text']}⟧") + "\n" * piece["text"].count("\n")


def show_example(number: int, example: dict[str, Any], recipe: str) -> str:
    """Return a decoded example as a heading and its text, with the predictions marked."""
    tokens = example["tokens"]
    text = "".join(map(_show_piece, example["pieces"])) or " ".join(tokens)  # An older service sends no pieces.
    label = example["next_sentence_label"]
    other = RECIPES[recipe].label_1 if recipe in RECIPES else "has label 1"  # A newer service may know more recipes.
    second = "" if label is None else f"; the second segment {other if label else 'follows the first'}"
    return f"Example {number} ({len(tokens)} tokens{second})\n{text}"
