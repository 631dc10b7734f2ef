"""Families of shares and of measured values: the binomial, the multinomial, exact ones and known errors."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpuhmm
from bench.real import scores
from gpuhmm import Beta, Binomial, FiniteHMM, Gaussian, InputError, Multinomial, TelescopingHMM
from gpuhmm.backends.ops import Op
from gpuhmm.families.emission import Context
from tests import enumeration, test_geweke
from tests.rig import Rig, Twins, whole_job
from tests.samples import regimes

SIZE = 200_000
TRIALS = np.array([3, 12, 1, 7, 20])
ERRORS = np.array([0.1, 2.0, 0.0, 0.5, 1.0])
COUNTS = np.array([[3, 0, 0], [5, 1, 1], [0, 1, 0], [0, 2, 6], [1, 1, 2]])
PROPORTIONS = np.array([0.0, 0.3, 1.0, 1.0, 0.8])
MASS = {"beta": [1, 3]}
# Each has its family, five points, and draws of a state's parameters from the prior.
CASES = {
    "binomial": (
        Binomial(trials="n", priors={"chance": {"beta": [2, 2]}}),
        pd.DataFrame({"y": [0, 2, 1, 6, 17], "n": TRIALS}),
        lambda random: {"chance": random.beta(2, 2, (SIZE, 1))},
    ),
    "error": (
        Gaussian(error="e", mean=0.5, mean_sd=1.0, shape=3.0, scale=0.5),
        pd.DataFrame({"y": [-1.0, 3.0, -0.8, 2.0, 1.5], "e": ERRORS}),
        lambda random: {"mean": random.normal(0.5, 1, (SIZE, 1)), "sd": (0.5 / random.gamma(3, size=(SIZE, 1))) ** 0.5},
    ),
    "ones": (
        Beta(
            one_inflated=True,
            priors={"mean": {"beta": [4, 4]}, "concentration": {"gamma": [8, 1]}, "zero_mass": MASS, "one_mass": MASS},
        ),
        pd.DataFrame({"y": PROPORTIONS}),
        lambda random: (
            {"mean": random.beta(4, 4, (SIZE, 1)), "concentration": random.gamma(8, size=(SIZE, 1))}
            | {name: random.beta(1, 3, (SIZE, 1)) for name in ("zero_mass", "one_mass")}
        ),
    ),
    "multinomial": (
        Multinomial(concentration=0.7),
        pd.DataFrame(COUNTS, columns=["y0", "y1", "y2"]),
        lambda random: {"share": random.dirichlet([0.7] * 3, SIZE)},
    ),
}


def densities(name, own):
    """[draw, point], by SciPy."""
    y = CASES[name][1].to_numpy()[:, 0]
    if name == "binomial":
        return stats.binom.pmf(y, TRIALS, own["chance"])
    if name == "error":
        return stats.norm.pdf(y, own["mean"], np.hypot(own["sd"], ERRORS))
    if name == "multinomial":
        return np.column_stack([stats.multinomial.pmf(row, row.sum(), own["share"]) for row in COUNTS])
    a = own["mean"] * own["concentration"]
    inner = np.where(y == 1, own["one_mass"], (1 - own["one_mass"]) * stats.beta.pdf(y, a, own["concentration"] - a))
    return np.where(y == 0, own["zero_mass"], (1 - own["zero_mass"]) * inner)


def reading(name):
    return {"value": list(CASES[name][1].filter(like="y"))}


def geweke(name, backend, spoil=lambda values: values):
    family, table, prior = CASES[name]
    model = TelescopingHMM(family, **test_geweke.LEARNED)
    rig = Rig([table] * 2000, model, backend=backend, **reading(name))
    random, found, emission, data = np.random.default_rng(0), {}, rig.encoder.emission, rig.dataset
    resolved = rig.members[0].priors

    def redraw_data():
        chains, path = rig["chains"], rig["paths"][rig.batch.places]
        states = rig.parameters(np.repeat(chains["states"], 5) + path, np.zeros(len(path), int))
        drawn = emission.predictive(states, resolved).draw(np.arange(len(path)), Context.of(data, 0), random)
        data.values[:] = spoil(drawn)
        stored = rig["values"].reshape(-1, rig.workspace.family.feature_count)
        stored[rig.batch.places] = emission.observe(data, resolved)[0]
        rig.workspace.write("values", stored)
        found.update(chains=chains, states=states)

    rig.sweep(80, redraw_data)
    paths = enumeration.partitions(5)
    k_plus = np.bincount(paths.max(axis=1), enumeration.path_priors(model, paths, [5]).sum(axis=1))
    each = (stats.ks_2samp(found["states"][key][::5, 0], own[:, 0]).pvalue for key, own in prior(random).items())
    return np.array([test_geweke.chi_squared(found["chains"]["k_plus"] - 1, k_plus), *each])


@pytest.mark.parametrize("name", CASES)
def test_the_prior_is_left_in_place(statistical_backend, name):
    assert (geweke(name, statistical_backend) > test_geweke.LEVEL).all()


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("binomial", lambda values: np.maximum(values - 1, 0)),
        ("error", lambda values: 0.5 + 0.8 * (values - 0.5)),
        ("ones", lambda values: np.where(values == 1, 0.9, values)),
        ("multinomial", lambda values: np.sort(values, axis=1)),
    ],
)
def test_data_that_is_drawn_wrongly_is_noticed(name, spoil):
    assert geweke(name, "cpu", spoil).min() < test_geweke.LEVEL


@pytest.mark.parametrize("name", CASES)
def test_five_points_have_their_exact_posterior(statistical_backend, name):
    family, table, prior = CASES[name]
    model = TelescopingHMM(family, k_max=5, merge=False)
    by_point = densities(name, prior(np.random.default_rng(0)))
    paths = enumeration.partitions(5)
    weights = enumeration.path_priors(model, paths, [5]).sum(axis=1)
    weights *= [np.prod([by_point[:, path == state].prod(axis=1).mean() for state in set(path)]) for path in paths]
    settings = {"chains": 100, "warmup": 100, "draws": 1000, "backend": statistical_backend, "progress": False}
    fit = gpuhmm.fit(table, model, **reading(name), **settings)
    exact = np.bincount(paths.max(axis=1), weights) / weights.sum()
    np.testing.assert_allclose(fit.distribution("k_plus").iloc[0], exact, atol=0.012)


@pytest.mark.parametrize("name", CASES)
def test_a_steps_score_is_its_density(name):
    family, table, _ = CASES[name]
    fit = gpuhmm.fit(table, FiniteHMM(family, states=1), **reading(name), chains=1, warmup=5, draws=1, progress=False)
    found = fit.score(table, by="step")["log_likelihood"]
    np.testing.assert_allclose(found, np.log(densities(name, fit.stored.parameters(0).states)[0]), atol=1e-4)


def test_the_multinomial_matches_its_twin(device):
    counts = np.random.default_rng(0).poisson(4, (45, 3)).astype(float)
    counts[3, 1] = np.nan
    rig = Rig(counts, TelescopingHMM(Multinomial(), k_max=7), chains=3, backend=partial(Twins, device))
    rig.sweep(3, lambda: None)
    assert Op.SPLIT_MERGE in rig.workspace.seen and rig.workspace.lanes_differing == 0


def simulated(name, random, path):
    """A table, its flags, and the truth of one parameter."""
    sizes = (10 * 100 ** random.random(len(path))).astype(int)
    if name == "binomial":
        table = pd.DataFrame({"y": random.binomial(sizes, 0.2 + 0.2 * path), "n": sizes})
        return table, "--trials n", "chance", [0.2, 0.4]
    if name == "error":
        table = pd.DataFrame({"y": random.normal(2 * path, np.hypot(0.3, sizes / 300)), "e": sizes / 300})
        return table, "--error e", "sd", [0.3, 0.3]
    if name == "ones":
        at_one = random.random(len(path)) < 0.05 + 0.65 * path
        return pd.DataFrame({"y": np.where(at_one, 1, random.beta(2, 2, len(path)))}), "", "one_mass", [0.05, 0.7]
    counts = random.multinomial(sizes, np.array([[0.2, 0.3, 0.5], [0.5, 0.3, 0.2]])[path])
    return pd.DataFrame(counts).add_prefix("y"), "--value y*", "share[y0]", [0.2, 0.5]


@pytest.mark.parametrize("name", CASES)
def test_a_fit_finds_the_regimes_and_gives_every_answer(run, name):
    random = np.random.default_rng(0)
    path = regimes(random, 820, 2, 0.02)
    table, flags, parameter, truth = simulated(name, random, path)
    table.loc[7] = np.nan
    table[:800].to_csv("data.csv", index_label="t")
    run(f"fit data.csv -o run.nc {flags}")
    fit, new = gpuhmm.load("run.nc"), table[800:].rename_axis("t").reset_index()
    np.testing.assert_allclose(fit.regimes()[parameter], truth, atol=0.07)
    assert scores.adjusted_rand(path[:800], fit.states()["state"].astype(int)) > 0.75
    assert fit.check()["shape_p"].item() > test_geweke.LEVEL and np.isfinite(fit.latest()["surprise"].item())
    ahead = fit.forecast(3, covariates=new if name in ("binomial", "error") else None)
    assert ((ahead["q5"] <= ahead["mean"]) & (ahead["mean"] <= ahead["q95"])).all()
    assert fit.simulate().filter(like="value").mean().iloc[0] == pytest.approx(table.iloc[:, 0].mean(), rel=0.5)
    assert np.isfinite(fit.score(new)["log_likelihood"].item())
    assert fit.update(new, progress=False).summary()["regimes"].item() == 2


def test_auto_keeps_totals_that_last_and_ones_that_are_only_rounding():
    random = np.random.default_rng(0)
    lasting = random.poisson(np.where(regimes(random, 500, 2, 0.05), 50, 2)[:, None], (500, 3))
    assert "multinomial" not in str(whole_job(lasting, TelescopingHMM()).choices[0])
    assert "beta" not in str(whole_job(random.random(500).round(1), TelescopingHMM()).choices[0])


def test_the_beta_takes_ones_without_being_told_and_in_an_update():
    values = np.random.default_rng(0).beta(2, 2, 60)
    fit = gpuhmm.fit({"a": values, "b": values}, FiniteHMM(Beta(), states=1), warmup=50, draws=50, progress=False)
    assert "one_mass" not in fit.regimes()
    table = fit.update({"a": np.ones(20)}, follows=True, progress=False).regimes()
    np.testing.assert_allclose(table["one_mass"], [0.25, 0.01], atol=0.05)


@pytest.mark.parametrize(
    ("columns", "keys", "message"),
    [
        ({"y": [1, 5], "n": [3, 4]}, {"trials": "n"}, "5 can't be out of 4 trials"),
        ({"y": [1, 5]}, {"family": "binomial"}, "needs `trials`"),
        ({"y": [1, 5], "e": [1, -1]}, {"error": "e"}, "below 0"),
        ({"y": [1, 5], "e": [1, 1]}, {"family": "poisson", "error": "e"}, "no key 'error'"),
        ({"y": [1, 5]}, {"family": "multinomial"}, "two or more"),
        ({"y": [1, 5], "z": [1, 0.5]}, {"family": "multinomial", "value": ["y", "z"]}, "not a count"),
    ],
)
def test_what_these_families_cannot_take_is_refused(columns, keys, message):
    with pytest.raises(InputError, match=message):
        gpuhmm.fit(pd.DataFrame(columns), progress=False, **keys)
