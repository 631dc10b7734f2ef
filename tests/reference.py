"""Plain float64 versions of the densities, the filter and the backward pass, from the textbook definitions."""

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from gpuhmm import Distribution

PATH, REDO = 1, 3  # purposes


def philox(key, counter):
    low, high, words = key & 0xFFFFFFFF, key >> 32 & 0xFFFFFFFF, list(counter)
    for _ in range(10):
        top, bottom = words[0] * 0xD2511F53, words[2] * 0xCD9E8D57
        words = [bottom >> 32 ^ words[1] ^ low, bottom & 0xFFFFFFFF, top >> 32 ^ words[3] ^ high, top & 0xFFFFFFFF]
        low, high = (low + 0x9E3779B9) & 0xFFFFFFFF, (high + 0xBB67AE85) & 0xFFFFFFFF
    return words


def log_densities(family, values, parameters, resolution):
    """[step, state], for one sequence's values [step, column]."""
    y = values[:, None, :]
    if "covariance" in parameters:
        return np.array(
            [_regression_density(values[: step + 1], parameters, resolution) for step in range(len(values))]
        )
    if isinstance(family, Distribution):
        logs = _with_zeros(family, y, parameters)
    elif family.name == "student_t":
        scale = parameters["scale"]
        logs = stats.t.logpdf(y, parameters.get("df", family.df), parameters["location"], scale) - resolution**2 / (
            24 * scale**2
        )
    elif family.name == "poisson":
        logs = stats.poisson.logpmf(y, parameters["intensity"][:, None])
    elif family.name == "categorical":
        logs = np.log(parameters["probability"].T[np.nan_to_num(values[:, 0], nan=np.nanmax(values)).astype(int)])[
            ..., None
        ]
    else:
        sd = parameters["sd"]
        logs = stats.norm.logpdf(y, parameters["mean"], sd) - resolution**2 / (24 * sd**2)
    return np.where(np.isnan(y), 0, logs).sum(axis=2)


def _with_zeros(family, y, parameters):
    """The family's own formula, worked out by NumPy. `test_families.py` checks that against SciPy."""
    mass, counts = parameters.get("zero_mass", 0.0), family.support in ("counts", "binary")
    with np.errstate(all="ignore"):
        logs = family.log_density(y, **{name: parameters[name] for name in family.parameters}) + np.log1p(-mass)
        at_zero = np.logaddexp(np.log(mass), logs) if counts else np.log(mass)
    return np.where(y == 0, at_zero, logs) if "zero_mass" in parameters else logs


def _regression_density(history, parameters, resolution):
    """Of the last row's observed cells."""
    covariance, seen = parameters["covariance"], ~np.isnan(history[-1])
    order = parameters["coefficient"].shape[1] if "coefficient" in parameters else 0
    lags = history[-2::-1][:order] if len(history) > 1 else history[:0]
    if len(lags) < order or np.isnan(lags).any() or not seen.any():
        return np.zeros(len(covariance))
    mean = (
        parameters["constant"] + np.einsum("slij,lj->si", parameters["coefficient"], lags)
        if order
        else parameters["mean"]
    )
    gap, marginal = (history[-1] - mean)[:, seen], covariance[:, seen][:, :, seen]
    squares = np.einsum("si,si->s", gap, np.linalg.solve(marginal, gap[..., None])[..., 0])
    rounding = (
        (np.einsum("sii->si", np.linalg.inv(covariance)) * resolution**2 / 24).sum(axis=1) if np.any(resolution) else 0
    )
    return -0.5 * (squares + np.linalg.slogdet(2 * np.pi * marginal)[1]) - rounding


def sample_path(log_transitions, densities, uniforms, first_state=-1, next_state=-1):
    """Returns the log-likelihood, and the path by inverse CDF. A state of −1 is not held.

    `log_transitions[step]` has the start row first, and there is one for the step after the last.
    """
    if not len(densities):
        return 0.0, np.zeros(0, int)
    start = (
        log_transitions[0][0] if first_state < 0 else np.where(np.arange(densities.shape[1]) == first_state, 0, -np.inf)
    )
    messages = [start + densities[0]]
    for moves, density in zip(log_transitions[1:-1], densities[1:], strict=True):
        messages.append(logsumexp(messages[-1][:, None] + moves[1:], axis=0) + density)
    messages[-1] = messages[-1] + (0 if next_state < 0 else log_transitions[-1][1:, next_state])
    path = []
    for step in reversed(range(len(messages))):
        logs = messages[step] + (log_transitions[step + 1][1:, path[-1]] if path else 0)
        path.append(np.searchsorted(np.cumsum(np.exp(logs - logsumexp(logs))), uniforms[step], side="right"))
    return logsumexp(messages[-1]), np.array(path[::-1])


def redraw_lanes(rig, redone):
    """Each lane's log-likelihood and path under the rig's parameters, from the random numbers of its last draw."""
    chains, lanes, log_rows = rig["chains"], rig["lanes"], rig["log_rows"]
    for index, lane in enumerate(lanes):
        chain = chains[lane["chain"]]
        own, k, key = rig.dataset.between(chain["series"], chain["series"] + 1), int(chain["k"]), int(chain["key"])
        sequence = (lanes["stretch"][chain["first_lane"] : index + 1] == 0).sum() - 1
        values = own.values[own.lengths[:sequence].sum() :][lane["start"] - lane["sequence_start"] :][: lane["length"]]
        parameters = rig.parameters(chain["states"] + np.arange(k), np.full(k, chain["series"]))
        resolution = rig.members[chain["series"]].priors.get("resolution", 0)
        densities = log_densities(rig.model.emission, values, parameters, resolution)
        cells = chain["cells"] + chain["room"] * np.arange(k + 1)[:, None] + np.arange(k)
        positions, sweep = range(lane["start"], lane["start"] + lane["length"]), int(chain["sweep"])
        if redone[index]:
            words = [philox(key, (position, 0, sweep, REDO << 24))[0] for position in positions]
        else:
            words = [philox(key, (position // 4, 0, sweep, PATH << 24))[position % 4] for position in positions]
        log_transitions = [log_rows[cells]] * (len(values) + 1)
        if rig.model.sliced:
            rows, ceiling = rig["rows"][cells], rig.workspace.args["slice_ceiling"]
            levels = rig["slices"][chain["path"] + np.arange(positions.start, positions.stop + 1)]
            log_transitions = np.where(
                rows > levels[:, None, None], np.log(np.maximum(rows, ceiling), dtype=float), -np.inf
            )
        yield sample_path(
            log_transitions, densities, (np.array(words) + 0.5) / 2**32, lane["first_state"], lane["next_state"]
        )
