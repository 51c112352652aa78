"""Features that depend on the order of first-spike times and on nothing else."""

import numpy as np
from array_api_compat import array_namespace

from spikeorder.arrays import Tensor

#: The gap, in steps, over which the gradient of a comparison fades.
SOFTNESS = 3.0


def earlier(gap: Tensor) -> Tensor:
    """sign(gap), with the gradient of a tanh."""
    xp = array_namespace(gap)
    if not getattr(gap, "requires_grad", False):
        return xp.sign(gap)
    soft = xp.tanh(gap / SOFTNESS)
    return xp.sign(gap.detach()) + (soft - soft.detach())


def pairwise(times: Tensor) -> Tensor:
    """For each pair i < j: 1 if i fired first, -1 if j did, and 0 for a tie."""
    first, second = np.triu_indices(times.shape[1], 1)
    return earlier(times[:, second] - times[:, first])
