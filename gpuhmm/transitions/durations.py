"""Negative binomial visits, which make the model semi-Markov. `backends/phases/durations.py` samples them."""

from typing import Any

import numpy as np
import scipy
from scipy.special import betaincc, expit, log_softmax, logsumexp

from gpuhmm import fields
from gpuhmm.backends.assembly import Part
from gpuhmm.backends.layout import DURATION_FIELDS, MOST_SHAPE, MOST_TIMED
from gpuhmm.backends.ops import Op
from gpuhmm.data.dataset import Dataset, ranges, starts_of
from gpuhmm.errors import InputError
from gpuhmm.transitions.constraints import Constraints
from gpuhmm.transitions.given import STATIONARY
from gpuhmm.transitions.kind import Cells, Encoding, Keys, Kind, LargerChain
from gpuhmm.transitions.paths import viterbi_of_visits
from gpuhmm.variables import Arrays, Variable, Variables

DISTRIBUTIONS = ("geometric", "negative_binomial")


class Durations(Kind):
    def __init__(self, keys: Keys, constraints: Constraints) -> None:
        self.are_learned = keys.get("durations") is not None
        self.keeps_states = self.are_learned
        if not self.are_learned:
            return
        fields.choice("durations", keys["durations"], DISTRIBUTIONS)
        states = keys["states"]
        self.phase_count = MOST_SHAPE * states
        if not 1 < states <= MOST_TIMED:
            raise InputError(f"with durations, states must be 2 to {MOST_TIMED}, not {states}")
        for key in (key for key in ("transition_covariate", "left_to_right") if keys[key]):
            raise InputError(f"durations can't go with {key}")
        if keys["vary"] or keys["initial"] == STATIONARY:
            raise InputError("durations can't go with vary = transitions, or with a stationary start")
        allowed = constraints.allowed[1:]
        for state in np.flatnonzero(~allowed.diagonal() | (allowed.sum(axis=1) < 2)):
            raise InputError(f"with durations, state {state} must be allowed both to stay and to leave")

    def settings(self) -> dict[str, Any]:
        return {"durations": self.are_learned}

    def operations(self) -> tuple[Op, ...]:
        return (Op.UPDATE_DURATIONS,) * self.are_learned

    def encoding(self, dataset: Dataset) -> "DurationEncoding | None":
        return DurationEncoding() if self.are_learned else None

    def phases(self, states: Arrays, cells: Cells) -> LargerChain | None:
        """A state's phase j has j stages after it. The stored matrix is that of an average step."""
        if not self.are_learned:
            return None
        shapes = states["dwell_shape"].astype(np.int64)
        firsts = starts_of(shapes)
        ends = np.repeat(shapes / states["dwell_mean"], shapes)
        every = np.arange(len(ends))
        inner = np.delete(every, firsts)
        sources, targets, chances = (own[cells[0] != cells[1]] for own in cells)
        return LargerChain(
            shapes,
            np.repeat(1 / shapes, shapes),
            np.concatenate([every, inner, firsts[sources]]),
            np.concatenate([every, inner - 1, (firsts + shapes - 1)[targets]]),
            np.concatenate([1 - ends, ends[inner], shapes[sources] * chances]),
        )


class DurationEncoding(Encoding):
    variables = ("dwell_mean", "dwell_shape")

    def part(self, dataset: Dataset) -> Part:
        return Part((), 0, 0, 0, DURATION_FIELDS, 0, 0)

    def decode(self, parameters: np.ndarray, resolved: Arrays) -> Variables:
        shapes = 1 + parameters[:, 0]
        return {"dwell_mean": Variable((), shapes / expit(parameters[:, 1])), "dwell_shape": Variable((), shapes)}


def survival(stages: np.ndarray, ending: np.ndarray, steps: Any) -> np.ndarray:
    """The chance that so many stages, each of which has this chance of ending at a step, last beyond so many steps."""
    return np.where(steps < stages, 1, betaincc(stages, np.maximum(steps - stages + 1, 1), ending))


def stages_left(phase_states: np.ndarray) -> np.ndarray:
    """For each phase, with its own, from the state of each within its draw."""
    counts = np.diff(np.flatnonzero(np.diff(phase_states, prepend=-1, append=-1)))
    return ranges(0 * counts + 1, counts)


def likeliest_visits(
    start: np.ndarray,
    transitions: np.ndarray,
    densities: np.ndarray,
    lengths: np.ndarray,
    shapes: np.ndarray,
    means: np.ndarray,
) -> np.ndarray:
    """The likeliest path, with the stages summed out. The first four arguments are as `viterbi` takes them."""
    ending = (shapes / means)[:, None]
    before = np.arange(lengths.max())  # a visit's steps before its last
    ended = np.arange(MOST_SHAPE)[:, None, None]
    left = np.maximum(shapes[:, None] - ended, 0)
    logs = scipy.stats.binom.logpmf(ended, before, ending)  # [stages that have ended, state, length − 1]
    whole = np.log(ending) + logs[shapes.astype(int) - 1, np.arange(len(shapes))]
    reaching = logsumexp(logs, axis=0, b=left > 0)
    cut = np.array([reaching - np.log(means)[:, None], reaching, logsumexp(logs, axis=0, b=left / shapes[:, None])])
    jumps = log_softmax(np.where(np.eye(len(shapes)), -np.inf, transitions[0]), axis=1)
    sequences = np.split(densities, starts_of(lengths)[1:])
    return np.concatenate([viterbi_of_visits(start, jumps, own, whole, cut) for own in sequences])
