"""Models that say more of the switching, with small data for each, and exact posteriors by importance sampling."""

import itertools

import numpy as np
import pandas as pd
from scipy import special, stats

from gpuhmm import FiniteHMM, Gaussian, StudentT, TelescopingHMM
from tests import priors

PRIOR = Gaussian(mean=0.0, mean_weight=0.3, shape=3.0, scale=2.0)
HELD = Gaussian(mean=0.0, mean_sd=2.0, shape=3.0, scale=2.0)
HEAVY = StudentT(df=5, mean=0.0, mean_sd=2.0, shape=3.0, scale=2.0)
LEARNED = {"alpha": {"gamma": [3, 3]}, "stickiness": {"gamma": [2, 1]}}
UNKNOWN = {"k_prior": {"poisson": 1.5}, "k_max": 4, "merge": False} | LEARNED
APART = [{"mean": -1.5}, {"mean": 0.5, "scale": 0.5}, {"mean": 2.0, "shape": 5.0}]
MODELS = {
    "driven": FiniteHMM(PRIOR, states=3, transition_covariate=["x", "kind"], **LEARNED),
    "driven and forbidden": FiniteHMM(
        PRIOR, states=3, transition_covariate="x", forbidden=[[0, 2], [1, 0]], known="number", **LEARNED
    ),
    "left to right": FiniteHMM(PRIOR, states=3, left_to_right=True, **LEARNED),
    "priors": FiniteHMM(HELD, states=3, state_priors=APART, forbidden=[[2, 0], [1, 1]], **LEARNED),
    "priors, not conjugate": FiniteHMM(HEAVY, states=3, state_priors=APART, known="number", **LEARNED),
    "known, finite": FiniteHMM(PRIOR, states=3, known="name", **LEARNED),
    "known": TelescopingHMM(PRIOR, known="name", **UNKNOWN),
    "stationary, finite": FiniteHMM(PRIOR, states=3, initial="stationary", forbidden=[[0, 2]], **LEARNED),
    "stationary": TelescopingHMM(PRIOR, initial="stationary", **UNKNOWN),
    "stationary and known": TelescopingHMM(PRIOR, initial="stationary", known="name", weights="dynamic", **UNKNOWN),
}
TINY = pd.DataFrame(
    {
        "sequence": [0, 0, 0, 0, 1, 2],
        "y": [-2.0, -1.0, 2.5, 0.5, 2.0, 1.8],
        "x": [0.3, -1.0, 2.0, np.nan, 0.5, -1.5],
        "kind": list("abbaab"),
        "name": ["low", None, "high", None, None, "high"],
        "number": [np.nan, 1, np.nan, np.nan, np.nan, np.nan],
    }
)


def columns_for(model, table):
    """Less those that the model has no use for."""
    wanted = ["series", "sequence", "y", *(name for kind in model.transitions for name in kind.columns)]
    return table[[name for name in table if name in wanted]]


def longer(model, lengths=(37, 5, 23), seed=0):
    """A series for each length, of two sequences. What is known is sparse, and keeps to every model's transitions."""
    random, parts = np.random.default_rng(seed), []
    for place, length in enumerate(lengths):
        path, steps = np.cumsum(random.random(length) < 0.15) % 3, np.arange(length)
        table = {
            "series": f"s{place}",
            "sequence": 1 * (steps > 0.7 * length),
            "y": 3.0 * path + random.normal(size=length),
        }
        table |= {"x": random.normal(size=length), "kind": np.where(steps % 3, "a", "b")}
        table |= {"name": np.where((steps % 4 == 1) & (path < 2), np.take(["low", "high", ""], path), None)}
        parts.append(pd.DataFrame(table | {"number": np.where(steps % 5 == 2, path, np.nan)}))
    return columns_for(model, pd.concat(parts, ignore_index=True))


def standardised(model, table):
    """[step, covariate]."""
    columns = [
        (table[name] == "b") * 1.0 if name == "kind" else table[name] / table[name].std(ddof=0)
        for name in model.transitions.covariates.columns
    ]
    return np.column_stack(
        [table["y"].to_numpy()[:, None][:, :0], *((column - column.mean()).fillna(0) for column in columns)]
    )


