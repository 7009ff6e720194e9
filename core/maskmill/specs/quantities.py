"""Times, counts and shares, as people write them: 90m, 2B, 80/10/10."""

import math
import re
from fractions import Fraction
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from maskmill.errors import SettingError

_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9, "t": 10**12}
_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}


def _as_seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text, number = value.lower().replace(" ", ""), r"\d+(?:\.\d+)?"
    if re.fullmatch(number, text):
        return float(text)
    if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", text):
        return sum(int(part) * unit for part, unit in zip(clock.groups("0"), _SECONDS.values(), strict=True))
    if re.fullmatch(f"({number}[dhms])+", text):
        return sum(float(part) * _SECONDS[unit] for part, unit in re.findall(f"({number})([dhms])", text))
    raise SettingError("Not a length of time.", "Write seconds, 90m, 3h45m or 1-12:00:00.")


def _as_count(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    found = re.fullmatch(r"(\d{1,18}(?:\.\d+)?(?:e\d{1,2})?) ?([kmbgt]?)", value.lower())
    return round(Fraction(found[1]) * _MULTIPLES[found[2]]) if found else value


def parse_shares(text: str) -> list[float]:
    return [float(share) for share in text.split("/")]


def _checked_shares(text: str) -> str:
    if not math.isclose(sum(parse_shares(text)), 100):
        raise SettingError("The three must add up to 100.")
    return text


Seconds = Annotated[float, BeforeValidator(_as_seconds)]
Count = Annotated[int, BeforeValidator(_as_count)]
MaskShares = Annotated[
    str, Field(pattern=r"^[0-9]+(\.[0-9]+)?(/[0-9]+(\.[0-9]+)?){2}$"), AfterValidator(_checked_shares)
]
