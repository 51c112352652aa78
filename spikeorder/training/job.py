"""What every way of training is given."""

from collections.abc import Callable
from dataclasses import dataclass

from spikeorder.arrays import Array
from spikeorder.files import PathLike


@dataclass(frozen=True, eq=False)
class Job:
    """Checked samples, the index of each one's class, and the options of `train`."""

    samples: Array
    targets: Array
    seed: int
    progress: bool
    checkpoint: PathLike | None
    resume: bool
    device: str
    on_epoch: Callable[[dict[str, float]], None] | None
