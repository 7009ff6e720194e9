"""The figures of several turns, as a median and a range."""

import statistics
from collections.abc import Sequence

Figures = dict[str, float]


def spread(values: Sequence[float]) -> Figures:
    return {"median": statistics.median(values), "min": min(values), "max": max(values)}


def with_range(figure: Figures, unit: str = "", style: str = "") -> str:
    """The median, and the range if there is one."""
    style = style or (".2f" if figure["median"] < 10 else ".1f" if figure["median"] < 1000 else ",.0f")
    median, least, most = (f"{figure[name]:{style}}" for name in ("median", "min", "max"))
    return f"{median} {unit}".rstrip() + f" ({least} to {most})" * (least != most)
