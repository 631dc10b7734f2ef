"""Whether rows that have no times repeat the fitted ones, as those of a file that has grown or been corrected do."""

import numpy as np

SAME = 1e-12  # the relative difference that writing a number and reading it back can make
ODDS = 1e6  # against rows being alike by chance, from which they count as repeated
COPIED = 0.9  # the share of its rows that a corrected copy is taken to keep
DIGITS = 5  # of the range of the values, that are compared, since a copy may have been through single precision
LEADING_CHANGES = 32  # of the new rows, by which their place among the fitted ones is found


def same(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.isclose(one, other, SAME, 0, equal_nan=True)


def begins_with(new: np.ndarray, old: np.ndarray) -> bool:
    return len(new) >= len(old) and bool(same(new[: len(old)], old).all())


def log_odds_of_copy(old: np.ndarray, new: np.ndarray) -> float:
    """The log odds that the new rows copy the old, from their start or from a later row, and aren't alike by chance.

    Only the rows at which a value changes count, since two quiet stretches are alike anyway.
    """
    old_codes, new_codes = _codes(old, new)
    chances = _chances(old_codes)
    later = _later_start(old_codes, new_codes)
    from_later = _log_odds(old_codes[later:], new_codes, chances[later:]) - np.log(len(old))
    return max(_log_odds(old_codes, new_codes, chances), from_later)


def _codes(old: np.ndarray, new: np.ndarray) -> list[np.ndarray]:
    """A number for each different row, once both are rounded to the coarser one's decimals."""
    codes = np.zeros(len(old) + len(new), np.int64)
    for columns in zip(old.T, new.T, strict=True):
        values = np.concatenate(columns).round(_decimals(columns))
        codes = np.unique(codes * len(codes) + np.unique(values, return_inverse=True)[1], return_inverse=True)[1]
    return np.split(codes, [len(old)])


def _decimals(columns: tuple[np.ndarray, ...]) -> int:
    finite = columns[0][np.isfinite(columns[0])]
    spread = np.ptp(finite) if len(finite) else 0
    finest = DIGITS - int(np.ceil(np.log10(spread or 1)))
    for places in range(min(finest, 20)):
        if any(np.allclose(own.round(places), own, 0, 0.1 ** (finest + 1), equal_nan=True) for own in columns):
            return places
    return finest


def _chances(codes: np.ndarray) -> np.ndarray:
    """The probability of each row but the first, given the one before it, as estimated from the other rows."""
    pairs = np.unique(codes[:-1] * (codes.max() + 1) + codes[1:], return_inverse=True)[1]
    shares = np.bincount(codes)[codes[1:]] / len(codes)
    return (np.bincount(pairs)[pairs] - 1 + shares) / np.bincount(codes[:-1])[codes[:-1]]


def _later_start(old: np.ndarray, new: np.ndarray) -> int:
    """The first old row from which the new ones' first changes are all found, as far as the old ones go."""
    starts = np.arange(len(old))
    for step in np.flatnonzero(np.diff(new))[:LEADING_CHANGES]:
        places = np.minimum(starts + step, len(old) - 2)
        found = (old[places] == new[step]) & (old[places + 1] == new[step + 1])
        starts = starts[found | (starts + step + 1 >= len(old))]
    return int(starts[0])


def _log_odds(old: np.ndarray, new: np.ndarray, chances: np.ndarray) -> float:
    """The peak of the running log odds, since a copy that has lost or gained a row agrees only up to there."""
    count = min(len(old), len(new))
    agree = old[:count] == new[:count]
    changing = (np.diff(old[:count]) != 0) | (np.diff(new[:count]) != 0)
    ratios = 1 - COPIED + COPIED * agree[1:] / chances[: count - 1]
    return float(np.log(ratios[changing & agree[:-1]]).cumsum().max(initial=0))
