"""Values as spikes: the strongest first."""

import numpy as np

from spikeorder.arrays import Array
from spikeorder.kernels.jit import kernel


@kernel
def rank_code(values: Array, ascending: Array, cutoff: float, steps: int) -> tuple[Array, Array]:
    """`starts` and `index` of one spike for each value above `cutoff` times its sample's largest.

    The steps get equal shares of them, except that equal values fire together.
    """
    samples, size = values.shape
    starts, index = np.zeros(samples * steps + 1, np.int64), np.empty(values.size, np.int32)
    when, edges, filling = np.empty(size, np.int64), np.empty(steps), np.empty(steps, np.int64)
    for s in range(samples):
        least = max(0.0, cutoff * ascending[s, -1])
        count = size - np.searchsorted(ascending[s], least, "right")
        for t in range(steps):
            edges[t] = ascending[s, size - max(1, -(-(t + 1) * count // steps))]
        filling[:] = 0
        for n in range(size):
            if values[s, n] > least:
                step = 0
                for t in range(steps):
                    step += values[s, n] < edges[t]
                when[n] = step
                filling[step] += 1
        for t in range(steps):
            row = s * steps + t
            starts[row + 1], filling[t] = starts[row] + filling[t], starts[row]
        for n in range(size):
            if values[s, n] > least:
                index[filling[when[n]]] = n
                filling[when[n]] += 1
    return starts, index[: starts[-1]].copy()
