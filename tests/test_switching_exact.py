"""Covariates on the moves, forbidden moves, known states and a stationary start: exact, and alike on both backends."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gpuhmm import FiniteHMM, backends
from gpuhmm.backends.ops import Op
from gpuhmm.engine.sampling.assemble import assemble
from gpuhmm.engine.sampling.run import Run
from tests import planted
from tests.rig import Rig, Twins, ignore, whole_job
from tests.switching import MODELS, PRIOR, TINY, columns_for, exact_means, longer, summaries

CHAINS, SWEEPS = 3000, 60
LEVEL = 1e-4  # for each of some 150 comparisons


def drawn_now(rig):
    """Each chain's figures, just after it has recorded a draw."""
    chains, found = rig["chains"], []
    for k in np.unique(chains["k"]):
        own = chains[chains["k"] == k]
        states = rig.parameters((own["states"][:, None] + np.arange(k)).ravel(), np.zeros(len(own) * k, int))
        rows = rig["log_rows"][
            own["cells"][:, None, None] + own["room"][:, None, None] * np.arange(k + 1)[:, None] + np.arange(k)
        ]
        resolved = rig.members[0].priors
        logits = rig.encoder.slopes.logits(states, resolved) if rig.encoder.slopes else rows[:, 1:]
        order = (
            np.argsort(states["number"].reshape(-1, k))
            if rig.model.transitions.labels.numbered
            else np.tile(np.arange(k), (len(own), 1))
        )
        each, centres = np.arange(len(own))[:, None], states.get("mean", states.get("location")).reshape(-1, k)
        logits = logits.reshape(len(own), k, k, -1)[each[..., None], order[..., None], order[:, None]]
        figures = summaries(rig.model, np.exp(rows[:, 0])[each, order], logits, centres[each, order])
        figures["first's chance"] = np.exp(rows[each[:, 0], 0, rig["paths"][own["path"]]])
        k_plus = rig["trace"]["k_plus"][own["number"]]
        found.append(
            pd.DataFrame(
                figures | {name: own[name] for name in ("k", "alpha", "stickiness")} | {"k_plus": k_plus}, own["number"]
            )
        )
    return pd.concat(found).sort_index()


def errors(name, backend, plant=lambda rig: None):
    """In standard errors of the chains' mean, with an allowance for the importance sampling's own."""
    model, found = MODELS[name], []
    rig = Rig(columns_for(model, TINY), model, CHAINS, backend)
    plant(rig)
    rig.sweep(SWEEPS)
    for _ in range(4):
        rig.sweep(10)
        rig.sweep(1, lambda: found.append(drawn_now(rig)))
    means, exact = sum(found) / len(found), pd.Series(exact_means(model, TINY))
    return ((means.mean() - exact) / (1.3 * means.sem() + 1e-9)).abs()


@pytest.mark.parametrize("name", MODELS)
def test_the_sampler_matches_the_exact_posterior(statistical_backend, name):
    assert ((found := errors(name, statistical_backend)) < 4).all(), found


@pytest.mark.parametrize("name", ["driven and forbidden", "stationary and known"])
def test_so_it_does_over_cuts_and_segments(statistical_backend, finely, name):
    assert ((found := errors(name, statistical_backend)) < 4).all(), found


@pytest.mark.parametrize(
    ("name", "plant"),
    [
        ("driven", planted.moves_counted_twice),
        ("left to right", planted.any_first_state),
        ("known", planted.names_with_all_labellings),
        ("stationary", planted.every_row_accepted),
    ],
)
def test_a_planted_bug_is_noticed(name, plant):
    assert errors(name, "cpu", plant).max() > 6


