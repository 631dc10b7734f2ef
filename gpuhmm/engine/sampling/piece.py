"""A job is data, a model and settings. It is cut into pieces, each some of its series under a range of chains."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpuhmm import backends
from gpuhmm.backends.layout import DRAW, START_GROUPS
from gpuhmm.backends.specialisation import Specialisation
from gpuhmm.batches import plan
from gpuhmm.data.dataset import Dataset, starts_of
from gpuhmm.data.members import first_numbers, with_members
from gpuhmm.data.windows import Windows
from gpuhmm.engine.sampling.batch import Member, Warm
from gpuhmm.engine.sampling.decisions import Decision, chosen, resolved, with_own_covariates
from gpuhmm.engine.sampling.parameter_draws import ParameterDraws
from gpuhmm.errors import InputError, SeriesError
from gpuhmm.families import prepare
from gpuhmm.models import Model
from gpuhmm.models.encoder import Encoder
from gpuhmm.results.file import Tree
from gpuhmm.results.identity import attributes_of
from gpuhmm.selection.auto import Auto
from gpuhmm.selection.choice import Choice
from gpuhmm.settings import Settings
from gpuhmm.variables import Arrays, Variables, values_of

PIECE_BYTES = 360 << 20  # of draws and encoded observations, which the host holds for the series under way
CHAIN_COST = 300  # in steps: what a sweep costs a chain beside its path
USUAL_STATES = 5  # a step costs in proportion to K, from about here
IMBALANCE = 1.25  # chains are split only where that is this much quicker, since all their pieces need all the data


class Extent(NamedTuple):
    series: np.ndarray  # their places in the job, in order
    chains: range

    @property
    def size(self) -> int:
        return len(self.series) * len(self.chains)


class Kept(NamedTuple):
    """Series of a job that need no sampling, since an earlier fit has their draws."""

    series: np.ndarray
    read: Callable[["Piece", np.ndarray], Tree]  # the results of some of them


@dataclass(frozen=True)
class Job:
    dataset: Dataset
    model: Model
    settings: Settings
    attributes: dict[str, Any]  # of the results
    settled: Mapping[str, Decision] = field(default_factory=dict)  # by name: what an earlier run has decided
    cuts: bool = True  # whether long sequences are cut into stretches
    is_given: bool = False  # whether the model has no parameter to sample
    warm: dict[str, Warm] = field(default_factory=dict)  # by name
    kept: Kept | None = None
    finish: Callable[[Tree], Tree] | None = None  # completes the results of some series, as they are stored

    @staticmethod
    def of(dataset: Dataset, model: Model, settings: Settings) -> "Job":
        model = model.for_data(dataset)
        if model.transitions.members.varies or any(one.varying for one in model.emission.members()):
            dataset = with_members(dataset, first_numbers(dataset))
        dataset = prepare(model.emission, dataset)
        if is_given := model.is_given(dataset):  # one pass gives the likelihood
            settings = replace(settings, chains=1, warmup=0, draws=1, max_sweeps=None)
        return Job(dataset, model, settings, attributes_of(dataset, model, settings), is_given=is_given)

    @property
    def is_cut(self) -> bool:
        """Holding a state at a cut would say too little of a phase, and would leave a likelihood conditional."""
        return self.cuts and not (self.is_given or self.model.transitions.phase_count)

    @property
    def suits_gpu(self) -> bool:
        """It doesn't depend on what `auto` chooses, so that every shard and restart of a job has the same backend."""
        return self.gpu_loads >= 1

    @property
    def gpu_loads(self) -> float:
        """How many GPUs it could keep busy enough to pay."""
        k = self.model.starting_states(np.arange(START_GROUPS)).mean()
        lengths = self.dataset.lengths
        steps = (self.dataset.series_lengths + CHAIN_COST).sum() * self.settings.chains * len(self.dataset.columns)
        depth = np.where(plan.cuts_in(lengths) * self.is_cut, plan.STRETCH, lengths).max() if self.model.ordered else 0
        return backends.gpu_loads(steps * max(k / USUAL_STATES, 1), int(depth))


