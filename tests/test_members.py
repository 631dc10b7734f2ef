"""Partial pooling: members with levels and spreads of their own."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

import gpuhmm
from bench.real import scores
from gpuhmm import (
    Autoregressive,
    FiniteHMM,
    Gaussian,
    InfiniteHMM,
    InputError,
    Mixture,
    NegativeBinomial,
    Poisson,
    StudentT,
    TelescopingHMM,
)
from gpuhmm.answers.new_data import pair_up, read_new
from gpuhmm.backends.members.effects import DEGREES
from gpuhmm.backends.ops import Op
from gpuhmm.data.dataset import ranges
from gpuhmm.effects import by_name, units_of
from gpuhmm.families.emission import Context
from tests import enumeration, test_geweke
from tests.processes import assert_same_results
from tests.rig import Rig, Twins
from tests.samples import EVERY, ragged, regimes

LENGTHS = [2, 2, 1]
SEQUENCES = np.repeat(range(3), LENGTHS)
BOTH = ["level", "spread"]
NORMAL = {"mean": 0.5, "shape": 3.0, "scale": 0.5}
LEARNED = test_geweke.LEARNED
MODELS = {
    "gaussian": TelescopingHMM(Gaussian(**NORMAL, mean_weight=1.0, vary="level"), **LEARNED),
    "full": Mixture(Gaussian(**NORMAL | {"mean": [0.5, 0]}, mean_sd=0.5, vary="level"), k_max=12),
    "autoregressive": InfiniteHMM(Autoregressive(**NORMAL, mean_weight=1.0, lag_weight=4.0, vary="level")),
    "student_t": TelescopingHMM(StudentT(**NORMAL, df={"gamma": [8, 2]}, mean_sd=1.0, vary=BOTH), **LEARNED),
}
SHORT = {"chains": 2, "warmup": 150, "draws": 100, "parameter_draws": 40, "backend": "cpu", "progress": False}


def table_of(values, sequences=SEQUENCES):
    return pd.DataFrame(values).add_prefix("y").assign(sequence=sequences)


def geweke(model, backend, plant=lambda rig: None, replicates=2000):
    """The p-values of the draws against their priors, when the data is drawn afresh at each sweep."""
    first = table_of(test_geweke.first_data(model.emission))
    table = pd.concat([first.assign(series=number) for number in range(replicates)])
    rig = Rig(table, model, backend=backend, value=list(first.filter(like="y")))
    random, found, emission, data = np.random.default_rng(0), {}, rig.encoder.emission, rig.dataset
    resolved, count = rig.members[0].priors, len(rig.encoder.effects)
    plant(rig)

    def redraw_data():
        chains, path = rig["chains"], rig["paths"][rig.batch.places]
        states = rig.parameters(np.repeat(chains["states"], 5) + path, np.zeros(len(path), int))
        tables = rig["effects"][ranges(chains["effects"], np.full(replicates, 4 * count))].reshape(-1, 4, count)
        by_step = tables[:, 1 + SEQUENCES].reshape(-1, count) * units_of(rig.encoder.effects, resolved)
        named = by_name(rig.encoder.effects, by_step, len(data.columns))
        own = emission.displaced(states, named) if emission.effects else states
        for rows in np.arange(len(path)).reshape(-1, 5).T:
            drawn = emission.predictive(own, resolved).draw(rows, Context.of(data, emission.lags).at(rows), random)
            data.values[rows] = np.where(np.isnan(drawn), data.values[rows], drawn)
        stored = rig["values"].reshape(-1, rig.workspace.family.feature_count)
        stored[rig.batch.places] = rig.encoder.observe(data, resolved)[0]
        rig.workspace.write("values", stored)
        found.update(chains=chains, path=path.reshape(-1, 5), states=states, tables=tables)

    rig.sweep(200, redraw_data)
    if rig.encoder.odds:
        prior = np.bincount(test_geweke.switches(own_paths(random, 1_000_000)[0][:, :4]))
        result = {"switches": test_geweke.chi_squared(test_geweke.switches(found["path"][:, :4]), prior / prior.sum())}
    else:
        paths = enumeration.partitions(5)
        prior = np.bincount(paths.max(axis=1), enumeration.path_priors(model, paths, LENGTHS).sum(axis=1))
        result = {"k_plus": test_geweke.chi_squared(found["chains"]["k_plus"] - 1, prior)}
    for effect, scale in enumerate(rig.members[0].encoded.loadings.scales):
        sds, *members = found["tables"][..., effect].T
        result["sd", effect] = stats.kstest(sds / scale, lambda x: 2 * stats.t.cdf(x, DEGREES) - 1).pvalue
        result["last", effect] = stats.kstest(members[-1] / sds, "norm").pvalue
        result["mean", effect] = stats.kstest(sum(members) / sds / 3**0.5, "norm").pvalue
    for (name, _), direct in test_geweke.direct_draws(model.emission, np.random.default_rng(1)).items():
        result[name] = stats.ks_2samp(found["states"][name][::5].reshape(replicates, -1)[:, -1], direct).pvalue
    return result


@pytest.mark.parametrize("name", MODELS)
def test_the_prior_is_left_in_place(statistical_backend, name):
    assert not {key: p for key, p in geweke(MODELS[name], statistical_backend).items() if not p > test_geweke.LEVEL}


def test_a_path_that_is_kept_from_a_refused_proposal_is_noticed():
    def plant(rig):
        rig.scheduler._replacements[Op.REDO_PATHS].remove(Op.RESTORE_PATHS)

    assert min(geweke(MODELS["gaussian"], "cpu", plant).values()) < test_geweke.LEVEL


POINTS = {"gaussian": [-1.0, 0.2, 2.5, 3.5, 0.8], "poisson": [0, 1, 6, 2, 3]}
EXACT = {
    "gaussian": TelescopingHMM(Gaussian(**NORMAL, mean_sd=1.0, vary=BOTH), k_max=3),
    "poisson": TelescopingHMM(Poisson(shape=2.0, rate=1.0, vary="level"), k_max=3),
}


def by_importance(name, unit, size=400_000):
    """p(K+) and the members' mean shifts, from draws of the prior."""
    random, values = np.random.default_rng(0), np.array(POINTS[name])
    shifts, stretches = (s * abs(random.standard_t(3, (size, 1))) * random.normal(size=(size, 3)) for s in (unit, 0.5))
    if name == "gaussian":
        means, sds = random.normal(0.5, 1, (3, size, 1)), (0.5 / random.gamma(3, size=(3, size, 1))) ** 0.5
        densities = stats.norm.logpdf(values, means + shifts[:, SEQUENCES], sds * np.exp(stretches[:, SEQUENCES]))
    else:
        densities = stats.poisson.logpmf(values, random.gamma(2, size=(3, size, 1)) * np.exp(shifts[:, SEQUENCES]))
    paths = enumeration.partitions(5)
    prior = enumeration.path_priors(EXACT[name], paths, LENGTHS).sum(axis=1)
    paths, prior = paths[prior > 0], prior[prior > 0]
    weights = np.array(
        [p * np.exp(densities[path, :, range(5)].sum(axis=0)) for path, p in zip(paths, prior, strict=True)]
    )
    weights = np.nan_to_num(weights) / np.nansum(weights)
    return np.bincount(paths.max(axis=1), weights.sum(axis=1)), weights.sum(axis=0) @ shifts


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", EXACT)
def test_a_few_points_have_their_exact_posterior(statistical_backend, name):
    settings = {"chains": 200, "warmup": 200, "draws": 1000, "parameter_draws": 40_000, "progress": False}
    model = replace(EXACT[name], merge=False)
    fit = gpuhmm.fit(table_of(POINTS[name]), model, backend=statistical_backend, **settings)
    k_plus, shifts = by_importance(name, fit.stored.priors(0).get("spread", [1])[0])
    np.testing.assert_allclose(fit.distribution("k_plus").iloc[0], k_plus, atol=0.012)
    np.testing.assert_allclose(fit.stored.parameters(0).effects["shift"].mean(axis=0)[:, 0], shifts, atol=0.04)
    assert np.abs(shifts).max() > 0.3


