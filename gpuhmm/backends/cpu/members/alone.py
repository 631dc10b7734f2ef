"""What a team of threads does together, for a team of one."""

from gpuhmm.device.intrinsics import inlined


@inlined
def add_up(value: float) -> float:
    return value


@inlined
def wait() -> None:
    pass
