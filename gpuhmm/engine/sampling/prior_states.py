"""Draws of a state that the data hasn't visited."""

import numpy as np

from gpuhmm.backends import Backend
from gpuhmm.backends.ops import Op
from gpuhmm.data.dataset import ranges
from gpuhmm.engine.sampling.batch import Batch
from gpuhmm.engine.sampling.piece import Piece
from gpuhmm.engine.sampling.start import start
from gpuhmm.variables import Arrays

EMPTY = 64  # states that each chain draws in a round
ROUNDS = 32


def prior_states(piece: Piece, backend: Backend) -> Arrays:
    """For a piece of one series with a warm start. What the states share is drawn given that start's path."""
    [member] = piece.members()[0]
    workspace = backend.open(piece.families[member.choice], piece.model.sliced)
    found = []
    scheduler = start(workspace, Batch.whole([member], len(piece.chains), piece.settings.seed), piece.model)
    scheduler.chains["k"] = scheduler.chains["k_plus"] + EMPTY
    scheduler.finish_at(1 << 30)
    scheduler.look()
    for _ in range(ROUNDS):
        scheduler.sweep((Op.GATHER_STATISTICS, Op.UPDATE_PARAMETERS, Op.DRAW_EMISSIONS), 1)
        chains = scheduler.chains
        count = workspace.family.parameter_count
        states = ranges(chains["states"] + chains["k_plus"], chains["k"] - chains["k_plus"])
        found.append(workspace.read("parameters")[states[:, None] * count + np.arange(count)])
    return piece.states_of(member, np.vstack(found))
