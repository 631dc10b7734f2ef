"""A user's family, from what a result stores of it, for a process that doesn't have its class."""

from typing import Any, ClassVar

import numpy as np

from gpuhmm.data.dataset import Dataset
from gpuhmm.device import stored_formulas
from gpuhmm.errors import DamagedError, InputError, UndefinedError
from gpuhmm.families.density import PROBE
from gpuhmm.families.distribution import Distribution
from gpuhmm.families.supports import Sample


class StoredFamily(Distribution):
    """Its draws, moments and distribution function are worked out numerically from the stored density."""

    stored_definition: ClassVar[dict[str, Any]]
    stored_density: ClassVar[dict[str, Any] | None]  # which results of 7432e97 lack

    def definition(self) -> dict[str, Any]:
        return self.stored_definition

    def densities(self) -> dict[str, Any]:
        return {self.stored_definition["density"]: self.stored_density} if self.stored_density else {}

    def accept(self, dataset: Dataset) -> Dataset:
        return dataset

    def log_density(self, y: Any, **parameters: Any) -> Any:
        if not self.stored_density:
            raise self._needs_the_class("this")
        return stored_formulas.rebuilt(self.stored_density["steps"], {"y": y, **parameters})

    def scaled_priors(self, sample: Sample) -> dict[str, Any]:
        """Its stored `parameters` are already scaled to the probe."""
        if sample is not PROBE and (not self.stored_density or self.stored_density["scales_priors"]):
            raise self._needs_the_class("scaling the priors to more data")
        return {}

    def draw(self, random: np.random.Generator, **parameters: Any) -> Any:
        return self.tabulated().draw(random, self._rows(parameters))

    def cdf(self, y: Any, **parameters: Any) -> Any:
        return self.tabulated().cdf(y, self._rows(parameters))

    def moments(self, **parameters: Any) -> dict[str, Any]:
        """Those that no parameter gives."""
        wanted = [not {"mean", "location"} & set(parameters), "sd" not in parameters]
        shape = np.shape(next(iter(parameters.values())))
        rows = self._rows(parameters)
        found = self.tabulated().moments(rows) if any(wanted) and len(rows) else np.zeros((2, len(rows)))
        return {name: own.reshape(shape) for name, own, used in zip(("mean", "sd"), found, wanted, strict=True) if used}

    def _rows(self, parameters: dict[str, Any]) -> np.ndarray:
        return np.column_stack([np.ravel(parameters[name]) for name in self.parameters]).astype(float)

    def _needs_the_class(self, what: str) -> UndefinedError:
        return UndefinedError(
            f"{what} needs the {self.name} family's code; in Python, define its class as it was, and then load the fit"
        )


def user_family(name: str, definition: Any, densities: dict[str, Any]) -> type[Distribution]:
    """The latest class with this definition's density, or else a stand-in. `densities` are a result's, by digest."""
    if not isinstance(definition, dict) or set(definition) != {"density", "support", "parameters"}:
        raise InputError("definition is for stored results; a family of your own is given in Python")
    match density := densities.get(definition["density"]):
        case {"steps": steps, "scales_priors": bool()}:
            stored_formulas.checked(steps, ["y", *definition["parameters"]])
        case _ if density is not None:
            raise DamagedError(f"the stored density of the {name} family lacks a part")
    for kind in reversed(_subclasses(Distribution)):
        if kind.name == name and not issubclass(kind, StoredFamily) and _density_of(kind) == definition["density"]:
            return kind
    given = {"name": name, "support": definition["support"], "parameters": definition["parameters"]}
    stored = {"stored_definition": definition, "stored_density": density, "__module__": __name__}
    if not density:
        stored |= {"moments": None, "cdf": None}
    return type("Stored", (StoredFamily,), given | stored)


def _subclasses(kind: type[Distribution]) -> list[type[Distribution]]:
    return [found for child in kind.__subclasses__() for found in (child, *_subclasses(child))]


def _density_of(kind: type[Distribution]) -> str:
    try:
        return str(kind().definition()["density"])
    except InputError:  # an earlier attempt at it, in a notebook
        return ""
