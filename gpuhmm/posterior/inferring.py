"""A fit's model, and inference under its stored draws for many series at a time."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpuhmm import backends, config, fields
from gpuhmm.batches.layout import series_key
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.members import MEMBER, member_numbers, with_members
from gpuhmm.data.windows import Windows
from gpuhmm.effects import ODDS, in_sampler_units
from gpuhmm.errors import InputError, SeriesError
from gpuhmm.families.emission import Context, Emission, Predictive
from gpuhmm.families.windowed import Windowed
from gpuhmm.inference.forward_backward import ForwardBackward
from gpuhmm.inference.queries import Drawn, Found, Given, Members, Query
from gpuhmm.inference.replay import PATHS, Replayer, Request
from gpuhmm.models.encoder import EncodedSeries, Encoder
from gpuhmm.posterior.examples import Examples
from gpuhmm.posterior.members import of_members, predictive_of_members, states_of
from gpuhmm.posterior.windows import WINDOW, StoredDraws
from gpuhmm.ragged import in_batches
from gpuhmm.results.file import Tree
from gpuhmm.results.parameters import Parameters
from gpuhmm.results.phases import in_phases
from gpuhmm.selection.choice import NOT_CHOSEN, Choice
from gpuhmm.variables import Arrays, values_of

GROUP_STEPS = 1 << 22  # of the series that are worked on together, of which there are at most a window's worth
Work = TypeVar("Work", Query, Request)


class Case(NamedTuple):
    """One series' data, under the draws of a fitted series."""

    data: Dataset
    place: int  # of the fitted series
    parameters: Parameters
    fitted: bool = True  # whether it is the fitted data; other data may enter the states that the fit left empty
    new_members: Sequence[int] = ()  # the numbers of those that the fit didn't have

    def under(self, draws: np.ndarray) -> "Case":
        return self._replace(parameters=self.parameters.select(draws))


def share_of_group(steps: int) -> float:
    return max(1 / WINDOW, steps / GROUP_STEPS)


def in_groups(cases: Iterable[Case]) -> Iterator[list[Case]]:
    return in_batches((case, share_of_group(len(case.data.values))) for case in cases)


