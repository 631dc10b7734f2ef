"""An emission family as the user gives it: its keys, and their checks."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from gpuhmm import fields
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.options import Reading
from gpuhmm.effects import EFFECTS
from gpuhmm.errors import InputError
from gpuhmm.families.emission import Emission
from gpuhmm.priors import LEAST_SHAPE
from gpuhmm.variables import Arrays, Variables, by_column

PRIOR_KEYS = ("mean", "mean_sd", "mean_weight", "shape", "scale", "rate", "concentration", "priors")
PerColumn = float | list[float] | None  # None is scaled to each series' data


@dataclass(frozen=True, kw_only=True)
class Family(ABC):
    """The mean has a slope for each `covariate`, a smooth term whose period is `season` steps, and for counts the
    factor `exposure`. `shared` names the parameters and covariates whose values are the same in every state.
    `vary` names what each member has of its own: "level" and "spread", or "none".
    """

    name: ClassVar[str]
    symbolic: ClassVar[bool] = False

    covariate: str | Sequence[str] = ()
    exposure: str | None = None
    season: float | None = None
    shared: str | Sequence[str] = ()
    slope_sd: float | None = None
    vary: str | Sequence[str] = ()

    def __post_init__(self) -> None:
        for key in ("covariate", "shared", "vary"):
            object.__setattr__(self, key, fields.names(key, getattr(self, key)))
        for word in self.vary:
            if fields.choice("vary", word, (*EFFECTS, "none")) == "none" and len(self.vary) > 1:
                raise InputError("vary can't have none beside another word")
        check_column("exposure", self.exposure)
        if self.season is not None:
            fields.number("season", self.season, 2, 1e9)
        if self.slope_sd is not None:
            fields.positive("slope_sd", self.slope_sd)

    @property
    def title(self) -> str:
        return self.name

    @property
    def has_terms(self) -> bool:
        return bool(
            self.covariate or self.exposure or self.season or self.shared or self.known_column or "spread" in self.vary
        )

    @property
    def varying(self) -> list[str]:
        """The names of the effects that it asks for."""
        return [name for word, name in EFFECTS.items() if word in self.vary]

    @property
    def is_joint(self) -> bool:
        """Whether one emission takes several columns. Otherwise each column gets its own."""
        return False

    @property
    def takes_exposure(self) -> bool:
        return False

    @property
    def parameter_names(self) -> list[str]:
        """Those that can be shared."""
        return []

    @property
    def earlier_states(self) -> int:
        """How many of the states before a step's own its density reads."""
        return 0

    @property
    def known_column(self) -> str | None:
        """A column that the density reads beside the value, such as its trials."""
        return None

    def members(self) -> list["Family"]:
        """This one, and any that it is made of."""
        return [self]

    def describe(self) -> dict[str, Any]:
        """Its table in a config."""
        given = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {"family": self.name} | {key: value for key, value in given.items() if value is not None and value != ()}

    def densities(self) -> dict[str, Any]:
        """What a result stores of a user's density, by its digest."""
        return {}

    def reading(self, reading: Reading) -> Reading:
        """With what it knows of the columns."""
        named = [name for one in self.members() for name in (*one.covariate, one.exposure, one.known_column) if name]
        return replace(reading, symbolic=self.symbolic, covariate=tuple(dict.fromkeys([*reading.covariate, *named])))

    def for_data(self, dataset: Dataset) -> Self:
        """With any key set that these values call for."""
        return self

    def accept(self, dataset: Dataset) -> Dataset:
        """The dataset as a fit holds it."""
        return dataset

    def of_column(self, place: int, columns: int) -> Self:
        """With that column's part of each key that has a value for each."""
        return self

    def prior_keys(self) -> list[str]:
        """Those that a state may set for itself."""
        return [key for key in PRIOR_KEYS if hasattr(self, key)]

    def with_priors(self, keys: Mapping[str, Any]) -> "Family":
        """As one state has it."""
        usable = self.prior_keys()
        for key in keys.keys() - usable:
            advice = f"it takes {', '.join(usable)}" if usable else "name the family"
            raise InputError(f"a state's priors can't set {key!r} under the {self.name} family; {advice}")
        if "priors" in keys and isinstance(keys["priors"], Mapping):
            keys = {**keys, "priors": {**(getattr(self, "priors", None) or {}), **keys["priors"]}}
        return replace(self, **keys)

    def with_common_resolution(self, state_priors: Sequence[Mapping[str, Any]]) -> "Family":
        """The family that these states' priors are laid over.

        Giving `scale` or `priors` means that the data is taken as unrounded, and if one state does so, all must.
        """
        stopped = getattr(self, "resolution", 0) is None and any({"scale", "priors"} & {*keys} for keys in state_priors)
        unrounded: dict[str, Any] = {"resolution": 0.0} if stopped else {}
        return replace(self, **unrounded)

    @abstractmethod
    def emission(self, dataset: Dataset) -> Emission:
        """For these columns and covariates, whatever their values."""

    def beside_others(self, dataset: Dataset) -> Emission:
        """For one column of a product."""
        return self.emission(dataset)


TERM_KEYS = tuple(field.name for field in dataclasses.fields(Family))


def check_column(name: str, value: Any) -> None:
    if value is not None and fields.names(name, value) != (value,):
        raise InputError(f"{name} must be the name of one column, not {value!r}")


def check_per_column(name: str, value: Any, least: float = fields.LEAST_POSITIVE) -> None:
    for item in value if isinstance(value, list | tuple) else [] if value is None else [value]:
        fields.number(name, item, least)


def per_column(name: str, value: Any, default: Any, columns: int) -> np.ndarray:
    if isinstance(value, list | tuple) and len(value) != columns:
        raise InputError(f"{name} has {len(value)} numbers, but the data has {columns} value columns")
    return np.zeros(columns) + (default if value is None else value)


def check_shared(name: str, value: Any) -> None:
    if isinstance(value, Mapping):
        fields.number(f"{name}'s shape", fields.form(name, value, {"gamma": ("shape", "rate")})[1][0], LEAST_SHAPE)
    else:
        check_per_column(name, value)


def resolve_shared(name: str, given: Any, default: Any, columns: int) -> Variables:
    """A scale or rate that the states share: its value, or if it is learned, its gamma prior's shape and rate."""
    if isinstance(given, Mapping):
        shape, rate = (np.full(columns, float(part)) for part in given["gamma"])
        return by_column(**{f"{name}_shape": shape, f"{name}_rate": rate})
    return by_column(**{name: per_column(name, given, default, columns)})


def shared_prior(name: str, resolved: Arrays) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From those: its first value, and its prior's shape and rate, which are zeros where it is fixed."""
    if np.isfinite(shape := resolved.get(f"{name}_shape", np.nan)).all():
        return shape / resolved[f"{name}_rate"], np.asarray(shape), resolved[f"{name}_rate"]
    return resolved[name], 0 * resolved[name], 0 * resolved[name]
