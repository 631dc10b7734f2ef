"""Checks of what a model says of its switching."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy

from gpuhmm import fields
from gpuhmm.errors import InputError
from gpuhmm.families import Family

STATIONARY = "stationary"
FINITE_ONLY = ("transition_covariate", "transition_slope_sd", "forbidden", "left_to_right", "state_priors")


def is_stationary(initial: Any) -> bool:
    if isinstance(initial, str):
        return bool(fields.choice("initial, if it is no number,", initial, [STATIONARY]))
    return not fields.positive("initial", initial, 1e12)


def start_settings(initial: Any) -> dict[str, Any]:
    """A stationary start's proposals have the usual start row."""
    return {"initial": 1.0, "stationary": True} if initial == STATIONARY else {"initial": initial}


def known_column(known: Any) -> str | None:
    if known is not None and fields.names("known", known) != (known,):
        raise InputError(f"known must be the name of one column, not {known!r}")
    return known  # type: ignore[no-any-return]


def allowed_moves(states: int, left_to_right: Any, forbidden: Any, stationary: bool) -> np.ndarray:
    """[row, state], with the start row first."""
    allowed = np.ones((states + 1, states), bool)
    if left_to_right is not None and fields.switch("left_to_right", left_to_right):
        allowed[0, 1:], allowed[1:] = False, np.triu(allowed[1:])
    for pair in forbidden if isinstance(forbidden, list | tuple) else [forbidden] * (forbidden is not None):
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise InputError(f"forbidden must be a list of moves, such as [[0, 2]], not {forbidden!r}")
        source, target = (fields.whole("a forbidden move's state", state, 0, states - 1) for state in pair)
        allowed[source + 1, target] = False
    for state in np.flatnonzero(~allowed[1:].any(axis=1)):
        raise InputError(f"every move from state {state} is forbidden, even staying")
    if stationary and scipy.sparse.csgraph.connected_components(allowed[1:], connection="strong")[0] > 1:
        raise InputError(
            "a stationary start needs every state to be reachable from every other, and these moves forbid that"
        )
    return allowed


def check_state_priors(given: Any, states: int, family: Family) -> tuple[Mapping[str, Any], ...]:
    if (
        not isinstance(given, list | tuple)
        or len(given) != states
        or not all(isinstance(one, Mapping) for one in given)
    ):
        raise InputError(f"state_priors must be a list of {states} tables of the family's keys, one for each state")
    for one in (member for keys in given for member in family.with_priors(keys).members()):
        learned = any(isinstance(getattr(one, key, None), Mapping) for key in ("scale", "rate"))
        if learned or {*one.shared} & {*one.parameter_names}:
            raise InputError("states with priors of their own can't share a parameter, or a learned scale or rate")
    return tuple(given)


def refuse_for(kind: str, keys: Any) -> None:
    """Say how to get what these keys ask of a model that lacks them."""
    for key in (key for key in FINITE_ONLY if key in keys and kind != "finite"):
        raise InputError(
            f"{key} is for the finite model. First fit without it to find the number of regimes, "
            "and then give that number with --model finite --states N"
        )
    if "known" in keys and kind not in ("finite", "telescoping"):
        raise InputError(f"known states are for the finite and telescoping models, not the {kind} one")