@pytest.mark.parametrize(
    ("family", "kind", "vary"),
    [("gaussian", InfiniteHMM, "level"), ("autoregressive", TelescopingHMM, "level"), ("terms", Mixture, BOTH)],
)
def test_the_kernels_match_their_twins(device, finely, family, kind, vary):
    model = kind(replace(EVERY[family], vary=vary))
    rig = Rig(
        ragged(family, lengths=[21, 5, 12] + [3] * 34), model, chains=2, backend=partial(Twins, device), pooled=True
    )
    accepted = []
    rig.sweep(5, lambda: accepted.append(rig["members"]["accepted"].copy()))
    assert {
        Op.PROPOSE_EFFECTS,
        Op.DISPLACE_ROWS,
        Op.TRY_EFFECTS,
        Op.JUDGE_EFFECTS,
        Op.RESTORE_PATHS,
    } <= rig.workspace.seen
    assert 0 < np.mean(accepted) < 1


OWN = FiniteHMM(Gaussian(**NORMAL, mean_weight=1.0), states=2, alpha=1.5, stickiness=1.0, vary="transitions")


def own_paths(random, size):
    """From the prior: [draw, step], and each draw's effects as [draw, member, pair]."""
    stays = random.beta(2.5, 1.5, (size, 1, 2))
    effects = abs(random.standard_t(3, (size, 1, 2))) * random.normal(size=(size, 3, 2))
    leaving = expit(np.log((1 - stays) / stays) + effects)
    starts = random.random((size, 3)) < random.random((size, 1))
    nexts = starts ^ (random.random((size, 3)) < np.take_along_axis(leaving, 1 * starts[..., None], 2)[..., 0])
    return 1 * np.column_stack([starts[:, 0], nexts[:, 0], starts[:, 1], nexts[:, 1], starts[:, 2]]), effects


