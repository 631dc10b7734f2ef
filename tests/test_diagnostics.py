"""The batched diagnostics against arviz-stats, and the cases where it has no useful answer."""

import numpy as np
import pytest
from scipy.signal import lfilter

from gpuhmm.results.convergence import assess, has_converged
from gpuhmm.results.diagnostics import Diagnostics, probability_errors


def correlated(chains, draws):
    """Series that are anticorrelated, independent, slow, and split between the chains."""
    noise = np.random.default_rng(0).normal(size=(4, chains, draws))
    series = np.array(
        [lfilter([1], [1, -memory], row) for memory, row in zip((-0.5, 0, 0.95, 0.5), noise, strict=True)]
    )
    series[3] += np.arange(chains)[:, None] % 2
    return series


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize(("chains", "draws"), [(2, 11), (4, 501), (24, 40)])
def test_against_arviz(chains, draws, ties):
    theirs = pytest.importorskip("arviz_stats.base").array_stats
    values = np.round(correlated(chains, draws)) if ties else correlated(chains, draws)
    ours, axes = Diagnostics(values), {"chain_axis": 1, "draw_axis": 2}
    expected = {
        ours.rhat: theirs.rhat(values, method="rank", **axes),
        ours.bulk_ess: theirs.ess(values, method="bulk", **axes),
    }
    if not ties:  # with them a tail's indicator can be constant
        expected[ours.tail_ess] = theirs.ess(values, method="tail", prob=0.05, **axes)
    if chains >= 16:
        expected[ours.nested_rhat] = theirs.rhat_nested(values, np.arange(chains) % 8, method="rank", **axes)
    for figure, wanted in expected.items():
        np.testing.assert_allclose(figure(), wanted, rtol=1e-9, equal_nan=False)
    above = (values > 0).astype(int)
    errors = theirs.mcse(above.astype(float), method="mean", **axes) * np.sqrt(1 - 1 / (chains * draws))
    np.testing.assert_allclose(probability_errors(above)[:, 1], errors, rtol=1e-9, equal_nan=False)


@pytest.mark.parametrize("chains", [4, 64])
def test_a_constant_k_plus_passes_only_if_the_chains_agree(chains):
    k_plus = np.full((2, chains, 1000), 3, np.int16)
    k_plus[1, ::4] = 4
    found = assess(k_plus, np.random.default_rng(0).normal(size=k_plus.shape))
    assert has_converged(found).tolist() == [True, False]
    assert found["k_plus_rhat"].tolist() == [1, np.inf]
    assert found["k_plus_error"][0] == 0
    assert np.isnan(found["ess"][0])


def test_too_few_draws_have_not_converged():
    assert not has_converged(assess(np.ones((1, 4, 3), np.int16), np.zeros((1, 4, 3)))).any()
