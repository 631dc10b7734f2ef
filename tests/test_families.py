"""The families as users meet them: densities, columns, covariates, and a family of their own."""

import importlib
import io
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import gpuhmm
from gpuhmm import FiniteHMM, Gaussian, InfiniteHMM, InputError, Mixture, StudentT, TelescopingHMM
from tests import priors
from tests.samples import DENSITIES, PRODUCTS, WITHIN, ragged

SHORT = {"chains": 2, "warmup": 150, "draws": 200, "backend": "cpu", "progress": False}
PATH = np.repeat([0, 1, 0, 1], 100)
RANGES = {"real": (-np.inf, np.inf), "positive": (0, np.inf), "unit": (0, 1), "angle": (-np.pi, np.pi)}
SCIPY = {
    "negative_binomial": lambda mean, dispersion: stats.nbinom(1 / dispersion, 1 / (1 + mean * dispersion)),
    "gamma": lambda mean, shape: stats.gamma(shape, scale=mean / shape),
    "lognormal": lambda median, log_sd: stats.lognorm(log_sd, scale=median),
    "von_mises": lambda mean, concentration: stats.vonmises(concentration, mean),
    "beta": lambda mean, concentration: stats.beta(mean * concentration, (1 - mean) * concentration),
    "bernoulli": lambda mean: stats.bernoulli(mean),
}


def covers(table, name, truth):
    """Within twice the 90% interval, which is over three standard deviations."""
    middle, width = table[name].to_numpy(), (table[f"{name}_upper"] - table[f"{name}_lower"]).to_numpy()
    return bool((np.abs(middle - truth) < width).all())


@pytest.mark.parametrize("name", DENSITIES)
def test_a_density_is_scipys_and_has_its_moments(name):
    family = priors.moderate(DENSITIES[name])
    own = {key: priors.distribution(family.priors[key]).ppf(0.7) for key in family.parameters}
    y, peer = WITHIN[family.support](np.linspace(0, 9, 20)), SCIPY.get(name, lambda **_: None)(**own)
    if family.support in RANGES:
        total = integrate.quad(lambda y: np.exp(family.log_density(y, **own)), *RANGES[family.support])[0]
    else:
        total = np.exp(family.log_density(np.arange(2 if family.support == "binary" else 5000), **own)).sum()
    assert total == pytest.approx(1)
    if peer:
        np.testing.assert_allclose(
            family.log_density(y, **own), getattr(peer, "logpmf" if hasattr(peer, "pmf") else "logpdf")(y)
        )
    if peer and family.moments:
        assert family.moments(**own) == pytest.approx({"mean": peer.mean(), "sd": peer.std()})


@pytest.mark.parametrize(
    ("family", "value"),
    [("gamma", -1), ("lognormal", -0.1), ("beta", 2), ("bernoulli", 2), ("negative_binomial", 0.5), ("von_mises", 90)],
)
def test_a_value_outside_the_support_is_refused_by_series_and_row(family, value):
    with pytest.raises(InputError, match=rf"series 'b', row 1: {value} .* the {family} family"):
        gpuhmm.fit({"a": [0.0, 0], "b": [0.0, value]}, family=family)


def test_gamma_data_with_zeros_and_rounding():
    random = np.random.default_rng(0)
    rain = np.round(random.gamma(6, np.where(PATH, 2, 0.25)), 1) * (random.random(400) > np.where(PATH, 0.05, 0.4))
    fit = gpuhmm.fit(rain, family="gamma", backend="cpu")
    assert covers(table := fit.regimes(), "mean", [1.5, 12]) and covers(table, "zero_mass", [0.4, 0.05])
    assert fit.states().groupby("state")["level"].median().tolist() == pytest.approx([0.9, 11.4], rel=0.15)