def test_own_transitions_leave_the_prior_in_place(statistical_backend):
    found = geweke(OWN, statistical_backend)
    assert not {key: p for key, p in found.items() if not p > test_geweke.LEVEL}


def test_own_transitions_have_their_exact_posterior(statistical_backend):
    """The first member stays and the second switches, so their effects are pulled apart."""
    random, values = np.random.default_rng(0), np.array([-2.0, -2.2, -2.1, 3.0, 3.1])
    paths, effects = own_paths(random, 2_000_000)
    distinct, places = np.unique(paths @ 2 ** np.arange(5), return_inverse=True)
    weights = np.ones(len(distinct))
    for place, path in enumerate(distinct[:, None] >> np.arange(5) & 1):
        for own in filter(len, (values[path == 0], values[path == 1])):
            weights[place] *= stats.multivariate_t.pdf(own, 0.5 + 0 * own, (np.eye(len(own)) + 1) / 6, 6)
    expected = np.average(np.tanh(effects).sum(axis=2), 0, weights[places])
    settings = {"chains": 200, "warmup": 200, "draws": 2000, "parameter_draws": 40_000, "progress": False}
    draws = gpuhmm.fit(table_of(values), OWN, backend=statistical_backend, **settings).stored.parameters(0)
    np.testing.assert_allclose(np.tanh(draws.effects["log_odds"]).sum(axis=2).mean(axis=0), expected, atol=0.025)
    assert expected[1] - expected[0] > 0.3


def test_own_transitions_match_their_twins(device, finely):
    model = FiniteHMM(Gaussian(vary="level"), states=3, vary="transitions")
    rig = Rig(ragged(), model, chains=2, backend=partial(Twins, device), pooled=True)
    rig.sweep(5, lambda: None)
    assert {Op.JUDGE_EFFECTS, Op.UPDATE_SLOPES} <= rig.workspace.seen