class Inferring(StoredDraws):
    def __init__(self, tree: Tree) -> None:
        super().__init__(tree)
        self.config: config.Config = json.loads(tree.attributes["config"])
        self.model, self.settings = config.build(self.config, json.loads(tree.attributes.get("densities", "{}")))
        self.transitions = self.model.transitions
        self.names: list[str] = list(tree.groups["constant_data"]["series"].values)
        self._encoders: dict[Choice, Encoder] = {}

    @property
    def columns(self) -> list[str]:
        return self.outline.columns

    @cached_property
    def is_given(self) -> bool:
        """Whether the model had no parameter to sample."""
        return self.model.is_given(self.outline)

    @cached_property
    def choices(self) -> np.ndarray:
        """What `auto` chose for each series."""
        stored = self.values("constant_data").get("choice")
        if stored is None:
            return np.array([NOT_CHOSEN] * len(self.names))
        return np.array(list(map(cache(Choice.from_json), stored)))

    def tried(self, index: int) -> dict[str, float] | None:
        """The support of each candidate that `auto` tried, if it tried several."""
        return json.loads(self.values("constant_data")["tried"][index]) if self.choices[index] else None

    def family_title(self, index: int) -> str:
        return str(self.choices[index]) or self.model.emission.title

    def encoder(self, index: int) -> Encoder:
        if (choice := self.choices[index]) not in self._encoders:
            self._encoders[choice] = self.model.encoder(self.outline, choice)
        return self._encoders[choice]

    def emission(self, index: int) -> Emission:
        return self.encoder(index).emission

    def windows(self, case: Case) -> Windows:
        """The map from what `given`, `paths` and `infer` have a row for, to the case's steps."""
        return self.emission(case.place).windows(case.data)

    def view(self, index: int) -> Dataset:
        """A fitted series as its chain has it, with a row for each window."""
        return self.remembered(index, "view", lambda: self.emission(index).view(self.data(index), self.priors(index)))

    def examples(self, index: int, parameters: Parameters) -> Examples | None:
        """The fitted windows of each of these states, if the series is modelled by windows."""
        if not isinstance(emission := self.emission(index), Windowed):
            return None
        data = self.data(index)
        given = self.given(Case(data, index, parameters))
        return Examples(emission.blocks(data), given, parameters.occupancy, self.generator(self.names[index]))

    def means(self, index: int, parameters: Parameters) -> Callable[[np.ndarray, Context], np.ndarray]:
        """The function from states and their contexts to their means in the data's units."""
        if examples := self.examples(index, parameters):
            return lambda states, _: examples.levels[states]
        return self.predictive(index, parameters).mean

    def predictive(self, index: int, parameters: Parameters) -> Predictive:
        if self.emission(index).effects:
            place = self.outline.covariate_labels.index(MEMBER)
            return predictive_of_members(self.emission(index), parameters, self.priors(index), place)
        return self.emission(index).predictive(parameters.emission, self.priors(index))

    def generator(self, name: str) -> np.random.Generator:
        """It is seeded by the series' name, so that an answer doesn't depend on which other series were asked for."""
        return np.random.default_rng(series_key(self.settings.seed, name))

    def transition_matrices(self, index: int, parameters: Parameters, covariates: np.ndarray) -> np.ndarray:
        """[row, cell]: the draws' matrices end to end, at each row of the covariates; or once, if none acts on them."""
        if odds := self.encoder(index).odds:
            members = covariates[:, self.outline.covariate_labels.index(MEMBER)].astype(np.int64)
            members, rows = np.unique(members, return_inverse=True)
            return odds.matrices(parameters.states, parameters.effects[ODDS][:, members]).reshape(len(members), -1)[
                rows
            ]
        if slopes := self.encoder(index).slopes:
            return slopes.matrices(parameters.states, self.priors(index), covariates).reshape(len(covariates), -1)
        return (parameters.cells()[2] if parameters.transitions is None else parameters.transitions.astype(float))[None]

    def _read_parameters(self, index: int) -> Parameters | None:
        """Where every state belongs in the answers, each counts as visited. A larger chain's phases are states."""
        if (found := super()._read_parameters(index)) and self.transitions.keeps_states:
            found = replace(found, occupancy=np.maximum(found.occupancy, 1e-9))
            return in_phases(found, self.transitions, self.emission(index))
        return found

    def own_cases(self, indices: Iterable[int], draws: int | None = None) -> Iterator[Case]:
        """The fitted data under its visited states, in all the draws or in a few. A series with none is left out."""
        for index in indices:
            if parameters := self.parameters(index):
                chosen = parameters.select(parameters.spread(draws)) if draws else parameters
                yield Case(self.data(index), index, chosen.visited())

    def with_concentrations(self, case: Case) -> Case:
        """A case under all the stored draws, with the concentrations too, which few answers need."""
        return case._replace(parameters=replace(case.parameters, concentrations=self.concentrations(case.place)))

    def given(self, case: Case) -> Given:
        """Encode a case for the compiled operations. The case goes along as the `context`."""
        encoder = self.encoder(case.place)
        priors = dict[str, Any](self.priors(case.place))
        if not case.fitted:  # the rounding term keeps a fit from collapsing, but is no part of a predictive density
            priors["resolution"] = np.zeros(len(self.columns))
        try:
            features, offsets = encoder.observe(case.data, priors)
        except SeriesError as error:
            raise InputError(f"series {case.data.names[0]!r}: {error}") from None
        return Given(
            case.data.names[0],
            encoder.specialise(case.data),
            features,
            offsets,
            self.windows(case).lengths,
            case.parameters.k,
            np.ascontiguousarray(encoder.coefficients(case.parameters.states, priors)),
            case.parameters.rows(),
            case.fitted and not self.transitions.keeps_states,
            case,
            self._members(case, priors) if case.parameters.effects else None,
        )

    def encoded(self, index: int) -> EncodedSeries:
        """A fitted series as the sampler had it."""
        of_states = self.encoder(index).resolve_states(self.data(index), self.model.ordered)
        return self.encoder(index).encode(self.data(index), self.priors(index) | values_of(of_states))

    def _members(self, case: Case, priors: Arrays) -> Members:
        encoder = self.encoder(case.place)
        loadings = self.remembered(case.place, "loadings", lambda: self.encoded(case.place).loadings)
        effects = in_sampler_units(encoder.effects, case.parameters.effects, priors)
        assert loadings and effects is not None

        def coefficients(member: int) -> np.ndarray:
            return np.ascontiguousarray(encoder.coefficients(states_of(encoder, case.parameters, member), priors))

        return Members(member_numbers(case.data), effects, loadings.features, coefficients)

    def with_own_members(self, case: Case) -> Case:
        """With effects for just the members of its data, numbered from 0. Its cost doesn't grow with the others."""
        if not case.parameters.effects:
            return case
        numbers, places = np.unique(member_numbers(case.data), return_inverse=True)
        return case._replace(
            data=with_members(case.data, places),
            parameters=of_members(case.parameters, numbers, self.generator(case.data.names[0])),
            new_members=np.flatnonzero(numbers > self.members_of(case.place).max()).tolist(),
        )

    def paths(self, cases: Iterable[Case], backend: str, paths: int = PATHS) -> Iterator[tuple[Case, Iterator[Drawn]]]:
        """Draw at least `paths` for each case. A path through fitted data visits the states that its draw did."""
        requests = (Request(self.given(case), np.arange(len(case.parameters.k)), paths) for case in cases)
        for replayer, alike in self._by_family(requests, Replayer, backend):
            for request, drawn in replayer.replay(alike):
                yield request.given.context, drawn

    def infer(self, queries: Iterable[Query], conditioning: int, backend: str) -> Iterator[tuple[Query, Found]]:
        """Filter or smooth. As with paths, neighbouring series come back by family, and so not always in order."""
        for algorithm, alike in self._by_family(queries, ForwardBackward, backend):
            yield from algorithm.run(alike, conditioning)

    def _by_family(
        self, work: Iterable[Work], kind: Callable[..., Any], backend: str
    ) -> Iterator[tuple[Any, list[Work]]]:
        """Group the work by family, as each has its own compiled code, and give each group an algorithm to run it."""
        fields.choice("backend", backend, backends.BACKENDS)
        for group in in_batches((one, share_of_group(len(one.given.features))) for one in work):
            steps = sum(len(one.given.features) * len(one.given.k) for one in group)
            depth = max(one.given.lengths.max() for one in group)
            chosen = backends.choose(backend, large=backends.gpu_loads(steps, depth) >= 1)
            by_choice: dict[Choice, list[Work]] = {}
            for one in group:
                by_choice.setdefault(self.choices[one.given.context.place].batch_key(), []).append(one)
            for alike in by_choice.values():
                family = max((one.given.family for one in alike), key=lambda own: own.most_missing)
                yield kind(chosen, family, self.model.ordered, self.settings.seed), alike
