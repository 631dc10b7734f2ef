"""Answers whose right values are known: visits' lengths, the check's lags, many chains, curves and users' densities."""

import json
from pathlib import Path

import matplotlib
import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, gammaln

import gpuhmm
from gpuhmm import FiniteHMM, Gaussian, InputError
from gpuhmm.answers.checks import autocorrelations
from gpuhmm.answers.derived import completed
from gpuhmm.families import stored_family
from gpuhmm.families.location_scale import Normal
from gpuhmm.families.student_t import _Density as Student
from gpuhmm.results.diagnostics import probability_errors

QUIET = {"backend": "cpu", "progress": False}
SHORT = {"chains": 2, "warmup": 100, "draws": 100, "parameter_draws": 40} | QUIET
BLOCKS = np.arange(300) // 50 % 2


def two_regime_path(random, leaving):
    """`leaving` is [step, regime]."""
    leaves = random.random((len(leaving), 1)) < leaving
    path = np.zeros(len(leaving), int)
    for step in range(1, len(path)):
        path[step] = path[step - 1] ^ leaves[step, path[step - 1]]
    return path


def test_dwell_of_a_brief_regime_is_that_of_its_visits():
    random = np.random.default_rng(0)
    paths = [two_regime_path(random, np.tile([0.012, 0.5], (500, 1))) for _ in range(100)]
    fit = gpuhmm.fit(
        [random.normal(8.0 * path) for path in paths], family="gaussian", **SHORT | {"parameter_draws": 200}
    )
    brief = fit.regimes().query("regimes == 2 and level > 4")
    counted = [paths[int(name)].sum() / (np.diff(paths[int(name)]) == 1).sum() for name in brief["series"]]
    assert len(brief) > 70
    assert np.median(brief["dwell"] / counted) == pytest.approx(1, abs=0.05)
    assert ((brief["dwell_lower"] <= 2) & (brief["dwell_upper"] >= 2)).mean() > 0.8


def test_dwell_has_no_upper_end_where_no_visit_ends():
    values = np.random.default_rng(0).normal(np.repeat([8.0, 0], [30, 70]))
    last, first = gpuhmm.fit(values, family="gaussian", **QUIET).regimes().itertuples()
    assert last.dwell_upper == np.inf and 20 < last.dwell_lower < 70
    np.testing.assert_allclose(first.dwell, 1 / stats.beta(1.5, 29.5).median(), rtol=0.25)
    assert first.dwell_upper < 500


def test_visits_are_not_counted_across_sequences():
    members = [np.random.default_rng(seed).normal(8.0 * (seed % 2), 1, 20) for seed in range(20)]
    assert (gpuhmm.fit(members, FiniteHMM(Gaussian(), states=2), pooled=True, **SHORT).regimes()["dwell"] > 200).all()


def test_autocorrelations_are_sums_over_pairs_within_sequences():
    random = np.random.default_rng(0)
    lengths = np.array([1, 64, 3, 33, 100, 64])
    scores = np.where(random.random(lengths.sum()) < 0.1, np.nan, random.normal(size=lengths.sum()))
    centred = scores - np.nanmean(scores)
    owners = np.repeat(np.arange(len(lengths)), lengths)
    products = [(centred[lag:] * centred[:-lag])[owners[lag:] == owners[:-lag]] for lag in range(1, 51)]
    found, counts = autocorrelations(scores, lengths, 50)
    np.testing.assert_array_equal(counts, [np.isfinite(own).sum() for own in products])
    np.testing.assert_allclose(found, np.array(list(map(np.nanmean, products))) / np.nanvar(scores), atol=1e-12)


@pytest.mark.parametrize("lag", [7, 12, 168])
def test_the_check_finds_an_echo_at_any_lag(lag):
    noise = np.random.default_rng(lag).normal(size=(5, 600 + lag))
    values = 6.0 * np.repeat(BLOCKS, 2) + noise[:, lag:] - 0.41 * noise[:, :-lag]
    fit = gpuhmm.fit(list(values), FiniteHMM(Gaussian(), states=2), **SHORT)
    table = fit.check()
    assert (table["worst_lag"] == lag).all() and table["advice"].str.contains(f"{lag} steps apart").all()
    matplotlib.use("agg")
    assert gpuhmm.plots.autocorrelation(fit.residuals("0")).get_xlim()[1] > lag


