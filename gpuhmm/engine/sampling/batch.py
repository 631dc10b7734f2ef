"""Series, encoded for a model and laid out as the operations read them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpuhmm.batches.layout import Layout
from gpuhmm.data.windows import Windows
from gpuhmm.effects import ODDS, Effect, in_sampler_units
from gpuhmm.models.encoder import EncodedSeries
from gpuhmm.selection.choice import Choice
from gpuhmm.variables import Arrays


class Warm(NamedTuple):
    """Where a series' chains start, from an earlier fit. Chain c takes row c, going round."""

    paths: np.ndarray  # [row, step], with −1 at steps that the first sweep is to fill in
    concentrations: dict[str, np.ndarray]  # [row]
    stages: int = 0  # that it has been through already
    effects: Any = (
        None  # [row, sequence, column] by name; a `Member` has [row, sequence, effect], in the sampler's units
    )

    def over(self, windows: Windows) -> "Warm":
        """With each window in the state of its last step."""
        return self if windows.width == 1 else self._replace(paths=self.paths[:, windows.lasts])

    def with_effects(self, effects: list[Effect], priors: Arrays) -> "Warm":
        """With these effects in the sampler's form, if the earlier fit had them all.

        Those of the transitions start from 0, as the paths may have other labels than they do.
        """
        named = {name: own * (name != ODDS) for name, own in (self.effects or {}).items()}
        return self._replace(effects=in_sampler_units(effects, named, priors))


@dataclass(frozen=True)
class Member:
    """One series of a run, ready to be sampled."""

    index: int  # in the dataset
    name: str
    lengths: np.ndarray  # of its sequences, in windows
    encoded: EncodedSeries
    priors: Arrays
    choice: Choice
    warm: Warm | None = None


class Batch(Layout):
    """Some members' chains."""

    def __init__(
        self, members: Sequence[Member], owners: np.ndarray, numbers: np.ndarray, seed: int, cut: bool = True
    ) -> None:
        present, series = np.unique(owners, return_inverse=True)
        self.members = [members[index] for index in present]
        names = [one.name for one in self.members]
        super().__init__(names, [one.lengths for one in self.members], series, numbers, seed, cut)

    @staticmethod
    def whole(members: Sequence[Member], chains: int, seed: int) -> "Batch":
        return Batch(members, *np.divmod(np.arange(len(members) * chains), chains), seed)

    def step_places(self) -> list[np.ndarray]:
        """For each member, its steps' places in a chain's path."""
        parts = np.split(self.places, np.cumsum([member.lengths.sum() for member in self.members])[:-1])
        return [part - part[0] for part in parts]

    def padded(self, field: str) -> np.ndarray:
        return self.pad([getattr(member.encoded, field) for member in self.members])

    def stacked(self, field: str) -> np.ndarray:
        return np.array([getattr(member.encoded, field) for member in self.members])
