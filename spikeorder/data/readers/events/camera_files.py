"""The binary formats of cameras other than Prophesee's: AEDAT4, Event Stream and N-MNIST's."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from spikeorder.base.errors import FileError
from spikeorder.data.readers.trial import next_step, try_first
from spikeorder.data.recording import CHUNK, Recording, Size

NMNIST_SIDE = 34


def read_with_faery(path: Path, size: Size) -> Recording:
    """AEDAT4 and Event Stream."""
    import faery

    kind: Any = "es" if path.suffix.lower() == ".es" else "aedat"

    def trial() -> None:
        for _ in faery.events_stream_from_file(path, file_type=kind):
            next_step()

    try_first(path, "", trial)
    with _damage_named(path):
        stream = faery.events_stream_from_file(path, file_type=kind)

    def read() -> Iterator[Any]:
        with _damage_named(path):
            for packet in stream:
                yield [packet[field] for field in "txyp"]

    return Recording.streamed(read, size or stream.dimensions(), name=str(path))


def read_nmnist(path: Path, size: Size) -> Recording:
    """Five bytes an event: x, y, a bit of polarity and 23 of time. Row 240 marks an overflow."""

    def read() -> Iterator[Any]:
        carried = 0
        for block in records(path, 0, 5):
            x, y, high = np.ascontiguousarray(block.T[:3])
            t = (block[:, 1:].view(">u4")[:, 0] & (2**23 - 1)).astype(np.int64) + (carried << 13)
            columns = [t, x, y, high >> 7]
            if (marks := y == 240).any():
                t += np.cumsum(marks) << 13
                carried += int(marks.sum())
                columns = [column[~marks] for column in columns]
            yield columns

    found = Recording.streamed(read, size, name=str(path))
    if size is None and max(found.width, found.height) <= NMNIST_SIDE:
        return replace(found, width=NMNIST_SIDE, height=NMNIST_SIDE)
    return found


def records(path: Path, start: int, length: int) -> Iterator[Any]:
    """Blocks of (events, `length` bytes), from byte `start` to the end of the file."""
    if (path.stat().st_size - start) % length:
        raise FileError(f"{path}: cut short in the middle of an event, or of another format")
    with path.open("rb") as file:
        file.seek(start)
        while data := file.read(length * CHUNK):
            yield np.frombuffer(data, np.uint8).reshape(-1, length)


@contextmanager
def _damage_named(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # faery raises plain exceptions.
        raise FileError(f"{path}: damaged, cut short or of another format ({error})") from None