def test_many_short_chains_have_an_error_and_an_rhat():
    import arviz

    counts = (np.random.default_rng(0).random((400, 64, 1)) < 0.3).repeat(2, axis=2).astype(int)
    assert probability_errors(counts)[:, 1].mean() == pytest.approx(np.sqrt(0.21 / 64), rel=0.02)
    fit = gpuhmm.fit(np.random.default_rng(0).poisson(4 + 4 * BLOCKS[:100]), family="poisson", chains=64, **QUIET)
    assert 0 < fit.summary()["regimes_error"].item() < 0.06
    assert (arviz.rhat(fit.to_arviz()["regimes"]["level"].to_dataset())["level"] < 1.3).all()


def test_covariates_that_are_derived_follow_and_others_stay_at_their_means():
    random = np.random.default_rng(0)
    x, z = random.uniform(1, 5, (2, 400))

    def columns(x, z, beside):
        return np.column_stack([(x - 3) ** 2, x, z, x * z, np.log(x).round(4), x > 2, beside])

    data = columns(x, z, x + random.normal(0, 0.3, 400))
    means = data.mean(axis=0)
    for place, wanted in (
        (1, columns(np.array([1.5]), means[2:3], means[6:])),
        (2, columns(means[1:2], np.array([1.5]), means[6:])),
    ):
        settings = np.where(np.arange(7) == place, 1.5, np.nan)[None]
        np.testing.assert_allclose(completed(settings, data, list(range(7)), means), wanted, atol=0.02)


def test_the_plot_of_switching_moves_a_square_with_its_root():
    random = np.random.default_rng(0)
    x = random.uniform(-2, 2, 3000)
    path = two_regime_path(random, np.column_stack([expit(1 - 2 * x**2), np.full(len(x), 0.3)]))
    table = pd.DataFrame({"x": x, "x2": x**2, "y": random.normal(6.0 * path)})
    fit = gpuhmm.fit(table, FiniteHMM(Gaussian(), states=2), transition_covariate=["x", "x2"], **SHORT)
    matplotlib.use("agg")
    places, shown = gpuhmm.plots.switching(fit, "x")[0].lines[0].get_data()
    np.testing.assert_allclose(shown, expit(1 - 2 * np.array(places) ** 2), atol=0.08)


TABULATED = [
    (Normal(), (0.0, 1.0), stats.norm(0, 1)),
    (Normal(), (1e8, 0.5), stats.norm(1e8, 0.5)),
    (Normal(), (-3e-9, 1e-9), stats.norm(-3e-9, 1e-9)),
    (Student(), (2.0, 3.0, 5.0), stats.t(5, 2, 3)),
    (gpuhmm.Gamma(), (3.0, 0.3), stats.gamma(0.3, scale=10)),
    (gpuhmm.Gamma(), (1e6, 1e4), stats.gamma(1e4, scale=100)),
    (gpuhmm.Beta(), (0.2, 2.5), stats.beta(0.5, 2)),
    (gpuhmm.NegativeBinomial(), (0.3, 2.0), stats.nbinom(0.5, 0.5 / 0.8)),
    (gpuhmm.NegativeBinomial(), (5e4, 0.01), stats.nbinom(100, 100 / 50_100)),
    (gpuhmm.Bernoulli(), (0.3,), stats.bernoulli(0.3)),
]


@pytest.mark.parametrize(("family", "parameters", "exact"), TABULATED)
def test_a_density_alone_gives_its_total_moments_distribution_and_draws(family, parameters, exact):
    tabulated = family.tabulated()
    rows = np.tile(parameters, (20_000, 1))
    values = exact.ppf([0.001, 0.1, 0.5, 0.8, 0.999])
    assert tabulated.log_totals(rows[:1], rows[:1, :0]) == pytest.approx(0, abs=1e-3)
    mean, sd = tabulated.moments(rows[:1])[:, 0]
    assert abs(mean - exact.mean()) < 0.003 * sd and sd == pytest.approx(exact.std(), rel=0.005)
    np.testing.assert_allclose(tabulated.cdf(values, rows[:5]), exact.cdf(values), atol=1e-3)
    drawn = tabulated.draw(np.random.default_rng(0), rows)
    np.testing.assert_allclose((drawn[:, None] <= values).mean(axis=0), exact.cdf(values), atol=0.012)


