"""Notice series whose numbers broke down, so that their draws are never taken for a posterior."""

import numpy as np

from gpuhmm.engine.sampling.draws import Draws
from gpuhmm.engine.sampling.piece import Piece

NARROWEST = 1e-7  # of the series' spread: float32 can't tell a narrower state's values apart
COLLAPSE = "a state's variance collapsed onto tied values or a repeated column; set resolution, or fix the scale"
NOT_FINITE = "its likelihood is not finite; if values are tied, set resolution, and otherwise check the priors' units"


def breakdowns(piece: Piece, draws: Draws, choices: np.ndarray) -> dict[int, str]:
    """The members that broke down, with the reason for each."""
    finite = np.isfinite(draws.trace["log_likelihood"]).all(axis=(0, 2))
    found = dict.fromkeys(np.flatnonzero(~finite).tolist(), NOT_FINITE)
    count = piece.family.parameter_count
    last = draws.parameter_draws.select(np.diff(draws.parameter_draws.draws["chain"], append=-1) != 0)
    occupied = last.occupancy(count) > 0
    owners = np.repeat(last.draws["chain"] // len(piece.chains), last.draws["k"])[occupied]
    for choice, encoder in piece.encoders.items():
        own = choices[owners] == choice
        with np.errstate(all="ignore"):
            widths = encoder.widths(last.parameters(count)[occupied][own])
        found |= dict.fromkeys(owners[own][~(widths > NARROWEST)].tolist(), COLLAPSE)
    return found
