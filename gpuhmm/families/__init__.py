"""Emission families: a file each, whose mathematics runs on both backends."""

from gpuhmm.data.covariates import with_steps
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.options import is_named, listed
from gpuhmm.errors import InputError
from gpuhmm.families.autoregressive import Autoregressive
from gpuhmm.families.bernoulli import Bernoulli
from gpuhmm.families.beta import Beta
from gpuhmm.families.binomial import Binomial
from gpuhmm.families.categorical import Categorical
from gpuhmm.families.columns import Columns
from gpuhmm.families.distribution import Distribution as Distribution
from gpuhmm.families.emission import Emission
from gpuhmm.families.family import Family
from gpuhmm.families.gamma import Gamma
from gpuhmm.families.gaussian import Gaussian
from gpuhmm.families.lognormal import Lognormal
from gpuhmm.families.multinomial import Multinomial
from gpuhmm.families.negative_binomial import NegativeBinomial
from gpuhmm.families.poisson import Poisson
from gpuhmm.families.product import Product as Product
from gpuhmm.families.student_t import StudentT
from gpuhmm.families.von_mises import VonMises

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (Gaussian, Poisson, Categorical, StudentT, Autoregressive)
    + (NegativeBinomial, Gamma, Lognormal, VonMises, Beta, Bernoulli, Binomial, Multinomial)
}


def prepare(family: Family, dataset: Dataset) -> Dataset:
    """The dataset as a fit holds it: in the family's symbols, and with the steps' numbers if there is a season."""
    dataset = family.accept(dataset)
    return with_steps(dataset) if any(one.season for one in family.members()) else dataset


def check_terms(family: Family, dataset: Dataset) -> None:
    covariates = list(dict.fromkeys(column for column, _ in dataset.covariate_labels))
    for one in family.members():
        if one.exposure and not one.takes_exposure:
            raise InputError(f"an exposure is for counts, not for the {one.name} family")
        for name in one.shared:
            if name not in one.parameter_names and not any(is_named(column, [name]) for column in covariates):
                raise InputError(
                    f"shared names {name!r}, which is not one of {listed(one.parameter_names + covariates)}"
                )


def emission_of(family: Family, dataset: Dataset) -> Emission:
    """A family of one column is repeated over several."""
    if (count := len(dataset.columns)) == 1 or family.is_joint or isinstance(family, Product):
        return family.emission(dataset)
    return Columns([family.of_column(place, count) for place in range(count)], dataset)
