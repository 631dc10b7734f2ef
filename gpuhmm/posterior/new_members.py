"""Learn a new member's effects from its data, under draws that have never seen it.

Each draw carries one set of effects, which starts from the members' common distribution. The data comes in stages that
double in length. At each, the sets are resampled by the new steps' likelihood, and then moved by Metropolis steps under
their own draws (Chopin 2002). A stage's effects depend on no later step, which is what filtering needs.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np

from gpuhmm.backends.layout import FILTERED
from gpuhmm.data.members import member_numbers
from gpuhmm.effects import DIMENSIONS, ODDS, SD
from gpuhmm.inference.queries import Query
from gpuhmm.posterior.inferring import Case, Inferring

MOVES = 6  # at each stage, and for each effect
REACH = 3  # standard deviations of the members, which is the scale of a search
FAR_BETTER = 3  # nats
LEAPS = 0.2  # the share of the moves that go the whole way between two other draws' effects, as between two modes


class _NewMember:
    def __init__(self, stored: Inferring, case: Case, number: int) -> None:
        """It changes the case's effects in place."""
        self._case = case
        self._random = stored.generator(f"{case.data.names[0]}\0{number}")
        effects = case.parameters.effects
        self._names = [name for name in DIMENSIONS if name in effects]
        self._number = number
        self._sds = np.hstack([effects[name + SD] for name in self._names])
        self._owners = np.repeat(self._names, [effects[name].shape[2] for name in self._names])
        # Effects are passed between draws as differences from the fitted members' mean, which all draws agree on.
        fitted = stored.required_parameters(case.place).effects
        self._means = stored.remembered(
            case.place, "mean effects", lambda: np.hstack([fitted[name].mean(axis=1) for name in self._names])
        )
        self.steps = np.flatnonzero(np.repeat(member_numbers(case.data), case.data.lengths) == number)
        self._likelihoods = np.zeros(len(self._sds))
        self._earlier = self.effects

    @property
    def effects(self) -> np.ndarray:
        """[draw, effect], with NaN for a column that has none."""
        return np.hstack([self._case.parameters.effects[name][:, self._number] for name in self._names])

    def _set(self, effects: np.ndarray) -> None:
        for name in self._names:
            self._case.parameters.effects[name][:, self._number] = effects[:, self._owners == name]

    def first_steps(self, steps: int) -> Case:
        """Its case, with only so many of its first steps."""
        kept = np.zeros(len(self._case.data.times), bool)
        kept[self.steps[:steps]] = True
        return self._case._replace(data=self._case.data.where(kept))

    def resample(self, likelihoods: np.ndarray) -> None:
        with np.errstate(invalid="ignore"):
            gains = np.nan_to_num(likelihoods - self._likelihoods, nan=-np.inf)
        totals = np.cumsum(np.exp(gains - gains.max()))
        chosen = np.searchsorted(totals, (np.arange(len(totals)) + self._random.random()) * totals[-1] / len(totals))
        taken = self._means + (self.effects - self._means)[chosen]
        self._set(np.where(self._owners == ODDS, self.effects, taken))  # other draws may label their states otherwise

    def settle(self, likelihoods: np.ndarray) -> None:
        self._likelihoods = likelihoods

    def propose(self, steps: int) -> None:
        """The step is part of the gap between two other draws' effects, and so suits the posterior's scale."""
        self._earlier = self.effects
        random = self._random
        first, second = (self._earlier - self._means)[random.integers(len(self._sds), size=(2, len(self._sds)))]
        shares = np.where(random.random((len(first), 1)) < LEAPS, 1, random.random((len(first), 1)))
        jitter = self._sds / steps ** random.uniform(0.3, 1, shares.shape) * random.standard_normal(first.shape)
        self._set(self._earlier + shares * (first - second) + jitter)

    def explore(self) -> None:
        """Try effects far and wide, since a member that is unlike the others may lie beyond every draw's."""
        self._earlier = self.effects
        self._set(self._earlier + REACH * self._sds * self._random.standard_cauchy(self._sds.shape))

    def adopt(self, likelihoods: np.ndarray) -> None:
        """Start all the draws again from the best of those, if it is far better than any that they had."""
        tried = self.effects
        new, old = (
            np.nan_to_num(own - np.nansum((effects / self._sds) ** 2, axis=1) / 2, nan=-np.inf)
            for own, effects in ((likelihoods, tried), (self._likelihoods, self._earlier))
        )
        best = self._means + (tried - self._means)[new.argmax()]
        self._set(np.where((self._owners != ODDS) & (new.max() > old.max() + FAR_BETTER), best, self._earlier))

    def judge(self, likelihoods: np.ndarray) -> None:
        prior = np.nansum((self._earlier**2 - self.effects**2) / self._sds**2, axis=1) / 2
        with np.errstate(invalid="ignore"):
            accepted = np.log(self._random.random(len(prior))) < likelihoods - self._likelihoods + prior
        self._set(np.where(accepted[:, None], self.effects, self._earlier))
        self._likelihoods = np.where(accepted, likelihoods, self._likelihoods)


def by_stage(stored: Inferring, cases: list[Case], backend: str) -> Iterator[dict[str, np.ndarray]]:
    """Learn the new members' effects, in place.

    After each stage it gives the steps that the effects now suit, by name, for the cases that have changed. Those are
    the steps from the last that a new member's effects have seen.
    """
    members = [(case, _NewMember(stored, case, number)) for case in cases for number in case.new_members]
    for seen in (1 << stage for stage in count()):
        if not (members := [(case, one) for case, one in members if 2 * len(one.steps) > seen]):
            return
        _learn(stored, [one for _, one in members], seen, backend)
        suited: dict[str, np.ndarray] = {}
        for case, one in members:
            suited[case.data.names[0]] = np.append(suited.get(case.data.names[0], one.steps[:0]), one.steps[seen - 1 :])
        yield suited


def learn_effects(stored: Inferring, cases: list[Case], backend: str) -> None:
    """From all their data."""
    for _ in by_stage(stored, cases, backend):
        pass


def _learn(stored: Inferring, members: list[_NewMember], steps: int, backend: str) -> None:
    # A member's coefficients are worked out when they are used, and so follow its effects.
    givens = [stored.given(one.first_steps(steps))._replace(name=str(place)) for place, one in enumerate(members)]

    def likelihoods() -> Iterator[tuple[_NewMember, np.ndarray]]:
        found = list(stored.infer(map(Query.at, givens), FILTERED, backend))
        return ((members[int(query.given.name)], own.log_likelihoods) for query, own in found)

    for one, found in likelihoods():
        one.resample(found)
    for one, found in likelihoods():
        one.settle(found)
        one.explore()
    for one, found in likelihoods():
        one.adopt(found)
    for one, found in likelihoods():
        one.settle(found)
    for _ in range(MOVES * max(one.effects.shape[1] for one in members)):
        for one in members:
            one.propose(steps)
        for one, found in likelihoods():
            one.judge(found)
