"""Event recordings as the samples of a data set."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from spikeorder.base.arrays import Array, Shape
from spikeorder.base.errors import DataError
from spikeorder.data.recording import EVENT, Recording


@dataclass(frozen=True, eq=False)
class Clips:
    """Stands in for an array of (samples, 2, height, width). `load(item)` gives a recording."""

    items: Array
    load: Callable[[Any], Recording]
    height: int
    width: int
    #: The range of the clips' first times, and the longest clip, in microseconds.
    earliest_start: int = 0
    latest_start: int = 0
    longest: int = 0
    dtype: ClassVar[np.dtype] = np.dtype(bool)

    @classmethod
    def of(cls, items: Sequence[Any], load: Callable[[Any], Recording], room: int = 0) -> Clips:
        """Reads each item once, to check it and to find the sensor's size.

        Up to `room` bytes of recordings take their items' places, so `load` must pass those on.
        """
        held, facts = np.fromiter(items, object, len(items)), []
        for n, clip in enumerate(map(load, held)):
            facts.append((clip.height, clip.width, clip.t_first, clip.t_last - clip.t_first))
            if room and (room := max(0, room - clip.count * EVENT.itemsize)):
                held[n] = replace(clip, chunks=partial(iter, list(clip.chunks())))
        heights, widths, starts, lengths = zip(*facts, strict=True)
        return cls(held, load, max(heights), max(widths), min(starts), max(starts), max(lengths))

    @property
    def shape(self) -> Shape:
        return (len(self), 2, self.height, self.width)

    def on_sensor(self, shape: Shape) -> Clips:
        """These clips as samples of `shape`, which may be larger."""
        if len(shape) != 3 or self.height > shape[1] or self.width > shape[2]:
            raise DataError(f"each clip has shape {self.shape[1:]}, but the model takes {shape}")
        return replace(self, height=shape[1], width=shape[2])

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, which: slice | Array) -> Clips:
        return replace(self, items=self.items[which])