def test_moments_of_angles_and_of_many_steps():
    means = np.linspace(-4, 4, 6000)
    found = gpuhmm.VonMises().tabulated().moments(np.column_stack([means, np.tile([2.0, 50.0], 3000)]))
    np.testing.assert_allclose(np.exp(1j * found[0]), np.exp(1j * means), atol=2e-3)
    np.testing.assert_allclose(found[1, 1::2], np.sqrt(1 / 50), rtol=0.01)


@pytest.mark.parametrize("name", ["Gamma", "Lognormal", "Beta", "VonMises", "NegativeBinomial", "Bernoulli"])
def test_the_built_in_densities_are_normalised(name):
    family = getattr(gpuhmm, name)()
    family.check_normalised()

    class Heavy(type(family)):
        def log_density(self, y, **parameters):
            return super().log_density(y, **parameters) + 0.02

    with pytest.raises(InputError, match="not normalised.* 1.02"):
        gpuhmm.fit(np.zeros(9), family=Heavy(), **SHORT)


@pytest.mark.parametrize("centre", [0, 20, 1000])
def test_a_narrow_bounded_density_is_found(centre):
    class Uniform(gpuhmm.Distribution):
        parameters = {"middle": {"normal": [centre, 10]}, "reach": {"lognormal": [0, 1]}}

        def log_density(self, y, middle, reach):
            return np.where(abs(y - middle) < reach, -np.log(2 * reach), -np.inf)

        def draw(self, random, middle, reach):
            return random.uniform(middle - reach, middle + reach)

    Uniform().check_normalised()
    np.testing.assert_allclose(Uniform().tabulated().moments(np.array([[centre, 3**0.5]])), [[centre], [1]], atol=0.01)


class OwnPoisson(gpuhmm.Distribution):
    support = "counts"
    parameters = {"rate": {"gamma": [2, 0.25]}}

    def log_density(self, y, rate):
        return y * np.log(rate) - rate - gammaln(y + 1)

    def draw(self, random, rate):
        return random.poisson(rate)

    def moments(self, rate):
        return {"mean": rate, "sd": np.sqrt(rate)}

    def cdf(self, y, rate):
        return stats.poisson.cdf(y, rate)


@pytest.fixture
def own_fit(run, monkeypatch):
    """A fit with a user's family, which is then saved, and loaded as where its class isn't defined."""
    table = pd.DataFrame({"t": range(300), "y": np.random.default_rng(0).poisson(2 + 7 * BLOCKS)})
    table[280:].to_csv("new.csv", index=False)
    fit = gpuhmm.fit(table[:280], family=OwnPoisson(), **SHORT)
    fit.save("run.nc")
    monkeypatch.setattr(stored_family, "_subclasses", lambda _: [])
    return fit


def test_a_users_family_answers_without_its_class(own_fit, run):
    loaded = gpuhmm.load("run.nc")
    assert not isinstance(loaded.model.emission, OwnPoisson)
    for answer in ("regimes", "states", "residuals"):
        pd.testing.assert_frame_equal(getattr(loaded, answer)(), getattr(own_fit, answer)(), atol=2e-3)
    pd.testing.assert_frame_equal(loaded.score("new.csv"), own_fit.score("new.csv"))
    np.testing.assert_allclose(loaded.forecast(2)["mean"], own_fit.forecast(2)["mean"], rtol=0.05)
    for command in (
        "report run.nc -o run.html",
        "check run.nc --simulated s.csv",
        "update run.nc new.csv -o new.nc",
        "states new.nc",
    ):
        run(command)
    np.testing.assert_array_equal(
        gpuhmm.load("new.nc").posterior["log_likelihood"],
        own_fit.update("new.csv", **QUIET).posterior["log_likelihood"],
    )


@pytest.mark.parametrize(
    "step",
    [
        ["__import__('os')", [0]],
        ["symbol", ["y); print(1", 1]],
        ["number", ["1; print(1)"]],
        ["add", [0]],
        ["add", [0, 99]],
        ["exp", [-1]],
        "exp",
    ],
)
def test_a_stored_density_holds_only_known_steps(step, own_fit):
    [(digest, density)] = json.loads(own_fit.tree.attributes["densities"]).items()
    density["steps"].append(step)
    tree = own_fit.tree._replace(attributes=own_fit.tree.attributes | {"densities": json.dumps({digest: density})})
    with pytest.raises(InputError, match="stored density"):
        gpuhmm.Fit(tree)


