"""Folders of files that each hold one sample."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from warnings import catch_warnings

import numpy as np

from spikeorder.base.arrays import Array, Shape
from spikeorder.base.errors import DataError
from spikeorder.base.files import files_in
from spikeorder.data.clips import Clips
from spikeorder.data.dataset import Dataset
from spikeorder.data.event_sources import EVENT_SUFFIXES, read_events
from spikeorder.data.labels import NO_NAME, from_text
from spikeorder.data.lazy import IN_MEMORY_BYTES, Lazy
from spikeorder.data.readers.images import IMAGE_SUFFIXES, read_images
from spikeorder.data.request import PARTS, Request
from spikeorder.data.sounds import SOUND_SUFFIXES, Sounds
from spikeorder.spec.model import Model

#: The size and the colours of a large folder's images are judged from this many.
JUDGED_IMAGES = 64


def read_folder(folder: Path, asked: Request) -> Dataset | None:
    """A folder for each class, perhaps inside folders called train, val and test."""
    parts = _parts(folder)
    part = asked.choose(list(parts))
    if part is None:
        return None
    folder = parts[part]
    found = {kind: files_in(folder, kind) for kind in SAMPLE_FILES}
    # A picture among recordings, or a text among images, is no sample.
    files = max(found.values(), key=lambda own: (any(map(_is_binary, own)), len(own)))
    if not files:
        raise DataError(f"{folder}: the folder holds no images, no sounds and no event clips")
    inside = [file for file in files if file.parent != folder]
    loose = [file for file in files if file.parent == folder and _is_binary(file)]
    if inside and loose:
        raise DataError(
            f"{folder}: {len(loose)} files, such as {loose[0].name}, are in no class's folder; "
            "move them into one, or out of this folder"
        )
    names = [file.relative_to(folder) for file in inside or files]
    labels = from_text([name.parts[0] for name in names], None, NO_NAME) if inside else None
    paths = np.array([name.as_posix() for name in names])
    return Dataset(read_files(inside or files, asked), labels, files=paths)


def read_files(files: Sequence[Path], asked: Request) -> Any:
    """Files of one kind as samples."""
    suffix = files[0].suffix.lower()
    return next(read for kind, read in SAMPLE_FILES.items() if suffix in kind)(files, asked)


def _parts(folder: Path) -> dict[str, Path]:
    inside = [
        p for p in sorted(folder.iterdir()) if p.is_dir() and not p.name.startswith((".", "__"))
    ]
    parts = {part: path for path in inside for part in PARTS if path.name.lower() in PARTS[part]}
    # Beside car and plane, a lone "train" is a class.
    return parts if len(parts) > 1 or len(parts) == len(inside) > 0 else {"": folder}


def _is_binary(file: Path) -> bool:
    return file.suffix.lower() not in (".txt", ".csv", ".tsv")


def _images(files: Sequence[Path], asked: Request) -> Any:
    if len(files) > JUDGED_IMAGES:
        spread = np.linspace(0, len(files) - 1, JUDGED_IMAGES).astype(int)
        some = _some_images(files, asked.shape, asked.model, spread)
        if some[0].nbytes * len(files) > IN_MEMORY_BYTES:
            read = partial(_some_images, files, some.shape[1:], asked.model)
            return Lazy(read, np.arange(len(files)), some.shape[1:], some.dtype)
    return read_images(files, asked.shape, asked.model)


def _some_images(
    files: Sequence[Path], shape: Shape | None, model: Model | None, items: Array
) -> Array:
    # The note that images are resized would come again with every batch.
    with catch_warnings(action="ignore"):
        return read_images([files[n] for n in items], shape, model)


def _clips(files: Sequence[Path], asked: Request) -> Clips:
    return Clips.of(files, partial(read_events, time_unit=asked.time_unit), IN_MEMORY_BYTES)


#: The kinds of file that hold one sample, by their suffixes, and what reads a list of them.
SAMPLE_FILES: dict[tuple[str, ...], Callable[[Sequence[Path], Request], Any]] = {
    IMAGE_SUFFIXES: _images,
    SOUND_SUFFIXES: lambda files, _: Sounds.from_files(files),
    EVENT_SUFFIXES: _clips,
}
