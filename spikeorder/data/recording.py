"""A stream of events, and the checks that every source of them passes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from spikeorder.base.arrays import Array
from spikeorder.base.errors import DataError

#: Microseconds on the file's own clock, the pixel from 0, and whether the light rose.
EVENT = np.dtype([("t", np.int64), ("x", np.uint16), ("y", np.uint16), ("p", bool)])
#: A labelled object's place at one time.
TRUTH = np.dtype([("t", np.int64), ("x", float), ("y", float), ("id", np.int64)])
#: A sensor's width and height, if they are known.
Size: TypeAlias = tuple[int, int] | None
MAX_SIDE = 8192
WRAP = 2**32
CHUNK = 2**18


@dataclass(frozen=True, eq=False)
class Recording:
    """The events of an event camera. Make one with `read_events` or `Recording.of`.

    An event has the fields t (microseconds), x and y (the pixel, from 0) and p (True for ON).

    Args:
        chunks: Gives the events in time order, an array at a time. It reads the file again on each
            call if that is too long to hold.
        count: The number of events.
        t_first: The first event's time, in microseconds on the file's own clock.
        t_last: The last event's time.
        width: The sensor's width in pixels.
        height: Its height.
        truth: The places of labelled objects, if there are any, with the fields t, x, y and id.
        name: What messages call the recording.
    """

    chunks: Callable[[], Iterator[Array]]
    count: int
    t_first: int
    t_last: int
    width: int
    height: int
    truth: Array | None = None
    name: str = "the recording"

    def events(self) -> Array:
        """Read the whole recording into memory.

        Returns:
            One array with the fields t, x, y and p.
        """
        # NumPy copies records a field at a time, but plain bytes at once.
        plain = np.dtype((np.void, EVENT.itemsize))
        parts = (np.asarray(part, EVENT).view(plain) for part in self.chunks())
        return np.concatenate([np.empty(0, plain), *parts]).view(EVENT)

    @property
    def seconds(self) -> float:
        """The time from the first event to the last."""
        return (self.t_last - self.t_first) / 1e6

    @classmethod
    def of(
        cls,
        events: Any,
        size: Size = None,
        truth: Array | None = None,
        name: str = "the recording",
        *,
        time_unit: str | None = None,
    ) -> Recording:
        """Make a recording of events in memory, by the same rules as for a file.

        Args:
            events: An array of records, a mapping or a data frame with the fields t, x, y and p, or
                a matrix of four columns.
            size: The sensor's (width, height). The default is as large as the events need.
            truth: The places of labelled objects, with the fields t, x, y and id.
            name: What messages call the recording.
            time_unit: The unit of the times: "s", "ms", "us" or "ns".

        Returns:
            The recording.

        Raises:
            DataError: The events are not valid, or the unit of their times is in doubt.
        """
        from spikeorder.data.event_sources import in_memory

        found = in_memory(events, size, time_unit, name)
        return found if truth is None else replace(found, truth=truth)

    @classmethod
    def streamed(
        cls,
        read: Callable[[], Iterable[Any]],
        size: Size = None,
        truth: Array | None = None,
        name: str = "the recording",
        *,
        shift: int = 0,
    ) -> Recording:
        """Make a recording of events that come a part at a time, and need not fit in memory.

        Args:
            read: Gives the columns (t, x, y, p) of each part, with t in microseconds. It is called
                again for each pass.
            size: The sensor's (width, height). The default is as large as the events need.
            truth: The places of labelled objects, with the fields t, x, y and id.
            name: What messages call the recording.
            shift: Microseconds that are added to every time.

        Returns:
            The recording.

        Raises:
            DataError: The events or the size are not valid.
        """
        if size and not (0 < size[0] <= MAX_SIDE and 0 < size[1] <= MAX_SIDE):
            raise DataError(
                f"{name}: a sensor of {size[0]} x {size[1]}; each side must be 1 to {MAX_SIDE}"
            )
        try:
            return cls._scanned(lambda: _checked(read(), size, shift, 0, name), size, truth, name)
        except _OnIsTwo:
            return cls._scanned(lambda: _checked(read(), size, shift, 1, name), size, truth, name)

    @classmethod
    def _scanned(
        cls, parts: Callable[[], Iterator[Array]], size: Size, truth: Array | None, name: str
    ) -> Recording:
        count, width, height, ordered = 0, 1, 1, True
        first = last = 0
        held: list[Array] = []
        for part in parts():
            t = part["t"]
            ordered = ordered and (not count or t[0] >= last) and bool((t[1:] >= t[:-1]).all())
            low, high = (t[0], t[-1]) if ordered else (t.min(), t.max())
            first, last = (min(first, low), max(last, high)) if count else (low, high)
            width, height = (
                max(width, int(part["x"].max()) + 1),
                max(height, int(part["y"].max()) + 1),
            )
            count += len(part)
            held = [*held, part] if count <= 4 * CHUNK or len(part) == count else []
        if not ordered:
            whole = np.concatenate(held or list(parts()))
            held = [whole[np.argsort(whole["t"], kind="stable")]]

        def chunks() -> Iterator[Array]:
            for part in held or parts():
                yield from (part[start : start + CHUNK] for start in range(0, len(part), CHUNK))

        return cls(chunks, count, int(first), int(last), *(size or (width, height)), truth, name)


class _OnIsTwo(Exception):
    """The polarities are 1 and 2, as MATLAB tools write them. That shows only at the first 2."""


def unwrapped(t: Array, before: int | None = None) -> Array:
    """Times from a 32-bit clock, rising on where it wrapped. `before` is the last part's end."""
    low, high, start = int(t.min()), int(t.max()), int(t[0]) if before is None else before
    if low < -WRAP // 2 or high >= WRAP or max(high, start) - low < WRAP // 2:
        return t
    steps = np.diff(t, prepend=start)
    # A jump of nearly a whole turn, either way, is a short one across the wrap.
    turns = (np.abs(steps) + WRAP // 8) // WRAP
    if not (turns[steps < 0]).any():
        return t
    return t - WRAP * np.cumsum(np.sign(steps) * turns)


def _checked(parts: Iterable[Any], size: Size, shift: int, off: int, name: str) -> Iterator[Array]:
    """The parts as arrays of `EVENT`. Polarities above `off` are ON."""
    before = None
    width, height = size or (MAX_SIDE, MAX_SIDE)
    for t, x, y, p in parts:
        if not len(t) == len(x) == len(y) == len(p):
            raise DataError(f"{name}: t, x, y and p differ in length; the file may be cut short")
        if not len(t):
            continue
        if not off and p.dtype.kind in "iuf" and p.max() == 2:
            raise _OnIsTwo
        _require_within(t, "t", -(2**62), 2**62, name)
        _require_within(x, "x", 0, width, name)
        _require_within(y, "y", 0, height, name)
        _require_within(p, "p", 1 if off else -1, 2 + off, name)
        t = unwrapped((np.rint(t) if t.dtype.kind == "f" else t).astype(np.int64), before)
        part = np.empty(len(t), EVENT)
        part["t"], part["x"], part["y"], part["p"] = t + shift if shift else t, x, y, p > off
        before = int(t[-1])
        yield part


def _require_within(column: Array, title: str, least: int, limit: int, name: str) -> None:
    if column.dtype.kind not in "biuf":
        raise DataError(f"{name}: '{title}' must be numbers, not {column.dtype}")
    for value in (column.min().item(), column.max().item()):
        if not least <= value < limit:
            wanted = {"t": "a time", "p": "a polarity: those are 0 and 1, -1 and 1, or 1 and 2"}
            fault = wanted.get(title, f"on the sensor, where {title} is 0 to {limit - 1}")
            raise DataError(f"{name}: an event has {title} = {value}, which is not {fault}")
    if title != "t" and column.dtype.kind == "f" and (column != np.floor(column)).any():
        raise DataError(f"{name}: '{title}' holds fractions, not integers; check the columns")
