"""Results of earlier releases, given what today's have."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm.data.conventions import DATES, LOCAL, PLAIN_NUMBERS, UTC, Conventions
from gpuhmm.data.dataset import NO_SEQUENCE, Dataset, Key
from gpuhmm.data.pairing import FORGOTTEN
from gpuhmm.errors import InputError
from gpuhmm.families.regression import intercept
from gpuhmm.selection.choice import Choice, Dynamics
from gpuhmm.variables import Variable

# Sampler version 1 marks a job that the first release began, under its default priors and with no cuts or merging.
VERSIONS = {"format_version": 3, "sampler_version": 2}
Group = Mapping[str, Variable]


def upgraded_attributes(attributes: dict[str, Any], path: Path) -> dict[str, Any]:
    """Refuses a file that is no result or checkpoint, or is from a later release."""
    if (version := attributes.get("format_version")) is None:
        raise InputError(f"{path} is not a gpuhmm results file")
    if version > VERSIONS["format_version"]:
        raise InputError(f"{path} has format version {version}, from a newer gpuhmm; upgrade to open it")
    return {"sampler_version": 1} | attributes | {"format_version": VERSIONS["format_version"]}


def have_the_same_defaults(one: dict[str, Any], other: dict[str, Any]) -> bool:
    return bool(one["sampler_version"] == other["sampler_version"])


def upgraded_group(name: str, group: Group, groups: Mapping[str, Group]) -> Group:
    if name == "constant_data" and "family" in group and "choice" not in group:
        choices = [_choice(title).to_json() for title in group["family"].values]
        tried = Variable(("series",), np.full(len(choices), "null", object))
        return {**group, "choice": Variable(("series",), np.array(choices, object)), "tried": tried}
    if name == "convergence" and "regimes_gap" in group and "parameters_gap" not in group:
        return {**group, "parameters_gap": Variable(("series",), np.full(group["regimes_gap"].values.shape, np.nan))}
    if name == "parameters" and "regime" in group and "regime_profile" not in group:
        profiles = np.full((*group["regime"].values.shape, 3), np.nan, np.float32)
        return {**group, "regime_profile": Variable(("state", "measure"), profiles)}
    if name == "parameters" and {"intercept", "coefficient"} <= set(group) and "constant" not in group:
        return _with_constant(dict(group), groups["resolved_priors"]["mean"].values)
    return group


def _choice(title: str) -> Choice:
    """Format 2 stored only the words of what `auto` chose."""
    words = title.removesuffix(" + offsets")
    dynamics = next((own for own in (Dynamics.LAG, Dynamics.CHANGES) if words.endswith(own)), Dynamics.LEVELS)
    return Choice(tuple(words.removesuffix(dynamics).split(", ")), dynamics, words != title)


def _with_constant(group: dict[str, Variable], means: np.ndarray) -> Group:
    """What format 1 called an autoregression's intercept is its constant."""
    constant = group["intercept"]
    states = group["k"].values.sum(axis=(1, 2), dtype=np.int64)
    with np.errstate(all="ignore"):  # an empty state may be infinitely wide
        intercepts = intercept(constant.values, group["coefficient"].values, np.repeat(means, states, axis=0))
    names = list(group)
    names.insert(names.index("intercept") + 1, "constant")
    changed = group | {"intercept": constant._replace(values=intercepts), "constant": constant}
    return {name: changed[name] for name in names}


def stored_conventions(attributes: dict[str, Any], members: list[str], first: Callable[[], Dataset]) -> Conventions:
    """How a fit's data was read. A released file gets what its options and its `first` series show."""
    if "conventions" in attributes:
        found = Conventions(**json.loads(attributes["conventions"]))
        if found.members:
            found.members = [(series, sequence) for series, sequence in found.members]
        return found
    reading = json.loads(attributes["reading"])
    found = Conventions(decimal=reading.get("decimal"), blank_rows=True, members=_members(members, reading) or None)
    if reading["time"]:
        times = first().times
        found.times = DATES if times.dtype.kind == "M" else PLAIN_NUMBERS
        if found.times == DATES:
            found.zone = LOCAL if np.ptp(times - times.astype("datetime64[D]")) == 0 else UTC
            found.last_year = pd.Timestamp(times.max()).year
    return found


def _members(names: list[str], reading: dict[str, Any]) -> list[Key]:
    """Pooling joined the series' and the sequence's names with a slash, if any series had several sequences."""
    parts = [name.partition("/") for name in names]
    if all(slash for _, slash, _ in parts) and len({series for series, _, _ in parts}) < len(parts):
        return [(series, sequence) for series, _, sequence in parts]
    return [(name, FORGOTTEN if reading["sequence"] else NO_SEQUENCE) for name in names]