@dataclass(frozen=True, kw_only=True)
class Piece(Job):
    """All that a process needs to sample some of a job's series under a range of its chains."""

    series: np.ndarray  # their places in the job; the dataset has these alone
    chains: range
    decisions: list[Decision]  # for each series
    # These are by choice, and for the whole job, so that every piece's results have the same arrays.
    encoders: dict[Choice, Encoder]
    families: dict[Choice, Specialisation]
    examples: dict[Choice, Variables]  # the priors of any one series

    @staticmethod
    def whole(job: Job) -> "Piece":
        """Decide all that the job hasn't settled. The values are checked before any priors are scaled to them."""
        dataset = job.dataset
        model = job.model
        decisions = [job.settled.get(series.names[0]) or chosen(model, series) for series in dataset.each_series()]
        dataset = with_own_covariates(dataset, decisions)
        choices = np.array([own.choice for own in decisions])
        encoders = {choice: model.encoder(dataset, choice) for choice in sorted(set(choices))}
        families = {key: own.specialise(dataset.take(np.flatnonzero(choices == key))) for key, own in encoders.items()}
        each = zip(decisions, dataset.each_series(), strict=True)
        decisions = [resolved(own, encoders[own.choice], series, model.ordered) for own, series in each]
        if not (examples := {own.choice: own.priors for own in decisions if own.priors}):
            raise InputError(f"no series can be fitted: for {dataset.names[0]!r}, {decisions[0].failure}")
        return Piece(
            **vars(replace(job, dataset=dataset, settled={})),
            series=np.arange(len(decisions)),
            chains=range(job.settings.chains),
            decisions=decisions,
            encoders=encoders,
            families=families,
            examples=dict(sorted(examples.items(), key=lambda item: item[0])),
        )

    @cached_property
    def choices(self) -> np.ndarray:
        return np.array([own.choice for own in self.decisions], object)

    @property
    def family(self) -> Specialisation:
        """The one with the most parameters. On the host, every state is padded to that many."""
        return max(self.families.values(), key=lambda family: family.parameter_count)

    @property
    def most_columns(self) -> int:
        """Of any family. Windows have three, whatever the data has."""
        return max(family.columns for family in self.families.values())

    def members(self) -> tuple[list[Member], dict[int, str]]:
        """The series that can be fitted, and why each of the others can't."""
        members = []
        failures = {index: own.failure for index, own in enumerate(self.decisions) if own.failure}
        for index, (series, own) in enumerate(zip(self.dataset.each_series(), self.decisions, strict=True)):
            if own.priors:
                [name] = series.names
                try:
                    priors = values_of(own.priors)
                    encoded = self.encoders[own.choice].encode(series, priors)
                    windows = Windows(own.choice.width, series.lengths)
                    effects = self.encoders[own.choice].effects
                    warm = self.warm[name].over(windows).with_effects(effects, priors) if name in self.warm else None
                    members.append(Member(index, name, windows.lengths, encoded, priors, own.choice, warm))
                except SeriesError as error:
                    failures[index] = str(error)
        return members, failures

    def states_of(self, member: Member, parameters: np.ndarray) -> Arrays:
        """Some of one member's states, in the data's units."""
        priors = {name: np.broadcast_to(own, (len(parameters), *np.shape(own))) for name, own in member.priors.items()}
        return values_of(self.encoders[member.choice].decode(parameters, priors))

    def describe_trials(self) -> str:
        """What `auto` tried, in words; or nothing, if no series needed more than its first candidate."""
        tried = {name: own.tried for name, own in zip(self.dataset.names, self.decisions, strict=True) if own.tried}
        if len(self.decisions) == len(tried) == 1:
            [supports] = tried.values()
            listed = ", ".join(f"{candidate} ({support:.2f})" for candidate, support in supports.items())
            return f"Tried these models, each with its support: {listed}."
        return f"Tried several models for the {len(tried):,} series that levels alone didn't explain." * bool(tried)

    def describe_families(self) -> str:
        counts = Counter(self.choices.tolist()).most_common()
        if len(counts) > 1:
            return f"emissions chosen from the data ({'; '.join(f'{own} for {count:,}' for own, count in counts[:6])})"
        choice = counts[0][0]
        family = self.model.emission
        is_chosen = isinstance(family, Auto) and not family.asked()
        return f"{choice or family.title} emissions" + " (chosen from the data)" * is_chosen

    @property
    def extent(self) -> Extent:
        return Extent(self.series, self.chains)

    def first_work(self, extent: Extent) -> int:
        """Steps to sample before the first check."""
        steps = int(self._steps[np.searchsorted(self.series, extent.series)].sum())
        return steps * len(extent.chains) * self.settings.stages()[0].draws[-1]

    def part(self, series: np.ndarray, chains: range) -> "Piece":
        places = np.searchsorted(self.series, series)
        dataset = self.dataset.take(places)
        return replace(
            self,
            dataset=dataset,
            series=series,
            chains=chains,
            decisions=[self.decisions[place] for place in places],
            warm={name: self.warm[name] for name in dataset.names if name in self.warm},
            kept=None,
            finish=None,
        )

    def shard(self) -> "Piece":
        """The part of the job that its attribute `shard` names, as I/N with I from 1; or else all of it."""
        if "shard" not in self.attributes:
            return self
        index, count = map(int, self.attributes["shard"].split("/"))
        if len(shards := self.split(count)) < count:
            more = "more chains" if self.settings.fixed else "warmup and draws, so that its chains can be split"
            raise InputError(
                f"{len(self.series):,} series can't make {count:,} shards; ask for fewer, or give the run {more}"
            )
        return replace(shards[index - 1], finish=self.finish)

    def split(self, count: int) -> list["Piece"]:
        """Split it into `count` pieces of about equal cost, or fewer if there can't be so many."""
        ends = _even_ends(self._costs, min(count, len(self.series)))
        slowest = np.add.reduceat(self._costs, ends[:-1]).max() / self._costs.sum()
        parts = min(count, len(self.chains)) if self.settings.fixed else 1
        quicker = IMBALANCE * -(-len(self.chains) // parts) / len(self.chains) < slowest
        if parts >= len(ends) or (parts == len(ends) - 1 and quicker):
            ends = _even_ends(np.ones(len(self.chains)), parts)
            return [self.part(self.series, self.chains[start:stop]) for start, stop in pairwise(ends)]
        return [self.part(self.series[start:stop], self.chains) for start, stop in pairwise(ends)]

    def split_to_fit(self, series: np.ndarray, room: float = 0) -> list[np.ndarray]:
        """These series, in runs that the host can hold. A device may ask for more `room` than the usual."""
        needs = self._needs[np.searchsorted(self.series, series)]
        ends = _even_ends(needs, min(len(needs), 1 + int(needs.sum() // max(room, PIECE_BYTES))))
        return [series[start:stop] for start, stop in pairwise(ends)]

    def room_beside(self, held: np.ndarray, waiting: np.ndarray, room: float) -> np.ndarray:
        """As many of the waiting series as the host can hold beside the others."""
        held_needs, needs = (self._needs[np.searchsorted(self.series, series)] for series in (held, waiting))
        return waiting[np.cumsum(needs) <= max(room, PIECE_BYTES) - held_needs.sum()]

    @cached_property
    def _needs(self) -> np.ndarray:
        """Each series' bytes."""
        stage = self.settings.stages()[0]
        k = self.model.starting_states(np.arange(START_GROUPS))
        parameter_draws = 8 * int(ParameterDraws.lengths(k, self.family.parameter_count, self.model.ordered).mean())
        draws = len(self.chains) * (len(stage.draws) * DRAW.itemsize + len(stage.parameter_draws) * parameter_draws)
        return draws + self._steps * (8 * self.family.feature_count + 2 * len(self.chains))

    @cached_property
    def _costs(self) -> np.ndarray:
        return self._steps + CHAIN_COST

    @cached_property
    def _lengths(self) -> np.ndarray:
        """Each sequence's length as its chain has it, which is in windows."""
        widths = np.repeat([own.choice.width for own in self.decisions], self.dataset.sequence_counts)
        return -(-self.dataset.lengths // widths)

    @cached_property
    def _steps(self) -> np.ndarray:
        """Each series' total of those."""
        return np.add.reduceat(self._lengths, starts_of(self.dataset.sequence_counts))


def _even_ends(costs: np.ndarray, count: int) -> list[int]:
    """The bounds of `count` runs of about equal cost, none of them empty."""
    middles = np.cumsum(costs) - costs / 2
    ends = [0]
    for left in range(count, 0, -1):
        spent = middles[ends[-1]] - costs[ends[-1]] / 2
        end = int(np.searchsorted(middles, spent + (middles[-1] + costs[-1] / 2 - spent) / left))
        ends.append(min(max(end, ends[-1] + 1), len(costs) - left + 1))
    return ends
