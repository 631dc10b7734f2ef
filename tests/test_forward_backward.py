"""Filtered and smoothed probabilities on both backends, against the float64 algorithm in logs."""

import numpy as np
import pytest
from scipy.special import log_softmax, logsumexp, softmax

import gpuhmm
from gpuhmm import FiniteHMM, Gaussian, Mixture
from gpuhmm.backends.layout import FILTERED, SMOOTHED
from gpuhmm.data.dataset import starts_of
from gpuhmm.inference import walks
from gpuhmm.inference.queries import Query
from gpuhmm.results.parameters import Parameters
from tests import reference, switching
from tests.samples import EVERY, ragged

TOLERANCE = 1e-4  # of a probability, which float32 densities allow
FAMILY = Gaussian(resolution=0)


def short_fit(data, model, **options):
    return gpuhmm.fit(data, model, chains=1, warmup=30, draws=18, backend="cpu", progress=False, **options)


def forward_backward(log_start, log_transitions, densities):
    """For one sequence, with the transitions into each step. Returns the filtered and the smoothed probabilities, and
    each step's log predictive density.
    """
    forward = [log_start + densities[0]]
    for transitions, density in zip(log_transitions[1:], densities[1:], strict=True):
        forward.append(logsumexp(forward[-1][:, None] + transitions, axis=0) + density)
    backward = [np.zeros(len(log_start))]
    for transitions, density in zip(log_transitions[:0:-1], densities[:0:-1], strict=True):
        backward.append(logsumexp(transitions + density + backward[-1], axis=1))
    smoothed = softmax(np.add(forward, backward[::-1]), axis=1)
    return softmax(forward, axis=1), smoothed, np.diff(logsumexp(forward, axis=1), prepend=0)


def expected(fit, case, log_transitions=None):
    """The same three, with a column for each state of each draw, or for each draw."""
    parameters = case.parameters
    cells = parameters.k * (1 + parameters.k * fit.model.ordered)
    ends = np.cumsum(case.data.lengths)[:-1]
    resolution = fit.stored.priors(0).get("resolution", 0)
    densities = [
        reference.log_densities(fit.model.emission, values, parameters.emission, resolution)
        for values in np.split(case.data.values, ends)
    ]
    draws = []
    for first, k, rows in zip(
        starts_of(parameters.k), parameters.k, np.split(parameters.rows(), np.cumsum(cells)[:-1]), strict=True
    ):
        own = slice(first, first + k)
        with np.errstate(divide="ignore"):
            logs = np.log(rows.reshape(-1, k), dtype=float)
        transitions = (
            log_transitions[:, own]
            if log_transitions is not None
            else np.broadcast_to(logs[-k:], (len(case.data.values), k, k))
        )
        each = [
            forward_backward(logs[0], part, one[:, own])
            for part, one in zip(np.split(transitions, ends), densities, strict=True)
        ]
        draws.append(list(map(np.concatenate, zip(*each, strict=True))))
    return map(np.column_stack, zip(*draws, strict=True))


def assert_matches(fit, case, backend, log_transitions=None):
    """Each draw's own probabilities, and their sums over the draws by label."""
    filtered, smoothed, log_densities = expected(fit, case, log_transitions)
    given = fit.stored.given(case)._replace(visits_all=False)
    labels = np.arange(len(given.coefficients)) % 3
    query = Query(given, labels, labels, 3, np.zeros((len(labels), 0), np.float32), np.arange(len(filtered)))
    for conditioning, wanted in ((SMOOTHED, smoothed), (FILTERED, filtered)):
        [(_, found)] = fit.stored.infer([query], conditioning, backend)
        np.testing.assert_allclose(found.probabilities, wanted, atol=TOLERANCE, equal_nan=False)
        np.testing.assert_allclose(found.sums[:, 1:], wanted @ np.eye(3)[labels], atol=TOLERANCE * len(given.k))
    found_densities = found.log_densities + given.offsets[:, None]
    np.testing.assert_allclose(found_densities, log_densities, rtol=1e-5, atol=TOLERANCE, equal_nan=False)


def under(fit, matrices, sd=1.0):
    """The fitted data under Gaussian states at 0, 3, 6 and so on. Each matrix has its start row first."""
    k = np.array([matrix.shape[1] for matrix in matrices])
    means = np.concatenate([3.0 * np.arange(size) for size in k])[:, None]
    start, transitions = (
        np.concatenate([matrix[rows].ravel() for matrix in matrices], dtype="f4") for rows in (0, slice(1, None))
    )
    parameters = Parameters(
        k, np.zeros(len(k)), np.ones(k.sum()), start, transitions, {"mean": means, "sd": sd + 0 * means}
    )
    return next(fit.stored.own_cases([0]))._replace(parameters=parameters)


def sticky(random, k):
    return np.vstack([random.dirichlet(np.ones(k)), 0.9 * np.eye(k) + 0.1 * random.dirichlet(np.ones(k), k)])


