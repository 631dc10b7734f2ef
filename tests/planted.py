"""Samplers with the errors of the usual write-ups, which the statistical tests must notice."""

import numpy as np

from gpuhmm import InfiniteHMM, TelescopingHMM
from gpuhmm.backends.ops import Op
from gpuhmm.models.priors import k_tables


class WithoutFirstStates(TelescopingHMM):
    """For one sequence the first state's factor is 1/K, and this cancels it."""

    def tables(self):
        log_prior = self.log_k_prior()
        return k_tables(log_prior + np.log(np.arange(1, len(log_prior) + 1)))


class WithoutLabellings(TelescopingHMM):
    """Leaves out K!/(K − K+)!."""

    def tables(self):
        tables = super().tables()
        weights = np.where(np.isfinite(tables["k_weights"]), np.append(0, self.log_k_prior()), -np.inf)
        return tables | {"k_weights": weights}  # the tails are still upper bounds


class RowsBeforeWeights(InfiniteHMM):
    def sweep(self, sampler):
        run = sampler.run

        def reordered(*ops):
            first_sweep = not sampler.workspace.read("margins")["log_tail"].any()
            run(*(ops[::-1] if ops[0] is Op.UPDATE_HIERARCHY and not first_sweep else ops))

        sampler.run = reordered
        super().sweep(sampler)
        del sampler.run


class CappedSticks(InfiniteHMM):
    """The filter sees six states at most."""

    def sweep(self, sampler):
        run = sampler.run

        def capped(*ops):
            for op in ops:
                run(op)
                if op is Op.MAKE_STATES:
                    chains = sampler.workspace.read("chains")
                    chains["k"] = np.minimum(chains["k"], np.maximum(chains["k_plus"], 6))
                    sampler.workspace.write("chains", chains)

        sampler.run = capped
        super().sweep(sampler)
        del sampler.run
