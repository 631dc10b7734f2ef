"""Choose among candidates by how far their pilots' regimes agree with one another's."""

from typing import NamedTuple

import numpy as np

from gpuhmm.compiling import compiled
from gpuhmm.selection.choice import Choice, Dynamics

DISCOUNT = 0.8  # on the support of all candidates but one, since those err alike and so support one another


class Pilot(NamedTuple):
    """What a short run of one candidate found."""

    choice: Choice
    labels: np.ndarray  # [draw, probe]: the likeliest regime at steps that are spread over the series
    evidence: np.ndarray  # [draw]: the most that a visit gives for any split between its regimes
    explains: bool  # whether most draws have plain regimes, and independent values within them
    has_one_regime: bool  # in most draws
    criterion: float  # Schwarz's, in nats a step; minus infinity for windows, whose density is of something else


def vote(pilots: list[Pilot]) -> tuple[Choice, dict[str, float]]:
    """The winner, and each candidate's support. The pilots go from the simplest to the most elaborate."""
    weights = np.log1p(np.concatenate([pilot.evidence for pilot in pilots]))
    by_draw = np.average(_agreements(np.vstack([pilot.labels for pilot in pilots])), axis=1, weights=weights + 1e-9)
    ends = np.cumsum([len(pilot.evidence) for pilot in pilots])
    supports = np.clip([own.mean() for own in np.split(by_draw, ends[:-1])], 0, 1)
    tried = {str(pilot.choice): float(own) for pilot, own in zip(pilots, supports, strict=True)}
    return _winner(pilots, supports).choice, tried


def _winner(pilots: list[Pilot], supports: np.ndarray) -> Pilot:
    """A candidate that leaves nothing to explain needs no support.

    Nor does an answer of one regime, which agrees with no other, where its candidate predicts the series best. The
    others' regimes then only imitate that candidate's dynamics.
    """
    levels = pilots[0]
    best = max(pilots, key=lambda pilot: pilot.criterion)
    if best.choice.dynamics == Dynamics.SEASON and best.explains:
        return best
    if levels.explains:
        return levels
    if best.has_one_regime:
        return best
    rivals = [pilot for pilot in pilots if pilot.choice.dynamics in (Dynamics.CHANGES, Dynamics.WINDOWS)]
    for pilot in rivals if best is not levels else ():
        if pilot.explains and not pilot.has_one_regime:
            return pilot
    # In a series that oscillates, levels too may only slice its phases, unless they predict it best.
    favoured = pilots[-1] if pilots[-1].choice.width > 1 and best is not levels else levels
    return pilots[np.argmax(supports * [1 if pilot is favoured else DISCOUNT for pilot in pilots])]


def _agreements(labels: np.ndarray) -> np.ndarray:
    """[draw, draw]: the adjusted Rand index of their labels."""
    size = labels.shape[1]
    both = _pairs_together(labels, np.zeros((labels.max() + 1) ** 2, np.int64))
    own = both.diagonal()
    chance = np.outer(own, own) / (size * (size - 1) / 2)
    most = (own + own[:, None]) / 2
    return np.divide(both - chance, most - chance, out=np.ones(both.shape), where=most - chance > 1e-6)


@compiled
def _pairs_together(labels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """[draw, draw]: the pairs of probes that share a regime in both."""
    width = round(len(counts) ** 0.5)
    pairs = np.zeros((len(labels), len(labels)))
    for first in range(len(labels)):
        for second in range(len(labels)):
            for probe in range(labels.shape[1]):
                cell = labels[first, probe] * width + labels[second, probe]
                pairs[first, second] += counts[cell]
                counts[cell] += 1
            for probe in range(labels.shape[1]):
                counts[labels[first, probe] * width + labels[second, probe]] = 0
    return pairs
