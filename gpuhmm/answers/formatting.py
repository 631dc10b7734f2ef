"""Tables as text, for the terminal and the report alike."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm.posterior.relabel import LEAST_CLEAN

LISTED = 5  # series named in a warning
SHOWN_VALUES = 4
SHOWN_PARAMETERS = 12
STATUSES = ("failed", "not converged", "converged")
Rows = list[list[str]]  # with the header first


def figure(value: Any, decimals: int = 0) -> str:
    return "-" if pd.isna(value) else f"{value:,.{decimals}f}"


def likeliest(shares: pd.Series) -> str:
    return "  ".join(f"{k}: {p:.2f}" for k, p in shares.nlargest(SHOWN_VALUES).sort_index().items() if p >= 0.005)


def estimate(median: float, lower: float, upper: float) -> str:
    """To the digits that the interval bears out."""
    values = (median, lower, upper)
    width = upper - lower
    if math.isfinite(lower) and math.isinf(upper):
        return f"{median:.3g} ({lower:.3g} to inf)"
    if not 0 < width < math.inf:
        return f"{median:.3g}"
    place = math.floor(math.log10(min(width, 3 * abs(median) if lower > 0 else width))) - 1
    form = f",.{max(-place, 0)}f"
    if not -7 < place < 7:
        form = f".{max(math.floor(math.log10(max(map(abs, values)))) - place, 1)}e"
    return "{} ({} to {})".format(*(format(value, form) for value in values))


def by_doubt(summary: pd.DataFrame, unsure: pd.Series) -> pd.DataFrame:
    """The failed series first, then the unconverged from the worst, then those with unsure or unclear regimes."""
    unclear = unsure | (summary["clean_share"] < LEAST_CLEAN)
    keys = summary.assign(
        kind=summary["status"].map(STATUSES.index) + ((summary["status"] == "converged") & ~unclear),
        unsure=unsure,
        gap=-summary["chain_gap"].where(summary["status"] == "not converged", 0),
    )
    return keys.sort_values(["kind", "gap"], kind="stable").assign(doubtful=lambda table: table["kind"] < len(STATUSES))


def regime_rows(regimes: pd.DataFrame) -> tuple[Rows, str]:
    """One series' regimes, and a note of what was left out. A figure that only repeats another isn't shown."""
    names = list(regimes.columns[regimes.columns.get_loc("occupancy") :: 3])
    general = [name for name in names if name.startswith(("level", "spread"))]
    ranked = [name for name in names if name not in general] + general
    repeated = [name for place, name in enumerate(ranked) if _repeats(regimes, name, ranked[:place])]
    names = [name for name in names if name not in repeated]
    shown = names[:SHOWN_PARAMETERS]
    rows = [[str(row["state"]), *_estimates(row, shown)] for _, row in regimes.iterrows()]
    unit = regimes["time_unit"].iloc[0] if "time_unit" in regimes else "time"
    titles = {"dwell": "dwell, in steps", "dwell_time": f"in {unit}"} if "dwell_time" in names else {}
    header = ["regime", *(titles.get(name, name) for name in shown)]
    more = len(names) - len(shown)
    return [header, *rows], f"{more:,} more parameters are in the table that --regimes writes." if more else ""


def _repeats(regimes: pd.DataFrame, name: str, others: list[str]) -> bool:
    may_repeat = name.startswith(("level", "spread", "mean", "sd"))
    return may_repeat and any(np.allclose(regimes[name], regimes[other], atol=0) for other in others)


def _estimates(row: pd.Series, names: list[str]) -> list[str]:
    return [estimate(*row[[name, f"{name}_lower", f"{name}_upper"]]) for name in names]


def slope_rows(slopes: pd.DataFrame) -> Rows:
    rows = [["from", "to", "covariate", "for one unit", "for one standard deviation"]]
    for _, row in slopes.iterrows():
        keys = str(row["from_state"]), str(row["to_state"]), row["covariate"]
        rows.append([*keys, *_estimates(row, ["slope", "standard_slope"])])
    return rows


def per_window(transitions: pd.DataFrame) -> str:
    """The words that follow "transitions", for one series."""
    width = transitions["per_steps"].iloc[0] if "per_steps" in transitions else 1
    return f" per window of {width:,} steps" if width > 1 else ""


def listed_series(series: Iterable[str]) -> str:
    names = list(map(repr, series))
    return ", ".join(names[:LISTED]) + (f" and {len(names) - LISTED:,} more series" if len(names) > LISTED else "")


def counted(counts: Iterable[tuple[Any, int]]) -> str:
    return "  ".join(f"{value}: {count:,}" for value, count in counts)