def draw_switching(model, k, size, random):
    """From the prior at this K: α and κ, the start row, and the logits as [draw, from, to, 1 + covariate]."""
    constraints = model.transitions.constraints
    covariates = model.transitions.covariates
    allowed = constraints.allowed if constraints.allowed.size else np.ones((k + 1, k), bool)
    alpha, stickiness = (priors.draw(value, size, random) for value in (model.alpha, model.stickiness))
    shapes = (alpha / (k if getattr(model, "weights", "") == "dynamic" else 1))[:, None, None] + stickiness[
        :, None, None
    ] * np.eye(k)
    logs = np.log(random.gamma(shapes + 1)) + np.log(random.random(shapes.shape)) / shapes
    logs = special.log_softmax(np.where(allowed[1:], logs, -np.inf), axis=2)
    start = random.gamma(1.0, size=(size, k)) * allowed[0]
    if model.initial == "stationary":  # by the matrix-tree theorem, with the diagonal summed so that nothing cancels
        transitions = (np.exp(logs) + 1e-13) * (1 - np.eye(k))
        laplacian = transitions.sum(axis=2)[..., None] * np.eye(k) - transitions
        start = np.abs([np.linalg.det(np.delete(np.delete(laplacian, j, 1), j, 2)) for j in range(k)]).T
    slopes = random.normal(0, covariates.slope_sd, (size, k, k, len(covariates.columns))) * (1 - np.eye(k))[..., None]
    return (
        alpha,
        stickiness,
        start / start.sum(axis=1, keepdims=True),
        np.concatenate([logs[..., None], slopes], axis=3),
    )


def draw_densities(model, k, values, size, random):
    """[draw, step, state], and the states' locations."""
    each = [model.emission.with_priors(keys) for keys in getattr(model, "state_priors", None) or [{}] * k]
    drawn = [priors.draw_parameters(family, np.full((size, 1), family.scale), random) for family in each]
    centres, widths = (np.column_stack([list(one.values())[place] for one in drawn])[:, None] for place in (0, 1))
    noise = stats.t(model.emission.df) if model.emission.name == "student_t" else stats.norm
    return np.nan_to_num(noise.pdf((values[:, None] - centres) / widths) / widths, nan=1), centres[:, 0]


def exact_means(model, table, size=200_000):
    """Posterior means, by weighing draws from the prior with their likelihoods. The names are the first states."""
    random, totals = np.random.default_rng(0), {}
    known = table[model.known] if model.known else table["y"] * np.nan
    codes = known.fillna(-1).to_numpy(int) if model.transitions.labels.numbered else pd.factorize(known)[0]
    firsts, x = (
        np.diff(table["sequence"], prepend=-1) != 0,
        np.column_stack([np.ones(len(table)), standardised(model, table)]),
    )
    for k, chance in enumerate(priors.k_probabilities(model), 1):
        if not chance or k <= codes.max():
            continue
        alpha, stickiness, start, logits = draw_switching(model, k, size, random)
        densities, centres = draw_densities(model, k, table["y"].to_numpy(), size, random)
        densities *= (codes[:, None] < 0) | (codes[:, None] == np.arange(k))
        transitions = [special.softmax(logits @ row, axis=2) for row in x]

        def likelihood(states, densities=densities, transitions=transitions, start=start):
            message = np.ones((size, 1))
            for first, move, density in zip(firsts, transitions, densities.transpose(1, 0, 2), strict=True):
                message = (
                    (start * message.sum(axis=1)[:, None] if first else np.einsum("dj,djk->dk", message, move))
                    * density
                    * states
                )
            return message.sum(axis=1)

        weights = chance * likelihood(1)
        subsets = np.array(list(itertools.product((0, 1), repeat=k)))
        unvisited = sum(chance * likelihood(states).sum() for states in subsets[subsets.sum(axis=1) == k - 1])
        figures = {"total": 1, "k": k, "alpha": alpha, "stickiness": stickiness} | summaries(
            model, start, logits, centres
        )
        for name, value in figures.items():
            totals[name] = totals.get(name, 0) + (weights * value).sum()
        densities[:, 0] *= start
        totals["first's chance"] = totals.get("first's chance", 0) + chance * likelihood(1).sum()
        totals["k_plus"] = totals.get("k_plus", 0) + k * weights.sum() - unvisited
    total = totals.pop("total")
    return {name: value / total for name, value in totals.items()}


def summaries(model, start, logits, centres):
    """Of each draw: some that need no labels, and where the states have numbers, some for each."""
    transitions = np.exp(logits[..., 0])
    found = {
        "stay": np.einsum("dkk->d", transitions) / transitions.shape[1],
        "first": (start * centres).sum(axis=1),
        "sure": (start**2).sum(axis=1),
    }
    if model.transitions.covariates.columns:
        found["steep"] = (logits[..., 1] ** 2 * (transitions > 0)).mean(axis=(1, 2))
        found["rise"] = (
            np.nan_to_num(logits[..., 1]) * (transitions > 0) * np.sign(centres[:, None] - centres[..., None])
        ).mean(axis=(1, 2))
    for k in range(transitions.shape[1]) if model.transitions.labels.numbered else ():
        found |= {f"centre {k}": centres[:, k], f"into {k}": transitions[:, :, k].mean(axis=1)}
    return found
