"""MATLAB v5 files. Those of v7.3 are HDF5."""

from pathlib import Path
from typing import Any
from warnings import catch_warnings

import numpy as np

from spikeorder.arrays import Array
from spikeorder.errors import FileError


def read_matlab(path: Path) -> dict[str, Array]:
    """Every array, by a path such as "TD/x"."""
    from scipy.io import loadmat

    try:
        with catch_warnings(action="ignore"):
            return _flat(loadmat(path, simplify_cells=True, appendmat=False), "")
    except Exception as error:  # SciPy reports damage by a dozen kinds of error.
        raise FileError(f"{path}: not a readable MATLAB file, or cut short ({error})") from None


def _flat(struct: dict[str, Any], prefix: str) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for name, value in struct.items():
        if isinstance(value, dict):
            arrays |= _flat(value, f"{prefix}{name}/")
        elif isinstance(value, np.ndarray | np.number | int | float):
            arrays[prefix + name] = np.atleast_1d(value)
    return arrays
