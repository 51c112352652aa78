"""What every way of training is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from spikeorder.arrays import Array
from spikeorder.backend import Backend
from spikeorder.files import PathLike


@dataclass(frozen=True, eq=False)
class Job:
    """Checked samples, the index of each one's class (if any), and the options of `train`."""

    samples: Any
    targets: Array
    seed: int
    progress: bool
    checkpoint: PathLike | None
    resume: bool
    device: str
    backend: str | Backend
    on_epoch: Callable[[dict[str, float]], None] | None