def test_members_switch_at_their_own_rates(run):
    random = np.random.default_rng(0)
    leaving = expit(random.normal(-2.5, 1, (60, 2)))
    paths = np.zeros((60, 400), int)
    for step in range(1, 400):
        paths[:, step] = paths[:, step - 1] ^ (random.random(60) < leaving[range(60), paths[:, step - 1]])
    values = random.normal(5 * paths)
    np.save("data.npy", values[:, :300])
    line = "fit data.npy --series 0 --pooled --family gaussian --model finite --states 2 -o"
    run(f"{line} own.nc --vary transitions")
    run(f"{line} common.nc")
    fit = gpuhmm.load("own.nc")
    table = fit.members()
    lower, upper = (table[[f"prob[0, 1]{end}", f"prob[1, 0]{end}"]].to_numpy() for end in ("_lower", "_upper"))
    assert 0.83 < ((lower < leaving) & (leaving < upper)).mean() < 0.97
    assert table["log_odds_sd[0, 1]"][0] == pytest.approx(1, abs=0.3)
    assert fit.compare("common.nc").groupby("fit")["elpd"].sum().diff().iloc[1] < -100
    now = leaving[range(60), paths[:, 299]]
    assert np.corrcoef(fit.latest(within=1)["leave_prob"], now)[0, 1] > 0.85
    ahead = fit.forecast(1, probabilities=True)
    assert np.corrcoef(np.where(paths[:, 299], ahead["p_0"], ahead["p_1"]), now)[0, 1] > 0.85
    switches = (
        fit.simulate(count=5)
        .groupby(["replicate", "sequence"], sort=False)["state"]
        .agg(lambda own: (own.diff() != 0).sum())
    )
    assert (
        np.corrcoef(switches.to_numpy(float).reshape(5, -1).mean(axis=0), (np.diff(paths) != 0).sum(axis=1))[0, 1]
        > 0.85
    )
    for found in (fit.likeliest_path(), fit.paths(count=1), fit.decode({"new": values[0, :300]})):
        assert (found["state"][:300] == paths[0, :300]).mean() > 0.98
    assert np.isfinite(fit.score({"new": values[1, 300:]})["log_likelihood"]).all()
    run("report own.nc -o page.html")


def fleet(shifts, length=80, gap=4.0, seed=0, sds=1.0):
    """Members of two regimes, and their paths end to end."""
    random = np.random.default_rng(seed)
    paths = np.array([(regimes(random, length, 2, 0.05) + random.integers(2)) % 2 for _ in shifts])
    values = random.normal(gap * paths + np.array(shifts)[:, None], np.reshape(sds, (-1, 1)))
    return {f"s{number}": own for number, own in enumerate(values)}, paths.ravel()


def test_many_short_members_have_two_regimes_and_intervals_that_cover():
    covered = []
    for seed in range(4):
        shifts = np.random.default_rng(100 + seed).normal(0, 2, 120)
        data, path = fleet(shifts, seed=seed)
        fit = gpuhmm.fit(data, pooled=True, progress=False)
        assert fit.summary()[["regimes", "status"]].iloc[0].tolist() == [2, "converged"]
        assert (fit.states()["state"] == path).mean() > 0.97
        assert fit.members()["shift_sd"][0] == pytest.approx(shifts.std(), rel=0.1)
        # The error in the common level is one for all the members, so it is taken out.
        draws = fit.stored.parameters(0).effects["shift"][..., 0]
        lower, upper = np.quantile(draws - draws.mean(axis=1, keepdims=True), [0.05, 0.95], axis=0) + shifts.mean()
        covered += list((lower < shifts) & (shifts < upper))
    assert 0.85 < np.mean(covered) < 0.95


def test_members_that_are_alike_get_no_shifts_and_those_in_one_regime_each_keep_their_regimes():
    random = np.random.default_rng(0)
    for data in (fleet([0] * 40, 30, 3)[0], [random.normal(4 * (number % 2), 1, 100) for number in range(10)]):
        fit = gpuhmm.fit(data, pooled=True, progress=False)
        assert fit.summary()["regimes"].item() == 2 and fit.members()["shift"].abs().max() < 0.2


def test_spreads_vary_too():
    sds = np.geomspace(0.4, 1.6, 20)
    table = gpuhmm.fit(fleet([0] * 20, 200, 8, sds=sds)[0], pooled=True, vary=BOTH, **SHORT).members()
    np.testing.assert_allclose(table["stretch"] - table["stretch"].mean(), np.log(sds / 0.8), atol=0.17)


@pytest.fixture(scope="module")
def fitted():
    shifts = np.linspace(-6, 6, 12)
    data, path = fleet(shifts, 100, 6)
    return (
        gpuhmm.fit(data, FiniteHMM(Gaussian(vary="level"), states=2), pooled=True, progress=False),
        data,
        path,
        shifts,
    )


