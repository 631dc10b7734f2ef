"""The samplers against enumeration."""

import itertools
from functools import partial

import numpy as np
import pytest

import gpuhmm
from bench import exact
from gpuhmm import (
    Autoregressive,
    Categorical,
    FiniteHMM,
    Gamma,
    Gaussian,
    InfiniteHMM,
    Mixture,
    Poisson,
    StudentT,
    TelescopingHMM,
    config,
)
from gpuhmm.backends.ops import Op
from tests import enumeration, planted, priors
from tests.planted import WithoutFirstStates
from tests.rig import Rig
from tests.samples import DENSITIES, WITHIN

NORMAL = Gaussian(mean=0.0, mean_weight=0.3, shape=2.0, scale=0.7)
POINTS = [[-1.5, -1.2, 0.2, 1.6, -1.4, 1.3]]
RAGGED = [[-1.5, np.nan, 0.2], [1.6], [-1.4, 1.3]]
COUNTS = [[0, 5, 1], [7, 6, 0]]
PAIRS = [[[-1.0, -1.2], [np.nan, 1.1], [-0.8, -0.5]], [[1.0, 1.4], [0.9, np.nan]]]
HIERARCHY = {"alpha": 5.0, "gamma": 1.0, "stickiness": 0.0}
PLAIN = {"alpha": 0.6, "stickiness": 0.0, "k_prior": {"poisson": 2.0}, "k_max": 15}

CASES = {
    "static": (TelescopingHMM(NORMAL, **PLAIN), POINTS),
    "plain static": (TelescopingHMM(NORMAL, **PLAIN, moves=False), POINTS),
    "plain infinite": (InfiniteHMM(NORMAL, **HIERARCHY, moves=False), POINTS),
    "all learned": (
        TelescopingHMM(
            Gaussian(mean=0.0, mean_sd=1.5, scale={"gamma": [3, 4]}, resolution=0.8),
            alpha={"f": [6, 3]},
            stickiness={"gamma": [2, 1]},
            k_prior={"negative_binomial": [3, 0.6]},
            k_max=10,
            initial=0.4,
        ),
        RAGGED,
    ),
    "dynamic sticky": (
        TelescopingHMM(
            Poisson(shape=1.0, rate={"gamma": [2, 6]}), weights="dynamic", stickiness={"f": [4, 8]}, k_max=12
        ),
        COUNTS,
    ),
    "tiny alpha": (
        TelescopingHMM(
            Categorical(symbols=[0, 1, 2], concentration=0.3), alpha=1e-4, stickiness=0.0, k_prior={"geometric": 0.3}
        ),
        [[0, 1, 2, 0, 1, 2]],
    ),
    "sparse finite": (FiniteHMM(NORMAL, states=10, alpha={"gamma": [1, 8]}, stickiness=0.5), POINTS),
    "infinite": (InfiniteHMM(NORMAL, **HIERARCHY), POINTS),
    "infinite, all learned": (InfiniteHMM(Poisson(shape=1.0, rate=0.3), gamma={"gamma": [3, 2]}), COUNTS),
    "static mixture": (Mixture(StudentT(df=1, fixed_scale=0.4, mean=0.0, mean_sd=1.5), k_prior={"uniform": 8}), POINTS),
    "dynamic mixture": (
        Mixture(Gaussian(mean=0.0, mean_weight=0.5, scale=0.5, covariance="diagonal"), weights="dynamic", k_max=15),
        PAIRS,
    ),
    "learned t scale": (TelescopingHMM(StudentT(df=3, mean=0.0, mean_sd=1.5, scale=0.4), **PLAIN), RAGGED),
    "full": (
        TelescopingHMM(Gaussian(mean=[0.5, 0], mean_weight=0.5, scale=0.5, resolution=0.5), **PLAIN),
        np.array([PAIRS[0][::2], [[1.0, 1.4], [0.9, 0.1]]]),
    ),
    "full, with gaps": (TelescopingHMM(Gaussian(mean=[0.5, 0], mean_weight=0.5, scale=0.5), **PLAIN), PAIRS),
    "full, independent": (InfiniteHMM(Gaussian(mean=[0.5, 0], mean_sd=[1, 2], scale=0.5), **HIERARCHY), PAIRS),
    "autoregressive": (
        FiniteHMM(Autoregressive(order=2, mean=0.3, mean_weight=1.0, lag_weight=1.0, scale=0.3), states=3),
        [[-1.0, -1.2, -0.9, 1.5, -1.4, 1.3]],
    ),
    "vector autoregressive": (
        TelescopingHMM(Autoregressive(mean=[0.3, 0], mean_weight=1.0, lag_weight=[1, 2], scale=0.4), **PLAIN),
        [[[-1.0, -1.2], [-0.8, -0.5], [1.0, 1.4], [-0.9, -0.7], [1.1, 0.2], [np.nan, np.nan]]],
    ),
}

