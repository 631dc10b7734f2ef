"""The default family, which stands for whichever one is chosen for each series."""

from dataclasses import dataclass, replace

import numpy as np

from gpuhmm import fields
from gpuhmm.data.covariates import offset_label
from gpuhmm.data.dataset import MAX_SERIES_STEPS, Dataset
from gpuhmm.data.members import first_numbers
from gpuhmm.data.options import Reading, listed
from gpuhmm.effects import EFFECTS
from gpuhmm.errors import InputError
from gpuhmm.families import FAMILIES, Autoregressive, Beta, Family, Gaussian, StudentT, check_terms, emission_of
from gpuhmm.families.codes import Codes
from gpuhmm.families.columns import Columns
from gpuhmm.families.emission import Emission
from gpuhmm.families.family import TERM_KEYS
from gpuhmm.families.metropolis.emission import Metropolis
from gpuhmm.families.shifted import Differenced, WithOffsets
from gpuhmm.families.windowed import LEAST_WIDTH, Windowed
from gpuhmm.selection import kinds
from gpuhmm.selection.choice import NOT_CHOSEN, Choice, Dynamics
from gpuhmm.selection.offsets import WITH_FACTORS
from gpuhmm.selection.shares import as_shares

# Stored fits have these choices, which `auto` no longer makes.
STUDENT_TS = {
    Dynamics.LAG: StudentT(order=1, shared="coefficient"),
    Dynamics.CHANGES: StudentT(order=1, shared="coefficient", shape=1.0),
}


@dataclass(frozen=True, kw_only=True)
class Auto(Family):
    """Chooses each series' distribution by its kind of value, and its dynamics by trying some.

    `window` asks for regimes of windows of so many steps, and `order` for an autoregression with so many lags.
    `alike` asks for one choice for all the series.
    """

    name = "auto"
    is_joint = True
    takes_exposure = True

    window: int | None = None
    order: int | None = None
    alike: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.alike is not None:
            fields.switch("alike", self.alike)
        if self.order is not None:
            Autoregressive(order=self.order)  # which checks it
            if self.exposure:
                raise InputError("order can't go with exposure")
        if self.window is not None:
            fields.whole("window", self.window, LEAST_WIDTH, MAX_SERIES_STEPS)
            for key in (key for key in (*TERM_KEYS, "order") if getattr(self, key)):
                raise InputError(f"window can't go with {key}")

    def as_gaussian(self) -> Family:
        """The Gaussian family with the same terms, or the autoregressive one if there are lags."""
        if self.window or self.alike:
            raise InputError(f"given parameters of the states can't go with {'window' if self.window else 'alike'}")
        terms = {key: getattr(self, key) for key in TERM_KEYS}
        return Autoregressive(order=self.order, **terms) if self.order else Gaussian(**terms)

    def asked(self) -> Choice | None:
        """The choice that the keys force, if they do."""
        if self.window:
            return Choice(("gaussian",), Dynamics.WINDOWS, size=int(self.window))
        if self.order == 1:
            return Choice(("gaussian",), Dynamics.LAG)
        return Choice(("gaussian",), Dynamics.LAGS, size=int(self.order)) if self.order else None

    @property
    def parameter_names(self) -> list[str]:
        return (Autoregressive() if self.order else Gaussian()).parameter_names

    def reading(self, reading: Reading) -> Reading:
        """Text and numbers may be mixed where the user has named the columns."""
        return replace(super().reading(reading), symbolic=None, symbolic_columns={} if reading.value[1:] else None)

    def first_candidate(self, series: Dataset) -> Choice:
        """Pilot runs may replace it by another."""
        with np.errstate(all="ignore"):
            shares = None if series.symbols or self.has_terms or self.varying else as_shares(kinds.sane_values(series))
            choice = self.asked() or shares or kinds.by_kind(self, series)
        has_levels = choice.width == 1 and bool({*choice.families} - {"categorical", "codes", "multinomial"})
        return replace(choice, varies=has_levels and not self.vary and bool(first_numbers(series).any()))

    def emission(self, dataset: Dataset, choice: Choice = NOT_CHOSEN) -> Emission:
        if choice.families == ("codes",):
            return Codes()
        if choice.dynamics == Dynamics.WINDOWS:
            return Windowed(choice.width)
        if self.order and dataset.text_columns:
            raise InputError(f"order needs numbers, and there is text in {listed(dataset.text_columns)}")
        families = self._families(choice)
        if len(dataset.columns) == 1 or (len(families) == 1 and families[0].is_joint):
            emission = families[0].emission(dataset)
        else:
            emission = Columns(families * (len(dataset.columns) // len(families)), dataset)
        if choice.dynamics == Dynamics.CHANGES:
            return Differenced(emission)
        if not choice.offsets:
            return emission
        places = [dataset.covariate_labels.index(offset_label(column)) for column in dataset.columns]
        if isinstance(emission, Metropolis) and choice.families[0] in WITH_FACTORS:
            emission.terms.log_factor = places[0]
            return emission
        return WithOffsets(emission, places)

    def _families(self, choice: Choice) -> list[Family]:
        """One for each column, or one for them all."""
        if is_retired(choice):
            return [STUDENT_TS[choice.dynamics]]
        terms = {key: getattr(self, key) for key in TERM_KEYS if getattr(self, key)}
        terms |= {"vary": "level"} if choice.varies else {}
        if choice.dynamics in (Dynamics.LAG, Dynamics.LAGS):
            return [Autoregressive(order=int(choice.size or 1), **terms)]
        if choice.dynamics == Dynamics.SEASON:
            return [Gaussian(season=choice.size, **terms)]
        if choice.families == ("beta",):
            return [Beta(one_inflated=True, **terms)]
        names = choice.families or ("gaussian",)
        return [FAMILIES[name](**{} if name == "categorical" and names[1:] else terms) for name in names]


def is_retired(choice: Choice) -> bool:
    """Its parameters can't share a results file with those of today's autoregressions."""
    return choice.families == ("student_t",) and choice.dynamics in STUDENT_TS


def emission_for(family: Family, dataset: Dataset, choice: Choice = NOT_CHOSEN) -> Emission:
    """The emission of any family, for these columns."""
    check_terms(family, dataset)
    emission = family.emission(dataset, choice) if isinstance(family, Auto) else emission_of(family, dataset)
    for word, name in EFFECTS.items():
        if word in family.vary and name not in (effect.name for effect in emission.effects):
            raise InputError(f"the {str(choice) or family.title} family has no {word} that could vary")
    return emission
