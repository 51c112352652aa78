"""The one way in for data: a path, a `Dataset`, a data frame or arrays."""

import os
from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

from spikeorder.data.bundles import pick, read_numpy
from spikeorder.data.columns import Wanted, read_table
from spikeorder.data.dataset import Dataset
from spikeorder.data.table import fold
from spikeorder.errors import DataError
from spikeorder.files import PathLike, existing
from spikeorder.model import Model

HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")


def read_data(
    path: PathLike,
    part: str = "train",
    *,
    label: str | int | None = None,
    ignore: Sequence[str] = (),
    model: Model | None = None,
) -> Dataset:
    """Read samples and labels. docs/data.md lists the formats.

    `part` chooses "train" or "test" from a file that holds both. `label` and `ignore` name columns
    of a table. With a `model`, columns are matched to those that it was trained on.
    """
    if part not in ("train", "test"):
        raise DataError(f"part must be 'train' or 'test', not {part!r}")
    wanted = Wanted(label, ignore)
    if model is not None:
        values, trained = prod(model.spec.input_shape or ()), model.provenance.get("label_column")
        wanted = replace(wanted, columns=model.columns, values=values, trained_label=trained)
    data = _read(path, part, wanted)
    assert data is not None
    return data


def read_held_out(path: PathLike, label: str | None = None) -> Dataset | None:
    """The test part of a file that holds a training part too."""
    return _read(path, "held-out", Wanted(label))


def _read(path: PathLike, part: str, wanted: Wanted) -> Dataset | None:
    file = existing(path)
    suffix, label = file.suffix.lower(), wanted.label and str(wanted.label)
    if suffix in (".npy", ".npz"):
        return read_numpy(file, part, label or None)
    if suffix in HDF5_SUFFIXES:
        from spikeorder_export.hdf5 import all_arrays, open_any, whole

        with open_any(file) as root:
            return pick(all_arrays(root), file, part, label or None, whole)
    return None if part == "held-out" else read_table(file, wanted)


def as_dataset(x: Any, y: Any = None, model: Model | None = None, part: str = "test") -> Dataset:
    """Whatever the user passed as data, with its columns in the order of `model`."""
    if isinstance(x, str | os.PathLike):
        x = read_data(x, part, model=model)
    elif hasattr(x, "columns") and not isinstance(x, Dataset):
        x = _from_frame(x)
    data = x if isinstance(x, Dataset) else Dataset(x)
    data = data.with_columns(model.columns if model else None)
    return data if y is None else replace(data, y=y)


def _from_frame(frame: Any) -> Dataset:
    label = next((name for name in frame.columns if fold(str(name)) == "label"), None)
    names = [name for name in frame.columns if name != label]
    named = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    y = None if label is None else frame[label]
    return Dataset(frame[names] if label else frame, y, tuple(names) if named else None, label)