# Each family that is given by its density, in each kind of model in turn.
KINDS = itertools.cycle(
    [partial(TelescopingHMM, **PLAIN), partial(InfiniteHMM, **HIERARCHY), partial(Mixture, alpha=0.6, k_max=15)]
)
CASES |= {
    name: (next(KINDS)(priors.moderate(kind)), [WITHIN[kind.support](2 * np.array(POINTS[0]) + 1.5).tolist()])
    for name, kind in DENSITIES.items()
}
CASES |= {
    "student_t, learned df": (
        TelescopingHMM(StudentT(df={"gamma": [2, 0.5]}, mean=0.0, mean_sd=1.5, scale=0.1), **PLAIN),
        POINTS,
    ),
    "gamma, shared shape": (InfiniteHMM(priors.moderate(Gamma, shared="shape"), **HIERARCHY), CASES["gamma"][1]),
}
# Nine points have two cuts and three segments, so that a stretch is held, and a segment dealt, from both ends.
NINE = [[-1.5, -1.2, 0.2, 1.6, 1.1, np.nan, 1.3, -1.4, -0.3]]
FINE_CASES = {
    "plain": (TelescopingHMM(NORMAL, **PLAIN | {"stickiness": 3.0}, moves=False), NINE),
    "sticky": (TelescopingHMM(NORMAL, **PLAIN | {"stickiness": 3.0}), NINE),
    "finite": (FiniteHMM(NORMAL, states=4, alpha=0.3, stickiness=1.0), NINE),
    "infinite": (InfiniteHMM(NORMAL, **HIERARCHY), [NINE[0][:8]]),
    "counts in two sequences": (InfiniteHMM(Poisson(shape=1.0, rate=0.3), **HIERARCHY), [[0, 5, 1, 7, 6], [0, 2]]),
    "mixture": (Mixture(NORMAL, alpha=0.6, k_max=15), NINE),
    "student_t": (
        TelescopingHMM(StudentT(df=3, mean=0.0, mean_sd=1.5, scale=0.4), **PLAIN | {"stickiness": 3.0}),
        NINE,
    ),
}
POSTERIORS = {}


def columns(sequences):
    return [np.array(sequence, float).reshape(len(sequence), -1) for sequence in sequences]


def posterior(model, sequences):
    """p(K+) and p(K). Several tests have each case."""
    if (key := repr((model, sequences))) not in POSTERIORS:
        POSTERIORS[key] = enumeration.posterior(model, columns(sequences))[:2]
    return POSTERIORS[key]


def error(model, sequences, backend, length=1000):
    k_plus, k = posterior(model, sequences)
    data = exact.table(sequences)
    options = {
        "chains": 96,
        "warmup": 100,
        "draws": length if model.splits_and_merges() else 4 * length,
        "backend": backend,
        "progress": False,
    }
    draws = gpuhmm.fit(data, model, value=[str(name) for name in data.columns[1:]], **options).posterior
    return max(exact.distance(draws["k_plus"], k_plus), 0 if model.sliced else exact.distance(draws["k"], k))


@pytest.mark.parametrize("name", CASES)
def test_the_sampler_matches_enumeration(statistical_backend, name):
    length = 20_000 if name == "tiny alpha" else 1000  # there, 75 draws are worth one independent draw
    assert error(*CASES[name], statistical_backend, length) < exact.TOLERANCE


@pytest.mark.parametrize("name", FINE_CASES)
def test_the_sampler_matches_enumeration_over_cuts_and_segments(statistical_backend, finely, name):
    assert error(*FINE_CASES[name], statistical_backend) < exact.TOLERANCE


def error_of_the_proposals_alone(case, backend, plant=lambda rig: None):
    """With no path drawn, only the proposals change the partition. What they hold fixed is drawn too."""
    model, sequences = case
    rig = Rig(columns(sequences), model, chains=200, backend=backend, pooled=True)
    plant(rig)
    rest = [Op.UPDATE_HIERARCHY] if model.sliced else [Op.UPDATE_CONCENTRATIONS, Op.DRAW_K]
    draws = []
    for _ in range(550):
        rig.scheduler.sweep((Op.GATHER_STATISTICS, Op.UPDATE_PARAMETERS, Op.SPLIT_MERGE, *rest, Op.DRAW_EMISSIONS), 1)
        draws.append(rig["chains"]["k_plus"])
    return exact.distance(np.array(draws[50:]), posterior(model, sequences)[0])


