"""Inputs that break other tools, under default settings; and random ones."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpuhmm
from gpuhmm import Categorical, FiniteHMM, Gaussian, InfiniteHMM, Mixture, Poisson, StudentT, TelescopingHMM
from gpuhmm.posterior.windows import StoredDraws
from tests import enumeration
from tests.samples import ragged, regimes

pytestmark = pytest.mark.usefixtures("no_pilots")


def test_the_defaults_on_hard_numbers(statistical_backend):
    random = np.random.default_rng(0)
    two, noise = random.normal(5.0 * regimes(random, 1000, 2, 0.02)), random.normal(size=400)
    cases = {
        "noise": (noise, 1),
        "two": (two, 2),
        "outlier": (np.append(100, two), 3),
        "far outlier": (np.append(1e6, two), 3),
        "constant": (np.full(200, 5.0), 1),
        "constant, then noise": (np.append(np.full(200, 5.0), noise), 2),
        "stuck": (np.insert(noise, 100, [0.3] * 50), 2),
        "rounded": (np.round(two), 2),
        "ring": (random.normal(np.arange(300) % 5, 0.01), 5),
        "offset": (two + 1e8, 2),
        "tiny": ((two + 1e8) * 1e-9, 2),
        "one point": ([1.0], 1),
    }
    fit = gpuhmm.fit({name: values for name, (values, _) in cases.items()}, backend=statistical_backend)
    found = fit.summary().set_index("series")
    assert found["k_plus_mode"].to_dict() == {name: states for name, (_, states) in cases.items()}
    assert (found["status"] == "converged").all()
    states = {name: own["state"].to_numpy(int) for name, own in fit.states().groupby("series")}
    for name in ("offset", "tiny", "outlier", "far outlier"):
        assert (states[name][-1000:] == states["two"]).mean() > 0.995
    assert np.flatnonzero(np.diff(states["constant, then noise"])).tolist() == [199]
    table = fit.regimes().set_index("series")
    assert (table["sd_lower"] > 0).all()
    assert (table.loc["rounded", "sd_lower"] > 0.9).all()


@pytest.mark.parametrize(
    ("family", "values", "states"), [(Poisson(), np.zeros(400), 1), (Categorical(), np.arange(200) % 2, 2)]
)
def test_the_defaults_on_hard_counts_and_symbols(family, values, states):
    assert gpuhmm.fit(values, TelescopingHMM(family), backend="cpu").summary()["k_plus_mode"].tolist() == [states]


def test_the_defaults_dont_depend_on_the_units():
    values = ragged(lengths=[200])["s0"]
    first, second = (gpuhmm.fit(data, warmup=0, draws=50, backend="cpu") for data in (values, 1024 * values))
    np.testing.assert_array_equal(first.posterior["alpha"], second.posterior["alpha"])


def test_coarsely_rounded_and_partly_rounded_values(statistical_backend):
    """Like winds to the nearest 5 knots, and like eruptions of which some were noted only in whole minutes."""
    random = np.random.default_rng(0)
    path = regimes(random, 300, 2, 0.05)
    fine = random.normal(2 + 2.2 * path, 0.3)
    data = {
        "winds": 5 * np.round(random.normal(8 + 8 * path, 1.2)),
        "eruptions": np.where(random.random(300) < 0.25, np.round(fine), np.round(60 * fine) / 60),
    }
    table = gpuhmm.fit(data, backend=statistical_backend).regimes().set_index("series")
    assert len(table.loc["winds"]) == 2
    eruptions = table.loc["eruptions"]  # the whole minutes are spikes within the two regimes
    assert eruptions.groupby(eruptions["mean"] > 3)["occupancy"].sum().tolist() == pytest.approx(
        np.bincount(path) / 300, abs=0.02
    )
    assert (table["sd_lower"] > table.index.map({"winds": 5, "eruptions": 1 / 60}) / np.sqrt(12)).all()


def test_more_states_than_the_data_can_fill(statistical_backend):
    fit = gpuhmm.fit(np.random.default_rng(0).normal(size=30), FiniteHMM(states=20), backend=statistical_backend)
    stored = StoredDraws(fit.tree)
    parameters, prior = stored.parameters(0), stored.priors(0)
    np.testing.assert_allclose(parameters.rows().reshape(-1, 20).sum(axis=1), 1, rtol=1e-5)
    mean, sd = (parameters.emission[name][parameters.occupancy == 0, 0] for name in ("mean", "sd"))
    assert np.mean(prior["scale"] / sd**2) == pytest.approx(prior["shape"][0], rel=0.06)
    assert np.std((mean - prior["mean"]) / sd * np.sqrt(prior["mean_weight"])) == pytest.approx(1, rel=0.06)


def test_a_ring_of_narrow_states_matches_enumeration(statistical_backend):
    """The variance is all but known, so a block's likelihood is a normal's."""
    values = np.random.default_rng(0).normal(np.arange(7) % 3, 0.01)
    model = TelescopingHMM(
        Gaussian(mean=1.0, mean_weight=1e-4, shape=1e6, scale=100.0), k_max=20, alpha=0.05, stickiness=0.0
    )
    paths = enumeration.partitions(7)
    likelihoods = [
        stats.multivariate_normal.pdf(values, np.ones(7), 1e-4 * np.eye(7) + (path == path[:, None])) for path in paths
    ]
    exact = np.bincount(paths.max(axis=1), enumeration.path_priors(model, paths, [7]).sum(axis=1) * likelihoods)
    found = (
        gpuhmm.fit(values, model, chains=100, warmup=300, draws=1000, backend=statistical_backend)
        .distribution()
        .iloc[0]
    )
    np.testing.assert_allclose(found, exact[: len(found)] / exact.sum(), atol=0.005)


def test_fewer_points_than_columns_with_one_repeated():
    values = np.random.default_rng(0).normal(size=(4, 10))
    values[:, 9] = values[:, 0]
    fit = gpuhmm.fit(values, backend="cpu")
    assert fit.status.tolist() == ["converged"]
    assert (np.linalg.eigvalsh(fit.relabelled()["covariance"]) > 1e-4).all()


def test_counts_that_are_all_zero_have_almost_no_intensity():
    assert gpuhmm.fit(np.zeros(416), TelescopingHMM(Poisson()), backend="cpu").regimes()["intensity_upper"][0] < 0.01


def random_case(random):
    scale, offset = 10.0 ** random.uniform(-12, 12), random.choice([0, 1e6])
    name = random.choice(["gaussian", "student_t", "poisson", "categorical", "full", "autoregressive"])
    data = ragged(name, random.choice([1, 2, 3, 5, 17, 64, 129, 300], 4), random.integers(10**9), random.integers(1, 6))
    for values in data.values():
        values[1:][random.random(len(values) - 1) < random.choice([0, 0.5, 0.95])] = np.nan
        values *= random.choice([1, 10**7]) if name == "poisson" else 1 if name == "categorical" else scale
        values += 0 if name in ("poisson", "categorical") else offset * scale

    def wide(low, high):
        return 10.0 ** random.uniform(low, high)

    normal = {"shape": wide(-1, 2), "scale": scale**2 * wide(-3, 3)} if random.random() < 0.5 else {}
    family = {
        "poisson": Poisson(shape=wide(-3, 1), rate=wide(-3, 1)),
        "categorical": Categorical(concentration=wide(-3, 1)),
        "student_t": StudentT(df=wide(-0.5, 2), **normal),
        "autoregressive": gpuhmm.Autoregressive(**normal),
    }.get(name, Gaussian(**normal))
    alpha, stickiness = (
        {"gamma": [wide(-1, 1), wide(-1, 1)]} if random.random() < 0.5 else wide(-6, 3) for _ in range(2)
    )
    models = [
        TelescopingHMM(family, weights=str(random.choice(["static", "dynamic"])), alpha=alpha, stickiness=stickiness),
        InfiniteHMM(family, alpha=alpha, gamma=wide(-2, 0.5), stickiness=stickiness),
        FiniteHMM(family, states=random.integers(1, 40), alpha=alpha, stickiness=stickiness),
        Mixture(family, alpha=alpha),
    ]
    return data, models[random.integers(4)]


def check_case(seed):
    data, model = random_case(np.random.default_rng(seed))
    data["whole"] = np.nan_to_num(np.concatenate(list(data.values())), nan=np.nanmax(data["s0"]))
    options = {"chains": 2, "warmup": 20, "draws": 5, "backend": "cpu", "progress": False}
    among, alone = gpuhmm.fit(data, model, **options), gpuhmm.fit({"whole": data["whole"]}, model, **options)
    assert all("in a row with no gap" in reason for reason in among.failures.values())
    sound = (among.status != "failed").to_numpy()
    for name, draws in among.posterior.items():
        assert np.isfinite(draws[..., sound]).all()
        np.testing.assert_array_equal(draws[..., -1:], alone.posterior[name])
    assert (among.posterior["k_plus"] <= among.posterior["k"]).all()
    states = among.states(list(among.status.index[sound]))
    sizes = among.regimes().groupby("series")["k_plus"].first()
    assert states["state"].between(0, states["series"].astype(str).map(sizes) - 1).all()
    assert states[["prob", "change_prob"]].stack().between(0, 1).all()
    pd.testing.assert_frame_equal(among.forecast(2, "whole").iloc[:, :4], alone.forecast(2).iloc[:, :4])


@pytest.mark.parametrize("seed", range(30))
def test_random_shapes_gaps_scales_and_priors(seed):
    check_case(seed)
