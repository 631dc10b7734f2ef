"""Paths, likelihoods, counts and statistics on both backends, against float64 references."""

import itertools

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from gpuhmm import FiniteHMM, Gaussian, InfiniteHMM, Mixture, Poisson, TelescopingHMM
from gpuhmm.backends.ops import Op
from gpuhmm.batches import plan
from tests import reference
from tests.rig import Rig
from tests.samples import DENSITIES, FAMILIES, ragged


def draw_and_compare(rig):
    """Returns the lanes that were redone."""
    rig.scheduler.run(Op.SAMPLE_PATHS)
    redone = rig["lanes"]["redo"] > 0
    rig.scheduler.run(Op.REDO_PATHS)
    log_likelihoods, paths = zip(*reference.redraw_lanes(rig, redone), strict=True)
    chains = rig["chains"]
    offsets = np.array([member.encoded.log_offset for member in rig.members])[chains["series"]]
    found = np.add.reduceat(rig["lanes"]["log_likelihood"], chains["first_lane"]) + offsets
    expected = np.add.reduceat(log_likelihoods, chains["first_lane"])
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(found, expected, rtol=2e-6, atol=1e-4)
    assert np.mean([np.array_equal(*pair) for pair in zip(rig.paths(), paths, strict=True)]) >= 0.99
    return redone


def prepared(*arguments, **options):
    rig = Rig(*arguments, **options)
    rig.scheduler.run(Op.DRAW_ROWS)
    return rig


SIZES = [1, 3, 8, 11, 16, 22, 32, 40]
# The Gaussian has every size. Each other family has two, so that every size meets one of them too.
PAIRS = [("gaussian", states) for states in SIZES]
PAIRS += [(name, SIZES[(place + shift) % 8]) for place, name in enumerate(list(FAMILIES)[1:]) for shift in (0, 4)]


@pytest.mark.parametrize(("family", "states"), PAIRS)
def test_paths_and_likelihoods(backend, family, states):
    rig = prepared(ragged(family), FiniteHMM(FAMILIES[family], states=states), chains=4, backend=backend, pooled=True)
    assert not draw_and_compare(rig).any()


@pytest.mark.parametrize("family", DENSITIES)
@pytest.mark.parametrize("states", [3, 40])
def test_paths_and_likelihoods_of_each_density(family, states):
    model = FiniteHMM(DENSITIES[family](resolution=0), states=states)
    draw_and_compare(prepared(ragged(family), model, chains=4, pooled=True))


@pytest.mark.parametrize("redo", [0, 1])
@pytest.mark.parametrize("gamma", [0.3, 3.0, 12.0])
def test_sliced_paths(backend, gamma, redo):
    rig = Rig(ragged(), InfiniteHMM(alpha=3.0, gamma=gamma), chains=4, backend=backend, pooled=True)
    rig.scheduler.run(Op.UPDATE_HIERARCHY, Op.DRAW_ROWS, Op.DRAW_SLICES, Op.COUNT_STATES)
    rig.make_room()
    rig.scheduler.run(Op.MAKE_STATES)
    for chain in rig["chains"]:  # nothing that is left of any row could pass a slice
        rows = rig["rows"][chain["cells"] :][: (chain["k"] + 1) * chain["room"]].reshape(-1, chain["room"])
        assert (np.abs(1 - rows[:, : chain["k"]].sum(axis=1, dtype=float)) < chain["least_slice"] + 1e-6).all()
    rig.scheduler.run(Op.GATHER_STATISTICS, Op.DRAW_EMISSIONS)
    lanes = rig["lanes"]
    lanes["redo"] = redo
    rig.workspace.write("lanes", lanes)
    assert (draw_and_compare(rig) == redo).all()


