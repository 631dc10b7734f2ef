"""Forbidden transitions, including those of a left-to-right chain."""

import numpy as np

from gpuhmm import fields
from gpuhmm.errors import InputError
from gpuhmm.transitions.given import STATIONARY, Given, check_reachable
from gpuhmm.transitions.kind import Keys, Kind
from gpuhmm.variables import Arrays

NUMBERING_KEYS = ("left_to_right", "forbidden", "state_priors", "given")  # each uses the user's numbers for states


class Constraints(Kind):
    def __init__(self, keys: Keys, given: Given) -> None:
        self.keeps_states = any(keys.get(key) for key in NUMBERING_KEYS)
        self.allowed = _allowed(keys) & (given.rows > 0)  # [row, state], with the start row first

    def tables(self) -> Arrays:
        return {"allowed": self.allowed} if self.keeps_states else {}


def _allowed(keys: Keys) -> np.ndarray:
    states = keys.get("states", 0)
    allowed = np.ones((states + 1, states), bool)
    if keys.get("left_to_right") is not None and fields.switch("left_to_right", keys["left_to_right"]):
        allowed[0, 1:] = False
        allowed[1:] = np.triu(allowed[1:])
    forbidden = keys.get("forbidden")
    for pair in forbidden if isinstance(forbidden, list | tuple) else [forbidden] * (forbidden is not None):
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise InputError(f"forbidden must be a list of transitions, such as [[0, 2]], not {forbidden!r}")
        source, target = (fields.whole("a forbidden transition's state", state, 0, states - 1) for state in pair)
        allowed[source + 1, target] = False
    for state in np.flatnonzero(~allowed[1:].any(axis=1)):
        raise InputError(f"every transition from state {state} is forbidden, even staying")
    if keys.get("initial") == STATIONARY:
        check_reachable(allowed[1:])
    return allowed
