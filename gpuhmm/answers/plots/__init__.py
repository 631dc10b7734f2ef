"""The report's plots. Each draws on `axes`, or else on a new pyplot figure, and returns the axes."""

from gpuhmm.answers.plots.model import autocorrelation, residuals, switching, transitions
from gpuhmm.answers.plots.sampler import hierarchy, overview, state_counts, trace
from gpuhmm.answers.plots.series import changes, densities, forecast, members, probabilities, regimes
from gpuhmm.answers.plots.style import MAIN, MUTED, SECOND, colour

__all__ = [
    "MAIN",
    "MUTED",
    "SECOND",
    "autocorrelation",
    "changes",
    "colour",
    "densities",
    "forecast",
    "hierarchy",
    "members",
    "overview",
    "probabilities",
    "regimes",
    "residuals",
    "state_counts",
    "switching",
    "trace",
    "transitions",
]
