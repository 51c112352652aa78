"""Batches of encoded samples, in any order and again and again."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from spikeorder.base.arrays import Array, even_slices
from spikeorder.base.spikes import SparseSpikes, Spikes, join
from spikeorder.coding.encoders import sound
from spikeorder.coding.encoders.samples import encode_with_lengths, shaped
from spikeorder.data.lazy import Lazy
from spikeorder.data.sounds import Sounds
from spikeorder.spec.model import Model
from spikeorder.spec.sound import FilterBank
from spikeorder.training.acoustics import rerecorded, with_pauses
from spikeorder.training.augment import Batch, augmented, disguised, retimed

#: Samples that are slow to encode, such as sounds, are kept encoded up to this many bytes.
KEPT_BYTES = 2**28
#: Sounds in one batch differ in length by about this share, so that little of it is padding.
LENGTH_SPREAD = 0.25


class Feed:
    """Samples with their targets and weights. `augment` changes a batch before it is encoded."""

    def __init__(
        self,
        model: Model,
        samples: Any,
        targets: Array,
        weights: Array,
        augment: Callable[[Any], Any] | None = None,
    ) -> None:
        self.model, self.samples, self.augment = model, samples, augment
        self.targets, self.weights = targets, weights
        # Arrays encode fast, and what is read lazily may differ at each reading.
        self.room = 0 if augment or isinstance(samples, np.ndarray | Lazy) else KEPT_BYTES
        self.kept: dict[int, Spikes] = {}

    def epoch(self, which: Array, rng: np.random.Generator, plain: bool = False) -> Iterator[Batch]:
        """Those samples in a random order, changed as the spec asks unless they are `plain`."""
        spec, order = self.model.spec, rng.permutation(which)
        parts = even_slices(len(order), spec.training.batch_size)
        if isinstance(self.samples, Sounds):
            blur = rng.lognormal(0, LENGTH_SPREAD, len(order))
            order = order[np.argsort(self.samples.seconds[order] * blur)]
            parts = [parts[n] for n in rng.permutation(len(parts))]
        for part in parts:
            if plain:
                yield self[order[part]]
            elif isinstance(spec.encoder, FilterBank) and spec.training.sound_variety:
                yield self._heard_anew(order[part], spec.encoder, rng)
            else:
                yield augmented(self[order[part]], spec, rng)

    def __getitem__(self, which: Array) -> Batch:
        if all(n in self.kept for n in which):
            inputs, lengths = _stacked([self.kept[n] for n in which])
        else:
            inputs, lengths = self._encoded(which)
        return self._labelled(which, inputs, lengths)

    def _heard_anew(self, which: Array, bank: FilterBank, rng: np.random.Generator) -> Batch:
        """Sounds are changed while they are still power, in which echoes and noise add up."""
        spec, x = self.model.spec, self.samples[which]
        x = shaped(self.model, self.augment(x)) if self.augment else x
        variety, each_step = spec.training.sound_variety, spec.readout and spec.readout.each_step
        # With two frames to choose from for each step, a slowed sound repeats none.
        finer = 1 if each_step or bank.hop % 2 else 2
        frames = sound.powers(replace(bank, step_ms=1000 * bank.hop / finer / bank.rate), x)
        batch = retimed(self._labelled(which, *frames), spec, rng, finer)
        power, lengths = np.asarray(batch.inputs), np.asarray(batch.lengths)
        if not each_step:
            power, lengths = with_pauses(power, lengths, variety, rng)
        power = rerecorded(power, variety, rng)
        inputs = sound.currents(bank, self.model.own("encoder"), power, lengths)
        return disguised(replace(batch, inputs=inputs, lengths=lengths), spec, rng)

    def _labelled(self, which: Array, inputs: Spikes, lengths: Array | None) -> Batch:
        targets, weights = self.targets[which], self.weights[which]
        if lengths is not None:
            inputs = np.asarray(inputs)[:, : max(2, lengths.max())]
        if self.model.spec.readout and self.model.spec.readout.each_step:
            targets, weights = targets[:, : inputs.shape[1]], weights[:, : inputs.shape[1]]
            if lengths is not None:
                weights = (weights.T * (np.arange(inputs.shape[1])[:, None] < lengths)).T
        return Batch(inputs, targets, weights, lengths)

    def _encoded(self, which: Array) -> tuple[Spikes, Array | None]:
        x = self.samples[which]
        inputs, lengths = encode_with_lengths(self.model, self.augment(x) if self.augment else x)
        for place, n in enumerate(which if self.room > 0 else ()):
            own = inputs[place : place + 1]
            if isinstance(own, SparseSpikes):
                self.room -= own.index.nbytes + own.starts.nbytes
            else:
                own = own[:, : None if lengths is None else lengths[place]].copy()
                self.room -= own.nbytes
            self.kept[n] = own
        return inputs, lengths


def _stacked(parts: list[Any]) -> tuple[Spikes, Array | None]:
    if isinstance(parts[0], SparseSpikes):
        return join(parts), None
    lengths = np.array([part.shape[1] for part in parts])
    inputs = np.zeros((len(parts), max(2, lengths.max()), *parts[0].shape[2:]), parts[0].dtype)
    for row, part in zip(inputs, parts, strict=True):
        row[: part.shape[1]] = part[0]
    return inputs, lengths
