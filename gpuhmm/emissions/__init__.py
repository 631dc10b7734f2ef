"""Emission families: a file each, with a header of the same name in `kernels/families/`."""

from gpuhmm.emissions.autoregressive import Autoregressive
from gpuhmm.emissions.categorical import Categorical
from gpuhmm.emissions.family import Family
from gpuhmm.emissions.gaussian import Gaussian
from gpuhmm.emissions.poisson import Poisson
from gpuhmm.emissions.student_t import StudentT

FAMILIES: dict[str, type[Family]] = {
    family.name: family for family in (Gaussian, Poisson, Categorical, StudentT, Autoregressive)
}
