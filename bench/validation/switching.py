"""Two-state fits with a covariate on the transitions, beside their published maximum-likelihood estimates."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from scipy.special import logit

import gpuhmm
from bench.validation.common import Rows, save
from bench.validation.real import interval

ELK = {
    ("mean", "step"): (0.355, 3.364),
    ("sd", "step"): (0.378, 4.329),
    ("mean", "angle"): (-2.996, 0.125),
    ("concentration", "angle"): (0.600, 0.228),
}
# The log odds of leaving each state at the covariate's mean, and their slopes for a standard deviation of it.
ELK_TRANSITIONS, SPEED_TRANSITIONS = ((-2.05, -0.69), (-0.36, 1.08)), ((-0.95, -2.47), (1.39, -3.58))


def covariates(folder: Path) -> Rows:
    speed = pd.read_csv(folder / "speed.csv")
    speed["Pacc"] = speed["Pacc"].shift()
    elk = {"data": folder / "elk.csv", "family": {"step": "gamma", "angle": "von_mises"}, "pooled": True}
    both = {("mean", "rt"): (5.517, 6.391), ("mean", "corr"): (0.525, 0.902)}
    cases = {
        "Elk": (elk, "dist_water", ELK, ELK_TRANSITIONS),
        "Speed, rt": ({"data": speed, "value": "rt", "family": "gaussian"}, "Pacc", {}, SPEED_TRANSITIONS),
        "Speed, rt and corr": ({"data": speed, "family": {"rt": "gaussian", "corr": "bernoulli"}}, "Pacc", both, ()),
    }
    rows = [["Data", "Quantity", "Published", "With the covariate", "Without"]]
    for name, (options, covariate, published, transitions) in cases.items():
        fits = [
            gpuhmm.fit(
                model=gpuhmm.FiniteHMM(states=2, transition_covariate=own),
                parameter_draws=2000,
                progress=False,
                **options,
            )
            for own in (covariate, None)
        ]
        draws = [fit.relabelled() for fit in fits]
        rows.append([name, "status", "", *(fit.status.item() for fit in fits)])
        for (parameter, column), values in published.items():
            for state, value in enumerate(values):
                rows.append(
                    [
                        "",
                        f"{parameter} of {column}, state {state}",
                        f"{value:g}",
                        *(interval(own[parameter].sel(column=column, state=state), value) for own in draws),
                    ]
                )
        unit = pd.read_csv(folder / "elk.csv")[covariate].std() if name == "Elk" else speed[covariate].std()
        figures = {"log odds": logit(draws[0]["transition"]), "slope": unit * draws[0]["transition_slope"][..., 0]}
        for (quantity, own), values in zip(figures.items(), transitions, strict=False):
            rows += [
                ["", f"{quantity} of leaving {state}", f"{value:g}", interval(own[:, state, 1 - state], value), ""]
                for state, value in enumerate(values)
            ]
        if name == "Elk":
            gpuhmm.plots.switching(
                fits[0], covariate, axes=(figure := Figure((10, 3.4), layout="constrained")).subplots(1, 2)
            )
            save(figure, "elk")
    return rows
