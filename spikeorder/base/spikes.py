"""Spike tensors held as lists of the neurons that fired."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, TypeAlias

import numpy as np

from spikeorder.base.arrays import Array, Shape
from spikeorder.base.errors import DataError


@dataclass(frozen=True, eq=False)
class SparseSpikes:
    """A boolean tensor that lists the neurons which fired. `numpy.asarray` makes it dense.

    With `row = sample * steps + step`, the neurons that fired are `index[starts[row]:starts[row +
    1]]`. A slice takes consecutive samples.

    Args:
        shape: The tensor's shape, (samples, steps, *neurons).
        starts: Where each row starts in `index`, and at last where the final one ends.
        index: The neurons, numbered in C order. A row lists each at most once, in any order.

    Example:
        >>> spikes = so.SparseSpikes.of(np.array([[[0, 1, 0], [1, 0, 1]]], bool))
        >>> spikes.starts.tolist(), spikes.index.tolist()
        ([0, 1, 3], [1, 0, 2])
    """

    shape: Shape
    starts: Array
    index: Array

    @classmethod
    def from_positions(cls, shape: Shape, positions: Array) -> SparseSpikes:
        """Make spikes from their places in the flattened tensor.

        Args:
            shape: (samples, steps, *neurons).
            positions: Each spike's place, in ascending order.

        Returns:
            The spikes.
        """
        size = prod(shape[2:])
        starts = np.searchsorted(positions, np.arange(shape[0] * shape[1] + 1) * size)
        # NumPy divides by a constant several times as fast as it takes the remainder.
        return cls(shape, starts, (positions - positions // size * size).astype(np.int32))

    @classmethod
    def of(cls, spikes: Spikes) -> SparseSpikes:
        """Take spikes in either form.

        Args:
            spikes: Sparse spikes, or an array in which each value other than 0 is one spike.

        Returns:
            The sparse spikes.
        """
        if isinstance(spikes, SparseSpikes):
            return spikes
        return cls.from_positions(spikes.shape, np.flatnonzero(spikes))

    def checked(self) -> SparseSpikes:
        """Make sure that a kernel can follow the indices.

        Returns:
            These spikes, in the types of integer that the kernels take.

        Raises:
            DataError: `starts` or `index` does not fit `shape`.
        """
        starts, index = np.asarray(self.starts, np.int64), np.asarray(self.index)
        if not (
            starts.shape == (self.shape[0] * self.shape[1] + 1,)
            and (starts[0], starts[-1]) == (0, len(index))
            and (starts[1:] >= starts[:-1]).all()
            and index.min(initial=0) >= 0
            and index.max(initial=0) < prod(self.shape[2:])
        ):
            raise DataError(f"the starts and indices of these spikes do not fit shape {self.shape}")
        return SparseSpikes(self.shape, starts, np.ascontiguousarray(index, np.int32))

    def rows(self) -> Array:
        """Say when each spike was fired.

        Returns:
            `sample * steps + step` for each entry of `index`.
        """
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def positions(self) -> Array:
        """Locate the spikes in the flattened tensor.

        Returns:
            Their places, in ascending order.
        """
        return np.sort(self.rows() * prod(self.shape[2:]) + self.index)

    def coordinates(self) -> tuple[Array, ...]:
        """Locate the spikes as `numpy.nonzero` would.

        Returns:
            An array for each axis of (sample, step, *neuron), with an entry for each spike.
        """
        return np.unravel_index(self.positions(), self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, samples: slice) -> SparseSpikes:
        first, last, stride = samples.indices(len(self))
        if stride != 1:
            raise IndexError("sparse spikes are sliced by consecutive samples")
        last, steps = max(first, last), self.shape[1]
        starts = self.starts[first * steps : last * steps + 1]
        index = self.index[starts[0] : starts[-1]]
        return SparseSpikes((last - first, *self.shape[1:]), starts - starts[0], index)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        dense = np.zeros((len(self.starts) - 1, prod(self.shape[2:])), dtype or bool)
        dense[self.rows(), self.index] = 1
        return dense.reshape(self.shape)


Spikes: TypeAlias = Array | SparseSpikes


def count(spikes: Spikes) -> int:
    """The number of spikes."""
    return len(spikes.index) if isinstance(spikes, SparseSpikes) else int(np.count_nonzero(spikes))


def join(parts: Sequence[Any]) -> Any:
    """Concatenate arrays, or sparse spikes, along the samples."""
    if len(parts) == 1:
        return parts[0]
    if not isinstance(parts[0], SparseSpikes):
        return np.concatenate(parts)
    counts = np.concatenate([[0], *(np.diff(part.starts) for part in parts)])
    shape = (sum(map(len, parts)), *parts[0].shape[1:])
    return SparseSpikes(shape, np.cumsum(counts), np.concatenate([part.index for part in parts]))


def join_steps(parts: Sequence[SparseSpikes]) -> SparseSpikes:
    """Concatenate the spikes of one sample along the steps."""
    joined = join(parts)
    return SparseSpikes((1, len(joined.starts) - 1, *joined.shape[2:]), joined.starts, joined.index)


def as_spikes(values: Array) -> Array:
    """Zeros and ones of any type, as booleans."""
    spikes = values.astype(bool, copy=False)
    if values.dtype != bool and not np.array_equal(spikes, values):
        raise DataError("spikes must be 0 or 1; for other values use the 'frames' encoder")
    return spikes
