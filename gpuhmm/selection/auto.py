"""The default family, which stands for whichever one is chosen for each series."""

from dataclasses import dataclass, replace

import numpy as np

from gpuhmm.data.covariates import offset_label
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.options import Reading
from gpuhmm.families import FAMILIES, Family, Gaussian, StudentT, check_terms, emission_of
from gpuhmm.families.codes import Codes
from gpuhmm.families.emission import Emission
from gpuhmm.families.family import TERM_KEYS
from gpuhmm.families.metropolis.emission import Metropolis
from gpuhmm.families.product import Columns
from gpuhmm.families.shifted import Differenced, WithOffsets
from gpuhmm.selection import thresholds
from gpuhmm.selection.choice import NOT_CHOSEN, Choice, Dynamics
from gpuhmm.selection.offsets import WITH_FACTORS

WITH_A_LAG = StudentT(order=1, shared="coefficient")
OF_CHANGES = StudentT(order=1, shared="coefficient", shape=1.0)  # a walk's past says little of its coming volatility


@dataclass(frozen=True, kw_only=True)
class Auto(Family):
    """Chooses for each series from what its values are, and from how its noise behaves."""

    name = "auto"
    is_joint = True
    takes_exposure = True

    @property
    def parameter_names(self) -> list[str]:
        return Gaussian().parameter_names

    def reading(self, reading: Reading) -> Reading:
        """Text and numbers may be mixed where the user has named the columns."""
        return replace(super().reading(reading), symbolic=None, symbolic_columns={} if reading.value[1:] else None)

    def choose(self, series: Dataset, ordered: bool) -> tuple[Choice, np.ndarray]:
        """The choice, and the offsets as [sequence, column]."""
        return thresholds.choose(self, series, ordered)

    def emission(self, dataset: Dataset, choice: Choice = NOT_CHOSEN) -> Emission:
        if choice.families == ("codes",):
            return Codes()
        if choice.dynamics == Dynamics.CHANGES:
            return Differenced(OF_CHANGES.emission(dataset))
        terms = {key: getattr(self, key) for key in TERM_KEYS if getattr(self, key)}
        names = choice.families or ("gaussian",)
        families = [FAMILIES[name](**{} if name == "categorical" and names[1:] else terms) for name in names]
        families = [WITH_A_LAG] if choice.dynamics == Dynamics.LAG else families
        if len(dataset.columns) == 1 or (len(families) == 1 and families[0].is_joint):
            emission = families[0].emission(dataset)
        else:
            emission = Columns(families * (len(dataset.columns) // len(families)), dataset)
        if not choice.offsets:
            return emission
        places = [dataset.covariate_labels.index(offset_label(column)) for column in dataset.columns]
        if isinstance(emission, Metropolis) and names[0] in WITH_FACTORS:
            emission.terms.log_factor = places[0]
            return emission
        return WithOffsets(emission, places)


def emission_for(family: Family, dataset: Dataset, choice: Choice = NOT_CHOSEN) -> Emission:
    """The emission of any family, for these columns."""
    check_terms(family, dataset)
    return family.emission(dataset, choice) if isinstance(family, Auto) else emission_of(family, dataset)