@pytest.mark.parametrize("redo", [0, 1])
@pytest.mark.parametrize("states", [3, 8, 11, 40, "sliced"])
@pytest.mark.parametrize("chains", [1, 4])
def test_paths_and_likelihoods_between_cuts(backend, finely, chains, states, redo):
    """With one chain the CPU takes the stretches singly."""
    model = InfiniteHMM(alpha=3.0, gamma=2.0) if states == "sliced" else FiniteHMM(states=states)
    rig = Rig(ragged(lengths=(70, 1, 9) if chains > 1 else (13,)), model, chains=chains, backend=backend, pooled=True)
    rig.scheduler.run(*(ops := model.sweep())[: ops.index(Op.SAMPLE_PATHS)])
    rig.make_room()
    rig.scheduler.run(*ops[ops.index(Op.CHECK_ROOM) : ops.index(Op.SAMPLE_PATHS)] if model.sliced else ())
    rig.workspace.run([Op.CUT_SEQUENCES])
    lanes, before = rig["lanes"], rig["paths"]
    lanes["redo"] = redo
    rig.workspace.write("lanes", lanes)
    draw_and_compare(rig)
    held = (rig["chains"]["path"][lanes["chain"]] + lanes["start"])[lanes["first_state"] >= 0]
    assert len(held)
    np.testing.assert_array_equal(rig["paths"][held], before[held])
    assert lanes["length"].sum() == chains * len(rig.dataset.values)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("model", [InfiniteHMM, Mixture])
def test_the_other_models_likelihoods(backend, model, family):
    rig = Rig(ragged(family, lengths=[41]), model(FAMILIES[family]), backend=backend)

    def compare():
        [chain] = rig["chains"]
        states = np.arange(chain["k"])
        resolution = rig.members[0].priors.get("resolution", 0)
        parameters = rig.parameters(chain["states"] + states, 0 * states)
        logs = reference.log_densities(rig.model.emission, rig.dataset.values, parameters, resolution)
        given_path = logs[np.arange(41), rig.paths()[0]]
        expected = given_path if model.sliced else logsumexp(logs + rig["log_rows"][chain["cells"] + states], axis=1)
        offset = rig.members[0].encoded.log_offset
        assert rig["lanes"]["log_likelihood"][0] + offset == pytest.approx(expected.sum(), abs=1e-3)

    rig.sweep(3, compare)


@pytest.mark.parametrize("states", [100, 200, 400, 1024])
def test_wide_paths_and_likelihoods(backend, states):
    draw_and_compare(prepared(ragged(lengths=(9, 2)), FiniteHMM(states=states), backend=backend, pooled=True))


@pytest.mark.parametrize("outlier", [100, 1e6])
def test_an_outlier(backend, outlier):
    values = np.append(outlier, ragged(lengths=[300], states=2)["s0"])
    draw_and_compare(prepared(values, FiniteHMM(states=4), chains=4, backend=backend))


def test_large_counts_keep_their_precision(backend):
    counts = np.random.default_rng(0).poisson(np.repeat([5e6, 5.005e6], 40))
    draw_and_compare(prepared(counts, FiniteHMM(Poisson(), states=2), chains=4, backend=backend))


def two_islands(values, states, log_crossing, chains, backend):
    """States at −1 and 1, of unit variance, that are almost never left. Any others can't be reached."""
    rig = prepared(values, FiniteHMM(Gaussian(scale=1.0), states=states), chains=chains, backend=backend)
    resolved = rig.members[0].priors
    centre, spread = resolved["centre"][0], resolved["spread"][0]
    means = (np.resize([-1.0, 1.0], states) - centre) / spread
    slope = np.sqrt(0.5 / np.log(2)) * spread
    room = rig["chains"]["room"][0]
    log_rows = np.full((room + 1, room), -1e9)
    log_rows[:3, :2] = [[np.log(0.5)] * 2, [0, log_crossing], [log_crossing, 0]]
    coefficients, parameters = np.zeros((room + 1, 3)), np.ones((room + 1, 2))
    coefficients[:states] = np.column_stack(np.broadcast_arrays(slope, -slope * means, np.log2(spread)))
    parameters[:states] = np.column_stack(np.broadcast_arrays(means, spread**2))
    arrays = {"log_rows": log_rows, "coefficients": coefficients, "parameters": parameters}
    for name, one_chain in (arrays | {"rows": np.exp(log_rows) * (log_rows > -76)}).items():
        rig.workspace.write(name, np.tile(one_chain, (chains, 1)))
    return rig


