"""Replacing email and IP addresses with ones that are reserved for examples."""

import ipaddress
import re
from collections import Counter

import numpy as np

from maskmill_pipeline.cleaning.texts import Texts, Verdict

_STAND_INS = {"email": "email@example.com", "ipv4": "192.0.2.1", "ipv6": "2001:db8::1"}
# Arrow finds the few documents that may hold an address, many times as fast as Python's patterns would.
_MAY_HOLD_ONE = r"[^\s@]@[^\s@]|[0-9]\.[0-9]+\.[0-9]+\.[0-9]|[0-9a-fA-F]{4}:[0-9a-fA-F]*:"
_LETTER = "A-Za-z0-9\u00c0-\u052f"  # Latin, Greek and Cyrillic. In Chinese, text touches an address without a space.
_ADDRESS = re.compile(
    rf"""(?P<email>(?<![{_LETTER}_.%+-])[{_LETTER}_.%+-]{{1,64}}@(?:[{_LETTER}-]{{1,63}}\.){{1,8}}[{_LETTER}]{{2,24}}(?<!\d))
    |(?P<ipv6>(?<![A-Za-z0-9])[23fF][0-9a-fA-F]{{3}}(?::[0-9a-fA-F]{{0,4}}(?![A-Za-z0-9])){{2,7}})
    |(?P<ipv4>(?<![A-Za-z0-9])(?<![0-9]\.)(?<![Vv]ersion\ )[0-9]{{1,3}}(?:\.[0-9]{{1,3}}){{3}}(?!\.?[0-9]))""",
    re.VERBOSE,
)


def mask(texts: Texts) -> Verdict:
    import pyarrow.compute as pc

    edits: Counter[str] = Counter()

    def stand_in(found: re.Match[str]) -> str:
        kind, text = str(found.lastgroup), found[0]
        colon = ":" if text.endswith(":") and not text.endswith("::") else ""  # It belongs to the sentence.
        if kind != "email" and not _names_a_machine(text.removesuffix(colon)):
            return text
        edits["masked_emails" if kind == "email" else "masked_ip_addresses"] += 1
        return _STAND_INS[kind] + colon

    rows = np.flatnonzero(pc.match_substring_regex(texts.column(), _MAY_HOLD_ONE).to_numpy(zero_copy_only=False))
    masked = Texts.of_strings([_ADDRESS.sub(stand_in, texts[row]) for row in rows.tolist()])
    if edits:
        starts, sizes = texts.offsets[:-1].copy(), texts.sizes
        starts[rows], sizes[rows] = len(texts.data) + masked.offsets[:-1], masked.sizes
        texts = Texts.of_ranges(np.concatenate([texts.data, masked.data]), starts, sizes)
    return Verdict(np.zeros(len(texts), np.uint8), texts, edits)


def _names_a_machine(text: str) -> bool:
    """Return whether it is an address, and not one that every machine has or a network's mask."""
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return not (address.is_loopback or address.is_unspecified or address.is_reserved)
