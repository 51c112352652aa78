"""Event clips as spikes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from spikeorder.base.arrays import Array
from spikeorder.base.errors import DataError
from spikeorder.base.spikes import SparseSpikes, join
from spikeorder.coding.streams.banks import delay_lines
from spikeorder.data.bins import to_spikes
from spikeorder.data.clips import Clips
from spikeorder.data.recording import Recording
from spikeorder.spec.encoders import EventBanks, EventBins
from spikeorder.spec.network import Spec


def fit(spec: Spec, x: Clips) -> dict[str, Array]:
    return {}


def with_start(spec: Spec, x: Any) -> Spec:
    """The spec with its bins' start settled, for all clips alike, by the training clips' clocks."""
    if (
        isinstance(x, Clips)
        and isinstance(spec.encoder, EventBins)
        and spec.encoder.start == "auto"
    ):
        cut_out = _late(x.latest_start, x.longest, spec.encoder.bin_us * spec.steps)
        if cut_out or x.earliest_start < 0:
            return replace(spec, encoder=replace(spec.encoder, start="first"))
        return replace(spec, encoder=replace(spec.encoder, start="zero"))
    return spec


def encode(spec: Spec, arrays: Mapping[str, Array], x: Clips) -> SparseSpikes:
    assert isinstance(spec.encoder, EventBins)
    bin_us, clips = spec.encoder.bin_us, []
    shape = (1, spec.steps, *spec.nodes[0].in_shape)
    # Delay lines are filled before the first step.
    bins = spec.steps + (shape[2] - 1 if isinstance(spec.encoder, EventBanks) else 0)
    for recording in map(x.load, x.items):
        origin = _origin(spec.encoder, bins, recording)
        events, span = recording.events(), recording.t_last - origin + 1
        if bin_us and span > bin_us * bins:
            raise DataError(
                f"{recording.name}: lasts {span:,} us from time {origin:,}, more than {bins} "
                f"steps of {bin_us:,} us, so events would be lost; raise steps or bin_us, set "
                "bin_us to 0, or set encoder.start to first for clips cut from a longer recording"
            )
        steps = (events["t"] - origin) // (bin_us or -(-span // spec.steps))
        if isinstance(spec.encoder, EventBanks):
            row, column = (events[axis] // spec.encoder.cell for axis in "yx")
            fired = ((steps + spec.steps - bins) * shape[3] + row) * shape[4] + column
            clips.append(delay_lines(np.unique(fired), shape))
        else:
            clips.append(to_spikes(events, steps, shape))
    return join(clips)


def _origin(encoder: EventBins, steps: int, clip: Recording) -> int:
    """The time at which the clip's first bin starts."""
    first = clip.t_first
    late = _late(first, clip.t_last - first, encoder.bin_us * steps)
    if encoder.start == "first" or (encoder.start == "auto" and (late or first < 0)):
        return first
    # One short, late burst is a fair clip, but not one that comes after a minute of nothing.
    if first < 0 or (late and first > 6e7):
        raise DataError(
            f"{clip.name}: starts at {first:,} us, but the model's clips start at time 0; subtract "
            "the time at which the clip begins, or train with encoder.start=first"
        )
    return 0


def _late(start: int, length: int, window: int) -> bool:
    """Whether a first event is too late for time 0 to be the beginning of a clip so long."""
    return start >= window if window else start > max(10 * length, 10**6)
