"""States' densities on the host, for the few answers that need them outside a filter."""

import numpy as np

from gpuhmm.backends.cpu.workspace import densities_address
from gpuhmm.backends.specialisation import Specialisation
from gpuhmm.compiling import compiled
from gpuhmm.device.intrinsics import WIDTH
from gpuhmm.device.intrinsics.elementary import LN2
from gpuhmm.device.intrinsics.pointers import call, pointer_to


def log_densities(family: Specialisation, features: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """[step, state], less the family's offset."""
    count = len(coefficients)
    groups = -(-count // WIDTH)
    packed = np.resize(coefficients, (groups, WIDTH, coefficients.shape[1])).mT.astype(np.float32, order="C")
    found = np.empty((len(features), groups * WIDTH), np.float32)
    _densities(densities_address(family), np.ascontiguousarray(features, np.float32), packed, found)
    return LN2 * np.nan_to_num(found[:, :count], nan=-np.inf, neginf=-np.inf).astype(float)


@compiled
def _densities(address: int, features: np.ndarray, packed: np.ndarray, found: np.ndarray) -> None:
    coefficients = pointer_to(packed)
    call(address, (coefficients, coefficients, len(packed), pointer_to(features), len(features), pointer_to(found)))
