"""The default, which chooses a family for each series before sampling, from that series alone.

A choice is a short text, which results store. It names each column's family, or one for them all, and any offsets.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpuhmm.data.covariates import offset_label
from gpuhmm.data.dataset import Covariates, Dataset, starts_of
from gpuhmm.data.options import Reading
from gpuhmm.families import traits
from gpuhmm.families.autoregressive import Autoregressive
from gpuhmm.families.bernoulli import Bernoulli
from gpuhmm.families.categorical import Categorical
from gpuhmm.families.codes import Codes
from gpuhmm.families.emission import Emission
from gpuhmm.families.family import TERM_KEYS, Family
from gpuhmm.families.gamma import Gamma
from gpuhmm.families.gaussian import Gaussian
from gpuhmm.families.metropolis.emission import Metropolis
from gpuhmm.families.negative_binomial import NegativeBinomial
from gpuhmm.families.offsets import Template, fitted_template, offsets_beside, offsets_of
from gpuhmm.families.product import Columns
from gpuhmm.families.shifted import Differenced, WithOffsets
from gpuhmm.families.student_t import StudentT

LAGGED, DIFFERENCED, OFFSETS, BESIDE = "student_t with a lag", "student_t of the changes", " + offsets", ", "
CHOICES: dict[str, Family] = {
    one.name: one
    for one in (Gaussian(), StudentT(), Autoregressive(), NegativeBinomial(), Gamma(), Bernoulli(), Categorical())
}
CHOICES[LAGGED] = StudentT(order=1, shared="coefficient")
OF_CHANGES = StudentT(order=1, shared="coefficient", shape=1.0)  # a walk's past says little of its coming volatility
BY_KIND = {"counts": "negative_binomial", "positive": "gamma", "continuous": "gaussian"}
WITH_FACTORS = ("negative_binomial", "gamma")


@dataclass(frozen=True, kw_only=True)
class Auto(Family):
    """Chooses for each series from what its values are, and from how its noise behaves."""

    name = "auto"

    @property
    def is_joint(self) -> bool:
        return True

    @property
    def takes_exposure(self) -> bool:
        return True

    @property
    def parameter_names(self) -> list[str]:
        return Gaussian().parameter_names

    def reading(self, reading: Reading) -> Reading:
        """Text and numbers may be mixed where the user has named them."""
        return replace(super().reading(reading), symbolic=None, symbolic_columns={} if reading.value[1:] else None)

    def under(self, sampler_version: int, dataset: Dataset) -> Family:
        return (Categorical() if dataset.symbols else Gaussian()).under(sampler_version, dataset)

    def choose(self, series: Dataset, ordered: bool) -> tuple[str, np.ndarray]:
        """The choice, and the offsets as [sequence, column]."""
        with np.errstate(all="ignore"):  # a series with absurd values will fail by itself
            choice = self._family(series, ordered)
            offsets = np.zeros((len(series.lengths), len(series.columns)))
            if (
                len(series.lengths) > 1
                and choice in CHOICES
                and choice not in ("categorical", "bernoulli")
                and not self.has_terms
            ):
                offsets = np.column_stack(
                    [offsets_of(column, series.lengths) for column in _on_offsets_scale(series, choice).T]
                )
        return choice + OFFSETS * bool(offsets.any()), offsets

    def _family(self, series: Dataset, ordered: bool) -> str:
        values = np.where(np.abs(series.values) < 1e100, series.values, np.nan)
        if not self.has_terms and not series.symbols and traits.is_one_hot(values[~np.isnan(values).any(axis=1)]):
            return "codes"
        names = [
            self._by_values(series, name, column[~np.isnan(column)])
            for name, column in zip(series.columns, values.T, strict=True)
        ]
        if set(names) != {"gaussian"}:
            return BESIDE.join(names)
        if self.has_terms or not ordered or np.isnan(values).all(axis=0).any():
            return "gaussian"
        parted = np.insert(values, starts_of(series.lengths)[1:], np.nan, axis=0)
        if (
            np.mean(list(map(traits.is_correlated, parted.T))) > 0.5
            and np.isfinite(parted[1:] + parted[:-1]).all(axis=1).mean() > 1 / 3
        ):
            return (
                "autoregressive"
                if names[1:]
                else DIFFERENCED
                if traits.wanders(values[:, 0], series.lengths)
                else LAGGED
            )
        return "student_t" if len(names) == 1 and traits.has_outliers(values[~np.isnan(values)]) else "gaussian"

    def _by_values(self, series: Dataset, column: str, values: np.ndarray) -> str:
        if column in series.text_columns:
            return "categorical"
        if self.exposure or {*self.shared} & {*self.parameter_names}:
            return "negative_binomial" if self.exposure else "gaussian"
        if (kind := traits.kind_of(values)) != "codes":
            return BY_KIND[kind]
        return (
            "codes"
            if len(series.columns) == 1 and not self.has_terms
            else "bernoulli"
            if np.isin(values, (0, 1)).all()
            else "gaussian"
        )

    def emission(self, dataset: Dataset, choice: str = "gaussian") -> Emission:
        name, terms = choice.removesuffix(OFFSETS), {key: getattr(self, key) for key in TERM_KEYS if getattr(self, key)}
        if name in ("codes", DIFFERENCED):
            return Codes() if name == "codes" else Differenced(OF_CHANGES.emission(dataset))
        names: list[Any] = name.split(BESIDE)
        families = [
            replace(CHOICES[one], **terms) if one != "categorical" or not names[1:] else CHOICES[one] for one in names
        ]
        if len(dataset.columns) == 1 or (len(families) == 1 and families[0].is_joint):
            emission = families[0].emission(dataset)
        else:
            emission = Columns(families * (len(dataset.columns) // len(families)), dataset)
        if name == choice or not dataset.covariates:
            return emission
        places = [dataset.covariates.labels.index(offset_label(column)) for column in dataset.columns]
        if isinstance(emission, Metropolis) and name in WITH_FACTORS:
            emission.terms.log_factor = places[0]
            return emission
        return WithOffsets(emission, places)


def _on_offsets_scale(series: Dataset, choice: str) -> np.ndarray:
    """A factor is an offset of the logs, of which zeros say nothing."""
    if choice not in WITH_FACTORS:
        return np.where(np.abs(series.values) < 1e100, series.values, np.nan)
    return np.log(np.where(series.values > 0, series.values, np.nan))


def with_offsets(dataset: Dataset, offsets: np.ndarray) -> Dataset:
    """As covariates, from [sequence, column]."""
    labels, values = dataset.covariates or ([], dataset.values[:, :0])
    values = np.hstack([values, np.repeat(offsets, dataset.lengths, axis=0)])
    return replace(dataset, covariates=Covariates([*labels, *map(offset_label, dataset.columns)], values))


class Baselines:
    """A fitted series' offsets, from which those of new sequences are found."""

    def __init__(self, fitted: Dataset, choice: str) -> None:
        assert fitted.covariates
        self._fitted = fitted
        self._name = choice.removesuffix(OFFSETS)
        self._known = fitted.covariates.values[:, -len(fitted.columns) :]
        self._by_name = dict(zip(fitted.sequence_names, self._known[starts_of(fitted.lengths)], strict=True))

    def of(self, series: Dataset) -> np.ndarray:
        """[sequence, column].

        A sequence with a fitted one's name has its offsets, and others are lined up with the fitted values.
        """
        owner = series.names[0]
        pooled = self._fitted.names == ["pooled"]
        names = [(owner, f"{owner}/{one}") if pooled else (one,) for one in series.sequence_names]
        known = [next((self._by_name[one] for one in own if one in self._by_name), None) for own in names]
        if all(row is not None for row in known):
            return np.array(known)
        columns = zip(_on_offsets_scale(series, self._name).T, self._templates, self._sds, strict=True)
        found = np.column_stack([offsets_beside(new, series.lengths, template, sd) for new, template, sd in columns])
        return np.array([row if own is None else own for own, row in zip(known, found, strict=True)])

    @cached_property
    def _templates(self) -> list[Template]:
        columns = zip(_on_offsets_scale(self._fitted, self._name).T, self._known.T, strict=True)
        return [fitted_template(values, offsets) for values, offsets in columns]

    @cached_property
    def _sds(self) -> np.ndarray:
        return self._known.std(axis=0)
