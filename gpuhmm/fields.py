"""Checks for the values that a config file or a caller gives."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from gpuhmm.errors import InputError

Form = Mapping[str, float | Sequence[float]]  # such as {"gamma": [2, 1]}
LEAST_POSITIVE = 1e-100
MOST = 1e100


def number(name: str, value: Any, least: float = -MOST, most: float = MOST) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a number, not {value!r}")
    if float(value) > most:
        raise InputError(f"{name} must be at most {most:g}, not {value}")
    if float(value) < least:
        limit = "positive" if least == LEAST_POSITIVE else f"at least {least:g}"
        raise InputError(f"{name} must be {limit}, not {value}")
    return float(value)


def positive(name: str, value: Any, most: float = MOST) -> float:
    return number(name, value, LEAST_POSITIVE, most)


def whole(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")
    return int(value)


def size(name: str, value: Any) -> int:
    """A size in bytes, from a number or from text such as 2GB or 512 MiB."""
    if match := re.fullmatch(r"\s*(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?\s*", str(value), re.IGNORECASE):
        power = " kmgt".index((match[2] or " ").lower())
        if 1e6 <= (count := float(match[1]) * (1024 if match[3] else 1000) ** power) <= MOST:
            return int(count)
    raise InputError(f"{name} must be a size of 1MB or more, such as 2GB, not {value!r}")


def fraction(name: str, value: Any) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", str(value))
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"{name} must be I/N, with I from 1 to N, not {value!r}")
    return int(match[1]), int(match[2])


def names(name: str, value: Any) -> tuple[str, ...]:
    given = (value,) if isinstance(value, str) else value
    if not isinstance(given, list | tuple) or not all(isinstance(item, str) and item for item in given):
        raise InputError(f"{name} must be a name or a list of names, not {value!r}")
    return tuple(dict.fromkeys(given))


def switch(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {value!r}")
    return value


def choice(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{name} must be one of {', '.join(options)}, not {value!r}")
    return value


def form(name: str, value: Any, forms: Mapping[str, tuple[str, ...]]) -> tuple[str, list[float]]:
    """The one key of a table such as {"gamma": [2, 1]}, and its positive numbers."""
    if isinstance(value, Mapping) and len(value) == 1:
        [(key, given)] = value.items()
        given = given if isinstance(given, list | tuple) else [given]
        if len(forms.get(key, ())) == len(given) > 0:
            return key, [positive(f"{name}'s {part}", item) for part, item in zip(forms[key], given, strict=True)]
    usages = (
        f"{{ {key} = {parts[0] if len(parts) == 1 else '[' + ', '.join(parts) + ']'} }}" for key, parts in forms.items()
    )
    raise InputError(f"{name} takes {' or '.join(usages)}, not {value!r}")
