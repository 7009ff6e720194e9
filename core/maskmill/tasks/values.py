"""A cell as a text, a class's name or a number, alike in every format."""

import math
import re
import unicodedata
from typing import Any, Literal

_MISSING = ("", "nan", "null", "n/a", "#n/a")
_DECIMAL_COMMA = re.compile(r"[-+]?(0,\d+|\d+,(\d{1,2}|\d{4,}))")  # 1,234 may also be a thousand and more.


def is_missing(value: Any) -> bool:
    """Return whether a label is empty, as a spreadsheet, pandas or a database writes that."""
    return value is None or value == [] or str(value).strip().lower() in _MISSING


def as_name(value: Any) -> str:
    """Return a label as text, alike for 1, 1.0 and " 1"."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", _plain(value, "NFC"))


def as_number(value: Any) -> float | None:
    """Return a finite number, or None for any other value."""
    text = _plain(value, "NFKC")
    try:
        number = float(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
    except ValueError:
        return None
    return number if math.isfinite(number) and "_" not in text else None


def _plain(value: Any, form: Literal["NFC", "NFKC"]) -> str:
    return " ".join(unicodedata.normalize(form, str(value)).replace("−", "-").split())
