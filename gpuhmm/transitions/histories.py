"""A chain that remembers its last few states, for a family whose density reads them, as in Hamilton's form."""

from typing import Any

import numpy as np

from gpuhmm.errors import InputError
from gpuhmm.transitions.kind import Cells, Keys, Kind, LargerChain
from gpuhmm.variables import Arrays

MOST_PHASES = 256
# Default priors on the rows. The lags already explain persistence, so the usual ones would often leave a state empty.
DEFAULT_PRIORS = {"alpha": 1.0, "stickiness": {"gamma": [1, 0.1]}}


class Histories(Kind):
    def __init__(self, keys: Keys, order: int) -> None:
        self._order = order
        self._states = keys.get("states", 0)
        self.keeps_states = order > 0
        if not order:
            return
        if not self._states:
            raise InputError('lags_of = "deviations" is for the finite model; give --model finite --states N')
        for key in (key for key in ("transition_covariate", "vary", "durations", "state_priors") if keys[key]):
            raise InputError(f'lags_of = "deviations" can\'t go with {key}')
        self.phase_count = self._states ** (order + 1)
        if self.phase_count > MOST_PHASES:
            raise InputError(
                f'with lags_of = "deviations", {self._states} states and {order} lags make {self.phase_count:,} '
                f"histories of states; the limit is {MOST_PHASES}"
            )

    def settings(self) -> dict[str, Any]:
        return {"earlier_states": self._order}

    def phases(self, states: Arrays, cells: Cells) -> LargerChain | None:
        """A state's phases are numbered as in `backends/phases/chain.py`."""
        if not self._order:
            return None
        k = self._states
        count = k**self._order
        sources, targets, chances = (own[:, None] for own in cells)
        every = np.arange(len(sources) // k)
        histories = np.arange(count)
        digits = histories[:, None] // k ** np.arange(self._order) % k
        return LargerChain(
            np.full(len(every), count),
            np.tile(histories == 0, len(every)),
            (sources * count + histories).ravel(),
            (targets * count + (histories * k + sources % k) % count).ravel(),
            chances.repeat(count),
            ((every - every % k)[:, None, None] + digits).reshape(-1, self._order),
        )