def test_every_answer_has_each_members_own_level(fitted, backend):
    fit, data, path, shifts = fitted
    means = 6 * path + shifts.repeat(100)
    states = fit.states("s11", backend=backend)
    np.testing.assert_array_equal(states["state"], path[-100:])
    np.testing.assert_allclose(states["level"], means[-100:], atol=0.4)
    assert (fit.paths(count=1, backend=backend)["state"] == path).mean() > 0.99
    if backend == "cpu":
        assert (fit.likeliest_path()["state"] == path).mean() > 0.99
        assert fit.residuals()["residual"].std() == pytest.approx(1, abs=0.1)
        np.testing.assert_allclose(fit.forecast(1)["q50"], means[99::100], atol=0.6)
        copies = fit.simulate(count=5)
        np.testing.assert_allclose(
            (copies["value"] - 6 * copies["state"]).groupby(copies["sequence"]).mean()[list(data)], shifts, atol=0.4
        )
        assert fit.score({"s0": data["s0"]}, refit=False)["per_observation"].item() > -2


def test_new_data_carries_only_its_own_members_effects(fitted):
    """Otherwise the time and memory of an answer grow with the square of the members."""
    fit, data, *_ = fitted
    stored = fit.stored
    old, new = pair_up(stored, read_new(stored, {"s7": data["s7"], "new": [5.0]}, {}), follows=False)
    shifts = stored.parameters(0).effects["shift"]
    np.testing.assert_array_equal(old.case(stored)[0].parameters.effects["shift"], shifts[:, [7]])
    assert new.case(stored)[0].parameters.effects["shift"].shape == (len(shifts), 1, 1)


def test_a_new_member_gets_its_predictive_distribution(fitted):
    """Its first value is scored against every shift that a member may have."""
    fit = fitted[0]
    draws = fit.stored.parameters(0)
    sds = np.hypot(draws.states["sd"][:, 0], draws.effects["shift_sd"].repeat(2))
    expected = logsumexp(stats.norm.logpdf(5, draws.states["mean"][:, 0], sds), b=draws.start) - np.log(len(draws.k))
    found = fit.score({f"new {number}": [5.0] for number in range(40)}, refit=False)["log_likelihood"]
    assert logsumexp(found) - np.log(40) == pytest.approx(expected, abs=0.05)


def test_a_new_members_shift_is_learned_and_filtering_never_looks_ahead(fitted):
    fit = fitted[0]
    data, path = fleet([4.5], 150, 6, seed=1)
    values = data["s0"]
    states = fit.decode({"new": values})
    np.testing.assert_array_equal(states["state"], path)
    np.testing.assert_allclose(states["level"], 6 * path + 4.5, atol=0.3)
    assert fit.forecast(1, data={"new": values})["q50"].item() == pytest.approx(6 * path[-1] + 4.5, abs=0.4)
    whole, first = (fit.decode({"new": own}, filtered=True) for own in (values, values[:21]))
    pd.testing.assert_frame_equal(whole[:21], first, atol=1e-3)
    assert (whole["state"] == path)[64:].mean() > 0.97