@pytest.mark.parametrize("family", ["gaussian", "poisson", "student_t", "negative_binomial", "gamma", "full"])
def test_a_fits_own_draws(backend, family):
    fit = short_fit(ragged(family, lengths=(60,)), gpuhmm.TelescopingHMM(EVERY[family]))
    assert_matches(fit, next(fit.stored.own_cases([0])), backend)


def test_a_mixture(backend):
    fit = short_fit(ragged(lengths=(40,)), Mixture(FAMILY))
    assert_matches(fit, next(fit.stored.own_cases([0])), backend)


@pytest.mark.parametrize("window", [walks.WINDOW, 16])
def test_gapped_sequences_under_every_small_k(backend, window, monkeypatch):
    """Draws share a tile with the 15 that follow them in order of K, so each size has one to itself."""
    monkeypatch.setattr(walks, "WINDOW", window)
    random = np.random.default_rng(0)
    data = [random.normal(3.0 * (np.arange(length) // 7 % 4)) for length in (70, 1, 16, 33)]
    data[0][[0, *range(20, 45), 69]] = data[2][:] = np.nan
    fit = short_fit(data, FiniteHMM(FAMILY, states=2), pooled=True)
    for k in (*range(1, 9), 21):
        assert_matches(fit, under(fit, [sticky(random, k), sticky(random, max(k - 2, 1))]), backend)


def test_a_series_of_several_windows(backend):
    random = np.random.default_rng(1)
    steps = 2 * walks.WINDOW + 300
    values = random.normal(3.0 * (np.cumsum(random.random(steps) < 0.02) % 3), 1.5)
    values[walks.WINDOW - 200 : walks.WINDOW + 200] = np.nan
    fit = short_fit(values, FiniteHMM(FAMILY, states=2))
    assert_matches(fit, under(fit, [sticky(random, 3)], sd=1.5), backend)


@pytest.mark.parametrize("window", [walks.WINDOW, 16])
def test_a_state_that_falls_far_behind_and_cannot_be_entered_again_is_not_lost(backend, window, monkeypatch):
    """From left to right. The filter leaves the first state by hundreds of nats, and later data brings it back."""
    monkeypatch.setattr(walks, "WINDOW", window)
    values = np.random.default_rng(2).normal(np.repeat([0.0, 6, 0, 3, 6], [10, 40, 200, 20, 10]))
    fit = short_fit(values, FiniteHMM(FAMILY, states=2))
    onward = np.array([[1, 0, 0], [0.9, 0.1, 0], [0, 0.9, 0.1], [0, 0, 1]])
    faint = np.array([[1, 1e-30, 0], [1, 1e-30, 0], [0, 1, 1e-25], [1e-36, 0, 1]])
    case = under(fit, [onward, faint])
    filtered, smoothed, _ = expected(fit, case)
    assert filtered[49, 0] < 1e-200
    assert smoothed[49, 0] > 0.99
    assert_matches(fit, case, backend)


def test_transitions_that_covariates_drive(backend):
    model = FiniteHMM(switching.PRIOR, states=3, transition_covariate="x", forbidden=[[0, 2]])
    table = switching.longer(model, (50,))
    fit = short_fit(table, model)
    case = next(fit.stored.own_cases([0]))
    states = case.parameters.states
    centred = (table["x"] - table["x"].mean()).to_numpy()[:, None, None]
    log_transitions = log_softmax(
        states["log_transition"] + centred * np.nan_to_num(states["transition_slope"][..., 0]), axis=2
    )
    assert_matches(fit, case, backend, log_transitions)


@pytest.mark.parametrize("filtered", [False, True])
def test_the_table_of_a_constrained_fit(backend, filtered):
    values = np.random.default_rng(3).normal(np.repeat([0.0, 1.5, 3], 20))
    values[15:25] = np.nan
    fit = short_fit(values, FiniteHMM(FAMILY, states=3, left_to_right=True))
    wanted = [*expected(fit, next(fit.stored.own_cases([0])))][not filtered].reshape(len(values), -1, 3).mean(axis=1)
    table = fit.states(filtered=filtered, backend=backend)
    assert (table["state"] == wanted.argmax(axis=1)).all()
    np.testing.assert_allclose(table["prob"], wanted.max(axis=1), atol=TOLERANCE)


def test_a_wrong_transition_is_noticed():
    fit = short_fit(ragged(lengths=(60,)), FiniteHMM(FAMILY, states=3))
    case = next(fit.stored.own_cases([0]))
    turned = np.log(
        case.parameters.transitions.reshape(-1, 3, 3).transpose(0, 2, 1).reshape(-1, 3) + 1e-300, dtype=float
    )
    with pytest.raises(AssertionError):
        assert_matches(fit, case, "cpu", np.broadcast_to(turned, (60, *turned.shape)))