def p_values(name, backend, plant=lambda rig: None):
    """Geweke's test.

    The values are drawn afresh after each sweep, so the chains must come to the prior, given what is known.
    """
    model = MODELS[name]
    table, random, found = columns_for(model, TINY), np.random.default_rng(0), []
    rig = Rig(pd.concat([table.assign(series=place) for place in range(1500)]), model, backend=backend)
    resolved = rig.members[0].priors
    plant(rig)

    def redraw_data():
        states = np.repeat(rig["chains"]["states"], len(table)) + rig["paths"][rig.batch.places]
        parameters, stored = (
            rig.parameters(states, 0 * states),
            rig["values"].reshape(-1, rig.workspace.family.feature_count),
        )
        values = random.normal(parameters["mean"], parameters["sd"])
        stored[rig.batch.places, 0] = ((values - resolved["centre"]) / resolved["spread"])[:, 0]
        rig.workspace.write("values", stored)

    rig.sweep(80, redraw_data)
    rig.sweep(1, lambda: found.append(drawn_now(rig)))
    prior = pd.Series(exact_means(model, TINY.assign(y=np.nan), 100_000))
    return 2 * stats.norm.sf(((found[0].mean() - prior) / (1.05 * found[0].sem() + 1e-9)).abs())


@pytest.mark.parametrize("name", ["driven", "priors", "known", "stationary"])
def test_the_prior_is_left_in_place(statistical_backend, name):
    assert (p_values(name, statistical_backend) > LEVEL).all()


@pytest.mark.parametrize(
    ("name", "plant"),
    [
        ("known", planted.names_with_all_labellings),
        ("stationary", planted.every_row_accepted),
        ("driven", planted.moves_counted_twice),
        ("priors", planted.swaps_that_ignore_the_data),
    ],
)
def test_geweke_notices_a_planted_bug(name, plant):
    assert p_values(name, "cpu", plant).min() < LEVEL


@pytest.mark.parametrize("name", ["driven and forbidden", "priors", "priors, not conjugate", "stationary and known"])
def test_the_kernels_are_the_twins_of_the_cpus_operations(device, request, name):
    if "priors" not in name:  # a swap is for whole chains
        request.getfixturevalue("finely")
    rig = Rig(longer(MODELS[name]), MODELS[name], 3, partial(Twins, device))
    rig.sweep(4, lambda: None)
    assert rig.workspace.lanes_differing <= 0.01 * rig.workspace.lanes_drawn and Op.UPDATE_ROWS in rig.workspace.seen


@pytest.mark.parametrize("states", [3, 9])
def test_driven_paths_are_the_same_by_every_route(device, states):
    """In a tile and alone, bit for bit; and with the likelihood that logs give."""
    model = FiniteHMM(PRIOR, states=states, transition_covariate=["x", "kind"])
    data = longer(model, [150, 60, 140, 145, 141])
    together, alone = Rig(data, model, 4), Rig(data[data["series"] == "s0"], model)
    for rig in (together, alone):
        rig.sweep(5)
    np.testing.assert_array_equal(together["lanes"]["log_likelihood"][:2], alone["lanes"]["log_likelihood"])
    twins = Rig(data, model, 1, partial(Twins, device))
    twins.sweep(2)
    lanes = twins["lanes"]
    lanes["redo"] = 1
    twins.scheduler.run(Op.SAMPLE_PATHS)
    scaled = twins["lanes"]["log_likelihood"]
    twins.workspace.write("lanes", lanes)
    twins.scheduler.run(Op.REDO_PATHS)
    np.testing.assert_allclose(twins["lanes"]["log_likelihood"], scaled, rtol=1e-5, atol=1e-5, equal_nan=False)


@pytest.mark.parametrize("name", ["driven and forbidden", "priors", "stationary and known", "stationary, finite"])
def test_parking_the_chains_after_any_sweep_changes_nothing(name):
    model = replace(MODELS[name], k_prior={"uniform": 40}, k_max=40) if "k_max" in vars(MODELS[name]) else MODELS[name]
    piece = whole_job(longer(model), model, warmup=5, draws=30)
    runs, cpu = (Run(piece), Run(piece)), backends.choose("cpu")
    runs[0].finish(cpu, ignore, lambda: False)
    while not runs[1].finished:
        runs[1].advance(cpu, ignore, lambda: True)
    assert np.isfinite(runs[0].draws.trace["log_likelihood"]).all()
    np.testing.assert_equal(*(assemble(run).groups for run in runs))
