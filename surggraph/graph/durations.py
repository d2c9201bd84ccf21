"""Typical durations as knowledge files write them: '5 min', '2-10 min' or '5 min (2-10)'."""

import math
import re
from typing import NamedTuple

MAX_DURATION_S = 48 * 3600
_UNITS_S = {"s|secs?|seconds?": 1, "mins?|minutes?": 60, "h|hrs?|hours?": 3600}
_NUMBER = r"\d{1,6}(?:[.,]\d{1,2})?"
_UNIT = "|".join(_UNITS_S)
_RANGE = rf"(?P<low>{_NUMBER}) ?(?:-|\N{{EN DASH}}|to) ?(?P<high>{_NUMBER})"
_PATTERNS = (
    rf"{_RANGE} ?(?P<unit>{_UNIT})",
    rf"(?P<typical>{_NUMBER}) ?(?P<unit>{_UNIT})(?: ?\({_RANGE}(?: ?(?P=unit))?\))?",
)


class Duration(NamedTuple):
    """The median, and the range that holds about 8 of 10 operations."""

    typical_s: float
    range_s: tuple[float, float] | None = None


def parse_duration(text: str) -> Duration:
    """Raise `ValueError`, with the cause and the remedy, for an invalid `text`."""
    text = " ".join(text.split()).casefold()
    match = next(filter(None, (re.fullmatch(pattern, text) for pattern in _PATTERNS)), None)
    if match is None:
        raise ValueError("write it with a unit (s, min or h), as '5 min', '2-10 min' or '5 min (2-10)'")
    unit_s = next(seconds for pattern, seconds in _UNITS_S.items() if re.fullmatch(pattern, match["unit"]))
    numbers = {key: text for key, text in match.groupdict().items() if text and key != "unit"}
    seconds = {key: unit_s * float(number.replace(",", ".")) for key, number in numbers.items()}
    if not all(0 < value <= MAX_DURATION_S for value in seconds.values()):
        raise ValueError("it must be above 0, and at most 48 h")
    if "low" not in seconds:
        return Duration(seconds["typical"])
    low_s, high_s = seconds["low"], seconds["high"]
    typical_s = seconds.get("typical", math.sqrt(low_s * high_s))
    if low_s > high_s or ("typical" in seconds and not low_s <= typical_s <= high_s):
        raise ValueError("the range must run from low to high, and include the typical value")
    return Duration(typical_s, (low_s, high_s))


def format_duration(duration: Duration) -> str:
    """The inverse of `parse_duration`, to two or three significant digits."""
    unit, unit_s = ("min", 60) if duration.typical_s >= 90 else ("s", 1)

    def format_number(seconds: float) -> str:
        value = seconds / unit_s
        return f"{max(0.1, round(value, 0 if value >= 10 else 1)):g}"

    text = f"{format_number(duration.typical_s)} {unit}"
    return text if duration.range_s is None else f"{text} ({'-'.join(map(format_number, duration.range_s))})"
