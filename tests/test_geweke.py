"""Joint-distribution tests (Geweke 2004).

Sweeping, and drawing the data afresh from each sweep's path and parameters, must leave the prior in place. Each
series is an independent replicate, so the comparison with the prior needs no estimate of autocorrelation.
"""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gpuhmm import (
    Autoregressive,
    Categorical,
    Gaussian,
    InfiniteHMM,
    Mixture,
    NegativeBinomial,
    Poisson,
    Product,
    StudentT,
    TelescopingHMM,
)
from gpuhmm.families.emission import Context
from tests import enumeration, planted, priors
from tests.rig import Rig
from tests.samples import DENSITIES, WITHIN

REPLICATES, LENGTH, SWEEPS = 2000, 5, 80
LEVEL = 1e-4  # for each of some 150 comparisons

LEARNED = {"alpha": {"gamma": [2, 2]}, "stickiness": {"gamma": [2, 1]}, "k_prior": {"poisson": 2.0}, "k_max": 12}
# Degrees of freedom near 0 would draw values that a float can't hold, so their prior keeps clear of those.
MODELS = {
    "gaussian": TelescopingHMM(Gaussian(mean=0.5, mean_weight=1.0, shape=3.0, scale={"gamma": [3, 2]}), **LEARNED),
    "poisson": TelescopingHMM(Poisson(shape=2.0, rate={"gamma": [4, 4]}), weights="dynamic", **LEARNED),
    "categorical": TelescopingHMM(Categorical(symbols=[0, 1, 2], concentration=0.7), **LEARNED),
    "student_t": InfiniteHMM(StudentT(df={"gamma": [8, 2]}, mean=0.5, mean_sd=1.0, shape=3.0, scale={"gamma": [3, 2]})),
    "full": Mixture(Gaussian(mean=[0.5, 0], mean_weight=1.0, shape=3.0, scale={"gamma": [3, 2]}), k_max=12),
    "autoregressive": TelescopingHMM(
        Autoregressive(mean=[0.5, 0], mean_weight=1.0, lag_weight=4.0, shape=3.0, scale=0.5), **LEARNED
    ),
}
KINDS = itertools.cycle([lambda family: TelescopingHMM(family, **LEARNED), InfiniteHMM])
MODELS |= {name: next(KINDS)(priors.moderate(kind)) for name, kind in DENSITIES.items()}
COUNTS = priors.moderate(
    NegativeBinomial, zero_inflated=True, covariate="x", exposure="e", shared="dispersion", slope_sd=0.5
)
LAGGED = StudentT(
    df=5, mean=0.5, mean_sd=1.0, shape=3.0, scale=0.5, order=1, covariate="x", shared=["x", "scale"], slope_sd=0.5
)
MODELS["terms"] = TelescopingHMM(Product({"a": COUNTS, "b": LAGGED, "c": MODELS["gaussian"].emission}), **LEARNED)
WANDERING = StudentT(df={"gamma": [8, 2]}, mean=0.5, mean_sd=1.0, shape=3.0, scale=0.5, order=1, shared="coefficient")
MODELS["student_t with a lag"] = TelescopingHMM(Product({"y": WANDERING}), **LEARNED)
COVARIATES = {"x": [-1.0, 2.0, 0.0, 1.0, 0.5], "e": [1.0, 2.0, 0.5, 1.0, 3.0]}


def by_column(family):
    return (
        family.families
        if isinstance(family, Product)
        else {f"y{place}": family for place in range(np.size(getattr(family, "mean", 0)))}
    )


def first_data(family):
    values = {
        name: WITHIN[getattr(one, "support", "real")](np.arange(LENGTH) % 3.0)
        for name, one in by_column(family).items()
    }
    return pd.DataFrame(values | COVARIATES) if isinstance(family, Product) else np.column_stack(list(values.values()))


