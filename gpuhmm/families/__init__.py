"""Emission families: a file each, whose mathematics runs on both backends."""

from gpuhmm.families.autoregressive import Autoregressive
from gpuhmm.families.categorical import Categorical
from gpuhmm.families.family import Family
from gpuhmm.families.gaussian import Gaussian
from gpuhmm.families.poisson import Poisson
from gpuhmm.families.student_t import StudentT

FAMILIES: dict[str, type[Family]] = {
    family.name: family for family in (Gaussian, Poisson, Categorical, StudentT, Autoregressive)
}
