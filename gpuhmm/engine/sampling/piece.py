"""A job is data, a model and settings. It is cut into pieces, each some of its series under a range of chains."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpuhmm import __version__, backends
from gpuhmm.backends.layout import DRAW, START_GROUPS
from gpuhmm.backends.specialisation import Specialisation
from gpuhmm.data.dataset import Dataset
from gpuhmm.engine.sampling import plan
from gpuhmm.engine.sampling.batch import Member, Warm, encode
from gpuhmm.engine.sampling.parameter_draws import ParameterDraws
from gpuhmm.engine.sampling.settings import FREE_SETTINGS, Settings
from gpuhmm.errors import InputError
from gpuhmm.families import choose, prepare
from gpuhmm.families.emission import Arrays, Emission, Variable
from gpuhmm.models import Model
from gpuhmm.models.model import Merging
from gpuhmm.results.file import FORMAT_VERSION, Tree

# A job is finished as it was begun. Version 1 had other defaults, and made no cuts and no regimes.
SAMPLER_VERSION = 2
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
    read: Callable[[np.ndarray], Tree]  # the results of some of them


@dataclass(frozen=True)
class Piece:
    """All that a process needs to sample some of a job."""

    dataset: Dataset  # of these series alone
    series: np.ndarray
    chains: range
    model: Model
    settings: Settings
    choices: np.ndarray  # [series]: what `auto` chose, or empty
    emissions: dict[str, Emission]  # by choice, for the whole job
    families: dict[str, Specialisation]
    priors: dict[str, dict[str, Variable]]  # of any one series, so that every piece has the same arrays
    attributes: dict[str, Any]  # of the results
    warm: dict[str, Warm] = field(default_factory=dict)  # by name
    kept: Kept | None = None
    finish: Callable[[Tree], Tree] | None = None  # completes the results of some series, as they are stored

    @staticmethod
    def whole(dataset: Dataset, model: Model, settings: Settings, config: dict[str, dict[str, Any]]) -> "Piece":
        dataset = prepare(model.emission, dataset)[0]
        attributes = {
            "format_version": FORMAT_VERSION,
            "gpuhmm_version": __version__,
            "sampler_version": SAMPLER_VERSION,
            "seed": int(settings.seed),
            **_identity(config, _digests(dataset)),
            "reading": _json(dataset.reading),
            "conventions": _json(vars(dataset.conventions)),
            "densities": _json({key: own for one in model.emission.members() for key, own in one.densities().items()}),
            "sources": " ".join(dataset.sources),
            "time_step": dataset.time_step,
        }
        return Piece._of(dataset, np.arange(len(dataset.names)), range(settings.chains), model, settings, attributes)

    @staticmethod
    def _of(
        dataset: Dataset,
        series: np.ndarray,
        chains: range,
        model: Model,
        settings: Settings,
        attributes: dict[str, Any],
    ) -> "Piece":
        dataset, choices = choose(model.emission, dataset, model.ordered)
        parts = {choice: dataset.take(np.flatnonzero(choices == choice)) for choice in sorted(set(choices))}
        emissions = {choice: model.emission_for(dataset, choice) for choice in parts}
        families = {choice: emissions[choice].specialise(part) for choice, part in parts.items()}
        priors = {
            choice: found
            for choice, part in parts.items()
            if (found := _any_priors(part, emissions[choice], model.ordered))
        }
        if not priors:
            reason = encode(dataset.between(0, 1), emissions[choices[0]], model.ordered)[1][0]
            raise InputError(f"no series can be fitted: for {dataset.names[0]!r}, {reason}")
        return Piece(dataset, series, chains, model, settings, choices, emissions, families, priors, attributes)

    @property
    def family(self) -> Specialisation:
        """The one with the most parameters. On the host, every state is padded to that many."""
        return max(self.families.values(), key=lambda family: family.parameter_count)

    @property
    def merging(self) -> Merging | None:
        return self.model.merging() if self.sampler_version > 1 else None

    def members(self) -> tuple[list[Member], dict[int, str]]:
        """The series that can be fitted, and why each of the others can't."""
        members, failures = list[Member](), dict[int, str]()
        for index, choice in enumerate(self.choices):
            series = self.dataset.between(index, index + 1)
            if (warm := self.warm.get(name := series.names[0])) and warm.encoded:
                members.append(Member(index, name, series.lengths, warm.encoded, choice, warm))
                continue
            found, failed = encode(series, self.emissions[choice], self.model.ordered)
            members += [replace(member, index=index, choice=choice, warm=warm) for member in found]
            failures |= {index: failed[0]} if failed else {}
        return members, failures

    def decode(self, choice: str, parameters: np.ndarray, resolved: Arrays) -> dict[str, Variable]:
        with np.errstate(all="ignore"):  # a vague prior can give an empty state an infinite variance
            return self.emissions[choice].decode(parameters[:, : self.families[choice].parameter_count], resolved)

    def states_of(self, member: Member, parameters: np.ndarray) -> Arrays:
        """`decode`, for one member's states."""
        resolved = {
            name: np.broadcast_to(values, (len(parameters), *np.shape(values)))
            for name, values in member.resolved.items()
        }
        return {name: values for name, (_, values) in self.decode(member.choice, parameters, resolved).items()}

    def describe_families(self) -> str:
        counts = Counter(self.choices.tolist()).most_common()
        if len(counts) == 1:
            return (
                f"{counts[0][0] or self.model.emission.title} emissions{' (chosen from the data)' * bool(counts[0][0])}"
            )
        return (
            f"emissions chosen from the data ({'; '.join(f'{choice} for {count:,}' for choice, count in counts[:6])})"
        )

    @property
    def extent(self) -> Extent:
        return Extent(self.series, self.chains)

    @property
    def sampler_version(self) -> int:
        return int(self.attributes["sampler_version"])

    def under(self, sampler_version: int) -> "Piece":
        """As an earlier release began it."""
        if sampler_version == self.sampler_version:
            return self
        model = replace(self.model, emission=self.model.emission.under(sampler_version, self.dataset))
        config = json.loads(self.attributes["config"]) | {"emission": model.emission.describe()}
        attributes = with_config(self.attributes, config) | {"sampler_version": sampler_version}
        dataset = replace(self.dataset, covariates=None)  # that release had none
        return Piece._of(dataset, self.series, self.chains, model, self.settings, attributes)

    @property
    def suits_gpu(self) -> bool:
        """It depends on the job alone, so that every shard and every restart of it has the same backend."""
        return self.gpu_loads >= 1

    @property
    def gpu_loads(self) -> float:
        """How many GPUs it could keep busy enough to pay."""
        k, lengths = self.model.starting_states(np.arange(START_GROUPS)).mean(), self.dataset.lengths
        steps = self._costs.sum() * len(self.chains) * self.family.columns * max(k / USUAL_STATES, 1)
        depth = np.where(plan.cuts_in(lengths), plan.STRETCH, lengths).max() if self.model.ordered else 0
        return backends.gpu_loads(steps, int(depth))

    def first_work(self, extent: Extent) -> int:
        """Steps to sample before the first check."""
        steps = int(self.dataset.series_lengths[np.searchsorted(self.series, extent.series)].sum())
        return steps * len(extent.chains) * self.settings.stages()[0].draws[-1]

    def part(self, series: np.ndarray, chains: range) -> "Piece":
        places = np.searchsorted(self.series, series)
        dataset, choices = self.dataset.take(places), self.choices[places]
        warm = {name: self.warm[name] for name in dataset.names if name in self.warm}
        return replace(
            self, dataset=dataset, series=series, chains=chains, choices=choices, warm=warm, kept=None, finish=None
        )

    def shard(self, index: int, count: int) -> "Piece":
        """`index` counts from 1."""
        if len(shards := self.split(count)) < count:
            more = "more chains" if self.settings.fixed else "warmup and draws, so that its chains can be split"
            raise InputError(
                f"{len(self.series):,} series can't make {count:,} shards; ask for fewer, or give the run {more}"
            )
        return replace(shards[index - 1], attributes=self.attributes | {"shard": f"{index}/{count}"})

    def split(self, count: int) -> list["Piece"]:
        """Into `count` pieces of about equal cost, or fewer if there can't be so many."""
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
        stage, k = self.settings.stages()[0], self.model.starting_states(np.arange(START_GROUPS))
        parameter_draws = 8 * int(ParameterDraws.lengths(k, self.family.parameter_count, self.model.ordered).mean())
        draws = len(self.chains) * (len(stage.draws) * DRAW.itemsize + len(stage.parameter_draws) * parameter_draws)
        return draws + self.dataset.series_lengths * (8 * self.family.feature_count + 2 * len(self.chains))

    @cached_property
    def _costs(self) -> np.ndarray:
        return self.dataset.series_lengths + CHAIN_COST


