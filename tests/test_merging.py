"""The tree of a draw's states, its cut, and the pilots by which `auto` chooses the dynamics."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import gpuhmm
from bench.real import misfits, scores
from gpuhmm import Gaussian, TelescopingHMM, backends
from gpuhmm.backends.merging import work
from gpuhmm.engine.sampling import trials
from gpuhmm.models.model import Merging
from gpuhmm.regimes import Subject, find_regimes
from gpuhmm.results.convergence import CRITERIA, Regimes, assess_regimes
from gpuhmm.results.parameters import Parameters
from gpuhmm.selection.seasons import season_period
from gpuhmm.selection.vote import _agreements
from gpuhmm.variables import values_of
from tests.processes import assert_same_results
from tests.rig import read_for

SHORT = {"chains": 2, "warmup": 100, "draws": 100, "parameter_draws": 40, "backend": "cpu", "progress": False}


def merged(values, means, transitions, backend="cpu", rule=Merging(), lengths=None, draws=16, probes=None):  # noqa: B008
    """Under draws of states with these means and unit variances, which differ only enough to have their own keys."""
    model = TelescopingHMM(Gaussian(resolution=0))
    series = read_for(model, values)
    encoder = model.encoder(series)
    priors = values_of(encoder.resolve(series, True))
    k = len(means)
    states = {"mean": np.tile(np.array(means, float), draws)[:, None], "sd": np.ones((k * draws, 1))}
    rows = np.concatenate([np.ravel(transitions) * (1 - 1e-6 * draw) for draw in range(draws)]).astype(np.float32)
    occupancy = np.full(k * draws, len(values) // k)
    parameters = Parameters(np.full(draws, k), np.zeros(draws), occupancy, np.full(k * draws, 1 / k), rows, states)
    lengths = np.array(lengths or [len(values)])
    subject = Subject(
        encoder.encode(series, priors), lengths, 1, 0, parameters, encoder.coefficients(states, priors), probes
    )
    [found] = find_regimes(backends.choose(backend), encoder.specialise(series), [subject], rule)
    return found


def sticky(k, leaving):
    return (1 - leaving) * np.eye(k) + leaving / (k - 1) * (1 - np.eye(k))


def counts(found):
    return found.regimes.counts(found.k)


@pytest.mark.parametrize("length", [600, 2 * work.CHUNK + 300])
def test_a_splits_strength_is_the_length_of_a_visit_times_the_distance(backend, length):
    """Two normals that are d apart have a Bhattacharyya distance of d²/8."""
    path = np.arange(length) // 50 % 2
    values = np.random.default_rng(0).normal(2.5 * path)
    found = merged(values, [0, 2.5], sticky(2, 1e-4), backend, draws=8)
    visit = 2 / (1 / (path == 0).sum() + 1 / (path == 1).sum()) / np.count_nonzero(np.diff(path))
    assert np.median(found.strengths[1::2]) == pytest.approx(visit * 2.5**2 / 8, rel=0.2)
    assert (counts(found) == 2).all() and found.explains.all()


@pytest.mark.parametrize("k", [3, 20])
def test_the_probes_are_smoothed_probabilities(backend, k):
    values = np.random.default_rng(0).normal(np.arange(60) // 10 % 3)
    values[20:25] = np.nan
    means, matrix = np.linspace(0, 2, k), np.random.default_rng(1).dirichlet(np.ones(k), k) / 2 + np.eye(k) / 2
    found = merged(values, means, matrix, backend, lengths=[35, 25], draws=1, probes=np.arange(60))
    expected = []
    for part in np.split(values, [35]):
        densities = np.exp(np.nan_to_num(-0.5 * (part[:, None] - means) ** 2))
        forward = list(itertools.accumulate(densities[1:], lambda a, d: a @ matrix * d, initial=densities[0]))
        backward = list(itertools.accumulate(densities[:0:-1], lambda b, d: matrix @ (d * b), initial=np.ones(k)))
        expected += [a * b / (a @ b) for a, b in zip(forward, backward[::-1], strict=True)]
    np.testing.assert_allclose(found.regimes.probes.T, 100 * np.array(expected), atol=0.51)


def test_twins_and_tails_merge_first_and_are_cut_off(backend):
    random = np.random.default_rng(0)
    path = np.arange(800) // 100 % 2
    values = 12 * path + random.normal(size=800) + 3 * (random.random(800) < 0.2) * path
    within = np.array([[0.5, 0.5, 0, 0], [0.5, 0.5, 0, 0], [0, 0, 0.8, 0.2], [0, 0, 0.8, 0.2]])
    matrix = 0.99 * within + 0.01 * within[::-1]
    assert merged(values, [0, 0, 12, 15], matrix, backend).regimes.labels.tolist() == [0, 0, 1, 1] * 16
    assert merged(values, [0, 0, 12, 15], matrix, backend, Merging(3)).regimes.labels.tolist() == [0, 0, 1, 2] * 16


def test_a_split_must_say_something_about_time():
    """The same two clusters are one regime in a random order, and two in turn."""
    random = np.random.default_rng(0)
    shuffled, in_turn = random.integers(2, size=500), np.cumsum(random.random(500) < 0.9) % 2
    assert (counts(merged(random.normal(8 * shuffled), [0, 8], sticky(2, 0.5))) == 1).all()
    assert (counts(merged(random.normal(8 * in_turn), [0, 8], sticky(2, 0.9))) == 2).all()


def test_the_backends_agree(device):
    values = np.random.default_rng(0).normal(np.arange(300) // 20 % 3 * 1.5)
    cpu, cuda = (merged(values, [0, 0.3, 1.5, 3, 9], sticky(5, 0.05), name) for name in ("cpu", "cuda"))
    np.testing.assert_array_equal(cpu.regimes.labels, cuda.regimes.labels)
    np.testing.assert_allclose(cpu.strengths[1:5], cuda.strengths[1:5], rtol=1e-3, equal_nan=False)


def test_a_stored_fit_gets_its_own_regimes_again():
    fit = gpuhmm.fit(misfits.skewed(np.random.default_rng(0))[0][:500], family="gaussian", **SHORT)
    [(_, again)] = fit.stored.hierarchies([0], Merging())
    np.testing.assert_array_equal(again.regimes.labels, fit.stored.stored_regimes(0).labels)


@pytest.mark.parametrize("levels", [(0, 6, 30), (0, 2, 6, 200), tuple(range(0, 480, 40))], ids=len)
def test_clean_levels_are_all_found_however_they_are_spaced(levels):
    random = np.random.default_rng(0)
    path = np.cumsum(random.random(900) < (0.85 if len(levels) > 4 else 0.03)) % len(levels)
    summary = gpuhmm.fit(random.normal(np.array(levels)[path]), progress=False).summary().iloc[0]
    assert (summary["regimes"], summary["family"]) == (len(levels), "gaussian")
    assert summary["regimes_prob"] > 0.9


NO_REGIMES = {
    "a walk": lambda random: random.normal(size=500).cumsum(),
    "a walk with heavy tails": lambda random: random.standard_t(3, 500).cumsum(),
    "red noise": lambda random: lfilter([1], [1, -random.uniform(0.5, 0.95)], random.normal(size=700))[200:],
    "skewed noise": lambda random: 20 + random.gamma(2, size=500),
    "a sine": lambda random: np.sin(np.arange(500) / random.uniform(2, 8)) + 0.3 * random.normal(size=500),
}


@pytest.mark.parametrize("name", NO_REGIMES)
def test_noise_has_one_regime_nine_times_in_ten(name):
    fit = gpuhmm.fit([NO_REGIMES[name](np.random.default_rng(seed)) for seed in range(10)], **SHORT)
    assert (fit.summary()["regimes"] == 1).sum() >= 9


def several_kinds():
    random = np.random.default_rng(0)
    path = np.arange(1200) // 150 % 2
    return path, {
        "levels": random.normal(5 * path),
        "noisy sine": random.normal(np.sin(np.arange(1200) / 4), 0.3),
        "price": random.normal(0.3, 1 + 4 * path).cumsum(),
        "red": lfilter([1], [1, -0.7], random.normal(size=1200)),
        "wave": np.sin(np.cumsum(2 * np.pi / np.array([20.0, 7.0])[path])) + 0.1 * random.normal(size=1200),
    }


def test_each_series_gets_the_dynamics_that_suit_it_alone_or_among_others():
    path, data = several_kinds()
    fit = gpuhmm.fit(data, **SHORT)
    summary = fit.summary().set_index("series")
    wanted = ["gaussian", "gaussian with a season of 25.1 steps", "gaussian of the changes", "gaussian with a lag"]
    assert summary["family"].str.replace(r"(25\.1)\d*", r"\1", regex=True).tolist()[:4] == wanted
    assert summary["regimes"].tolist() == [2, 1, 2, 1, 2]
    assert summary["support"][1:].notna().all()
    assert gpuhmm.fit(data["levels"][:450], **SHORT).summary()["support"].isna().all()
    assert scores.adjusted_rand(path, fit.states("wave")["state"].astype(int)) > 0.85
    for name in ("noisy sine", "red"):
        alone = gpuhmm.fit({name: data[name]}, **SHORT)
        assert alone.stored.tried(0) == fit.stored.tried(fit.series.index(name))
        pd.testing.assert_frame_equal(fit.regimes(name).dropna(axis=1), alone.regimes().dropna(axis=1), check_like=True)
        pd.testing.assert_frame_equal(fit.forecast(3, name), alone.forecast(3))


def test_a_shard_tries_only_its_own_series_and_the_shards_merge(run, monkeypatch):
    data = several_kinds()[1]
    whole = gpuhmm.fit(data, **SHORT)
    tried, try_candidates = [], trials.try_candidates
    monkeypatch.setattr(
        trials, "try_candidates", lambda *given: tried.append(given[1].dataset.names) or try_candidates(*given)
    )
    for shard in "123":
        gpuhmm.fit(data, output=f"{shard}.nc", shard=f"{shard}/3", **SHORT)
    assert sum(tried, []) == list(data)
    assert_same_results(gpuhmm.merge(["1.nc", "2.nc", "3.nc"], "run.nc"), whole)


def test_a_run_that_is_stopped_among_its_pilots_tries_only_the_rest(run, monkeypatch):
    data = {name: values[:300] for name, values in several_kinds()[1].items() if name in ("price", "red")}
    whole = gpuhmm.fit(data, **SHORT)
    tried, by_vote = [], trials._by_vote

    def interrupted_once(part, firsts, *others):
        tried.append(list(firsts))
        if len(tried) == 2:
            raise KeyboardInterrupt
        return by_vote(part, firsts, *others)

    monkeypatch.setattr(trials, "_by_vote", interrupted_once)
    monkeypatch.setattr(trials, "CPU_STEPS", 1)
    with pytest.raises(KeyboardInterrupt):
        gpuhmm.fit(data, output="run.nc", **SHORT)
    assert_same_results(gpuhmm.fit(data, output="run.nc", **SHORT), whole)
    assert tried == [["price"], ["red"], ["red"]]
    assert not Path("run.nc.checkpoint").exists()


def test_chains_of_different_choices_are_never_joined(run, interrupt_at, monkeypatch):
    """Neither in shards, nor in a checkpoint whose decisions are lost."""
    data = {"price": several_kinds()[1]["price"][:300]}
    gpuhmm.fit(data, output="1.nc", shard="1/2", **SHORT)
    interrupt_at(150)
    with pytest.raises(KeyboardInterrupt):
        gpuhmm.fit(data, output="run.nc", **SHORT)
    next(Path("run.nc.checkpoint").glob("*-decisions.npz")).unlink()
    monkeypatch.setattr(trials, "_by_vote", lambda *_: {})
    gpuhmm.fit(data, output="2.nc", shard="2/2", **SHORT)
    with pytest.raises(gpuhmm.InputError, match="different models"):
        gpuhmm.merge(["1.nc", "2.nc"], "merged.nc")
    assert_same_results(gpuhmm.fit(data, output="run.nc", **SHORT), gpuhmm.fit(data, **SHORT))


@pytest.mark.parametrize("place", [0, 150, -1])
def test_one_outlier_is_no_regime_wherever_it_is(place):
    values = np.random.default_rng(0).normal(size=300)
    values[place] = 15
    assert gpuhmm.fit(values, family="gaussian", **SHORT).distribution()[1].item() > 0.9


def test_gaps_change_no_strength():
    """Only every fourth step has a value, and those wander."""
    path = np.arange(400) // 100 % 2
    values = 4 * path + lfilter([0.6], [1, -0.8], np.random.default_rng(0).normal(size=400))
    sparse = np.column_stack([values, np.full((400, 3), np.nan)]).ravel()
    plain, gapped = (merged(own, [0, 4], sticky(2, 1e-4)).strengths[1::2] for own in (values, sparse))
    assert gapped.max() == pytest.approx(plain.max(), rel=0.01)  # a stray step in a path lowers it


def test_agreement_is_the_adjusted_rand_index():
    labels = np.random.default_rng(0).integers([1, 2, 3, 3], size=(50, 4)).T.copy()
    expected = [[scores.adjusted_rand(one, other) for other in labels] for one in labels]
    np.testing.assert_allclose(_agreements(labels), expected, atol=1e-12)


@pytest.mark.parametrize("other", [(3.0, 1, 0.05), (2, 2.5, 0.05), (2, 1, 0.4)], ids=["level", "spread", "occupancy"])
def test_chains_that_disagree_on_a_regimes_parameters_have_not_converged(other):
    probes = np.tile(np.array([[100], [0]], np.int8), (200, 48))

    def gap(last):
        profiles = np.array([(0, 1, 0.95), (2, 1, 0.05)] * 150 + [(0, 1, 0.95), last] * 50)
        return assess_regimes(Regimes(np.tile([0, 1], 200), probes, profiles), np.full((4, 50), 2))[3]

    assert gap((2, 1, 0.05)) == 0 and gap(other) > CRITERIA["parameters_gap"][1]


def test_a_noisy_cycle_keeps_its_states_though_windows_see_where_it_slips():
    random = np.random.default_rng(0)
    cycles = np.cumsum(random.random((8, 800)) < 0.99, axis=1) % 4
    assert (gpuhmm.fit(list(random.normal(3.0 * cycles)), **SHORT).summary()["regimes"] == 4).all()


def test_a_visit_is_measured_within_the_sequences():
    """Ten sequences each take one turn, after 95 steps of 100. The path as a whole takes 18."""
    path = np.concatenate([(np.arange(100) >= 95) ^ (number >= 5) for number in range(10)])
    values = np.random.default_rng(0).normal(20 * path)
    apart, whole = (merged(values, [0, 20], sticky(2, 0.02), lengths=own) for own in ([100] * 10, None))
    visit = (500 / 18 + 10 * 2 / (1 / 95 + 1 / 5)) / 11
    assert apart.strengths[1] / whole.strengths[1] == pytest.approx(visit / (500 / 18), rel=0.01)


@pytest.mark.parametrize(("period", "steps"), [(2, 100), (4, 200), (12, 120), (52.18, 1000)])
def test_a_seasons_period_is_found(period, steps):
    values = np.random.default_rng(0).normal(4 * np.cos(2 * np.pi * np.arange(steps) / period), 0.5)
    values[10:14] = np.nan
    assert season_period(read_for(TelescopingHMM(), values)) == pytest.approx(period, rel=1e-3)


def test_regimes_and_drifting_waves_are_seldom_taken_for_a_season():
    random = np.random.default_rng(0)
    plain = [random.normal(4 * (np.cumsum(random.random(500) < 0.05) % 3)) for _ in range(100)]
    waves = [np.sin(np.cumsum(random.normal(0.5, 0.3, 1000))) for _ in range(100)]
    assert sum(season_period(series) > 0 for series in read_for(TelescopingHMM(), plain + waves).each_series()) <= 2


def test_a_break_under_a_season_is_found_and_every_answer_keeps_the_phase(tmp_path):
    path = np.arange(208) >= 90
    means = 50 + np.tile([-9.0, 3.0, 10.0, -4.0], 52) + 5.0 * path
    table = pd.DataFrame({"series": "sales", "t": range(208), "value": np.random.default_rng(3).normal(means)})
    flat = table.assign(series="flat", value=np.random.default_rng(0).normal(8.0 * path))
    gpuhmm.fit(pd.concat([table[:201], flat]), output=tmp_path / "run.nc", **SHORT)
    fit = gpuhmm.load(tmp_path / "run.nc")
    assert fit.summary()["family"].tolist() == ["gaussian", "gaussian with a season of 4 steps"]
    assert (fit.states("sales")["state"] == path[:201]).mean() > 0.98
    np.testing.assert_allclose(fit.forecast(7, "sales")["mean"], means[201:], atol=1)
    assert fit.score(table[201:])["log_likelihood"].item() > -3 * 7
    for new in (table[201:], flat.assign(t=flat["t"] + 208)):
        assert fit.update(new, progress=False).summary()["family"].tolist() == fit.summary()["family"].tolist()
