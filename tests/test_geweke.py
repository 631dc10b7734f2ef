"""Joint-distribution tests (Geweke 2004).

Sweeping, and drawing the data afresh from each sweep's path and parameters, must leave the prior in place. Each
series is an independent replicate, so the comparison with the prior needs no estimate of autocorrelation.
"""

import numpy as np
import pytest
from scipy import stats

from gpuhmm import Categorical, Gaussian, InfiniteHMM, Mixture, Poisson, StudentT, TelescopingHMM
from tests import enumeration, priors
from tests.planted import WithoutFirstStates
from tests.rig import Rig

REPLICATES, LENGTH, SWEEPS = 3000, 5, 150
LEVEL = 1e-4  # for each of some 50 comparisons

LEARNED = {"alpha": {"gamma": [2, 2]}, "stickiness": {"gamma": [2, 1]}, "k_prior": {"poisson": 2.0}, "k_max": 12}
MODELS = {
    "gaussian": TelescopingHMM(Gaussian(mean=0.5, mean_weight=1.0, shape=3.0, scale={"gamma": [3, 2]}), **LEARNED),
    "poisson": TelescopingHMM(Poisson(shape=2.0, rate={"gamma": [4, 4]}), weights="dynamic", **LEARNED),
    "categorical": TelescopingHMM(Categorical(symbols=[0, 1, 2], concentration=0.7), **LEARNED),
    "student_t": InfiniteHMM(StudentT(df=3, mean=0.5, mean_sd=1.0, shape=3.0, scale={"gamma": [3, 2]})),
    "full": Mixture(Gaussian(mean=[0.5, 0], mean_weight=1.0, shape=3.0, scale={"gamma": [3, 2]}), k_max=12),
}


def features(family, values, resolved):
    if family.name == "poisson":
        logs = np.log2(np.maximum(values, 1))
        return np.hstack([values, logs, logs - logs.astype(np.float32)])
    return values + 1 if family.symbolic else (values - resolved["centre"].values) / resolved["spread"].values


def columns(model):
    return np.size(getattr(model.emission, "mean", 0))


def run_jointly(model, backend):
    rig = Rig([np.column_stack([np.arange(LENGTH) % 3.0] * columns(model))] * REPLICATES, model, backend=backend)
    random, found = np.random.default_rng(0), {}

    def redraw_data():
        chains, path = rig["chains"], rig["paths"][rig.batch.places]
        parameters = rig.parameters(np.repeat(chains["states"], LENGTH) + path, np.zeros(len(path), int))
        values = priors.draw_values(model.emission, parameters, random)
        stored = rig["values"].reshape(-1, rig.workspace.family.feature_count)
        stored[rig.batch.places] = features(model.emission, values, rig.members[0].encoded.resolved)
        rig.workspace.write("values", stored)
        found.update(chains=chains, path=path.reshape(-1, LENGTH), parameters=parameters)

    rig.sweep(SWEEPS, redraw_data)
    return found


def p_values(model, backend):
    found, random = run_jointly(model, backend), np.random.default_rng(1)
    chains, paths = found["chains"], enumeration.partitions(LENGTH)
    prior = enumeration.path_priors(model, paths, [LENGTH])
    result = {
        "k_plus": chi_squared(chains["k_plus"] - 1, np.bincount(paths.max(axis=1), prior.sum(axis=1))),
        "switches": chi_squared(switches(found["path"]), np.bincount(switches(paths), prior.sum(axis=1))),
    }
    if not model.sliced:
        result["k"] = chi_squared(chains["k"] - 1, prior.sum(axis=0))
    for name in model.concentrations():
        result[name] = stats.kstest(chains[name], priors.distribution(getattr(model, name)).cdf).pvalue
    shared = priors.draw(priors.shared_value(model.emission), (20 * REPLICATES, columns(model)), random)
    for name, direct in priors.draw_parameters(model.emission, shared, random).items():
        first_states = found["parameters"][name][::LENGTH].reshape(REPLICATES, -1)
        result[name] = stats.ks_2samp(first_states[:, -1], direct.reshape(len(direct), -1)[:, -1]).pvalue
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
    assert all(p > LEVEL for p in found.values()), found


def test_leaving_out_the_first_states_is_noticed():
    assert p_values(WithoutFirstStates(MODELS["gaussian"].emission, **LEARNED), "cpu")["k"] < 1e-10
