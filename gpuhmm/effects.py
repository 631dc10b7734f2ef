"""What a member has of its own: a shift of a level, a stretch of a spread, or a change in a transition's odds."""

from typing import NamedTuple

import numpy as np
import scipy

from gpuhmm.variables import Arrays

SHIFT = "shift"
STRETCH = "stretch"  # it is the log of a factor
ODDS = "log_odds"  # of a transition against staying
EFFECTS = {"level": SHIFT, "spread": STRETCH}  # a family's, by the word that `vary` has for each
DIMENSIONS = {SHIFT: "column", STRETCH: "column", ODDS: "pair"}  # along which a member has several of each
SD = "_sd"  # ends the name of an effect's standard deviation
STRETCH_SCALE = 0.5  # of the prior on the stretches' standard deviation


class Effect(NamedTuple):
    name: str
    column: int  # or its pair of states, counting the cells off the diagonal by rows


class Loadings(NamedTuple):
    """What a unit of each effect adds to a series' rows. A shift of standardised values is in their unit."""

    features: np.ndarray  # [effect, feature]
    positions: np.ndarray  # [effect, position]
    scales: np.ndarray  # [effect]: of the prior on its standard deviation
    widens: np.ndarray  # [effect, position]: whether it is the log of a factor on that position's noise

    @staticmethod
    def none(features: int, positions: int) -> "Loadings":
        return Loadings(np.zeros((0, features)), np.zeros((0, positions)), np.zeros(0), np.zeros((0, positions)))

    @staticmethod
    def of_values(columns: int, lags: int) -> "Loadings":
        """Of shifts that are taken from the standardised values, and from their lags."""
        return Loadings(np.tile(-np.eye(columns), lags + 1), -np.eye(columns), np.ones(columns), 0 * np.eye(columns))

    @staticmethod
    def side_by_side(each: list["Loadings"]) -> "Loadings":
        features, positions, scales, widens = zip(*each, strict=True)
        joined = scipy.linalg.block_diag
        return Loadings(joined(*features), joined(*positions), np.concatenate(scales), joined(*widens))


def units_of(effects: list[Effect], resolved: Arrays) -> np.ndarray:
    """Each effect's unit in the sampler, in the units that it is reported in."""
    spreads = [resolved["spread"][column] if name == SHIFT and "spread" in resolved else 1 for name, column in effects]
    return np.nan_to_num(spreads, nan=1)


def sizes_of(effects: list[Effect], columns: int) -> dict[str, int]:
    """The length of each one's dimension, by name."""
    return {name: columns if DIMENSIONS[name] == "column" else place + 1 for name, place in effects}


def by_name(effects: list[Effect], values: np.ndarray, columns: int) -> Arrays:
    """[..., effect] as [..., column] for each name, with NaN for a column that has no such effect."""
    found = {name: np.full((*values.shape[:-1], size), np.nan) for name, size in sizes_of(effects, columns).items()}
    for place, (name, column) in enumerate(effects):
        found[name][..., column] = values[..., place]
    return found


def in_sampler_units(effects: list[Effect], named: Arrays, resolved: Arrays) -> np.ndarray | None:
    """[..., effect], from what `by_name` gives; or None unless there are some effects, and all are among those."""
    if not effects or any(name not in named for name, _ in effects):
        return None
    return np.stack([named[name][..., column] for name, column in effects], axis=-1) / units_of(effects, resolved)
