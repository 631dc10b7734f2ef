"""Transitions that differ between members: each adds effects of its own to the log odds against staying.

The effects are carried as covariates of the transitions, one for each pair of states, whose slopes are held at 1.
"""

import numpy as np
from scipy.special import softmax

from gpuhmm import fields
from gpuhmm.backends.assembly import Part
from gpuhmm.backends.ops import Op
from gpuhmm.data.dataset import Dataset
from gpuhmm.device.intrinsics.elementary import LOG2E
from gpuhmm.effects import ODDS, Effect, Loadings
from gpuhmm.errors import InputError
from gpuhmm.transitions import covariates
from gpuhmm.transitions.given import STATIONARY
from gpuhmm.transitions.kind import Encoding, Keys, Kind
from gpuhmm.variables import Arrays, Variable, Variables

MOST_STATES = 5  # a step costs the fourth power of this
SCALE = 1.0  # of the prior on the effects' standard deviation


class OwnTransitions(Kind):
    def __init__(self, keys: Keys) -> None:
        self.varies = keys.get("vary") is not None and bool(fields.choice("vary", keys["vary"], ["transitions"]))
        self.keeps_states = self.varies
        self._states = keys.get("states", 0)
        if self.varies and (keys["transition_covariate"] or keys["initial"] == STATIONARY):
            raise InputError("transitions that vary can't go with transition_covariate, or with a stationary start")
        if self.varies and not 1 < self._states <= MOST_STATES:
            raise InputError(f"with transitions that vary, states must be 2 to {MOST_STATES}, not {self._states}")

    def settings(self) -> dict[str, bool]:
        return {"fixed_slopes": self.varies}

    def operations(self) -> tuple[Op, ...]:
        """They draw the waits that the common matrix is updated by."""
        return (Op.EXPAND_SLOPES, Op.UPDATE_SLOPES) * 2 if self.varies else ()

    def encoding(self, dataset: Dataset) -> "OddsEncoding | None":
        return OddsEncoding(self._states) if self.varies else None


class OddsEncoding(Encoding):
    variables = ("log_transition",)

    def __init__(self, states: int) -> None:
        self._states = states
        self._slopes = np.eye(states**2)[:, ~np.eye(states, dtype=bool).ravel()]  # [cell, pair]
        self.effects = [Effect(ODDS, pair) for pair in range(states * (states - 1))]

    def part(self, dataset: Dataset) -> Part:
        count = len(self.effects)
        logits = self._states * (1 + count)
        part = Part((covariates.__name__,), 0, count, 0, logits, logits, 0, effect_count=count)
        return part._replace(slope_count=count, logit_count=logits)

    def features(self, series: Dataset, resolved: Arrays) -> np.ndarray:
        return np.zeros((len(series.values), len(self.effects)))

    def loadings(self) -> Loadings:
        count = len(self.effects)
        return Loadings(np.eye(count), np.zeros((count, 0)), np.full(count, SCALE), np.zeros((count, 0)))

    def decode(self, parameters: np.ndarray, resolved: Arrays) -> Variables:
        return {"log_transition": Variable(("next_state",), parameters[:, :: 1 + len(self.effects)])}

    def coefficients(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        logs = states["log_transition"]
        slopes = np.resize(self._slopes, (*logs.shape, len(self.effects)))
        return LOG2E * np.dstack([logs, slopes]).reshape(len(logs), -1)

    def as_matrices(self, effects: np.ndarray) -> np.ndarray:
        """[..., pair] as [..., state, next state], with 0 for staying."""
        return (effects @ self._slopes.T).reshape(*effects.shape[:-1], self._states, self._states)

    def logits(self, states: Arrays, effects: np.ndarray) -> np.ndarray:
        """[member, state, next state], from effects of [draw, member, pair]."""
        own = self.as_matrices(effects.swapaxes(0, 1))
        return np.maximum(states["log_transition"], -1e300) + own.reshape(len(own), -1, self._states)

    def matrices(self, states: Arrays, effects: np.ndarray) -> np.ndarray:
        return softmax(self.logits(states, effects), axis=2)