def test_priors_that_a_class_scales_are_not_guessed_without_it(run, monkeypatch):
    class Scaled(OwnPoisson):
        def scaled_priors(self, sample):
            return {"rate": {"gamma": [2, 2 / sample.values.mean()]}}

    gpuhmm.fit(np.arange(20) % 5, family=Scaled(), **SHORT).save("run.nc")
    monkeypatch.setattr(stored_family, "_subclasses", lambda _: [])
    assert len(gpuhmm.load("run.nc").states()) == 20
    with pytest.raises(InputError, match="scaling the priors"):
        gpuhmm.load("run.nc").update([1, 2], **QUIET)


def regression():
    x, noise = np.random.default_rng(0).normal(size=(2, 300))
    return pd.DataFrame({"x": x, "y": 5.0 * BLOCKS + x + noise})


def test_a_named_gaussian_column_takes_a_covariate(run):
    regression().to_csv("data.csv", index=False)
    run("fit data.csv -o run.nc --family y=gaussian --covariate x --warmup 100 --draws 100")
    np.testing.assert_allclose(gpuhmm.load("run.nc").regimes().filter(regex=r"slope.*\]$"), 1, atol=0.25)
    with pytest.raises(InputError, match="full covariance"):
        gpuhmm.fit(regression().assign(z=1.0), family=Gaussian(covariance="full"), value=["y", "z"], covariate="x")


@pytest.mark.parametrize(
    "family", [Gaussian(covariate="x"), Gaussian(mean_sd=9.0), gpuhmm.StudentT(), gpuhmm.Autoregressive()]
)
def test_state_priors_take_every_key_that_they_suggest(family):
    def fit(key):
        model = FiniteHMM(family, states=2, state_priors=[{key: 1.0}, {key: 2.0}])
        return gpuhmm.fit(regression(), model, value="y", **SHORT | {"warmup": 1, "draws": 1})

    with pytest.raises(InputError, match="it takes mean") as refusal:
        fit("weight")
    assert all(not fit(key).failures for key in str(refusal.value).partition("it takes ")[2].split(", "))


def test_subjects_may_come_only_once():
    visits = [1] * 30 + [2, 5]
    rows = [(f"p{subject}", time, 0.1 * subject) for subject, count in enumerate(visits) for time in range(count)]
    table = pd.DataFrame(rows, columns=["subject", "time", "score"])
    for data, lengths in (
        (table, visits),
        (table[:30], visits[:30]),
        (table.drop(columns="time"), visits),
        (table.rename(columns={"subject": "id"}), visits),
        (table.drop(columns=["subject", "time"]).assign(id=range(37)), [37]),
    ):
        fit = gpuhmm.fit(data, family="gaussian", pooled=True, **SHORT | {"warmup": 1, "draws": 1})
        assert fit.stored.dataset.lengths.tolist() == lengths


def test_a_table_is_written_as_its_ending_says(run):
    names = ["=1+1", "{=A1}", "https://example.org", "007"]
    table = pd.concat(
        regression()[:20].assign(series=name, date=pd.date_range("2024-01-01", periods=20)) for name in names
    )
    table.to_excel("data.xlsx", index=False)
    fit = gpuhmm.fit(table, value="y", family="gaussian", **SHORT)
    fit.save("run.nc")
    for name in ("states.xlsx", "states.xlsx", "states.tsv", "states.pq"):
        run(f"states run.nc -o {name}")
    cells = [row[0] for row in openpyxl.load_workbook("states.xlsx").active.iter_rows(min_row=2)]
    assert {(cell.value, cell.data_type, cell.hyperlink) for cell in cells} == {(name, "s", None) for name in names}
    for found in (
        pd.read_excel("states.xlsx"),
        pd.read_csv("states.tsv", sep="\t", parse_dates=["time"]),
        pd.read_parquet("states.pq"),
    ):
        np.testing.assert_allclose(found["value"], fit.states()["value"])
        np.testing.assert_array_equal(found["time"], fit.states()["time"])
    assert "didn't write" in run("states run.nc -o data.xlsx", code=2).err
    for command in ("states run.nc -o states.xls", "states run.nc -o states.json", "report run.nc -o run.pdf"):
        assert "give it the ending" in run(command, code=2).err
        assert not Path(command.split()[-1]).exists()


def test_a_simulation_too_large_for_the_memory_is_refused(run, monkeypatch):
    import psutil

    assert "100,000,000" in run("simulate -o big.csv --series 1 --length 200000000", code=2).err
    memory = psutil.virtual_memory()._replace(available=10**9)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    assert "GB of memory" in run("simulate -o big.csv --series 1000 --length 50000", code=2).err
