"""Models: a file each, with its prior and its sweep."""

from collections.abc import Iterable

from gpuhmm.errors import InputError
from gpuhmm.models.finite import FiniteHMM
from gpuhmm.models.infinite import InfiniteHMM
from gpuhmm.models.mixture import Mixture
from gpuhmm.models.model import Model
from gpuhmm.models.telescoping import TelescopingHMM

MODELS: dict[str, type[Model]] = {model.kind: model for model in (TelescopingHMM, InfiniteHMM, FiniteHMM, Mixture)}


def refuse_foreign_keys(kind: str, keys: Iterable[str]) -> None:
    """Say which model to use for a key that this one lacks."""
    for key in keys:
        takers = [name for name, model in MODELS.items() if key in model.__dataclass_fields__]
        if takers == ["finite"] != [kind] and key != "states":
            named = "vary = transitions" if key == "vary" else key
            raise InputError(
                f"{named} is for the finite model. First fit without it to find the number of regimes, "
                "and then give that number with --model finite --states N"
            )
        if key == "known" and kind not in takers:
            raise InputError(f"known states are for the finite and telescoping models, not the {kind} one")