def test_a_von_mises_mean_is_circular():
    fit = gpuhmm.fit(np.random.default_rng(0).vonmises(np.pi, 5, 300), family="von_mises", **SHORT)
    [row], [ahead] = (table.to_dict("records") for table in (fit.regimes(), fit.forecast(1)))
    assert row["mean_upper"] - row["mean_lower"] < 0.15 and abs(row["mean"]) > 3.05
    assert (fit.states()["level"].abs() > 3).all()
    assert ahead["q5"] < ahead["mean"] < ahead["q95"] < ahead["q5"] + 2


def test_student_t_learns_its_degrees_of_freedom():
    values = 8 * PATH + np.random.default_rng(0).standard_t(2.5, 400)
    fit = gpuhmm.fit(values, family="student_t", backend="cpu")
    assert covers(table := fit.regimes(), "location", [0, 8]) and covers(table, "df", 2.5)
    assert table["df_upper"].max() < 5
    assert "df" not in gpuhmm.fit(values, TelescopingHMM(StudentT(df=4)), **SHORT).regimes()


def regression_table(length=410):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"date": pd.date_range("2020-01-06", periods=length, freq="W-MON"), "x": random.normal(50, 10, length)}
    )
    table["site"], path = random.choice(["north", "south"], length), np.resize(PATH, length)
    mean = (
        np.where(path, 2, -1) * table["x"]
        + 3 * (table["site"] == "south")
        + 4 * np.sin(2 * np.pi * np.arange(length) / 13)
    )
    return table.assign(y=mean + random.normal(0, 0.5, length)), mean


def test_a_switching_regression_with_all_terms(run):
    table, mean = regression_table()
    table.loc[7, "x"] = np.nan
    table[:400].drop(index=20).to_csv("data.csv", index=False)
    table.drop(columns="y").to_csv("plans.csv", index=False)
    table[400:].to_csv("new.csv", index=False)
    run("fit data.csv -o run.nc --family gaussian --covariate x --covariate site --shared site --shared sd --season 13")
    fit = gpuhmm.load("run.nc")
    assert fit.status.tolist() == ["converged"]
    for name, truth in {
        "slope[x]": [-1, 2],
        "slope[site=south]": 3,
        "season[sin 1]": 4,
        "intercept": 0,
        "sd": 0.5,
    }.items():
        assert covers(fit.regimes(), name, truth), name
    assert fit.regimes()["sd"].nunique() == 1
    assert fit.states()["level"].isna().to_numpy().nonzero()[0].tolist() == [7, 20]
    assert fit.score("data.csv")["observations"].tolist() == [398]
    np.testing.assert_allclose(fit.decode("new.csv")["level"], mean[400:], atol=0.4)  # the season goes on
    assert "future values of x, site" in run("forecast run.nc --steps 3", code=2).err
    assert "step 11" in run("forecast run.nc --steps 11 --covariates plans.csv", code=2).err
    run("forecast run.nc --steps 3 --covariates plans.csv -o ahead.csv")
    np.testing.assert_allclose(pd.read_csv("ahead.csv")["q50"], (mean + 3 * table["x"])[400:403], atol=0.4)
    in_order = fit.forecast(3, covariates=table.loc[400:, ["x", "site"]])
    np.testing.assert_allclose(in_order["q50"], pd.read_csv("ahead.csv")["q50"])
    with pytest.raises(InputError, match="'site' is 'east', which it never was"):
        fit.score(table[400:].assign(site="east"))
    run("report run.nc -o run.html")


def test_negative_binomial_counts_with_an_exposure():
    random = np.random.default_rng(0)
    people = random.uniform(1e4, 1e5, 400)
    cases = random.negative_binomial(10, 1 / (1 + people * np.where(PATH, 1e-3, 1e-4) / 10))
    table = pd.DataFrame({"cases": cases, "people": people})
    regimes = gpuhmm.fit(table, family="negative_binomial", exposure="people", backend="cpu").regimes()
    assert covers(regimes, "mean", [1e-4, 1e-3]) and covers(regimes, "dispersion", 0.1)
    with pytest.raises(InputError, match="row 0: a count of . can't have an exposure of 0"):
        gpuhmm.fit(table.assign(people=0.0, cases=3), family="poisson", exposure="people")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exposure": "x"}, "an exposure is for counts"),
        ({"shared": "variance"}, "shared names 'variance', which is not one of mean, sd"),
        ({"covariate": "z"}, "there is no column 'z'"),
        ({"covariate": "y"}, "two roles"),
        ({"family": Gaussian(mean_weight=1.0), "covariate": "x"}, "can't go with mean_weight"),
        ({"family": "categorical", "covariate": "x"}, "there are 410 symbols"),
    ],
)
def test_terms_that_make_no_sense_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        gpuhmm.fit(regression_table()[0], value="y", **{"family": "gaussian"} | options)


