"""Batch inference for Bayesian hidden Markov models whose number of states is unknown."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpuhmm.errors import InputError

if TYPE_CHECKING:
    from gpuhmm.answers import plots
    from gpuhmm.api import fit, merge
    from gpuhmm.families import (
        Autoregressive,
        Bernoulli,
        Beta,
        Binomial,
        Categorical,
        Distribution,
        Gamma,
        Gaussian,
        Lognormal,
        Multinomial,
        NegativeBinomial,
        Poisson,
        Product,
        StudentT,
        VonMises,
    )
    from gpuhmm.fitted import Fit, load
    from gpuhmm.models import FiniteHMM, InfiniteHMM, Mixture, TelescopingHMM
    from gpuhmm.selection.auto import Auto

__version__ = "0.1.0"
__all__ = [
    "Auto",
    "Autoregressive",
    "Bernoulli",
    "Beta",
    "Binomial",
    "Multinomial",
    "Categorical",
    "Distribution",
    "FiniteHMM",
    "Fit",
    "Gamma",
    "Gaussian",
    "InfiniteHMM",
    "InputError",
    "Lognormal",
    "Mixture",
    "NegativeBinomial",
    "Poisson",
    "Product",
    "StudentT",
    "TelescopingHMM",
    "VonMises",
    "fit",
    "load",
    "merge",
    "plots",
]


def __getattr__(name: str) -> Any:
    """Names load on first use, so that the command line starts without Numba or pandas."""
    if name == "plots":
        return import_module("gpuhmm.answers.plots")
    for module in ("families", "selection.auto", "models", "fitted", "api") if name in __all__ else ():
        if found := getattr(import_module(f"gpuhmm.{module}"), name, None):
            return found
    raise AttributeError(f"module 'gpuhmm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