def test_a_pooled_series_is_one_member_however_many_sequences_it_has():
    data = {name: table_of(values, np.arange(80) // 20) for name, values in fleet([-2, 0, 3], gap=8)[0].items()}
    table = gpuhmm.fit(data, pooled=True, **SHORT).members()
    assert table["member"].tolist() == list(data)
    np.testing.assert_allclose(np.diff(table["shift"]), [2, 3], atol=0.5)


def several_kinds():
    """Series with members, of real values and of counts, and one with a single sequence."""
    random = np.random.default_rng(0)
    real = np.concatenate(list(fleet([-2, 0, 3], 60, 8)[0].values()))
    counts = random.poisson(np.exp(real / 4))
    each = {
        "a": table_of(real, np.arange(180) // 60),
        "b": table_of(real, 0),
        "c": table_of(counts, np.arange(180) // 90),
    }
    return pd.concat(each, names=["series", "t"]).reset_index()


def test_effects_survive_stopping_shards_and_updates(run, interrupt_at, no_pilots):
    table = several_kinds()
    table.to_csv("data.csv", index=False)
    line = "fit data.csv --chains 2 --warmup 100 --draws 100 --parameter-draws 40 --backend cpu -o"
    run(f"{line} whole.nc")
    for shard in (1, 2, 3):
        run(f"{line} {shard}.nc --shard {shard}/3")
    run("merge 1.nc 2.nc 3.nc -o merged.nc")
    interrupt_at(150)
    run(f"{line} stopped.nc", code=130)
    run(f"{line} stopped.nc")
    for name in ("merged.nc", "stopped.nc"):
        assert_same_results(name, "whole.nc")
    run("summary whole.nc --members members.csv")
    members = pd.read_csv("members.csv")
    assert members["series"].tolist() == ["a"] * 3 + ["c"] * 2
    assert "among the 3 members" in run("summary whole.nc --series a").out
    updated = (
        gpuhmm.load("whole.nc").update(table[:60].assign(sequence=7, y0=table["y0"] + 1), progress=False).members()
    )
    assert updated["shift"][3] - updated["shift"][0] == pytest.approx(1, abs=0.3)
    np.testing.assert_allclose(updated["shift"][4:], members["shift"][3:], atol=1e-5)


def test_counts_of_very_different_sizes_share_their_regimes():
    random = np.random.default_rng(0)
    path = regimes(random, 2000, 2, 0.05)
    counts = random.poisson(np.geomspace(3, 300, 20).repeat(100) * 4.0**path).reshape(20, -1)
    fit = gpuhmm.fit(list(counts), family=NegativeBinomial(), vary="level", pooled=True, progress=False)
    assert scores.adjusted_rand(path, fit.states()["state"].astype(int)) > 0.9


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"family": "poisson", "vary": "spread"}, "poisson family has no spread"),
        ({"family": "categorical", "vary": "level"}, "categorical family has no level"),
        ({"vary": ["none", "level"]}, "none beside"),
        ({"vary": "transitions"}, "for the finite model"),
        ({"vary": "transitions", "model": FiniteHMM(states=6)}, "states must be 2 to 5"),
        ({"vary": "levels"}, "vary must be"),
        ({"vary": "level", "window": 8}, "window can't go with vary"),
    ],
)
def test_what_cannot_vary_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        gpuhmm.fit([[1, 2, 3], [0, 1, 5]], pooled=True, **keys)


def test_none_keeps_auto_from_letting_levels_vary():
    fit = gpuhmm.fit(fleet([0, 0])[0], pooled=True, vary="none", **SHORT)
    assert fit.summary()["family"].item() == "gaussian"
    with pytest.raises(InputError, match="nothing varies"):
        fit.members()


@pytest.mark.parametrize("shift", [8, 20])
def test_a_new_member_far_from_all_the_others_is_found(shift):
    fit = gpuhmm.fit(fleet(np.linspace(-2.5, 2.5, 10), 100, 8)[0], pooled=True, progress=False)
    path = np.repeat([0, 1], 20)
    values = np.random.default_rng(1).normal(shift + 8 * path)
    np.testing.assert_array_equal(fit.decode({"new": values})["state"], path)
    assert fit.forecast(1, data={"new": values})["q50"].item() == pytest.approx(shift + 8, abs=1)


def test_baselines_may_be_far_apart_beside_the_noise():
    table = gpuhmm.fit(fleet(np.linspace(-5e4, 5e4, 10), 100, 5)[0], pooled=True, progress=False).regimes()
    np.testing.assert_allclose(table["sd"], [1, 1], atol=0.12)


@pytest.mark.parametrize(
    "model", [FiniteHMM(Gaussian(), states=2, state_priors=[{"mean": 4}, {"mean": 0}]), Mixture(Gaussian())]
)
def test_other_models_answer_too(model):
    fit = gpuhmm.fit(fleet([-1, 0, 1], gap=8)[0], model, pooled=True, vary="level", **SHORT)
    np.testing.assert_allclose(np.diff(fit.members()["shift"]), 1, atol=0.5)
    assert fit.modes()["regimes"][0] == fit.states()["state"].nunique() == 2 and len(fit.latest()) == 3


def test_a_bad_value_is_traced_to_its_member():
    with pytest.raises(InputError, match="series 'b'"):
        gpuhmm.fit({"a": [1, 2], "b": [3, -1]}, family="poisson", pooled=True)
