"""Durations, Hamilton's form and given parameters: exact, and alike on both backends."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gpuhmm import FiniteHMM, Gaussian, backends
from gpuhmm.backends.layout import SETTLING_DRAWS
from gpuhmm.backends.ops import Op
from gpuhmm.engine.sampling.assemble import assemble
from gpuhmm.engine.sampling.run import Run
from gpuhmm.models import finite
from tests import planted, switching
from tests.finite_models import MODELS, TIMED, exact_means, summaries, tiny, weighted_paths
from tests.rig import Rig, Twins, ignore, whole_job
from tests.samples import ragged

LEVEL = 1e-4  # for each of some 150 comparisons


def drawn_now(rig):
    """Each chain's parameters as [chain, state, ...], and its path."""
    chains = rig["chains"]
    k = rig.model.states
    states = rig.parameters((chains["states"][:, None] + np.arange(k)).ravel(), np.zeros(len(chains) * k, int))
    cells = chains["cells"][:, None, None] + chains["room"][:, None, None] * np.arange(k + 1)[:, None] + np.arange(k)
    rows = np.exp(rig["log_rows"][cells])
    drawn = {"initial": rows[:, 0], "transition": rows[:, 1:]}
    drawn |= {name: states[name].reshape(-1, k) for name in ("mean", "sd")}
    drawn["coefficient"] = states.get("coefficient", np.zeros(0)).reshape(len(chains), k, rig.encoder.emission.lags)
    if rig.model.durations:
        drawn["shape"] = states["dwell_shape"].reshape(-1, k)
        drawn["ending"] = drawn["shape"] / states["dwell_mean"].reshape(-1, k)
    return drawn, rig["paths"].reshape(len(chains), -1)


