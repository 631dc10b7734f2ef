"""A model's family and transitions, joined for some columns: from a series to the sampler's arrays, and back."""

from dataclasses import dataclass, replace

import numpy as np

from gpuhmm.backends.assembly import Part, assemble
from gpuhmm.backends.specialisation import Specialisation
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.members import member_numbers
from gpuhmm.effects import Loadings
from gpuhmm.errors import InputError, SeriesError
from gpuhmm.families.emission import Emission, Encoded, beside_one_another
from gpuhmm.transitions import VARIABLES, Transitions
from gpuhmm.transitions.covariates import SlopeEncoding
from gpuhmm.transitions.labels import LabelEncoding
from gpuhmm.transitions.members import OddsEncoding
from gpuhmm.variables import Arrays, Variables

OF_STATE = "state "  # starts the names of one state's own priors, as in "state 0 mean"


@dataclass(frozen=True, kw_only=True)
class EncodedSeries(Encoded):
    known: np.ndarray  # [step]: the state's label where it is known, and −1 elsewhere
    label_place: int  # of that label among a state's parameters
    prior_stride: int  # between the priors of states that have their own
    members: np.ndarray  # [sequence]: its member's number; empty unless the members have effects

    @property
    def named(self) -> int:
        """How many states are known at some step."""
        return len(np.unique(self.known[self.known >= 0]))


