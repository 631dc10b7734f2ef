"""What a state's mean is regressed on: covariates, a season, and the column's own lags."""

from typing import NamedTuple

import numpy as np

from gpuhmm.data.covariates import MOST_TERMS, STEP, regressor_places, standard_units
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.options import is_named
from gpuhmm.errors import InputError
from gpuhmm.families.emission import Context
from gpuhmm.families.family import Family
from gpuhmm.families.held import shaped
from gpuhmm.variables import Arrays, Variable, Variables

HARMONICS = ("cos 1", "sin 1", "cos 2", "sin 2")
DIMENSIONS = {"slope": "covariate", "season": "harmonic", "coefficient": "lag"}


class Term(NamedTuple):
    variable: str  # of the results
    place: int  # along its dimension
    is_shared: bool


def harmonics_of(period: float) -> list[int]:
    """Their places. A harmonic needs over two steps to its cycle, but for a cosine, which needs just two."""
    cycles = [period / (1 + place // 2) for place in range(len(HARMONICS))]
    return [place for place, cycle in enumerate(cycles) if cycle > 2 or (cycle == 2 and not place % 2)]


def _place_of(name: str | None, labels: list[tuple[str, str]]) -> int | None:
    """Among the covariates, of a column that must hold numbers."""
    place = next((place for place, (column, _) in enumerate(labels) if name and is_named(column, [name])), None)
    if place is not None and labels[place][1]:
        raise InputError(f"the column {name!r} holds text")
    return place


class Terms:
    def __init__(self, family: Family, dataset: Dataset, order: int) -> None:
        labels = dataset.covariate_labels
        self.order = order
        self._period = family.season
        self._sizes = {"slope": len(labels), "season": len(HARMONICS), "coefficient": order}
        self.log_factor: int | None = None  # the covariate that holds each sequence's, where `auto` gives them
        self._step = labels.index(STEP) if family.season else 0
        places = regressor_places(labels, family.covariate)
        self.all = [Term("slope", place, is_named(labels[place][0], family.shared)) for place in places]
        self.all += [Term("season", place, True) for place in harmonics_of(family.season or 0)]
        self.all += [Term("coefficient", lag, "coefficient" in family.shared) for lag in range(order)]
        self.exposure = _place_of(family.exposure, labels)
        self._known = _place_of(family.known_column, labels)
        if len(self.all) > MOST_TERMS:
            raise InputError(
                f"the mean has {len(self.all)} terms, counting each level of a text covariate; the limit is "
                f"{MOST_TERMS}"
            )

    @property
    def has_factor(self) -> bool:
        return self.exposure is not None or self.log_factor is not None

    def __len__(self) -> int:
        return len(self.all)

    def regressors(self, context: Context) -> np.ndarray:
        """[step, term], in the data's units."""
        found = np.empty((len(context.lags), len(self.all)))
        for index, (variable, place, _) in enumerate(self.all):
            if variable == "season":
                angle = 2 * np.pi * (1 + place // 2) / (self._period or 1) * context.covariates[:, self._step]
                found[:, index] = np.sin(angle) if place % 2 else np.cos(angle)
            else:
                found[:, index] = context.covariates[:, place] if variable == "slope" else context.lags[:, place, 0]
        return found

    def standardised(self, context: Context, resolved: Arrays) -> np.ndarray:
        return (self.regressors(context) - self.values(resolved, "_centre")) / self.values(resolved, "_unit")

    def exposures(self, context: Context) -> np.ndarray:
        given = np.ones(len(context.lags)) if self.exposure is None else context.covariates[:, self.exposure]
        return given if self.log_factor is None else given * np.exp(context.covariates[:, self.log_factor])

    def known(self, context: Context) -> np.ndarray:
        """The column that the density reads, or zeros if it reads none."""
        return np.zeros(len(context.lags)) if self._known is None else context.covariates[:, self._known]

    def units(self, regressors: np.ndarray, centre: float, spread: float) -> tuple[np.ndarray, np.ndarray]:
        """What standardises each regressor, given the values' own."""
        means, sds = standard_units(regressors)
        kinds = np.array([term.variable for term in self.all])
        cases = [kinds == "season", kinds == "coefficient"]
        return np.select(cases, [0, centre], means), np.select(cases, [1, spread], sds)

    def variables(self, values: np.ndarray, ending: str = "") -> Variables:
        """From [..., term], each kind as [..., column, its dimension]."""
        found: Variables = {}
        for index, (name, place, _) in enumerate(self.all):
            blank = Variable(("column", DIMENSIONS[name]), np.full((*values.shape[:-1], 1, self._sizes[name]), np.nan))
            found.setdefault(name + ending, blank).values[..., 0, place] = values[..., index]
        return found

    def given(self, given: Arrays) -> Arrays:
        """The user's slopes of each kind, laid out as `variables` has them."""
        found = {}
        for name in given.keys() & DIMENSIONS.keys():
            places = [term.place for term in self.all if term.variable == name]
            own = shaped(given, name, False, **{DIMENSIONS[name]: len(places)}).values
            found[name] = np.full((len(own), 1, self._sizes[name]), np.nan)
            found[name][:, 0, places] = own
        return found

    def values(self, variables: dict[str, np.ndarray], ending: str = "") -> np.ndarray:
        """The reverse of `variables`."""
        if not self.all:
            return np.zeros(0)
        return np.stack([variables[name + ending][..., 0, place] for name, place, _ in self.all], -1)
