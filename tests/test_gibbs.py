"""The benchmarks' one-site Gibbs sampler against enumeration, and our chains from its random paths."""

import numpy as np
import pytest

from bench.exact import TOLERANCE, distance
from bench.gibbs import Gibbs
from bench.validation.samplers import Engine
from gpuhmm import Categorical, Gaussian, InfiniteHMM
from tests import enumeration

PRIORS = {"alpha": {"gamma": [2, 1]}, "gamma": {"gamma": [2, 1]}, "stickiness": 0.0}
CASES = {
    "values": (
        InfiniteHMM(Gaussian(mean=0.5, mean_weight=0.2, shape=3.0, scale=1.0), **PRIORS),
        [-2, -1.5, -1.8, 0.3, 2, 2.4],
    ),
    "symbols": (InfiniteHMM(Categorical(symbols=[0, 1, 2]), alpha=0.4, gamma=3.8, stickiness=0.0), [0, 0, 0, 1, 2, 2]),
}


@pytest.mark.parametrize(("case", "planted"), [("values", False), ("symbols", False), ("symbols", True)])
def test_it_matches_enumeration_unless_a_bug_is_planted(case, planted):
    model, values = CASES[case]
    sampler, draws = Gibbs(values, model, np.zeros((1, len(values))), planted=planted), []
    for _ in range(120_000):
        sampler.sweep()
        draws.append(len(set(sampler.paths[0].tolist())))
    exact = enumeration.posterior(model, [np.array(values, float)[:, None]])[0]
    assert (distance(np.array(draws[100:]), exact) > TOLERANCE) == planted


def test_merges_soon_shed_states_that_were_dealt_at_random():
    """With no `ADDED_COUNT` in the deal, 18 of the 20 are left."""
    random = np.random.default_rng(0)
    values = random.normal(np.repeat(random.choice([-2, 4, 1, -0.5], 200), 20), 0.5)
    model = InfiniteHMM(Gaussian(mean=0.0, mean_weight=0.0625, shape=10.0, scale=2.5), **PRIORS)
    chains = Engine(values, model, random.integers(20, size=(16, len(values))))
    for _ in range(6):
        chains.sweep()
    assert np.mean([len(np.unique(path)) for path in chains.paths]) < 12
