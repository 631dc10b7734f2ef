"""How many chains to run, and for how long."""

from dataclasses import dataclass
from typing import NamedTuple

from gpuhmm import fields
from gpuhmm.backends import BACKENDS
from gpuhmm.errors import InputError

MAX_CHAINS = 1_000_000
MAX_SWEEPS = 100_000_000
DRAWS = 1000  # a chain; checking on fewer often misses a minor mode
FIRST_CHECK = 1500  # sweeps
BUDGET = 48_000  # sweeps
PARAMETER_DRAWS = 100  # for each series, over all its chains
SPACINGS = (10, 25, 50, 125, 250, 500, 1000)  # of parameter draws: those whose sweeps a later stage still keeps


class Stage(NamedTuple):
    """The sweeps, counted from 1, that are a series' draws if it stops at the last of them."""

    draws: range
    parameter_draws: range


@dataclass(frozen=True)
class Settings:
    chains: int = 4
    warmup: int | None = None
    draws: int | None = None
    max_sweeps: int | None = None
    seed: int = 0
    backend: str = "auto"

    def __post_init__(self) -> None:
        fields.whole("chains", self.chains, 1, MAX_CHAINS)
        for name, least in (("warmup", 0), ("draws", 1), ("max_sweeps", FIRST_CHECK)):
            if getattr(self, name) is not None:
                fields.whole(name, getattr(self, name), least, MAX_SWEEPS)
        fields.whole("seed", self.seed, 0, 2**63 - 1)
        fields.choice("backend", self.backend, BACKENDS)
        if self.fixed and self.max_sweeps:
            raise InputError("max_sweeps is for a run that stops when converged, so it can't go with warmup or draws")

    @property
    def fixed(self) -> bool:
        return self.warmup is not None or self.draws is not None

    def stages(self) -> list[Stage]:
        """Each stage doubles the run and its thinning, and keeps the last two thirds of it."""
        if self.fixed:
            warmup, draws = DRAWS if self.warmup is None else self.warmup, self.draws or DRAWS
            return [_stage(warmup + draws, draws, 1, -(-draws // -(-PARAMETER_DRAWS // self.chains)))]
        spacing = next((gap for gap in SPACINGS if DRAWS // gap * self.chains <= PARAMETER_DRAWS), DRAWS)
        doublings = int((self.max_sweeps or BUDGET) // FIRST_CHECK).bit_length()
        return [_stage(FIRST_CHECK << stage, DRAWS, 1 << stage, spacing) for stage in range(doublings)]


def _stage(last: int, draws: int, thinning: int, spacing: int) -> Stage:
    backwards = range(last, last - draws * thinning, -thinning)
    return Stage(backwards[::-1], backwards[::spacing][::-1])
