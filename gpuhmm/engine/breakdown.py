"""Notice series whose numbers broke down, so that their draws are never taken for a posterior."""

import numpy as np

from gpuhmm.backends.layout import MAX_STATES
from gpuhmm.emissions import Family
from gpuhmm.engine.batch import Member
from gpuhmm.engine.run import Draws
from gpuhmm.engine.snapshots import Unpadded

NARROWEST = 1e-7  # of the series' spread: float32 can't tell a narrower state's values apart
OVERFLOW = f"the slices needed more than {MAX_STATES:,} states; lower gamma, or give it a tighter prior"
COLLAPSE = "a state's variance collapsed onto tied values or a repeated column; set resolution, or fix the scale"
NOT_FINITE = "its likelihood is not finite; if values are tied, set resolution, and otherwise check the priors' units"


def breakdowns(family: Family, members: list[Member], draws: Draws) -> dict[int, str]:
    """The reason for each, by member."""
    found = dict.fromkeys(
        np.flatnonzero(~np.isfinite(draws.trace["log_likelihood"]).all(axis=(0, 2))).tolist(), NOT_FINITE
    )
    if "spread" in members[0].encoded.resolved and draws.snapshots:
        last = Unpadded(*map(np.concatenate, zip(*draws.snapshots[max(draws.snapshots)], strict=True)))
        occupied = last.occupancy > 0
        owners = np.repeat(last.chains // draws.trace.shape[2], last.sizes)[occupied]
        units = np.ones((len(owners), len(members[0].encoded.shared)))
        with np.errstate(all="ignore"):
            decoded = family.decode(last.parameters[occupied], {"centre": 0 * units, "spread": units})
            widths = (decoded.get("sd") or decoded["scale"]).values
            if "covariance" in decoded:  # a state may be narrow in a direction that is no column's
                widths = np.sqrt(np.abs(np.linalg.eigvalsh(np.nan_to_num(decoded["covariance"].values))))
        found |= dict.fromkeys(owners[~(widths > NARROWEST).all(axis=1)].tolist(), COLLAPSE)
    return found | dict.fromkeys(draws.overflowed, OVERFLOW)
