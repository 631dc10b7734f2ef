"""The random numbers, and the single draws that are made from them."""

import numba
import numpy as np
import pytest
from scipy import special, stats

from gpuhmm import FiniteHMM, TelescopingHMM
from gpuhmm.backends.cpu import random
from gpuhmm.backends.ops import Op
from gpuhmm.device import variates
from gpuhmm.device.intrinsics import elementary, precise, vectors
from gpuhmm.device.intrinsics import philox as own_philox
from gpuhmm.models.k_prior import log_k_prior
from tests import enumeration, priors, reference
from tests.rig import Rig
from tests.test_geweke import LEVEL, chi_squared

pytestmark = pytest.mark.usefixtures("no_pilots")


def test_philox_gives_its_authors_answers():
    philox = numba.njit(lambda key, c: own_philox.philox(key, key >> 32, c[0], c[1], c[2], c[3]))
    key, counter = 0x299F31D0_A4093822, (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344)
    known = [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]  # Random123's kat_vectors
    assert list(philox(key, counter)) == reference.philox(key, counter) == known


def test_uniforms_are_strictly_inside():
    unit = numba.njit(lambda word: vectors.element(random.unit_floats(vectors.integers(word)), 0))
    assert 0 < unit(0) < unit(2**32 - 1) < 1
    assert 0 < variates.unit(0) < variates.unit(2**32 - 1) < 1


def test_elementary_functions():
    exp2 = numba.njit(lambda x: vectors.element(elementary.exp2(vectors.floats(x)), 0))
    log2 = numba.njit(lambda x: vectors.element(elementary.log2(vectors.floats(x)), 0))
    for x in np.linspace(-109, 0, 1000, dtype=np.float32).tolist():
        assert exp2(x) == pytest.approx(2**x, rel=3e-7, abs=0)
        assert log2(np.float32(1 - x)) == pytest.approx(np.log2(1 - x), rel=3e-7, abs=1e-7)


def test_precise_functions():
    @numba.njit
    def evaluate(x, count):
        x, first = vectors.doubles(x), vectors.element
        rising = precise.log_rising(x, vectors.doubles(count))
        return first(precise.exp(0 - x), 0), first(precise.log(x), 0), first(precise.cos_pi(x), 0), first(rising, 0)

    for x in np.linspace(0.001, 0.999, 100):
        assert evaluate(x, 0)[:3] == pytest.approx((np.exp(-x), np.log(x), np.cos(np.pi * x)), rel=1e-15, abs=1e-15)
    for x in (1e-200, 0.3, 50.0, 9999.0, 1e4, 1e9, 1e200):
        for count in (0, 1, 8, 9, 1000):
            assert evaluate(x, count)[3] == pytest.approx(np.log(x + np.arange(count)).sum(), rel=1e-11)


@pytest.mark.parametrize("alpha", [1e-12, 0.02, 0.9, 1.0, 7.0, 1e6])
def test_rows_are_dirichlet_even_where_they_underflow(statistical_backend, alpha):
    rig = Rig([0.0], FiniteHMM(states=3, alpha=alpha, stickiness=1.0), chains=5000, backend=statistical_backend)
    rig.scheduler.run(Op.DRAW_ROWS)
    chains = rig["chains"]
    logs = rig["log_rows"][(chains["cells"] + 2 * chains["room"])[:, None] + np.arange(3)]
    np.testing.assert_allclose(special.logsumexp(logs, axis=1), 0, atol=1e-12)
    a, b = alpha, 2 * alpha + 1
    tail = np.exp(np.minimum(a * logs[:, 0] - np.log(a) - special.betaln(a, b), 0))  # the beta CDF near 0
    levels = np.where(logs[:, 0] < -100, tail, stats.beta.cdf(np.exp(logs[:, 0]), a, b))
    assert stats.kstest(levels, "uniform").pvalue > LEVEL


@pytest.mark.parametrize("weights", ["static", "dynamic"])
def test_the_lazy_draw_of_k_has_the_whole_heavy_tail(statistical_backend, weights):
    model = TelescopingHMM(weights=weights, k_prior={"bnb": [1, 1, 6]}, alpha=0.05, stickiness=2.0, k_max=200)
    rig = Rig([0.0, 0, 9, 0, 9, 9], model, chains=40_000, backend=statistical_backend)
    rig.scheduler.run(Op.DRAW_K)
    chains = rig["chains"]
    expected = enumeration.path_priors(model, np.array([[0, 0, 1, 0, 1, 1]]), [6])[0]
    drawn = chains["k"][chains["k_plus"] == 2]
    assert len(drawn) > 30_000
    assert chi_squared(drawn - 2, expected[1:] / expected.sum()) > LEVEL


@pytest.mark.parametrize(
    "form", [{"bnb": [2, 4, 3]}, {"poisson": 3}, {"geometric": 0.2}, {"negative_binomial": [2.5, 0.4]}, {"uniform": 7}]
)
def test_the_priors_on_k(form):
    expected = priors.k_probabilities(TelescopingHMM(k_prior=form, k_max=20))
    np.testing.assert_allclose(np.exp(log_k_prior(form, 20)), expected[expected > 0])
