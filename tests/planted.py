"""Samplers with the errors of the usual write-ups, which the statistical tests must notice."""

import numpy as np

from gpuhmm import TelescopingHMM
from gpuhmm.models.priors import k_tables


class WithoutFirstStates(TelescopingHMM):
    """For one sequence the first state's factor is 1/K, and this cancels it."""

    def tables(self):
        log_prior = self.log_k_prior()
        return k_tables(log_prior + np.log(np.arange(1, len(log_prior) + 1)))
