"""Finite models with durations, Hamilton's form or given parameters, and their exact posteriors on a few points.

Each posterior sums over every path, and averages over draws from the prior. It knows nothing of phases.
"""

import itertools

import numpy as np
import pandas as pd
from scipy import special, stats

from gpuhmm import Autoregressive, FiniteHMM, Gaussian
from tests import priors

NORMAL = {"mean": 0.0, "mean_sd": 2.0, "shape": 4.0, "scale": 2.0}
ROWS = {"alpha": {"gamma": [3, 3]}, "stickiness": 1.0}
TIMED = {"durations": "negative_binomial"} | ROWS
MATRIX = [[0.8, 0.2, 0.0], [0.1, 0.5, 0.4], [0.3, 0.3, 0.4]]
SHAPES = np.arange(1, 17)


def hamilton(**keys):
    return Autoregressive(order=2, lags_of="deviations", **NORMAL, **keys)


MODELS = {
    "durations": FiniteHMM(Gaussian(**NORMAL), states=2, **TIMED),
    "durations among three": FiniteHMM(Gaussian(**NORMAL), states=3, forbidden=[[0, 2]], **TIMED),
    "hamilton": FiniteHMM(hamilton(), states=2, **ROWS),
    "hamilton, nothing shared": FiniteHMM(hamilton(shared="none"), states=2, **ROWS),
    "hamilton, given means": FiniteHMM(hamilton(shared="coefficient"), given={"mean": [2, -1]}, **ROWS),
    "given transition": FiniteHMM(Gaussian(**NORMAL), given={"transition": MATRIX}),
    "given means and start": FiniteHMM(Gaussian(**NORMAL), given={"mean": [2, -1], "initial": [0.9, 0.1]}, **ROWS),
    "given states": FiniteHMM(Gaussian(**NORMAL), given={"mean": [2, -1], "sd": [1, 0.5]}, **ROWS),
}


def tiny(model):
    """Two sequences. The first has a whole visit between two that are cut off."""
    values = [-1.5, -1.0, 2.5, 2.0, 1.8, -1.2, np.nan, 0.5] if model.states == 2 else [-1.5, 2.5, 2.0, -1.2, 0.5, 0.8]
    return pd.DataFrame({"sequence": 1 * (np.arange(len(values)) >= len(values) - 2), "y": values})


def draw_prior(model, size, random):
    """Each is [draw, state, ...]."""
    k = model.states
    shared = getattr(model.emission, "shared", ()) or ("sd", "coefficient") * bool(model.emission.earlier_states)

    def by_state(name, values):
        return values[:, [0] * k] if name in shared else values

    weights = priors.draw(model.alpha, size, random)[:, None, None] * model.transitions.constraints.allowed[1:]
    weights = weights * (1 - np.eye(k)) if model.durations else weights + np.eye(k) * ROWS["stickiness"]
    with np.errstate(divide="ignore"):
        logs = np.log(random.gamma(weights + 1)) + np.log(random.random(weights.shape)) / weights
    drawn = {
        "initial": random.dirichlet(np.ones(k), size),
        "transition": special.softmax(logs, axis=2),
        "mean": random.normal(0, NORMAL["mean_sd"], (size, k)),
        "sd": by_state("sd", (NORMAL["scale"] / random.gamma(NORMAL["shape"], size=(size, k))) ** 0.5),
        "coefficient": by_state("coefficient", random.normal(size=(size, k, model.emission.earlier_states))),
    }
    if model.durations:
        drawn["shape"] = random.choice(SHAPES, (size, k), p=1 / SHAPES / (1 / SHAPES).sum())
        drawn["ending"] = random.beta(0.5, 0.5, (size, k))
    return drawn | {name: np.array([values] * size, float) for name, values in (model.given or {}).items()}


def visit_chances(shapes, endings, most):
    """[cut by the start, cut by the end, length from 1, ...], for lengths of shape + NB(shape, ending)."""
    lengths = np.arange(1, most + 1).reshape(-1, *[1] * np.ndim(shapes))
    whole = stats.nbinom.pmf(lengths - shapes, shapes, endings)
    reaching = np.maximum(1 - whole.cumsum(axis=0) + whole, 0)
    first = reaching * endings / shapes  # the rest of a visit that is met at a random time
    return np.array([[whole, reaching], [first, np.maximum(1 - first.cumsum(axis=0) + first, 0)]])


def chance_of_path(path, drawn, visits=None):
    """[draw], for one sequence."""
    chance = drawn["initial"][:, path[0]]
    if visits is None:
        return chance * drawn["transition"][:, path[:-1], path[1:]].prod(axis=1)
    runs = [(state, len(list(steps))) for state, steps in itertools.groupby(path)]
    for place, (state, length) in enumerate(runs):
        chance = chance * visits[int(place == 0), int(place == len(runs) - 1), length - 1, :, state]
        chance = chance * (drawn["transition"][:, runs[place - 1][0], state] if place else 1)
    return chance


def residuals(path, values, drawn):
    """[draw, step], with NaN where a value or a lag is missing."""
    deviations = values - drawn["mean"][:, path]
    found = deviations.copy()
    for lag in range(drawn["coefficient"].shape[2]):
        before = np.pad(deviations, ((0, 0), (lag + 1, 0)), constant_values=np.nan)[:, : len(path)]
        found -= drawn["coefficient"][:, path, lag] * before
    return found


def weighted_paths(model, values, drawn):
    """Every path of one sequence, with its joint density as [draw]."""
    visits = visit_chances(drawn["shape"], drawn["ending"], len(values)) if model.durations else None
    for path in map(np.array, itertools.product(range(model.states), repeat=len(values))):
        sds = drawn["sd"][:, path]
        densities = np.exp(-0.5 * (residuals(path, values, drawn) / sds) ** 2) / (sds * np.sqrt(2 * np.pi))
        yield path, chance_of_path(path, drawn, visits) * np.nanprod(densities, axis=1)


def summaries(drawn, paths):
    """[draw] by name, from the first sequence's paths as [draw, step]. None depends on the labels."""
    each = np.arange(len(paths))
    found = {f"change {step}": 1.0 * (paths[:, step] != paths[:, step - 1]) for step in range(1, 4)}
    found["first"] = drawn["initial"][each, paths[:, 0]]
    found["onward"] = drawn["transition"][each, paths[:, 2], paths[:, 3]]
    for name, step in itertools.product(drawn.keys() - {"initial", "transition"}, (0, 2)):
        for place, own in enumerate(drawn[name][each, paths[:, step]].reshape(len(each), -1).T):
            found[f"{name} {place} at {step}"] = own
            found[f"{name} {place} at {step}, squared"] = own**2
    return found


def exact_means(model, table, size=200_000):
    """The posterior means of the summaries, and their standard errors."""
    random = np.random.default_rng(0)
    drawn = draw_prior(model, size, random)
    first, *others = (own.to_numpy() for _, own in table.groupby("sequence")["y"])
    paths, weights = map(np.array, zip(*weighted_paths(model, first, drawn), strict=True))
    sums = weights.cumsum(axis=0)
    figures = pd.DataFrame(summaries(drawn, paths[(sums < sums[-1] * random.random(size)).sum(axis=0)]))
    shares = sums[-1] * np.prod([sum(own for _, own in weighted_paths(model, one, drawn)) for one in others], axis=0)
    shares /= shares.sum()
    means = shares @ figures
    return means, np.sqrt(shares**2 @ (figures - means) ** 2)
