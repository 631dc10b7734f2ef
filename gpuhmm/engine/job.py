"""A job is data, a model and settings. It is cut into pieces, each a range of series and of chains."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpuhmm import __version__
from gpuhmm.backends.layout import DRAW, START_GROUPS, Specialisation
from gpuhmm.data.dataset import Dataset
from gpuhmm.emissions.family import Variable
from gpuhmm.engine.batch import encode
from gpuhmm.engine.kept import Kept
from gpuhmm.engine.settings import FREE_SETTINGS, Settings
from gpuhmm.errors import InputError
from gpuhmm.models import Model
from gpuhmm.results.file import FORMAT_VERSION

PIECE_BYTES = 360 << 20  # of draws and encoded observations, which the host holds until the piece is finished
CHAIN_COST = 300  # in steps: what a sweep costs a chain beside its path
IMBALANCE = 1.25  # chains are split only where that is this much quicker, since all their pieces need all the data


class Extent(NamedTuple):
    series: range
    chains: range

    @property
    def size(self) -> int:
        return len(self.series) * len(self.chains)


@dataclass(frozen=True)
class Piece:
    """All that a process needs to sample some of a job."""

    dataset: Dataset  # of these series alone
    series: range
    chains: range
    model: Model
    settings: Settings
    family: Specialisation
    priors: dict[str, Variable]  # of any one series, so that a piece whose series all fail still has the arrays
    attributes: dict[str, Any]  # of the results

    @staticmethod
    def whole(dataset: Dataset, model: Model, settings: Settings, config: dict[str, dict[str, Any]]) -> "Piece":
        dataset = model.emission.accept(dataset)
        family, priors = model.emission.specialise(dataset), _any_priors(dataset, model)
        identity = {f"{table}.{key}": value for table, keys in config.items() for key, value in keys.items()}
        identity = {key: value for key, value in identity.items() if key.removeprefix("run.") not in FREE_SETTINGS}
        attributes = {
            "format_version": FORMAT_VERSION,
            "gpuhmm_version": __version__,
            "seed": int(settings.seed),
            "config": _json(config),
            "job": _json({key: _plain(value) for key, value in identity.items()} | _digests(dataset)),
            "reading": _json(dataset.reading),
            "sources": " ".join(dataset.sources),
            "time_step": dataset.time_step,
        }
        return Piece(
            dataset, range(len(dataset.names)), range(settings.chains), model, settings, family, priors, attributes
        )

    @property
    def extent(self) -> Extent:
        return Extent(self.series, self.chains)

    @property
    def first_work(self) -> int:
        """Steps to sample before the first check."""
        return len(self.dataset.values) * len(self.chains) * self.settings.stages()[0].draws[-1]

    def part(self, series: range, chains: range) -> "Piece":
        dataset = self.dataset.between(series.start - self.series.start, series.stop - self.series.start)
        return replace(self, dataset=dataset, series=series, chains=chains)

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

    def split_to_fit(self) -> list["Piece"]:
        stage, k = self.settings.stages()[0], self.model.starting_states(np.arange(START_GROUPS))
        kept = 8 * int(Kept.lengths(k, self.family.parameter_count, self.model.ordered).mean())
        draws = len(self.chains) * (len(stage.draws) * DRAW.itemsize + len(stage.parameter_draws) * kept)
        needs = draws + self.dataset.series_lengths * (8 * self.family.feature_count + 2 * len(self.chains))
        ends = _even_ends(needs, min(len(needs), 1 + int(needs.sum() // PIECE_BYTES)))
        return [self.part(self.series[start:stop], self.chains) for start, stop in pairwise(ends)]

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


def _any_priors(dataset: Dataset, model: Model) -> dict[str, Variable]:
    for index in range(len(dataset.names)):
        if members := encode(dataset.between(index, index + 1), model)[0]:
            return members[0].encoded.resolved
    raise InputError(f"no series can be fitted: for {dataset.names[0]!r}, {encode(dataset.between(0, 1), model)[1][0]}")


def _digests(dataset: Dataset) -> dict[str, str]:
    """Of the data as it was understood, so that saving the file in another form changes nothing."""
    parts = {
        "series": (dataset.names, dataset.sequence_names, dataset.sequence_counts, dataset.lengths),
        "columns": (dataset.columns,),
        "times": (dataset.times.view(np.int64),),
        "values": (dataset.values, dataset.symbols),
    }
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
