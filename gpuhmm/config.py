"""Models and run settings, from and to the tables of a config file."""

import dataclasses
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from gpuhmm import fields
from gpuhmm.effects import EFFECTS
from gpuhmm.errors import InputError
from gpuhmm.families import FAMILIES, Family, Gaussian, Product
from gpuhmm.families.stored_family import user_family
from gpuhmm.models import MODELS, Model, refuse_foreign_keys
from gpuhmm.selection.auto import Auto
from gpuhmm.settings import Settings

Config = dict[str, dict[str, Any]]
Built = TypeVar("Built")
NAMED_FAMILIES: dict[str, type[Family]] = {Auto.name: Auto, **FAMILIES}
IMPLIED = {"trials": "binomial", "error": "gaussian", "lags_of": "autoregressive"}  # the one family that takes each
TABLES = ("model", "emission", "run", "given")


def read(path: Path) -> Config:
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"can't read {path}: {error}") from None
    for name, table in config.items():
        if name not in TABLES or not isinstance(table, dict):
            raise InputError(
                f"{path}: {name!r} is out of place; keys go in the tables [model], [emission], [given] and [run]"
            )
    return config


def build(config: Config, densities: dict[str, Any] | None = None) -> tuple[Model, Settings]:
    """Build the model and the settings. `densities` are those of the user's own families, as a result stores them."""
    model, emission, run, given = (dict(config.get(name, {})) for name in TABLES)
    model |= {"given": given} if given else {}
    words = [word for table in (model, emission) for word in fields.names("vary", table.pop("vary", ()))]
    of_model, of_family = split_vary(words)
    model |= of_model
    emission |= of_family
    kind = fields.choice("kind", model.pop("kind", "finite" if given else "telescoping"), MODELS)
    refuse_foreign_keys(kind, model)
    built = build_family(emission, densities)
    return _construct(MODELS[kind], model, f"the {kind} model", built), _construct(Settings, run, "[run]")


def split_vary(words: str | Sequence[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keys of the model and of the family that say what varies between members."""
    given = [fields.choice("vary", word, (*EFFECTS, "transitions", "none")) for word in fields.names("vary", words)]
    others = tuple(word for word in given if word != "transitions")
    return {"vary": "transitions"} if "transitions" in given else {}, {"vary": others} if others else {}


def build_family(given: Any, densities: dict[str, Any] | None = None) -> Family:
    """Build a family from its table or its name.

    If `family` is itself a table by column, the result is a product. Priors with no `family` are the Gaussian's.
    """
    if isinstance(given, Family):
        return given
    table = dict(given) if isinstance(given, Mapping) else {"family": given}
    implied = next((IMPLIED[key] for key in table if key in IMPLIED), "gaussian")
    name = table.pop("family", "auto" if table.keys() <= set(_keys(Auto)) else implied)
    if name == "gaussian" and "window" in table:  # the states of windows are Gaussian
        for key in sorted(table.keys() - _keys(Auto)):
            raise InputError(f"window can't go with {key}")
        name = "auto"
    if isinstance(name, Mapping):
        families = {column: build_family(one, densities) for column, one in name.items()}
        return _construct(Product, table, "a product", families)
    if "definition" not in table:
        kind = NAMED_FAMILIES[fields.choice("family", name, NAMED_FAMILIES)]
    else:
        kind = user_family(name, table.pop("definition"), densities or {})
    return _construct(kind, table, f"the {name} family")


def with_keys(family: Family, keys: Mapping[str, Any]) -> Family:
    """The family with these keys set. It refuses any that it doesn't have."""
    if "window" in keys and family == Gaussian():
        family = Auto()
    if family == Auto() and keys.keys() & IMPLIED.keys():
        return build_family(keys)
    _check_keys(type(family), keys, f"the {family.name} family")
    return dataclasses.replace(family, **keys) if keys else family


def describe(model: Model, settings: Settings) -> Config:
    """The config from which `build` would make this model and these settings."""
    keys: dict[str, Any] = {"kind": model.kind} | _set_keys(model)
    given = {"given": keys.pop("given")} if "given" in keys else {}
    return {"model": keys, "emission": model.emission.describe(), "run": _set_keys(settings)} | given


def _keys(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind) if field.name not in ("emission", "families")]


def _set_keys(instance: Any) -> dict[str, Any]:
    return {key: value for key in _keys(instance) if (value := getattr(instance, key)) is not None}


def _construct(kind: type[Built], table: Mapping[str, Any], owner: str, *arguments: Any) -> Built:
    _check_keys(kind, table, owner)
    return kind(*arguments, **table)


def _check_keys(kind: type, table: Mapping[str, Any], owner: str) -> None:
    for key in table:
        if key not in _keys(kind):
            raise InputError(f"{owner} has no key {key!r}; its keys are {', '.join(_keys(kind))}")
