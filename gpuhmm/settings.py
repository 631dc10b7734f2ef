"""How many chains to run, and for how long."""

from dataclasses import dataclass
from typing import NamedTuple

from gpuhmm import fields
from gpuhmm.backends import BACKENDS
from gpuhmm.errors import InputError

MAX_CHAINS = 1_000_000
MAX_SWEEPS = 100_000_000
MAX_DRAWS = 200_000_000  # of one series, over its chains: 4.8 GB
DRAWS = 1000  # a chain; checking on fewer often misses a minor mode
FIRST_CHECK = 1500  # sweeps
WARM_DRAWS, WARM_CHECK = 300, 450
BUDGET = 48_000  # sweeps
SPACINGS = (1, 2, 4, 5, 10, 20, 25, 50, 125, 250, 500, 1000)  # of parameter draws: those that a later stage still keeps
WARM_SPACINGS = (1, 2, 3, 5, 6, 10, 15, 25, 30, 50, 75, 150, 300)
FREE_SETTINGS = ("backend", "memory", "checkpoint_every")  # a job stays the same job when these change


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
    parameter_draws: int = 200  # for each series, over all its chains
    backend: str = "auto"
    memory: str | int | None = None
    checkpoint_every: float = 300.0
    warm: bool | None = None  # the chains start from an earlier fit's draws, and so are checked sooner

    def __post_init__(self) -> None:
        fields.whole("chains", self.chains, 1, MAX_CHAINS)
        for name, least in (("warmup", 0), ("draws", 1), ("max_sweeps", FIRST_CHECK)):
            if getattr(self, name) is not None:
                fields.whole(name, getattr(self, name), least, MAX_SWEEPS)
        fields.whole("seed", self.seed, 0, 2**63 - 1)
        fields.whole("parameter_draws", self.parameter_draws, 1, MAX_SWEEPS)
        fields.positive("checkpoint_every", self.checkpoint_every)
        _ = self.memory_bytes
        fields.choice("backend", self.backend, BACKENDS)
        if self.chains * (self.draws or DRAWS) > MAX_DRAWS:
            raise InputError(f"chains × draws is {self.chains * (self.draws or DRAWS):,}; the limit is {MAX_DRAWS:,}")
        if self.fixed and self.max_sweeps:
            raise InputError("max_sweeps is for a run that stops when converged, so it can't go with warmup or draws")

    @property
    def memory_bytes(self) -> int | None:
        return None if self.memory is None else fields.size("memory", self.memory)

    @property
    def fixed(self) -> bool:
        return self.warmup is not None or self.draws is not None

    def stages(self) -> list[Stage]:
        """Each stage doubles the run and its thinning, and keeps the last two thirds of it."""
        if self.fixed:
            warmup, draws = DRAWS if self.warmup is None else self.warmup, self.draws or DRAWS
            return [_stage(warmup + draws, draws, 1, -(-draws // -(-self.parameter_draws // self.chains)))]
        draws, first, spacings = (
            (WARM_DRAWS, WARM_CHECK, WARM_SPACINGS) if self.warm else (DRAWS, FIRST_CHECK, SPACINGS)
        )
        spacing = next((gap for gap in spacings if draws // gap * self.chains <= self.parameter_draws), draws)
        doublings = int((self.max_sweeps or BUDGET) // first).bit_length()
        return [_stage(first << stage, draws, 1 << stage, spacing) for stage in range(doublings)]


def _stage(last: int, draws: int, thinning: int, spacing: int) -> Stage:
    backwards = range(last, last - draws * thinning, -thinning)
    return Stage(backwards[::-1], backwards[::spacing][::-1])
