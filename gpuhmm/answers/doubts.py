"""How sure a series' regimes are, and what else they could be, in sentences for the terminal and the report."""

import re

import numpy as np
import pandas as pd

from gpuhmm.posterior.stored_fit import StoredFit

LEAST_SUPPORT = 0.5
NEAR = 0.5  # of the likeliest count's probability
# The option that asks for each of `auto`'s candidates, by its words. None asks for the changes.
OPTIONS = {
    r"(\w+)": r"--family \1",
    r"\w+ with a lag": "--order 1",
    r"\w+ with (\d+) lags": r"--order \1",
    r"\w+ with a season of (.+) steps": r"--season \1",
    r"\w+ of windows of (\d+) steps": r"--window \1",
}


def are_unsure(stored: StoredFit, summary: pd.DataFrame) -> pd.Series:
    """For each row of a summary: whether its support is low, or another count is nearly as probable."""
    near = [near_count(stored, stored.places[name]) is not None for name in summary["series"]]
    return (summary["support"] < LEAST_SUPPORT) | np.array(near)


def near_count(stored: StoredFit, index: int) -> int | None:
    """The second likeliest number of regimes, if it is nearly as probable as the first and none was asked for."""
    if stored.merging and stored.merging.regimes:
        return None
    shares = stored.shares("regimes")[index]
    ranked = np.argsort(-shares, kind="stable")
    return next((int(count) for count in ranked[1:2] if shares[count] >= NEAR * shares.max()), None)


def trial(stored: StoredFit, index: int) -> str:
    """What `auto` tried and chose, or nothing if it tried one model."""
    support, rivals = _supports(stored, index)
    if not rivals:
        return ""
    others = ", ".join(f"{words} ({own:.2f})" for words, own in rivals)
    chosen = f"{stored.family_title(index)} (support {support:.2f})"
    return f"Of {len(rivals) + 1} models tried, auto chose {chosen}. It also tried {others}."


def alternatives(stored: StoredFit, index: int) -> str:
    """A sentence for each doubt, with the way to see the other answer."""
    return " ".join(filter(None, [_other_count(stored, index), _other_model(stored, index)]))


def _other_count(stored: StoredFit, index: int) -> str:
    if (count := near_count(stored, index)) is None:
        return ""
    shares = stored.shares("regimes")[index]
    option = "--regime-count" if stored.merging else "--k-plus"
    return (
        f"The number of regimes could well be {count} (probability {shares[count]:.2f}) and not {shares.argmax()} "
        f"({shares.max():.2f}); add {option} {count} to see that answer."
    )


def _other_model(stored: StoredFit, index: int) -> str:
    support, rivals = _supports(stored, index)
    if not support < LEAST_SUPPORT:
        return ""
    words = rivals[0][0]
    option = option_for(words)
    how = f"which {option} gives every series of a fit" if option else "which has no option of its own"
    return f"Support is low, as the models tried divide this series differently; the runner-up is {words}, {how}."


def option_for(words: str) -> str:
    for pattern, option in OPTIONS.items():
        if found := re.fullmatch(pattern, words.partition(" + ")[0]):
            return found.expand(option)
    return ""


def _supports(stored: StoredFit, index: int) -> tuple[float, list[tuple[str, float]]]:
    """The chosen model's support, and the other models with theirs, the best first."""
    tried = dict(stored.tried(index) or {})
    support = tried.pop(stored.family_title(index), np.nan)
    return support, sorted(tried.items(), key=lambda pair: -pair[1])