@pytest.mark.parametrize("kind", [TelescopingHMM, InfiniteHMM, Mixture, lambda family: FiniteHMM(family, states=3)])
def test_every_model_and_answer_takes_columns_with_terms(kind, tmp_path):
    data = ragged("terms", lengths=(60, 45))
    gpuhmm.fit(data, kind(PRODUCTS["terms"]), output=tmp_path / "run.nc", **SHORT)
    fit = gpuhmm.load(tmp_path / "run.nc")
    assert {"mean[gaussian]", "probability[categorical, 0]", "slope[poisson, x]", "df[student_t]"} < set(fit.regimes())
    assert fit.regimes().notna().all(axis=None) and "df[gaussian]" not in fit.regimes()
    assert fit.states()[["prob", "level[gaussian]", "level[poisson]"]].notna().all(axis=None)
    assert np.isfinite(fit.score(data)["log_likelihood"]).all()
    ahead = fit.forecast(2, covariates=pd.DataFrame({"x": [0, 1], "e": [1, 1]}))
    assert ahead.groupby(["series", "step"])["prob"].sum().tolist() == pytest.approx([1] * 4)
    assert ahead.loc[ahead["symbol"].isna(), "q50"].notna().all()
    assert fit.to_xarray()["parameters"]["slope"].dims == ("state", "column", "covariate")
    fit.report(tmp_path / "run.html", "s0")
    assert fit.check()["shape_p"].between(0, 1).all()
    later = {name: table[-5:].reset_index(drop=True) for name, table in data.items()}
    assert len(fit.update(later, max_sweeps=1500).states()) == len(fit.states()) + 10


def test_text_beside_counts_and_symbols_from_the_command_line(run):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"calls": random.poisson(2 + 10 * PATH), "mood": np.where(random.random(400) < 0.1 + 0.8 * PATH, "up", "down")}
    )
    table.mask(random.random(table.shape) < 0.1).assign(t=range(400), note="x").to_csv("data.csv", index=False)
    run("fit data.csv -o run.nc --family calls=poisson --family mood=categorical")
    fit = gpuhmm.load("run.nc")
    assert covers(fit.regimes(), "intensity[calls]", [2, 12]) and covers(
        fit.regimes(), "probability[mood, up]", [0.1, 0.9]
    )
    assert set(fit.states()["value[mood]"].dropna()) == {"up", "down"}


EXPONENTIAL = """
import numpy as np
import gpuhmm

class Waits(gpuhmm.Distribution):
    support = "positive"
    parameters = {"rate": {"gamma": [1, 0.1]}}

    def log_density(self, y, rate):
        return np.log(rate) - rate * y

    def draw(self, random, rate):
        return random.exponential(1 / rate)
"""


