"""Parameters that the user gives, and that aren't sampled. Those of the states are passed on to the family."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy

from gpuhmm.errors import InputError
from gpuhmm.transitions.kind import Keys, Kind
from gpuhmm.variables import Arrays, summing_to_one

STATIONARY = "stationary"
OF_TRANSITIONS = ("initial", "transition")


class Given(Kind):
    def __init__(self, keys: Keys) -> None:
        arrays = arrays_of(keys.get("given") or {})
        states = keys.get("states", 0)
        for name, values in arrays.items():
            if len(values) != states:
                raise InputError(f"the given {name} is for {len(values)} states, but the model has {states}")
        self.keeps_states = bool(arrays)
        self.of_family = {name: values for name, values in arrays.items() if name not in OF_TRANSITIONS}
        self.matrix = _probabilities(arrays, "transition", (states, states))
        self.start = _probabilities(arrays, "initial", (states,))
        _refuse_conflicts(keys, arrays)
        if self.matrix is not None and keys["initial"] == STATIONARY:
            self.start = _stationary(self.matrix)
        self.rows = np.ones((states + 1, states))  # the start row and then the others, with 1 where none is given
        self.rows[0] = 1 if self.start is None else self.start
        self.rows[1:] = 1 if self.matrix is None else self.matrix

    @property
    def is_whole(self) -> bool:
        """Whether it has both the start and the matrix."""
        return self.start is not None and self.matrix is not None

    def settings(self) -> dict[str, Any]:
        return {"given_start": self.start is not None, "given_transitions": self.matrix is not None}

    def tables(self) -> Arrays:
        return {"given_rows": np.log(np.where(self.rows > 0, self.rows, 1))} if self.keeps_states else {}


def arrays_of(given: Any) -> Arrays:
    """Each with an entry for each state."""
    if not isinstance(given, Mapping):
        raise InputError(f"given must be a table of parameters by name, not {given!r}")
    arrays = {}
    for name, values in given.items():
        try:
            arrays[name] = np.array(values, float)
        except (TypeError, ValueError):
            raise InputError(f"the given {name} must hold numbers, in lists of one shape for all states") from None
        if not arrays[name].ndim or not arrays[name].size:
            raise InputError(f"the given {name} must be a list with an entry for each state, not {values!r}")
    return arrays


def _probabilities(arrays: Arrays, name: str, shape: tuple[int, ...]) -> np.ndarray | None:
    if name not in arrays:
        return None
    if arrays[name].shape != shape:
        wanted = f"a row of {shape[0]} numbers" if shape[1:] else "one number"
        raise InputError(f"the given {name} must have {wanted} for each state")
    return summing_to_one(name, arrays[name])


def _refuse_conflicts(keys: Keys, arrays: Arrays) -> None:
    for key in ("transition_covariate", "vary", "durations", "left_to_right", "forbidden"):
        if "transition" in arrays and keys[key]:
            raise InputError(f"a given transition can't go with {key}")
    if "initial" in arrays and (keys["left_to_right"] or keys["initial"] == STATIONARY):
        raise InputError("a given initial can't go with left_to_right, or with a stationary start")
    if arrays.keys() - {*OF_TRANSITIONS} and keys["state_priors"]:
        raise InputError("given parameters of the states can't go with state_priors")


def check_reachable(allowed: np.ndarray) -> None:
    if not allowed.all() and scipy.sparse.csgraph.connected_components(allowed, connection="strong")[0] > 1:
        raise InputError("a stationary start needs every state to be reachable from every other, and some are not")


def _stationary(matrix: np.ndarray) -> np.ndarray:
    check_reachable(matrix > 0)
    return np.linalg.solve(np.eye(len(matrix)) - matrix.T + 1, np.ones(len(matrix))).clip(0)