def run_jointly(model, backend, plant):
    rig = Rig([first_data(model.emission)] * REPLICATES, model, backend=backend)
    random, found, emission, data = np.random.default_rng(0), {}, rig.encoder.emission, rig.dataset
    resolved = rig.members[0].priors
    plant(rig)

    def redraw_data():
        """A step at a time, for the lags' sake. A value that has none stays, as the model is conditional on it."""
        chains, path = rig["chains"], rig["paths"][rig.batch.places]
        parameters = rig.parameters(np.repeat(chains["states"], LENGTH) + path, np.zeros(len(path), int))
        draw = emission.predictive(parameters, resolved).draw
        for rows in np.arange(len(path)).reshape(-1, LENGTH).T if emission.lags else [np.arange(len(path))]:
            drawn = draw(rows, Context(*(part[rows] for part in Context.of(data, emission.lags))), random)
            data.values[rows] = np.where(np.isnan(drawn), data.values[rows], drawn)
        stored = rig["values"].reshape(-1, rig.workspace.family.feature_count)
        stored[rig.batch.places] = emission.observe(data, resolved)[0]
        rig.workspace.write("values", stored)
        found.update(chains=chains, path=path.reshape(-1, LENGTH), parameters=parameters)

    rig.sweep(SWEEPS, redraw_data)
    return found


def direct_draws(family, random, size=20 * REPLICATES):
    """Of each parameter's last entry; for a product, in each column."""
    if not isinstance(family, Product):
        shared = priors.draw(priors.shared_value(family), (size, len(by_column(family))), random)
        return {
            (name, -1): drawn.reshape(size, -1)[:, -1]
            for name, drawn in priors.draw_parameters(family, shared, random).items()
        }
    found = {}
    for place, one in enumerate(family.families.values()):
        own = {name: drawn for (name, _), drawn in direct_draws(one, random).items() if np.ptp(drawn)}
        own |= (
            {"slope": random.normal(0, one.slope_sd / np.std(COVARIATES["x"][getattr(one, "order", 0) :]), size)}
            if one.covariate
            else {}
        )
        own |= {"coefficient": random.normal(size=size)} if getattr(one, "order", 0) else {}
        found |= {(name, place): drawn for name, drawn in own.items()}
    return found


def p_values(model, backend, plant=lambda rig: None):
    found, paths = run_jointly(model, backend, plant), enumeration.partitions(LENGTH)
    chains, prior = found["chains"], enumeration.path_priors(model, paths, [LENGTH])
    result = {
        "k_plus": chi_squared(chains["k_plus"] - 1, np.bincount(paths.max(axis=1), prior.sum(axis=1))),
        "switches": chi_squared(switches(found["path"]), np.bincount(switches(paths), prior.sum(axis=1))),
    }
    if not model.sliced:
        result["k"] = chi_squared(chains["k"] - 1, prior.sum(axis=0))
    for name in model.concentrations:
        result[name] = stats.kstest(chains[name], priors.distribution(getattr(model, name)).cdf).pvalue
    for (name, place), direct in direct_draws(model.emission, np.random.default_rng(1)).items():
        first_states = found["parameters"][name][::LENGTH]
        drawn = (
            first_states.reshape(REPLICATES, -1)[:, -1]
            if place < 0
            else np.nanmax(first_states[:, place].reshape(REPLICATES, -1), axis=1)
        )
        result[name, place] = stats.ks_2samp(drawn, direct).pvalue
    return result


def switches(paths):
    return (np.diff(paths) != 0).sum(axis=1)


def chi_squared(draws, probabilities):
    """The rare values at the top share a cell."""
    cells = int((np.cumsum(probabilities[::-1]) * len(draws) >= 10).sum())
    expected = np.bincount(np.minimum(np.arange(len(probabilities)), cells - 1), probabilities)
    observed = np.bincount(np.minimum(draws, cells - 1), minlength=cells)
    return stats.chisquare(observed, expected / expected.sum() * len(draws)).pvalue


@pytest.mark.parametrize("name", MODELS)
def test_the_prior_is_left_in_place(statistical_backend, name):
    found = p_values(MODELS[name], statistical_backend)
    assert not {name: p for name, p in found.items() if not p > LEVEL}


def test_leaving_out_the_first_states_is_noticed():
    assert p_values(planted.WithoutFirstStates(MODELS["gaussian"].emission, **LEARNED), "cpu")["k"] < 1e-10


def test_a_gamma_update_that_accepts_too_much_is_noticed(monkeypatch):
    """The proposals are near the posterior, so the bias is small."""
    monkeypatch.setattr(f"{__name__}.REPLICATES", 6000)
    monkeypatch.setattr(f"{__name__}.SWEEPS", 40)
    assert min(p_values(MODELS["gamma"], "cpu", planted.every_proposal_accepted).values()) < LEVEL