def _even_ends(costs: np.ndarray, count: int) -> list[int]:
    """The bounds of `count` runs of about equal cost, none of them empty."""
    middles, ends = np.cumsum(costs) - costs / 2, [0]
    for left in range(count, 0, -1):
        spent = middles[ends[-1]] - costs[ends[-1]] / 2
        end = int(np.searchsorted(middles, spent + (middles[-1] + costs[-1] / 2 - spent) / left))
        ends.append(min(max(end, ends[-1] + 1), len(costs) - left + 1))
    return ends


def _any_priors(dataset: Dataset, emission: Emission, ordered: bool) -> dict[str, Variable]:
    for index in range(len(dataset.names)):
        if members := encode(dataset.between(index, index + 1), emission, ordered)[0]:
            return members[0].encoded.resolved
    return {}


def with_config(attributes: dict[str, Any], config: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """A result's attributes, for the same data under another config. An interrupted fit still has no job."""
    job = json.loads(attributes.get("job", "{}"))
    identity = _identity(config, {key: value for key, value in job.items() if key.startswith("data.")})
    return attributes | (identity if job else {"config": identity["config"]})


def _identity(config: dict[str, dict[str, Any]], digests: dict[str, str]) -> dict[str, str]:
    keys = {f"{table}.{key}": _plain(value) for table, keys in config.items() for key, value in keys.items()}
    job = {key: value for key, value in keys.items() if key.removeprefix("run.") not in FREE_SETTINGS} | digests
    return {"config": _json(config), "job": _json(job)}


def _digests(dataset: Dataset) -> dict[str, str]:
    """Of the data as it was understood, so that saving the file in another form changes nothing."""
    parts: dict[str, Any] = {
        "series": (dataset.names, dataset.sequence_names, dataset.sequence_counts, dataset.lengths),
        "columns": (dataset.columns,),
        "times": (dataset.times.view(np.int64),),
        "values": (dataset.values, dataset.symbols),
    } | ({"covariates": dataset.covariates} if dataset.covariates else {})
    digests = {}
    for name, items in parts.items():
        digest = hashlib.sha256()
        for item in items:
            digest.update(np.ascontiguousarray(item).data if isinstance(item, np.ndarray) else _json(item).encode())
        digests[f"data.{name}"] = digest.hexdigest()[:16]
    return digests


def _plain(value: Any) -> Any:
    """One spelling for equal settings, such as 1 and 1.0."""
    return json.loads(
        _json(value), parse_float=lambda text: int(number) if (number := float(text)).is_integer() else number
    )


def _json(value: Any) -> str:
    return json.dumps(value, default=lambda number: number.item())
