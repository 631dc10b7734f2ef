"""How a fit's data was read, from its results file."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm.data.conventions import DATES, LOCAL, PLAIN_NUMBERS, UTC, Conventions
from gpuhmm.data.dataset import NO_SEQUENCE, Dataset, Key
from gpuhmm.data.pairing import FORGOTTEN


def stored_conventions(attributes: dict[str, Any], members: list[str], first: Callable[[], Dataset]) -> Conventions:
    """Files of 7432e97 and before have none, so they get what their options and their `first` series show."""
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
