"""Samples with their labels, and the checks that all of them pass."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spikeorder.arrays import Array
from spikeorder.data.labels import as_labels
from spikeorder.data.table import fold
from spikeorder.errors import DataError


@dataclass(frozen=True, eq=False)
class Dataset:
    """Samples `x`, along the first axis, and optional labels `y`.

    From a table, `columns` names the values of a sample and `label` is the column of `y`: its
    name, or its number from 1.
    """

    x: Any
    y: Any = None
    columns: tuple[str, ...] | None = None
    label: str | int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "x", as_samples(self.x))
        if self.y is not None:
            object.__setattr__(self, "y", as_labels(self.y, len(self.x)))

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, which: slice | Array) -> Dataset:
        return replace(self, x=self.x[which], y=None if self.y is None else self.y[which])

    @staticmethod
    def join(parts: Sequence[Dataset]) -> Dataset:
        """The samples of several sets as one. Named columns follow the first set's order."""
        first = parts[0]
        if len(parts) == 1:
            return first
        parts = [part.with_columns(first.columns) for part in parts]
        if len({(part.x.shape[1:], part.y is None) for part in parts}) > 1:
            shapes = ", ".join(str(part.x.shape[1:]) for part in parts)
            raise DataError(f"the files differ in the shape of a sample ({shapes}) or in labels")
        y = None if first.y is None else np.concatenate([part.y for part in parts])
        return replace(first, x=np.concatenate([part.x for part in parts]), y=y)

    def with_columns(self, columns: tuple[str, ...] | None) -> Dataset:
        """Just those columns, in that order, if both sides have names."""
        if not (columns and self.columns) or columns == self.columns:
            return self
        own = list(enumerate(self.columns))
        places = {fold(name): n for n, name in own} | {name: n for n, name in own}
        order = [places.get(name, places.get(fold(name))) for name in columns]
        if None in order:
            raise DataError(f"no column '{columns[order.index(None)]}', which the model needs")
        return replace(self, x=self.x[:, order], columns=columns)


def as_samples(x: Any) -> Array:
    """An array of numbers with at least one sample. A flat array is one value for each sample."""
    try:
        x = np.asarray(x)
        x = x.astype(float) if x.dtype == object else x
    except (ValueError, TypeError) as error:
        raise DataError(f"the samples must be numbers, all of one shape: {error}") from None
    if x.dtype.kind not in "biuf":
        raise DataError(f"the samples must be real numbers, not {x.dtype}")
    if x.ndim == 0 or x.size == 0:
        raise DataError(f"the data is empty: its shape is {x.shape}")
    return x


def require_finite(x: Array, columns: Sequence[str] | None = None) -> None:
    if x.dtype.kind != "f" or (np.isfinite(x.min()) and np.isfinite(x.max())):
        return
    sample, *place = map(int, np.unravel_index(np.argmin(np.isfinite(x)), x.shape))
    where = f", column '{columns[place[0]]}'" if columns and len(place) == 1 else ""
    raise DataError(
        f"sample {sample + 1} of {len(x)}{where} has a missing (NaN) or infinite value; "
        "fill it in or remove the sample"
    )


def split(targets: Array, share: float, seed: int) -> tuple[Array, Array]:
    """Indices to keep and to hold out: about `share` of each class, but never all of it."""
    rng = np.random.default_rng(seed)
    order = np.lexsort((rng.random(len(targets)), targets))
    _, starts, counts = np.unique(targets[order], return_index=True, return_counts=True)
    quota = np.minimum(np.floor(counts * share + rng.random(len(counts))), counts - 1)
    held = np.arange(len(order)) - starts.repeat(counts) < quota.repeat(counts)
    return np.sort(order[~held]), np.sort(order[held])
