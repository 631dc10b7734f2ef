"""A family that names another for each column."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from gpuhmm.data.cells import natural
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.options import Reading, is_named, listed
from gpuhmm.errors import InputError
from gpuhmm.families.categorical import Categorical
from gpuhmm.families.columns import Columns
from gpuhmm.families.emission import Emission
from gpuhmm.families.family import TERM_KEYS, Family
from gpuhmm.families.gaussian import Gaussian

OTHERS = "*"


@dataclass(frozen=True)
class Product(Family):
    """`families` are by column name or pattern, and naming a column makes it a value. "*" is for any other values.

    Covariates, the exposure, the season, `shared` and `vary` go to each column that can take them.
    """

    name = "product"

    families: Mapping[str, Family]

    def __post_init__(self) -> None:
        super().__post_init__()
        kinds = self.families.values() if isinstance(self.families, Mapping) else ()
        if not kinds or not all(isinstance(one, Family) and one.name not in ("product", "auto") for one in kinds):
            raise InputError(
                f'a product needs a family for each column, such as {{"x": Gamma()}}, not {self.families!r}'
            )

    @property
    def title(self) -> str:
        return " and ".join(dict.fromkeys(one.name for one in self.families.values()))

    @property
    def takes_exposure(self) -> bool:
        return any(one.takes_exposure for one in self.families.values())

    @property
    def parameter_names(self) -> list[str]:
        return list(dict.fromkeys(name for one in self.families.values() for name in one.parameter_names))

    def members(self) -> list[Family]:
        return [self, *self.families.values()]

    def describe(self) -> dict[str, Any]:
        terms = {key: value for key, value in super().describe().items() if key in TERM_KEYS}
        return {"family": {column: one.describe() for column, one in self.families.items()}} | terms

    def reading(self, reading: Reading) -> Reading:
        named = {column: one for column, one in self.families.items() if column != OTHERS}
        value = tuple(dict.fromkeys([*reading.value, *named]))
        kinds = {column: one.symbolic for column, one in self.families.items()}
        symbols = [symbol for one in self.families.values() for symbol in one.reading(reading).symbols]
        return replace(super().reading(reading), value=value, symbolic=None, symbolic_columns=kinds, symbols=symbols)

    def with_priors(self, keys: Mapping[str, Any]) -> Family:
        """The product under one state's priors, which `keys` gives by column."""
        for column, own in keys.items():
            if column not in self.families or not isinstance(own, Mapping):
                columns = listed(list(self.families))
                raise InputError(f"a state's priors need a table for each of some of the columns {columns}")
        for column, own in keys.items():  # for its refusals, which depend on the terms that the column will get
            self._with_terms(self.families[column]).with_priors(own)
        families = {column: one.with_priors(keys.get(column, {})) for column, one in self.families.items()}
        return replace(self, families=families)

    def with_common_resolution(self, state_priors: Sequence[Mapping[str, Any]]) -> Family:
        families = {}
        for column, one in self.families.items():
            families[column] = one.with_common_resolution([keys.get(column, {}) for keys in state_priors])
        return replace(self, families=families)

    def of_columns(self, dataset: Dataset) -> Iterator[Family]:
        """Each column's family, with the terms that it takes."""
        for column in dataset.columns:
            keys = [key for key in self.families if key != OTHERS and is_named(column, [key])]
            default = Categorical() if column in dataset.text_columns else Gaussian()
            yield self._with_terms(self.families[keys[0]] if keys else self.families.get(OTHERS, default))

    def _with_terms(self, family: Family) -> Family:
        if family.symbolic:
            return family
        terms: dict[str, Any] = {key: getattr(family, key) or getattr(self, key) for key in TERM_KEYS}
        terms["covariate"] = (*self.covariate, *family.covariate)
        of_others = set(self.parameter_names) - set(family.parameter_names)
        terms["shared"] = tuple(name for name in (*self.shared, *family.shared) if name not in of_others)
        terms["exposure"] = terms["exposure"] if family.takes_exposure else family.exposure
        return replace(family, **terms)

    def for_data(self, dataset: Dataset) -> Self:
        families = dict(self.families)
        for place, column in enumerate(dataset.columns):
            key = next((key for key in families if key != OTHERS and is_named(column, [key])), OTHERS)
            families |= {key: families[key].for_data(dataset.column(place))} if key in families else {}
        return replace(self, families=families)

    def accept(self, dataset: Dataset) -> Dataset:
        families = enumerate(self.of_columns(dataset))
        alphabets = [one.accept(dataset.column(place)).symbols or [] for place, one in families]
        return dataset.in_alphabet(sorted(set().union(*alphabets), key=natural)) if dataset.symbols else dataset

    def emission(self, dataset: Dataset) -> Emission:
        families = list(self.of_columns(dataset))
        if (self.covariate or self.season) and all(one.symbolic for one in families):
            raise InputError(f"{listed(dataset.columns)} hold symbols, which have no mean for a term to act on")
        return Columns(families, dataset)
