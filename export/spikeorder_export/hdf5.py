"""Opening and creating HDF5 files. docs/hdf5.md describes the layout."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import h5py
import numpy as np

from spikeorder import __version__
from spikeorder.errors import FileError, SpikeorderError
from spikeorder.files import PathLike, atomic, existing

FORMAT = "spikeorder"
VERSION = 1
KINDS = {"model": "a model", "spikes": "spikes"}
#: No array is read whole if it is larger than this, or this many times larger than its file.
MAX_BYTES = 2**36
MAX_EXPANSION = 2000
_DAMAGE = (OSError, KeyError, ValueError, TypeError, RuntimeError, AttributeError, IndexError)


def is_hdf5(path: PathLike) -> bool:
    return bool(h5py.is_hdf5(path))


@contextmanager
def damage_named(path: PathLike) -> Iterator[None]:
    """h5py reports damage by many kinds of error, at whichever read meets it."""
    try:
        yield
    except SpikeorderError:
        raise
    except (*_DAMAGE, OverflowError) as error:
        problem = "is cut short" if "truncated" in str(error) else f"is damaged ({error})"
        raise FileError(f"{path}: the HDF5 file {problem}; copy or save it again") from None


def open_checked(path: PathLike, kind: str | None = None) -> h5py.File:
    """Open a file that keeps all its data to itself, and, if `kind` is given, is of that kind."""
    if not is_hdf5(existing(path)):
        raise FileError(f"{path}: not an HDF5 file" + (f", so not {KINDS[kind]}" if kind else ""))
    with damage_named(path):
        file = h5py.File(path, "r")
        try:
            if kind is not None:
                _check_kind(file, path, kind)
            _refuse_outside_data(file, path)
        except BaseException:
            file.close()
            raise
    return file


@contextmanager
def open_any(path: PathLike, kind: str | None = None) -> Iterator[h5py.File]:
    with open_checked(path, kind) as file, damage_named(path):
        yield file


@contextmanager
def create(path: PathLike, kind: str, provenance: Mapping[str, Any]) -> Iterator[h5py.File]:
    """A new file, which takes the place of `path` when the block ends well."""
    with atomic(path) as draft, h5py.File(draft, "w", libver=("v110", "v110")) as file:
        file.attrs.update(format=np.bytes_(FORMAT), version=VERSION, kind=np.bytes_(kind))
        stamp = {"saved": datetime.now(UTC).isoformat(timespec="seconds"), "saved_by": __version__}
        write_text(file, "provenance", json.dumps({**provenance, **stamp}, default=_plain))
        yield file


def stored_kind(path: PathLike) -> str | None:
    """What one of our files holds, or None for anyone else's HDF5 file."""
    with open_any(path) as file:
        return word(file, "kind") if word(file, "format") == FORMAT else None


def word(owner: h5py.Group, name: str) -> str:
    """An attribute of fixed-length text, or "". Damaged variable-length text can hang HDF5."""
    fixed = name in owner.attrs and owner.attrs.get_id(name).dtype.kind == "S"
    return owner.attrs[name].decode() if fixed else ""


def write_text(group: h5py.Group, name: str, text: str) -> None:
    # Fixed-length text can carry a checksum; HDF5's variable-length text cannot.
    data = text.encode()
    dtype = h5py.string_dtype("utf-8", len(data))
    group.create_dataset(name, data=[data], dtype=dtype, fletcher32=True)


def read_text(group: h5py.Group, name: str) -> str:
    return whole(group[name])[0].decode()


def whole(dataset: h5py.Dataset) -> Any:
    return plausible(dataset)[()]


def plausible(dataset: h5py.Dataset) -> h5py.Dataset:
    """The array, unless its stated size is out of all proportion."""
    limit = min(MAX_BYTES, 2**24 + MAX_EXPANSION * dataset.file.id.get_filesize())
    if dataset.nbytes > limit:
        raise FileError(
            f"{dataset.file.filename}: '{dataset.name}' claims {dataset.nbytes / 2**30:,.1f} GiB, "
            f"past the limit of {limit / 2**20:,.0f} MiB for a file of this size"
        )
    return dataset


class _Field:
    """One field of an array of records, read by slice."""

    def __init__(self, dataset: h5py.Dataset, name: str) -> None:
        self.shape, self.size, self.ndim = dataset.shape, dataset.size, dataset.ndim
        self._values = dataset.fields(name)

    def __getitem__(self, key: Any) -> Any:
        return self._values[key]


def named_columns(file: h5py.File) -> dict[str, Any]:
    """Every array and every field of records, unread, and every attribute that is a number."""
    columns: dict[str, Any] = {}
    for path, dataset in all_arrays(file).items():
        # MATLAB stores an empty array as its shape.
        empty = dataset.attrs.get("MATLAB_empty", 0) or dataset.shape is None
        columns[path] = np.empty(0) if empty else plausible(dataset)
        columns |= {f"{path}/{name}": _Field(dataset, name) for name in dataset.dtype.names or ()}
    for group in {"", *(path.rpartition("/")[0] for path in all_arrays(file))}:
        for name in {"width", "height", "xMax", "yMax"} & set(file[group or "/"].attrs):
            columns[f"{group}/{name}".lstrip("/")] = np.ravel(file[group or "/"].attrs[name])
    return columns


def all_arrays(group: h5py.Group) -> dict[str, h5py.Dataset]:
    """Every array below `group`, by its path."""
    found: dict[str, Any] = {}
    group.visititems(found.__setitem__)
    return {name: item for name, item in found.items() if isinstance(item, h5py.Dataset)}


def _check_kind(file: h5py.File, path: PathLike, kind: str) -> None:
    if word(file, "format") != FORMAT:
        raise FileError(f"{path}: an HDF5 file, but not one that spikeorder saved")
    if file.attrs["version"] > VERSION:
        raise FileError(
            f"{path}: has format version {file.attrs['version']}, newer than the {VERSION} that "
            "this release reads; upgrade spikeorder"
        )
    if word(file, "kind") != kind:
        held = KINDS.get(word(file, "kind"), word(file, "kind"))
        raise FileError(f"{path}: holds {held}, not {KINDS[kind]}")


def _refuse_outside_data(file: h5py.File, path: PathLike) -> None:
    links: dict[str, Any] = {}
    file.visititems_links(links.__setitem__)
    outside = [name for name, link in links.items() if isinstance(link, h5py.ExternalLink)]
    outside += [name for name, data in all_arrays(file).items() if data.external or data.is_virtual]
    if outside:
        raise FileError(
            f"{path}: '{outside[0]}' links to another file, which is never followed; copy the "
            "data into this one"
        )


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
