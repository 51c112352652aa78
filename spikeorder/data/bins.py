"""Events in time bins."""

from collections.abc import Iterator
from math import prod

import numpy as np

from spikeorder.base.arrays import Array, Shape
from spikeorder.base.errors import DataError
from spikeorder.base.spikes import SparseSpikes
from spikeorder.data.recording import Recording

#: With bins of 10 ms, this is 46 hours.
MAX_BINS = 2**24
MAX_DENSE_VALUES = 2**31


def bin_count(recording: Recording, bin_us: int) -> int:
    """How many bins the events span. The first starts at the first event."""
    if bin_us < 1:
        raise DataError("a bin lasts at least 1 microsecond")
    bins = (recording.t_last - recording.t_first) // bin_us + bool(recording.count)
    if bins > MAX_BINS:
        raise DataError(
            f"{recording.name}: spans {recording.seconds / 3600:,.0f} hours, past the limit of "
            f"{MAX_BINS:,} bins of {bin_us} us; look for a stray timestamp, or times in nanoseconds"
        )
    return bins


def count_events(recording: Recording, bin_us: int) -> Array:
    """Count each pixel's events in bins of time, as dense frames.

    Args:
        recording: The events.
        bin_us: The length of a bin in microseconds. The first bin starts at the first event.

    Returns:
        Counts of shape (bins, 2, height, width), with OFF events first and ON events second.

    Raises:
        DataError: If a bin is shorter than a microsecond, or the frames would be too large.

    Example:
        >>> so.count_events(so.make_sky(1, size=(64, 48)), 250_000).shape
        (4, 2, 48, 64)
    """
    shape = (bin_count(recording, bin_us), 2, recording.height, recording.width)
    if np.prod(shape, dtype=float) > MAX_DENSE_VALUES:
        raise DataError(f"{recording.name}: frames of shape {shape} are too large; use longer bins")
    counts = np.zeros(shape, np.uint32)
    for part in recording.chunks():
        np.add.at(
            counts,
            ((part["t"] - recording.t_first) // bin_us, part["p"] * 1, part["y"], part["x"]),
            1,
        )
    return counts


def to_spikes(events: Array, rows: Array, shape: Shape) -> SparseSpikes:
    """Spikes of `shape`, (samples, steps, 1 or 2, height, width), given each event's row."""
    maps, height, width = shape[2:]
    # Narrow integers sort twice as fast.
    planes: Array = rows.astype(np.int32 if prod(shape) < 2**31 else np.int64) * maps
    planes += events["p"] & (maps > 1)
    positions = np.sort((planes * height + events["y"]) * width + events["x"])
    first = np.ones(len(positions), bool)
    first[1:] = positions[1:] != positions[:-1]
    return SparseSpikes.from_positions(shape, positions.compress(first))


def windows(recording: Recording, bin_us: int, steps: int) -> Iterator[tuple[int, Array]]:
    """(first bin, events) of every `steps` bins that hold any, however the file is chunked."""
    bin_count(recording, bin_us)
    current = 0
    held: list[Array] = []
    for part in recording.chunks():
        starts = (part["t"] - recording.t_first) // (bin_us * steps) * steps
        cuts = np.flatnonzero(np.diff(starts, prepend=current)).tolist()
        for start, end in zip([0, *cuts], [*cuts, len(part)], strict=True):
            if start < end and starts[start] != current:
                yield current, np.concatenate(held)
                current, held = int(starts[start]), []
            held.append(part[start:end])
    if held:
        yield current, np.concatenate(held)
