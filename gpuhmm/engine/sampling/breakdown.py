"""Notice series whose numbers broke down, so that their draws are never taken for a posterior."""

import numpy as np

from gpuhmm.engine.sampling.batch import Member
from gpuhmm.engine.sampling.draws import Draws
from gpuhmm.engine.sampling.piece import Piece
from gpuhmm.inference.densities import log_densities
from gpuhmm.transitions.paths import viterbi

NARROWEST = 1e-7  # of the series' spread: float32 can't tell a narrower state's values apart
COLLAPSE = "a state's variance collapsed onto tied values or a repeated column; set resolution, or fix the scale"
NOT_FINITE = "its likelihood is not finite; if values are tied, set resolution, and otherwise check the priors' units"


def breakdowns(piece: Piece, draws: Draws, members: list[Member]) -> dict[int, str]:
    """The members that broke down, with the reason for each."""
    finite = np.isfinite(draws.trace["log_likelihood"]).all(axis=(0, 2))
    found = {number: _why_not_finite(piece, members[number]) for number in np.flatnonzero(~finite).tolist()}
    choices = piece.choices[[member.index for member in members]]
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


def _why_not_finite(piece: Piece, member: Member) -> str:
    """Given parameters may rule the data out."""
    encoder = piece.encoders[member.choice]
    if not encoder.emission.is_given or piece.model.emission.earlier_states:
        return NOT_FINITE
    states = piece.states_of(member, member.encoded.parameters)
    states["number"] = np.arange(piece.model.most_states)
    coefficients = encoder.coefficients(states, member.priors)
    densities = log_densities(piece.families[member.choice], member.encoded.features, coefficients)
    logs = np.where(piece.model.transitions.constraints.allowed, 0, -np.inf)
    if (step := viterbi(logs[0], logs[None, 1:], densities, member.lengths)[1]) < 0:
        return NOT_FINITE
    series = piece.dataset.between(member.index, member.index + 1)
    return f"under the given parameters, no path leads to the value at {series.locate(step)}"
