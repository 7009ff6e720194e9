"""Which added tokens a kernel can find by itself."""

from typing import Any


def need_one_search(added_tokens: list[dict[str, Any]]) -> bool:
    """Return whether one search for the leftmost, longest ordinary token finds what the library does.

    It searches the raw text for some tokens and the normalised text for the rest. A special token is left as text,
    but hides those that overlap it in its own search.
    """
    ordinary = [token for token in added_tokens if not token["special"]]
    searches = {token["normalized"] for token in ordinary}
    return (
        len(searches) <= 1
        and not any(token["special"] and token["normalized"] in searches for token in added_tokens)
        and not any(token["single_word"] or token["lstrip"] or token["rstrip"] for token in ordinary)
    )
