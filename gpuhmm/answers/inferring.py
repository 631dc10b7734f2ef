"""A fit's model, and inference under its stored draws for many series at a time."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpuhmm import backends, config, fields
from gpuhmm.answers.stored import WINDOW, Stored
from gpuhmm.backends.specialisation import Specialisation
from gpuhmm.data.dataset import Dataset
from gpuhmm.errors import InputError
from gpuhmm.families.emission import Emission, SeriesError
from gpuhmm.inference.forward_backward import ForwardBackward
from gpuhmm.inference.queries import Drawn, Found, Given, Query
from gpuhmm.inference.replay import PATHS, Replayer, Request, in_batches
from gpuhmm.results.file import Tree
from gpuhmm.results.parameters import Parameters

GROUP_STEPS = 1 << 22  # of the series that are worked on together, of which there are at most a window's worth
Work = TypeVar("Work", Query, Request)


class Case(NamedTuple):
    """One series' data, under the draws of a fitted series."""

    data: Dataset
    place: int  # of the fitted series
    parameters: Parameters
    fitted: bool = True  # whether it is the fitted data; other data may enter the states that the fit left empty

    def under(self, draws: np.ndarray) -> "Case":
        return self._replace(parameters=self.parameters.select(draws))


def share_of_group(steps: int) -> float:
    return max(1 / WINDOW, steps / GROUP_STEPS)


def in_groups(cases: Iterable[Case]) -> Iterator[list[Case]]:
    return in_batches((case, share_of_group(len(case.data.values))) for case in cases)


class Inferring(Stored):
    def __init__(self, tree: Tree) -> None:
        super().__init__(tree)
        self.config: config.Config = json.loads(tree.attributes["config"])
        self.model, self.settings = config.build(self.config, json.loads(tree.attributes.get("densities", "{}")))
        self.switching = self.model.switching()
        self.names: list[str] = list(tree.groups["constant_data"]["series"].values)
        self._emissions: dict[str, Emission] = {}

    @property
    def columns(self) -> list[str]:
        return self.outline.columns

    @cached_property
    def choices(self) -> np.ndarray:
        """Each series' family, where `auto` chose it."""
        return self.values("constant_data").get("family", np.full(len(self.names), "", object))

    def emission(self, index: int) -> Emission:
        if (choice := self.choices[index]) not in self._emissions:
            self._emissions[choice] = self.model.emission_for(self.outline, choice)
        return self._emissions[choice]

    def _read_parameters(self, index: int) -> Parameters | None:
        """Where every state belongs in the answers, each counts as visited."""
        if (found := super()._read_parameters(index)) and self.switching.keeps_states:
            return replace(found, occupancy=np.maximum(found.occupancy, 1e-9))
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
        """A case as the operations take it. The case itself is the context."""
        emission = self.emission(case.place)
        priors = dict[str, Any](self.priors(case.place))
        if not case.fitted:  # the rounding term keeps a fit from collapsing, but is no part of a predictive density
            priors["resolution"] = np.zeros(len(self.columns))
        try:
            features, offsets = emission.observe(case.data, priors)
        except SeriesError as error:
            raise InputError(f"series {case.data.names[0]!r}: {error}") from None
        with np.errstate(all="ignore"):  # an empty state may be infinitely wide, and then gets no density
            coefficients = emission.coefficients(case.parameters.emission, priors).astype(np.float32, order="C")
        return Given(
            case.data.names[0],
            emission.specialise(case.data),
            features,
            offsets,
            case.data.lengths,
            case.parameters.k,
            coefficients,
            case.parameters.rows(),
            case.fitted and not self.switching.keeps_states,
            case,
        )

    def paths(self, cases: Iterable[Case], backend: str, paths: int = PATHS) -> Iterator[tuple[Case, Iterator[Drawn]]]:
        """At least so many for each case. Through fitted data, each visits just the states that its draw's own did."""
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
        """Runs of the work that share compiled code, each with the algorithm that is to do it."""
        fields.choice("backend", backend, backends.BACKENDS)
        for group in in_batches((one, share_of_group(len(one.given.features))) for one in work):
            steps = sum(len(one.given.features) * len(one.given.k) for one in group)
            depth = max(one.given.lengths.max() for one in group)
            chosen = backends.choose(backend, large=backends.gpu_loads(steps, depth) >= 1)
            by_choice: dict[str, list[Work]] = {}
            for one in group:
                by_choice.setdefault(self.choices[one.given.context.place], []).append(one)
            for alike in by_choice.values():
                family: Specialisation = max((one.given.family for one in alike), key=lambda own: own.most_missing)
                yield kind(chosen, family, self.model.ordered, self.settings.seed), alike