def define(tmp_path, monkeypatch, name, text):
    (tmp_path / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    return importlib.import_module(name).Waits()


def test_a_users_family_runs_everywhere_and_its_result_holds_no_code(tmp_path, monkeypatch, device):
    import distributed

    values, family = (
        np.random.default_rng(0).exponential(np.where(PATH, 20, 1)),
        define(tmp_path, monkeypatch, "own", EXPONENTIAL),
    )
    fit = gpuhmm.fit(values, family=family, output=tmp_path / "run.nc", **SHORT)
    assert covers(fit.regimes(k_plus=2), "rate", [0.05, 1])
    assert fit.states()["level"][[50, 150]].tolist() == pytest.approx([1, 20], rel=0.25)
    brief = SHORT | {"warmup": 0, "draws": 2}
    on_cpu, on_cuda = (
        gpuhmm.fit(values[90:110], family=family, **brief | {"backend": name}) for name in ("cpu", "cuda")
    )
    np.testing.assert_allclose(on_cuda.posterior["log_likelihood"], on_cpu.posterior["log_likelihood"], rtol=1e-4)

    (tmp_path / "own.py").unlink()  # the worker can't import it
    with distributed.Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        np.testing.assert_equal(gpuhmm.fit(values, family=family, client=client, **SHORT).posterior, fit.posterior)

    command = [sys.executable, "-m", "gpuhmm"]
    assert "rate" in subprocess.run([*command, "summary", tmp_path / "run.nc"], capture_output=True, text=True).stdout
    states = subprocess.check_output([*command, "states", tmp_path / "run.nc"], text=True)
    assert pd.read_csv(io.StringIO(states))["state"].tolist() == fit.states()["state"].tolist()

    edited = define(
        tmp_path,
        monkeypatch,
        "edited",
        EXPONENTIAL.replace("np.log(rate) - rate * y", "np.log(2 * rate) - 2 * rate * y"),
    )
    with pytest.raises(InputError, match="holds another result"):
        gpuhmm.fit(values, family=edited, output=tmp_path / "run.nc", **SHORT)
    assert covers(gpuhmm.fit(values, family=edited, **SHORT).regimes(k_plus=2), "rate", [0.025, 0.5])
    pd.testing.assert_frame_equal(gpuhmm.load(tmp_path / "run.nc").states(), fit.states())


@pytest.mark.parametrize(
    ("formula", "reason"),
    [
        ("0 if y > 1 else rate", "numpy.where"),
        ("__import__('math').log(rate)", "numpy.log"),
        ("np.arctan(y)", "arctan"),
        ("y + typo", "typo"),
    ],
)
def test_a_density_that_cant_be_compiled_is_refused_with_its_line(tmp_path, monkeypatch, formula, reason):
    name = f"faulty_{reason.replace('.', '_')}"
    family = define(tmp_path, monkeypatch, name, EXPONENTIAL.replace("np.log(rate) - rate * y", formula))
    with pytest.raises(InputError, match=rf"line 10 of .*{name}.py, `return .*{reason}"):
        gpuhmm.fit([1.0, 2.0], family=family)


@pytest.mark.parametrize(
    ("name", "density", "censored"),
    [
        ("at_limit", "np.where(y == 2.3, 0, np.log(rate)) - rate * y", True),
        ("under_limit", "np.where(y < 2.3, np.log(rate), 0) - rate * y", True),
        ("not_over_limit", "(1 - (y >= 2.3)) * np.log(rate) - rate * y", True),
        ("vast_factor", "np.log(rate) - rate * y - 1e30 * (y >= 1000)", False),
        ("vast_factor_on_a_parameter", "np.log(rate) - rate * y - 1e30 * ~((y < 1e6 * rate) | (y < 5))", False),
    ],
)
def test_a_densitys_comparisons_are_exact(tmp_path, monkeypatch, name, density, censored):
    """Two values in three are top-coded, at a limit that float32 can't hold."""
    values = np.minimum(np.random.default_rng(0).exponential(5, 600), 2.3)
    family = define(tmp_path, monkeypatch, name, EXPONENTIAL.replace("np.log(rate) - rate * y", density))
    fit = gpuhmm.fit(values, gpuhmm.FiniteHMM(family, states=1), **SHORT)
    events = (values < 2.3).sum() if censored else len(values)
    assert fit.regimes()["rate"][0] == pytest.approx(events / values.sum(), rel=0.05)
    likeliest = events * (np.log(events / values.sum()) - 1)
    assert fit.posterior["log_likelihood"].max() == pytest.approx(likeliest, abs=0.1)


def test_every_listed_function_has_its_value_and_its_slope():
    from gpuhmm.device.expressions import PARAMETERS, derivative, evaluate, symbol

    unary = [np.exp, np.expm1, np.log, np.log1p, np.sqrt, np.square, np.sin, np.cos, np.tanh, np.abs]
    unary += [special.gammaln, special.expit, special.i0e, special.i1e]
    binary = [np.logaddexp, np.maximum, np.minimum, np.power, special.betaln, special.xlogy]
    x, points = symbol("x", PARAMETERS), np.array([0.3, 1.7, 6.0])
    for function in unary + [lambda x, function=function: function(x + 1, 2 * x) for function in binary]:
        value, slope = evaluate([function(x), derivative(function(x), x)], {"x": points})
        np.testing.assert_allclose(value, function(points), rtol=1e-12)
        np.testing.assert_allclose(
            slope, (function(points + 1e-6) - function(points - 1e-6)) / 2e-6, rtol=1e-5, atol=1e-8
        )


@pytest.mark.parametrize("in_range", [False, True])
def test_simplifying_keeps_the_values_of_random_formulas(in_range):
    from gpuhmm.device.expressions import DATA, PARAMETERS, evaluate, formula, symbol
    from gpuhmm.device.simplifying import Simplifier

    random = np.random.default_rng(0)
    steps = [np.add, np.subtract, np.multiply, np.multiply, np.maximum, lambda a, b: a / (1 + b * b)]
    steps += [lambda a, b: np.where(a < b, a, 2 * b), lambda a, b: np.log1p(a * a) * b]
    values = {name: random.normal(size=20) for name in "abxy"}
    data = [symbol(name, DATA) for name in "xy"]
    for _ in range(200):
        nodes = [*data, symbol("a", PARAMETERS), symbol("b", PARAMETERS), formula(1.5)]
        for step in random.choice(steps, 10):
            nodes.append(formula(step(*(nodes[place] for place in random.choice(len(nodes), 2, replace=False)))))
        written, simplified = evaluate([nodes[-1], Simplifier(data, in_range).simplified(nodes[-1])], values)
        np.testing.assert_allclose(simplified, written, rtol=1e-9, atol=1e-9, equal_nan=False)


def test_the_kernels_logs_over_the_whole_range(device):
    from gpuhmm.backends.cuda.source import KERNELS, OPTIONS

    points = np.concatenate(
        [10.0 ** np.linspace(-300, 300, 61), np.linspace(0.5, 2, 61), [0, -0.3, -1, -2, np.inf, np.nan]]
    )
    headers = "".join((KERNELS / f"{name}.cuh").read_text(encoding="utf-8") for name in ("intrinsics", "whole_range"))
    code = re.sub("#include.*|#pragma once", "", headers).encode("ascii", "replace").decode()
    stream = device.cupy.cuda.Stream()
    for name in ("log", "log1p"):
        body = f"x[threadIdx.x] = whole_range::{name}(x[threadIdx.x]);"
        kernel = f'extern "C" __global__ void apply(double* x) {{ {body} }}'
        values = device.cupy.empty(len(points), float)
        values.set(points, stream=stream)
        apply = device.cupy.RawModule(code=code + kernel, options=OPTIONS).get_function("apply")
        apply((1,), (len(points),), (values,), stream=stream)
        with np.errstate(all="ignore"):
            np.testing.assert_allclose(values.get(stream=stream), getattr(np, name)(points), rtol=2e-15)


def test_compiled_special_functions():
    import numba

    from gpuhmm.device import special as own
    from gpuhmm.device.intrinsics.vectors import doubles, element

    @numba.njit
    def evaluate(x):
        x = doubles(x)
        return (
            element(own.gammaln(x), 0),
            element(own.digamma(x), 0),
            element(own.bessel(0, x), 0),
            element(own.bessel(1, x), 0),
        )

    for x in 10.0 ** np.linspace(-6, 9, 60):
        expected = special.gammaln(x), special.psi(x), special.i0e(x), special.i1e(x)
        assert evaluate(x) == pytest.approx(expected, rel=2e-7, abs=1e-10)
