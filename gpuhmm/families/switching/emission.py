"""A family's emission, with the parts that a model's switching adds after its own."""

from dataclasses import replace

import numpy as np

from gpuhmm.data.dataset import Dataset
from gpuhmm.device.intrinsics.elementary import LOG2E
from gpuhmm.errors import InputError
from gpuhmm.families.assembly import Part
from gpuhmm.families.emission import Arrays, Emission, Encoded, Predictive, SeriesError, Variable
from gpuhmm.families.switching import Switching, names
from gpuhmm.families.switching.allowed import nearest_allowed
from gpuhmm.families.switching.drivers import Drivers

OF_SWITCHING = ("number", "log_transition", "transition_slope")  # among the states' parameters


def _own(states: Arrays) -> Arrays:
    return {name: values for name, values in states.items() if name not in OF_SWITCHING}


def _check_reachable(dataset: Dataset, known: np.ndarray, allowed: np.ndarray) -> None:
    if (step := nearest_allowed(known, known, dataset.lengths, allowed)[1]) >= 0:
        sequence = dataset.sequence_names[np.searchsorted(np.cumsum(dataset.lengths), step, "right")]
        raise InputError(
            f"{dataset.locate(step)}: in sequence {sequence!r}, no allowed moves lead to state {known[step]}, "
            "which is known there"
        )


class Switched(Emission):
    def __init__(
        self, inner: Emission, by_state: list[Emission], switching: Switching, dataset: Dataset, most: int
    ) -> None:
        """`by_state` has the emission under each state's priors, if they have their own. K is at most `most`."""
        self.inner, self._by_state, self._switching, self._most = inner, by_state, switching, most
        self.drivers = Drivers(switching, dataset) if switching.covariates else None
        labels = dataset.covariates.labels if dataset.covariates else []
        self._known = [place for place, (column, _) in enumerate(labels) if switching.is_known(column)]
        self.names = [labels[place][1] for place in self._known]
        if switching.known and not self.names:
            raise InputError(f"column {switching.known!r} gives no known state")
        numbers = list(map(str, range(switching.states)))
        for name in set(self.names) - set(numbers) if switching.numbered else ():
            raise InputError(
                f"this model numbers its states, so a known state must be 0 to {numbers[-1]}, not {name!r}"
            )
        self._codes = np.array([*(map(int, self.names) if switching.numbered else range(len(self.names))), -1])
        self._has_number = switching.numbered or bool(switching.known)
        self._parts = inner.parts(dataset.between(0, 0))
        self._count = sum(part.parameter_count for part in self._parts)
        if any(one.parts(dataset.between(0, 0)) != self._parts for one in by_state):
            raise InputError("the states' priors must all have the same form, and can't fix a parameter")

    @property
    def lags(self) -> int:
        return self.inner.lags

    @property
    def has_context(self) -> bool:
        return self.inner.has_context

    @property
    def is_unbounded(self) -> bool:
        return self.inner.is_unbounded

    @property
    def angles(self) -> list[int]:
        return self.inner.angles

    def known(self, series: Dataset) -> np.ndarray:
        given = series.covariates.values[:, self._known] == 1 if series.covariates else series.values[:, :0] == 1
        return self._codes[np.column_stack([given, np.ones(len(given), bool)]).argmax(axis=1)]

    def parts(self, dataset: Dataset) -> list[Part]:
        parts, known = self.inner.parts(dataset), self.known(dataset)
        if (allowed := self._switching.allowed) is not None and (known >= 0).any():
            _check_reachable(dataset, known, allowed)
        own = sum(part.prior_count for part in parts)
        more = len(self._by_state) * (own + len(dataset.columns)) - own if self._by_state else 0
        return [
            *parts,
            *[names.part(self._switching.numbered, more)] * self._has_number,
            *([self.drivers.part()] if self.drivers else []),
        ]

    def encode(self, series: Dataset, ordered: bool) -> Encoded:
        encoded = self.inner.encode(series, ordered)
        by_state = [one.encode(series, ordered) for one in self._by_state]
        if not all(np.array_equal(own.features, encoded.features, equal_nan=True) for own in by_state):
            raise SeriesError("it varies too little to set the units of priors for each state")
        priors = [np.append(own.prior, own.shared) for own in by_state]
        resolved = encoded.resolved | (self.drivers.resolve(series) if self.drivers else {})
        encoded = replace(
            encoded,
            features=self._with_features(
                encoded.features, series, {name: values for name, (_, values) in resolved.items()}
            ),
            prior=np.concatenate([*(priors or [encoded.prior]), self.drivers.prior() if self.drivers else []]),
            parameters=np.pad(
                encoded.parameters, (0, self._has_number + (self.drivers.logit_count if self.drivers else 0))
            ),
            resolved=resolved,
            known=self.known(series),
            number_place=self._count,
            prior_stride=len(priors[0]) if priors else 0,
        )
        if encoded.named > self._most:
            raise SeriesError(f"it has {encoded.named} known states, and the model at most {self._most} states")
        return encoded

    def _with_features(self, features: np.ndarray, series: Dataset, resolved: Arrays) -> np.ndarray:
        known = [names.features(self.known(series))] * self._has_number
        return np.hstack([features, *known, *([self.drivers.features(series, resolved)] if self.drivers else [])])

    def decode(self, parameters: np.ndarray, resolved: Arrays) -> dict[str, Variable]:
        found = self.inner.decode(parameters[:, : self._count], resolved)
        found |= {"number": Variable((), parameters[:, self._count])} if self._has_number else {}
        return found | (
            self.drivers.decode(parameters[:, self._count + self._has_number :], resolved) if self.drivers else {}
        )

    def widths(self, parameters: np.ndarray) -> np.ndarray:
        return self.inner.widths(parameters[:, : self._count])

    def observe(self, series: Dataset, resolved: Arrays) -> tuple[np.ndarray, np.ndarray]:
        features, offset = self.inner.observe(series, resolved)
        return self._with_features(features, series, resolved), offset

    def features(self, series: Dataset, resolved: Arrays) -> np.ndarray:
        return self._with_features(self.inner.features(series, resolved), series, resolved)

    def unseen(self, series: Dataset, resolved: Arrays) -> np.ndarray:
        return self.inner.unseen(series, resolved)

    def observed(self, series: Dataset) -> np.ndarray:
        return self.inner.observed(series)

    def coefficients(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        found = [self.inner.coefficients(_own(states), resolved), *([states["number"]] if self._has_number else [])]
        logits = [LOG2E * self.drivers.logits(states, resolved).reshape(len(found[0]), -1)] if self.drivers else []
        return np.column_stack([*found, *logits])

    def predictive(self, states: Arrays, resolved: Arrays) -> Predictive:
        return self.inner.predictive(_own(states), resolved)

    def spreads(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        return self.inner.spreads(_own(states), resolved)

    def line(self, series: Dataset) -> np.ndarray | None:
        return self.inner.line(series)

    def signature(self, states: Arrays, resolved: Arrays, occupancy: np.ndarray) -> np.ndarray:
        return self.inner.signature(_own(states), resolved, occupancy)

    def rank(self, signatures: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return self.inner.rank(signatures, shares)

    def free_parameters(self, resolved: Arrays, states: int) -> float:
        return self.inner.free_parameters(resolved, states)
