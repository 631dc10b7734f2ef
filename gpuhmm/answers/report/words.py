"""What was found, in sentences."""

import numpy as np
import pandas as pd

from gpuhmm.answers.plots.style import title
from gpuhmm.models import FiniteHMM, Model

DESCRIBED = 5  # regimes, at most
NUMBERS = dict(enumerate(["no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]))


def counted(count: int, noun: str) -> str:
    return f"{NUMBERS.get(count, f'{count:,}')} {noun}{'' if count == 1 else 's'}"


def of_many(summary: pd.DataFrame, model: Model) -> str:
    counts = summary["regimes"].value_counts().head(3)
    statuses = summary["status"].value_counts()
    if isinstance(model, FiniteHMM):
        found = f"Each of these {len(summary):,} series was fitted with {counted(model.states, 'regime')}."
    else:
        shares = []
        for regimes, count in counts.items():
            shares.append(f"{count:,} {'has' if count == 1 else 'have'} {counted(regimes, 'regime')}")
        found = f"Of these {len(summary):,} series, {_listed(shares) or 'none could be fitted'}."
    if "not converged" in statuses:
        found += f" The results for {statuses['not converged']:,} are unsure, as their sampling did not converge."
    if unsure := summary["unsure"].sum():
        found += f" For {unsure:,}, another number of regimes or another model gives a plausible answer too."
    if "failed" in statuses:
        found += f" {statuses['failed']:,} could not be fitted."
    return found


def of_one(subject: str, probability: float, regimes: pd.DataFrame, model: Model) -> str:
    """A finite model's number of regimes was given, and so is no finding."""
    if isinstance(model, FiniteHMM):
        used = f", and uses {NUMBERS.get(len(regimes), len(regimes))} of them" * (len(regimes) < model.states)
        found = f"{subject} was fitted with {counted(model.states, 'regime')}{used}."
    else:
        chance = "over 0.99" if probability > 0.99 else f"{probability:.2f}"
        found = f"{subject} most likely has {counted(len(regimes), 'regime')} (probability {chance})."
    return " ".join([found, *map(_regime, regimes.to_dict("records") if 1 < len(regimes) <= DESCRIBED else ())])


def _regime(row: dict[str, float]) -> str:
    name = str(title(row["state"]))
    said = [f"takes {row['occupancy']:.0%} of the time"]
    if "level" in row and not np.isnan(row["level"] + row["spread"]):
        decimals = int(np.clip(1 - np.floor(np.log10(row["spread"] or 1)), 0, 12))
        said.append(f"at a level of {row['level']:,.{decimals}f} with a spread of {row['spread']:,.{decimals}f}")
    column = "dwell_time" if "dwell_time" in row else "dwell"
    endless = row.get(f"{column}_upper") == np.inf
    if np.isfinite(dwell := row.get(f"{column}_lower" if endless else column, np.nan)):
        unit = row.get("time_unit") or ("units of time" if "dwell_time" in row else "steps")
        said.append(f"in visits of {'at least' if endless else 'about'} {float(f'{dwell:.2g}'):,.10g} {unit}")
    return f"{name[0].upper() + name[1:] if name.startswith('regime ') else f'“{name}”'} {', '.join(said)}."


def latest(states: pd.DataFrame, episodes: pd.DataFrame) -> str:
    """A sentence on the regime that one sequence ends in."""
    since = pd.Series(episodes["start"].to_numpy()[-1:]).astype(str).item()
    since = since if episodes["start"].dtype.kind == "M" else f"time {since}"
    state = title(episodes["state"].iloc[-1])
    return f"It ends in {state}, with probability {states['prob'].iloc[-1]:.2f}, and has been there since {since}."


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