class Encoder:
    def __init__(
        self, emission: Emission, by_state: list[Emission], transitions: Transitions, dataset: Dataset
    ) -> None:
        """`by_state` has the emission under each state's priors, if the states have their own."""
        if emission.width > 1 and transitions.members.varies:
            raise InputError("window can't go with vary")
        if emission.width > 1 and not all(kind.columns == () for kind in transitions):
            raise InputError(
                f"window can't go with {'known' if transitions.labels.columns else 'transition_covariate'}"
            )
        self.emission = emission
        self._by_state = by_state
        self.is_given = emission.is_given and transitions.given.is_whole  # whether there is nothing to sample
        self._is_unrounded = bool(transitions.given.of_family)
        self._encodings = [own for kind in transitions if (own := kind.encoding(dataset))]
        self.labels = next((own for own in self._encodings if isinstance(own, LabelEncoding)), None)
        self.slopes = next((own for own in self._encodings if isinstance(own, SlopeEncoding)), None)
        self.odds = next((own for own in self._encodings if isinstance(own, OddsEncoding)), None)
        self.effects = emission.effects + (self.odds.effects if self.odds else [])
        outline = dataset.between(0, 0)
        parts = emission.parts(outline)
        if any(one.parts(outline) != parts for one in by_state):
            raise InputError("the states' priors must all have the same form, and can't fix a parameter")
        counts = [own.part(outline).parameter_count for own in self._encodings]
        self._ends = np.cumsum([sum(part.parameter_count for part in parts), *counts])  # of each one's parameters

    def specialise(self, dataset: Dataset) -> Specialisation:
        """The code and the sizes that the operations are compiled for. Refuses values that the model can't take."""
        parts = self.emission.parts(dataset)
        if self._by_state:  # room for every state's priors, each followed by its fixed scales
            count = sum(part.prior_count for part in parts)
            parts = [*parts, Part((), 0, 0, len(self._by_state) * (count + len(dataset.columns)) - count, 0, 0, 0)]
        return assemble(*parts, *(own.part(dataset) for own in self._encodings))

    def resolve(self, series: Dataset, ordered: bool) -> Variables:
        """The series' priors in its own units, with the defaults scaled to its values."""
        if np.isnan(series.values).all():
            raise SeriesError("it has no observed value")
        if (infinite := np.isinf(series.values).any(axis=1)).any():
            raise SeriesError(f"row {series.rows[infinite.argmax()]} holds an infinity")
        resolved = self.emission.resolve(series, ordered)
        if self._is_unrounded and "resolution" in resolved:
            resolved["resolution"].values[:] *= 0
        for own in self._encodings:
            resolved |= own.resolve(series)
        return resolved | self.resolve_states(series, ordered)

    def resolve_states(self, series: Dataset, ordered: bool) -> Variables:
        """The priors of states that have their own. Results leave these out, since the config gives them."""
        each = enumerate(one.resolve(series, ordered) for one in self._by_state)
        return {f"{OF_STATE}{state} {name}": variable for state, own in each for name, variable in own.items()}

    def encode(self, series: Dataset, resolved: Arrays) -> EncodedSeries:
        encoded = self.emission.encode(series, resolved)
        priors = []
        for state, emission in enumerate(self._by_state):
            prefix = f"{OF_STATE}{state} "
            own_priors = {key.removeprefix(prefix): resolved[key] for key in resolved if prefix in key}
            own = emission.encode(series, own_priors)
            if not np.array_equal(own.features, encoded.features, equal_nan=True):
                raise SeriesError("it varies too little to set the units of priors for each state")
            priors.append(np.append(own.prior, own.shared))
        encoded = replace(
            encoded,
            features=self._with_features(encoded.features, series, resolved),
            prior=np.concatenate([*(priors or [encoded.prior]), *(own.prior() for own in self._encodings)]),
            parameters=beside_one_another([encoded.parameters, np.zeros(self._ends[-1] - self._ends[0])]),
        )
        known = self.labels.known(self.emission.view(series, resolved)) if self.labels else np.zeros(0, np.int64)
        stride = len(priors[0]) if priors else 0
        members = member_numbers(series) if self.effects else np.zeros(0, np.int64)
        encoded = replace(encoded, loadings=self._loadings(encoded) if self.effects else None)
        return EncodedSeries(
            **vars(encoded), known=known, label_place=self._ends[0], prior_stride=stride, members=members
        )

    def _loadings(self, encoded: Encoded) -> Loadings:
        """The family's, then none for any features of the transitions, and last those of the transitions' effects."""
        first = encoded.loadings or Loadings.none(0, encoded.positions.shape[1])
        last = self.odds.loadings() if self.odds else Loadings.none(0, 0)
        between = encoded.features.shape[1] - first.features.shape[1] - last.features.shape[1]
        return Loadings.side_by_side([first, Loadings.none(between, 0), last])

    def decode(self, parameters: np.ndarray, resolved: Arrays) -> Variables:
        """States' parameters in the data's units. Both arguments have a row for each state."""
        of_family, *others = np.split(parameters, self._ends, axis=1)
        with np.errstate(all="ignore"):  # a vague prior can give an empty state an infinite variance
            decoded = self.emission.decode(of_family, resolved)
            for own, columns in zip(self._encodings, others, strict=False):
                decoded |= own.decode(columns, resolved)
        return decoded

    def widths(self, parameters: np.ndarray) -> np.ndarray:
        return self.emission.widths(parameters[:, : self._ends[0]])

    def observe(self, series: Dataset, resolved: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """Any series' features under a fitted one's priors, and what each step's log density lacks."""
        features, offsets = self.emission.observe(series, resolved)
        return self._with_features(features, series, resolved), offsets

    def coefficients(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        """[state, coefficient], from the family's variables and the transitions'."""
        with np.errstate(all="ignore"):  # an empty state may be infinitely wide, and then gets no density
            others = [own.coefficients(states, resolved) for own in self._encodings]
            emission = {name: values for name, values in states.items() if name not in VARIABLES}
            return np.hstack([self.emission.coefficients(emission, resolved), *others], dtype=np.float32)

    def _with_features(self, features: np.ndarray, series: Dataset, resolved: Arrays) -> np.ndarray:
        others = [own.features(self.emission.view(series, resolved), resolved) for own in self._encodings]
        return np.hstack([features, *others]) if any(own.size for own in others) else features
