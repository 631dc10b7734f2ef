"""Models: a file each, with its prior and its sweep."""

from gpuhmm.models.finite import FiniteHMM
from gpuhmm.models.infinite import InfiniteHMM
from gpuhmm.models.mixture import Mixture
from gpuhmm.models.model import Model
from gpuhmm.models.telescoping import TelescopingHMM

MODELS: dict[str, type[Model]] = {model.kind: model for model in (TelescopingHMM, InfiniteHMM, FiniteHMM, Mixture)}
