"""What the states of a model of windows look like in the data's units: the fitted windows that belong to each."""

import numpy as np

from gpuhmm.data.dataset import starts_of
from gpuhmm.inference.densities import log_densities
from gpuhmm.inference.queries import Given

MOST_WINDOWS = 4096  # a series with more is represented by a sample


class Examples:
    """Each window is shared among a draw's states by their probabilities, given that window alone.

    A state that the fit left empty takes all the windows equally.
    """

    def __init__(self, blocks: np.ndarray, given: Given, occupancy: np.ndarray, random: np.random.Generator) -> None:
        usable = np.flatnonzero(~np.isnan(blocks[:, 0, 0]))
        if len(usable) > MOST_WINDOWS:
            usable = np.sort(random.choice(usable, MOST_WINDOWS, replace=False))
        self.blocks = blocks[usable]  # [window, step, column]
        logs = log_densities(given.family, given.features[usable], given.coefficients).T
        logs = np.where(occupancy[:, None] > 0, logs + np.log(np.maximum(occupancy, 1e-9))[:, None], -np.inf)
        logs = np.maximum(logs, -1e30)
        logs -= np.repeat(np.logaddexp.reduceat(logs, starts_of(given.k)), given.k, axis=0)
        weights = np.exp(logs - logs.max(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
        centre = self.blocks.mean(axis=(0, 1))
        means = weights @ (self.blocks - centre).mean(axis=1)
        squares = weights @ ((self.blocks - centre) ** 2).mean(axis=1)
        self.levels = centre + means  # [state, column]
        self.spreads = np.sqrt(np.maximum(squares - means**2, 0))
        self._sums = np.cumsum(weights)

    def draw(self, states: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """For each of these states, the place of one of its windows among the blocks."""
        count = len(self.blocks)
        places = np.searchsorted(self._sums, states + random.random(states.shape))
        return np.clip(places - count * states.astype(np.int64), 0, count - 1)