@pytest.mark.parametrize(
    "name",
    [
        "static",
        "infinite, all learned",
        "dynamic mixture",
        "full",
        "vector autoregressive",
        "all learned",
        "full, with gaps",
        "full, independent",
        "learned t scale",
        "student_t, learned df",
        "gamma, shared shape",
        "von_mises",
    ],
)
def test_the_proposals_alone_match_enumeration(statistical_backend, name):
    assert error_of_the_proposals_alone(CASES[name], statistical_backend) < exact.TOLERANCE


@pytest.mark.parametrize("name", [name for name in FINE_CASES if name not in ("plain", "finite")])
def test_the_proposals_alone_match_enumeration_over_segments(statistical_backend, finely, name):
    assert error_of_the_proposals_alone(FINE_CASES[name], statistical_backend) < exact.TOLERANCE


@pytest.mark.parametrize("kind", [TelescopingHMM, InfiniteHMM])
def test_the_proposals_over_many_segments_leave_the_plain_samplers_posterior(statistical_backend, kind, request):
    """Too many points to enumerate, but enough for a deal's segments to come in four stages."""
    values = np.tile(NINE[0], 4)[:, None] / 2
    settings = HIERARCHY | {"stickiness": 3.0} if kind is InfiniteHMM else PLAIN | {"stickiness": 3.0}
    options = {"chains": 128, "warmup": 200, "draws": 1500, "backend": statistical_backend, "progress": False}
    plain = gpuhmm.fit(values, kind(NORMAL, **settings, moves=False), **options).posterior["k_plus"]
    request.getfixturevalue("finely")
    moved = gpuhmm.fit(values, kind(NORMAL, **settings), **options).posterior["k_plus"]
    assert exact.distance(moved, np.bincount(plain.ravel())[1:] / plain.size) < exact.TOLERANCE


def test_a_deal_that_forgets_its_later_segments_is_noticed(finely):
    plant = planted.segments_without_their_probability
    assert error_of_the_proposals_alone(FINE_CASES["sticky"], "cpu", plant) > 5 * exact.TOLERANCE


def test_a_move_with_the_wrong_ratio_is_noticed():
    def weigh_splits_double(rig):  # the weights of each K+ are scaled alike, so the draw of K doesn't change
        for name, table in rig.model.tables().items():
            rig.workspace.write(name, table + np.log(2) * np.arange(len(table))[:, None])

    assert error_of_the_proposals_alone(CASES["static"], "cpu", weigh_splits_double) > 5 * exact.TOLERANCE


def test_student_t_moves_that_forget_their_proposed_parameters_are_noticed(finely):
    assert (
        error_of_the_proposals_alone(FINE_CASES["student_t"], "cpu", planted.parameters_without_their_probability)
        > 5 * exact.TOLERANCE
    )


def test_leaving_out_the_first_states_is_noticed():
    assert error(WithoutFirstStates(NORMAL, **PLAIN, moves=False), POINTS, "cpu") > 5 * exact.TOLERANCE


def error_when_planted(plant, model, sequences, k_plus):
    rig, draws = Rig(columns(sequences), model, chains=1000, pooled=True), []
    plant(rig)
    for _ in range(400):
        rig.sweep()
        draws.append(rig["chains"]["k_plus"])
    return exact.distance(np.array(draws[150:]), k_plus)


@pytest.mark.parametrize("plant", [planted.rows_before_weights, planted.capped_sticks])
def test_the_beam_samplers_traps_are_noticed(plant):
    case = exact.CASES["infinite-fixed"]
    model, _ = config.build({"model": case["model"], "emission": case["emission"]})
    model = InfiniteHMM(model.emission, **HIERARCHY, moves=False)
    assert error_when_planted(plant, model, case["sequences"], case["k_plus"]) > 2 * exact.TOLERANCE


def test_stretches_that_ignore_their_held_ends_are_noticed(finely):
    model, sequences = FINE_CASES["plain"]
    k_plus = posterior(model, sequences)[0]
    assert error_when_planted(planted.loose_cuts, model, sequences, k_plus) > 2 * exact.TOLERANCE


@pytest.mark.parametrize("name", CASES)
def test_the_enumerated_prior_sums_to_one(name):
    prior = enumeration.path_priors(CASES[name][0], enumeration.partitions(5), [2, 3])
    assert prior.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    "name", ["telescoping-learned-stickiness", "infinite-learned-stickiness", "mixture-learned-scale"]
)
def test_the_enumerator_matches_the_stored_cases(name):
    case = exact.CASES[name]
    model, _ = config.build({"model": case["model"], "emission": case["emission"]})
    k_plus, _, _ = enumeration.posterior(model, columns(case["sequences"]))
    assert 0.5 * np.abs(k_plus - case["k_plus"]).sum() < 0.003