@pytest.mark.parametrize(("states", "chains"), [(2, 1), (2, 16), (12, 16), (40, 2)])
def test_a_state_that_float32_loses_slowly_is_recovered(backend, states, chains):
    """No single step is surprising, but the first state leads by 200 nats before the second wins by 200."""
    rig = two_islands(np.repeat([-1.0, 1.0], [100, 200]), states, -1000, chains, backend)
    assert draw_and_compare(rig).all()
    assert all((path == 1).all() for path in rig.paths())


def test_the_floor_leaves_the_draw_exact(statistical_backend):
    """Crossing is about as unlikely as the floor, so real and phantom crossings compete."""
    values, log_crossing = np.repeat([-7.0, 7.0], 4), -55.0
    rig = two_islands(values, 2, log_crossing, 20_000, statistical_backend)
    rig.scheduler.run(Op.SAMPLE_PATHS)
    assert 0.1 < rig["lanes"]["redo"].mean() < 0.9
    rig.scheduler.run(Op.REDO_PATHS)
    paths = np.array(list(itertools.product([0, 1], repeat=len(values))))
    logs = stats.norm.logpdf(values, 2 * paths - 1).sum(axis=1) + log_crossing * np.abs(np.diff(paths)).sum(axis=1)
    expected = np.bincount(paths.sum(axis=1), np.exp(logs - logsumexp(logs)))
    found = np.bincount(np.sum(rig.paths(), axis=1), minlength=len(expected)) / 20_000
    assert np.abs(found - expected).max() < 4 * np.sqrt(0.25 / 20_000)


@pytest.mark.parametrize("model", [TelescopingHMM(), InfiniteHMM(), Mixture()], ids=lambda m: m.kind)
def test_the_moves_keep_the_counts_and_statistics_up_to_date(backend, finely, model):
    rig = Rig(ragged(lengths=(45, 1, 18)), model, chains=16, backend=backend, pooled=True)

    def occupied():
        for chain in rig["chains"]:
            size, rows = chain["k_plus"], 1 + chain["k_plus"] * model.ordered
            yield from rig["counts"][
                chain["cells"] + chain["room"] * np.arange(rows)[:, None] + np.arange(size)
            ].ravel()
            yield from rig["statistics"][3 * chain["states"] :][: 3 * size]

    changes = set()
    for _ in range(6):
        before = rig["chains"]["k_plus"]
        rig.scheduler.sweep((Op.GATHER_STATISTICS, Op.SPLIT_MERGE), 1)
        changes, kept = changes | set(np.sign(rig["chains"]["k_plus"] - before)), list(occupied())
        rig.scheduler.run(Op.TALLY, Op.GATHER_STATISTICS)
        np.testing.assert_allclose(kept, list(occupied()), atol=1e-9, equal_nan=False)
    assert {-1, 1} <= changes


@pytest.mark.parametrize("states", [3, 20, 40])
@pytest.mark.parametrize("segmented", [False, True])
def test_counts_and_statistics(backend, states, segmented, monkeypatch):
    if segmented:  # the sequences are too short to be cut, but not their whole
        monkeypatch.setattr(plan, "LONG", 70)
        monkeypatch.setattr(plan, "SEGMENT", 12)
    data = ragged()
    rig = Rig(data, FiniteHMM(states=states, alpha=0.05), backend=backend, pooled=True)
    rig.sweep(3)
    rig.scheduler.run(Op.GATHER_STATISTICS)
    [chain], paths = rig["chains"], rig.paths()
    path, size = np.concatenate(paths), chain["k_plus"]
    assert set(path) == set(range(size))
    counts = np.zeros((size + 1, size), int)
    for one in paths:
        np.add.at(counts, (np.append(0, one[:-1] + 1), one), 1)
    np.testing.assert_array_equal(rig["counts"].reshape(-1, chain["room"])[: size + 1, :size], counts)
    np.testing.assert_array_equal(rig["margins"]["departures"][: size + 1], counts.sum(axis=1))
    values = rig.members[0].encoded.features[:, 0].astype(np.float32).astype(float)
    seen = ~np.isnan(values)
    sums = np.column_stack([np.bincount(path[seen], values[seen] ** power, size) for power in range(3)])
    np.testing.assert_allclose(rig["statistics"][: 3 * size].reshape(-1, 3), sums, rtol=1e-12, atol=1e-12)