def sweep_with_trials(rig, count, when_recorded=None):
    """Only a chain's first sweeps all try a shape, so the count begins again under new keys."""
    for _ in range(count // 20):
        rig.set(sweep=SETTLING_DRAWS, key=rig["chains"]["key"] + 1000)
        rig.sweep(20, when_recorded)


def errors(rig, exact):
    """In standard errors."""
    figures = pd.DataFrame(summaries(*drawn_now(rig)))
    return ((figures.mean() - exact[0]) / (np.hypot(figures.sem(), exact[1]) + 1e-9)).abs()


def posterior_errors(name, backend, plant=lambda rig: None):
    model = MODELS[name]
    rig = Rig(tiny(model), model, 8000, backend)
    plant(rig)
    sweep_with_trials(rig, 120)
    return errors(rig, exact_means(model, tiny(model)))


@pytest.mark.parametrize("name", MODELS)
def test_the_sampler_matches_the_exact_posterior(statistical_backend, name):
    assert ((found := posterior_errors(name, statistical_backend)) < 4).all(), found


def test_a_lanes_likelihood_is_the_sum_over_its_paths(statistical_backend):
    model = MODELS["durations"]
    rig = Rig(tiny(model), model, 200, statistical_backend)
    sweep_with_trials(rig, 40)
    drawn, _ = drawn_now(rig)
    first = tiny(model)["y"].to_numpy()[:6]
    likelihoods = np.log(sum(own for _, own in weighted_paths(model, first, drawn)))
    offset = -6 * np.log(rig.members[0].priors["spread"] * np.sqrt(2 * np.pi))
    np.testing.assert_allclose(rig["lanes"]["log_likelihood"][::2] + offset, likelihoods, rtol=1e-4, atol=1e-4)


PLANTED = [
    ("durations", planted.shapes_that_ignore_the_data),
    ("durations", planted.cut_visits_taken_as_whole),
    ("hamilton", planted.histories_of_one_state),
    ("given transition", planted.transposed_rows),
]


@pytest.mark.parametrize(("name", "plant"), PLANTED)
def test_a_planted_bug_is_noticed(name, plant):
    assert posterior_errors(name, "cpu", plant).max() > 6


def p_values(name, backend, plant=lambda rig: None):
    """Geweke's test. The values are drawn afresh after each sweep, so the chains must come to the prior.

    Under lags, the model is conditional on the first values, and those stay.
    """
    model = MODELS[name]
    random = np.random.default_rng(0)
    length = 5 if model.emission.earlier_states else 14 if name == "durations" else 6
    rig = Rig([np.cos(np.arange(length))] * 2000, model, backend=backend)
    plant(rig)

    def redraw_data():
        drawn, paths = drawn_now(rig)
        each = np.arange(len(paths))
        values = rig.dataset.values.reshape(-1, length)
        for step in range(rig.encoder.emission.lags, length):
            own = paths[:, step]
            values[:, step] = random.normal(drawn["mean"][each, own], drawn["sd"][each, own])
            for lag, coefficients in enumerate(drawn["coefficient"][each, own].T, 1):
                values[:, step] += coefficients * (values[:, step - lag] - drawn["mean"][each, paths[:, step - lag]])
        stored = rig["values"].reshape(-1, rig.workspace.family.feature_count)
        stored[rig.batch.places] = rig.encoder.observe(rig.dataset, rig.members[0].priors)[0]
        rig.workspace.write("values", stored)

    sweep_with_trials(rig, 300, redraw_data)
    blank = pd.DataFrame({"sequence": 0, "y": np.full(4, np.nan)})
    return 2 * stats.norm.sf(errors(rig, exact_means(model, blank, 50_000)))


@pytest.mark.parametrize("name", MODELS)
def test_the_prior_is_left_in_place(statistical_backend, name):
    assert ((found := p_values(name, statistical_backend)) > LEVEL).all(), found


@pytest.mark.parametrize(("name", "plant"), PLANTED[1:])  # with a few points, the data says little of a shape
def test_geweke_notices_a_planted_bug(name, plant):
    assert p_values(name, "cpu", plant).min() < LEVEL


@pytest.mark.parametrize("name", ["durations among three", "hamilton, nothing shared", "given transition"])
def test_the_kernels_are_the_twins_of_the_cpus_operations(device, monkeypatch, name):
    monkeypatch.setattr(finite, "HELD_STEPS", 128)
    rig = Rig(switching.longer(MODELS[name], (200, 5, 23)), MODELS[name], 3, partial(Twins, device))
    rig.sweep(6, lambda: None)
    assert rig.workspace.lanes_differing <= 0.01 * rig.workspace.lanes_drawn and rig.workspace.lanes_drawn


@pytest.mark.parametrize("name", ["durations among three", "hamilton"])
def test_draws_do_not_depend_on_the_tile_or_the_window(monkeypatch, name):
    data = switching.longer(MODELS[name], (400, 60, 540, 145, 141))
    together = Rig(data, MODELS[name], 4)
    monkeypatch.setattr(finite, "HELD_STEPS", 128)
    alone = Rig(data[data["series"] == "s0"], MODELS[name])
    for rig in (together, alone):
        rig.sweep(40)
    np.testing.assert_array_equal(np.concatenate(together.paths()[:2]), np.concatenate(alone.paths()))
    np.testing.assert_allclose(together["lanes"]["log_likelihood"][:2], alone["lanes"]["log_likelihood"], rtol=1e-12)


def test_a_path_that_the_floor_would_change_is_drawn_in_logs(backend):
    """The values switch at every step, and no visit can be under 8 steps. The floor would let a path follow them."""
    model = FiniteHMM(Gaussian(), given={"mean": [0, 30], "sd": [1, 1]}, **TIMED)
    values = 30.0 * np.array([0, 1, 0, 1, 1, 0, 1, 1, 1])
    rig = Rig(values, model, 3, backend)
    rig.sweep()
    parameters = rig["parameters"].reshape(-1, rig.workspace.family.parameter_count)
    parameters[:, -2:] = 7, 0
    rig.workspace.write("parameters", parameters)
    rig.scheduler.run(Op.SAMPLE_PHASES)
    assert all((np.diff(path) != 0).sum() == 1 and (path != values / 30).sum() == 2 for path in rig.paths())
    assert (np.abs(rig["lanes"]["log_likelihood"] + 900) < 40).all()


def test_a_family_that_takes_one_lane_at_a_time_has_the_same_paths(device):
    model = FiniteHMM(Gaussian(), states=3, **TIMED)
    rig = Rig(ragged("full", lengths=(37, 5, 23)), model, 3, partial(Twins, device))
    rig.sweep(3)
    assert not rig.workspace.family.tiled and not rig.workspace.lanes_differing


@pytest.mark.parametrize("name", ["durations among three", "hamilton", "given transition", "given states"])
def test_parking_the_chains_after_any_sweep_changes_nothing(name):
    piece = whole_job(switching.longer(MODELS[name]), MODELS[name], warmup=5, draws=30)
    runs = Run(piece), Run(piece)
    cpu = backends.choose("cpu")
    runs[0].finish(cpu, ignore, lambda: False)
    while not runs[1].finished:
        runs[1].advance(cpu, ignore, lambda: True)
    assert np.isfinite(runs[0].draws.trace["log_likelihood"]).all()
    np.testing.assert_equal(*(assemble(run).groups for run in runs))
