"""Simulation-based calibration (Talts et al. 2018) of whole fits, with split-merge proposals and the stopping rule on.

    python -m bench.calibration [--sets N] [--lagged] [--planted]

A truth drawn from the prior ranks uniformly among its posterior's draws. Fits that didn't converge are kept.
"""

import argparse
from unittest.mock import patch

import numpy as np
from scipy import signal, stats

import gpuhmm
from gpuhmm.families import normal_prior, scaling
from tests import priors
from tests.planted import WithoutLabellings

LENGTH, RANKED, FARTHEST = 200, 19, 1000
FAMILY = gpuhmm.Gaussian(mean=0.0, mean_weight=0.02, shape=3.0, scale=2.0)
LAGGED = gpuhmm.StudentT(
    df={"gamma": [8, 2]}, mean=0.0, mean_sd=5.0, shape=3.0, scale=2.0, order=1, shared="coefficient"
)
PLAIN_UNITS = scaling.Scales(*np.array([[0.0], [1.0], [1.0], [0.0]]))  # so that no prior depends on the data
PRIOR = {"k_prior": {"poisson": 1.5}, "k_max": 10, "alpha": {"gamma": [2, 2]}, "stickiness": {"gamma": [2, 0.1]}}


def draw_truth(model: gpuhmm.TelescopingHMM, random: np.random.Generator) -> tuple[np.ndarray, dict[str, float]]:
    k = 1 + random.choice(model.k_max, p=priors.k_probabilities(model))
    alpha, stickiness = (priors.draw(value, 1, random)[0] for value in (model.alpha, model.stickiness))
    start = random.dirichlet(np.full(k, model.initial))
    rows = np.array([random.dirichlet(alpha + stickiness * own) for own in np.eye(k)])
    path = [random.choice(k, p=start)]
    for level in random.random(LENGTH - 1):
        path.append(np.searchsorted(np.cumsum(rows[path[-1]])[:-1], level))
    values, densities = (lagged if model.emission is LAGGED else gaussian)(np.array(path), k, random)
    if np.abs(values).max() > FARTHEST:  # a choice by the data alone leaves the ranks uniform
        return draw_truth(model, random)
    predicted, log_likelihood = start, 0.0
    for density in densities:
        joint = predicted * density
        predicted, log_likelihood = joint @ rows / joint.sum(), log_likelihood + np.log(joint.sum())
    return values, {"k_plus": len(set(path)), "alpha": alpha, "log_likelihood": log_likelihood}


def gaussian(path, k, random):
    """The values, and each state's density at each."""
    states = priors.draw_parameters(FAMILY, np.full((k, 1), FAMILY.scale), random)
    means, sds = states["mean"][:, 0], states["sd"][:, 0]
    values = random.normal(means[path], sds[path])
    return values, stats.norm.pdf(values[:, None], means, sds)


def lagged(path, k, random):
    """The first value has no lag, and the model is conditional on it."""
    states = priors.draw_parameters(LAGGED, np.full((k, 1), LAGGED.scale), random)
    locations, scales = states["location"].ravel(), states["scale"].ravel()
    df, coefficient = priors.draw(LAGGED.df, 1, random)[0], random.normal()
    shocks = np.append(0, (locations[path] + scales[path] * random.standard_t(df, LENGTH))[1:])
    values = signal.lfilter([1], [1, -coefficient], shocks)
    return values, np.vstack([np.ones(k), stats.t.pdf(shocks[1:, None], df, locations, scales)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sets", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--max-sweeps", type=int, default=6000)
    parser.add_argument("--lagged", action="store_true", help="Student-t with a lag, as auto fits to correlated noise")
    parser.add_argument("--planted", action="store_true", help="leave out K!/(K - K+)!, which must fail")
    options = parser.parse_args()
    random = np.random.default_rng(options.seed)
    model = (WithoutLabellings if options.planted else gpuhmm.TelescopingHMM)(
        LAGGED if options.lagged else FAMILY, **PRIOR
    )
    data, truths = zip(*(draw_truth(model, random) for _ in range(options.sets)), strict=True)
    with patch.object(normal_prior, "measure", lambda *_, **__: PLAIN_UNITS):
        fit = gpuhmm.fit(data, model, max_sweeps=options.max_sweeps, progress=False)
    print(fit.status.value_counts().to_dict())
    for name in truths[0]:
        draws = fit.posterior[name][:, 199::200].reshape(-1, options.sets)[:RANKED]
        truth = np.array([one[name] for one in truths])
        ranks = (draws < truth).sum(axis=0) + random.integers((draws == truth).sum(axis=0) + 1)
        print(f"{name}: chi-squared p = {stats.chisquare(np.bincount(ranks, minlength=RANKED + 1)).pvalue:.3g}")


if __name__ == "__main__":
    main()
