"""A convolution whose maps race: at each position, only the first neuron to cross ever fires.

Without leak, nothing at one position depends on another. So each position takes its input spikes in
order, with its potentials in the nearest cache, and stops at its spike.
"""

from typing import Any, NamedTuple

import numpy as np

from spikeorder.base.arrays import FLOAT32_UNITS, GRID, Array, Shape, aligned
from spikeorder.base.jit import inline, kernel
from spikeorder.engine.kernels.lanes import (
    LANES,
    currents,
    filled,
    highest,
    load,
    lowest_bit,
    only,
    plus,
    store,
)

#: So many maps are summed at once, in registers.
BAND = 4 * LANES


class Rivals(NamedTuple):
    """The racing maps, filled up to whole bands."""

    #: The weights in grid units, as a row for each tap, and the potentials that must be passed.
    rows: Array
    limit: Array
    #: So many inputs bring no map past its limit, and so many always add up without rounding.
    too_few: int
    exact: int

    @classmethod
    def of(cls, weight: Array, limit: Array) -> "Rivals":
        """From weights on the grid, (maps, *kernel)."""
        units = weight.reshape(len(weight), -1).T * np.float32(GRID)
        heaviest = max(1, int(np.abs(units).max()))
        exact = int(FLOAT32_UNITS) // heaviest
        too_few = int(np.clip(float(limit.min()) * GRID // heaviest, 0, exact))
        rows, limit = padded(units, 0, np.int32, BAND), padded(limit, np.inf, np.float32, BAND)
        return cls(rows, limit, too_few, exact)


def padded(values: Array, filler: float, dtype: type, multiple: int = LANES) -> Array:
    """The values, with their last axis filled up to a `multiple`."""
    wide = aligned((*values.shape[:-1], -(-values.shape[-1] // multiple) * multiple), dtype)
    wide[..., : values.shape[-1]], wide[..., values.shape[-1] :] = values, filler
    return wide


@kernel
def race(
    starts: Array,
    index: Array,
    steps: int,
    sizes: tuple[Shape, Shape, Shape, Shape],
    maps: Rivals,
    v: Array,
) -> tuple[Array, Array, Array]:
    """The layer's spikes as `starts` and `index`, and the potential of each.

    `sizes` holds the height and width of the input, the kernel, the padding and the output.
    `v` is room for a float32 potential of each map.
    """
    (_, in_width), (tall, wide), _, (height, width) = sizes
    samples, plane, columns = (len(starts) - 1) // steps, height * width, in_width + wide - 1
    ends, count = np.zeros(len(starts), np.int64), 0
    room = min(samples * plane, len(index) * tall * wide)
    fired, heights = np.empty(room, np.int32), np.empty(room, np.float32)
    when, who = np.empty(plane, np.int64), np.empty(plane, np.int64)
    reached, filling = np.empty(plane, np.float32), np.empty(steps + 1, np.int64)
    top, left = tall - 1 - sizes[2][0], wide - 1 - sizes[2][1]
    for sample in range(samples):
        bounds, arrivals = _arrivals(starts[sample * steps :], index, steps, sizes)
        filling[:] = 0
        for y in range(height):
            for x in range(width):
                cell, place = (y + top) * columns + x + left, y * width + x
                step, winner, potential = _first(arrivals, bounds[cell], bounds[cell + 1], maps, v)
                when[place], who[place], reached[place] = step, winner, potential
                filling[step] += 1
        for step in range(steps):
            filling[step], count = count, count + filling[step]
            ends[sample * steps + step + 1] = count
        for place in range(plane):
            if when[place] >= 0:
                at = filling[when[place]]
                fired[at], heights[at] = who[place] * plane + place, reached[place]
                filling[when[place]] += 1
    return ends, fired[:count].copy(), heights[:count].copy()


@inline
def _arrivals(
    starts: Array, index: Array, steps: int, sizes: tuple[Shape, Shape, Shape, Shape]
) -> tuple[Array, Array]:
    """For each position that a kernel can reach, its inputs in order, as step * 2^32 + tap."""
    (in_height, in_width), (tall, wide) = sizes[:2]
    columns, in_plane = in_width + wide - 1, np.uint32(in_height * in_width)
    bounds = np.zeros((in_height + tall - 1) * columns + 2, np.int64)
    for n in range(starts[0], starts[steps]):
        y, x = divmod(np.uint32(index[n]) % in_plane, np.uint32(in_width))
        for i in range(tall):
            # Differences, so that the first running sum below gives counts.
            at = (np.int64(y) + i) * columns + np.int64(x)
            bounds[np.uint64(at + 1)] += 1
            bounds[np.uint64(at + 1 + wide)] -= 1
    here = total = 0
    for cell in range(1, len(bounds)):
        here += bounds[cell]
        bounds[cell], total = total, total + here
    arrivals = np.empty(total, np.int64)
    for step in range(steps):
        for n in range(starts[step], starts[step + 1]):
            source, place = divmod(np.uint32(index[n]), in_plane)
            y, x = divmod(place, np.uint32(in_width))
            last = (step << 32) + (np.int64(source) + 1) * tall * wide - 1
            for i in range(tall):
                at = (np.int64(y) + i) * columns + np.int64(x) + 1
                for j in range(wide):
                    free = bounds[np.uint64(at + j)]
                    arrivals[np.uint64(free)] = last - i * wide - j
                    bounds[np.uint64(at + j)] = free + 1
    return bounds, arrivals


@inline
def _first(
    arrivals: Array, first: int, last: int, maps: Rivals, v: Array
) -> tuple[int, int, np.float32]:
    """The step, map and potential of one position's spike. The step is -1 if it has none."""
    limit, nothing = maps.limit, filled(np.float32(0))
    # The steps in which no map can cross are taken together, unless that could round differently.
    start, n = first, first + maps.too_few * (last - first <= maps.exact)
    while n < last:
        step = arrivals[np.uint64(n)] >> 32
        while n < last and arrivals[np.uint64(n)] >> 32 == step:
            n += 1
        crossed = nothing
        for band in range(0, len(limit), BAND):
            sums = _summed(arrivals, start, n, maps.rows, band)
            for part in range(len(sums)):
                k = band + part * LANES
                u = (nothing if start == first else load(v, k)) + currents(sums[part])
                store(v, k, u)
                crossed = np.maximum(crossed, only(u, u > load(limit, k)))
        best, start = highest(crossed), n
        if best > 0:
            for k in range(0, len(limit), LANES):
                u = load(v, k)
                winners = np.int64(u > load(limit, k)) & np.int64(u >= best)
                if winners:
                    return step, k + lowest_bit(winners), best
    return -1, 0, np.float32(0)


@inline
def _summed(arrivals: Array, first: int, last: int, rows: Array, band: int) -> Any:
    """What those arrivals give to one band of maps."""
    a, b, c, d = _band(arrivals[np.uint64(first)], rows, band)
    for n in range(first + 1, last):
        more = _band(arrivals[np.uint64(n)], rows, band)
        a, b, c, d = plus(a, more[0]), plus(b, more[1]), plus(c, more[2]), plus(d, more[3])
    return a, b, c, d


@inline
def _band(arrival: int, rows: Array, band: int) -> Any:
    k = (arrival & (2**32 - 1)) * rows.shape[1] + band
    return (
        load(rows, k),
        load(rows, k + LANES),
        load(rows, k + 2 * LANES),
        load(rows, k + 3 * LANES),
    )
