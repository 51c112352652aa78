"""The part of running a network that is the same on every backend."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from math import prod
from typing import Self

import numpy as np

from spikeorder.base.arrays import FLOAT64_EXACT, GRID_BITS, even_slices, largest_sum, snap
from spikeorder.base.errors import BackendError, DataError, SpecError, choices
from spikeorder.base.spikes import SparseSpikes, Spikes, as_spikes
from spikeorder.coding.order.stopping import StoppingRule
from spikeorder.engine.activity import Activity, Request
from spikeorder.spec.flow import Delay, Dropout
from spikeorder.spec.graph import INPUT
from spikeorder.spec.layers import Flatten, Reshape, Signal, Synapse
from spikeorder.spec.model import Model
from spikeorder.spec.network import Spec
from spikeorder.spec.neurons.layer import NeuronLayer
from spikeorder.spec.spatial import MaxPool

Record = str | Sequence[str] | None
BATCH_VALUES = 2**26
#: An encoder needs room for about this many times the values that it gives.
ENCODING_COPIES = 16
DTYPES: dict[Signal, type] = {"spikes": bool, "counts": np.uint8, "values": np.float32}


class Runner:
    """A network that is ready to run. A backend subclasses it and writes `simulate`.

    Args:
        model: The model to run.
    """

    #: `simulate` is given about this many values at a time: samples x steps x layer sizes.
    chunk_values = 2**24

    def __init__(self, model: Model) -> None:
        self.model = model
        self.spec = model.spec
        self._stream: tuple[int, tuple[str, ...], bool] | None = None
        self._closed = False

    def simulate(self, inputs: Spikes, request: Request) -> Activity:
        """Run checked inputs. This is the one method that a backend must write.

        Args:
            inputs: Spikes, or float32 currents on the grid, as (samples, steps, *shape). Currents
                that do not change have one step only.
            request: The steps to run, and what to record.

        Returns:
            What the request asks for.
        """
        raise NotImplementedError

    def run(
        self,
        inputs: Spikes,
        record: Record = None,
        *,
        membranes: bool = False,
        stream: bool = False,
    ) -> Activity:
        """Run encoded inputs from rest, until each sample ends or the readout stops it.

        Args:
            inputs: What `encode` gives: (samples, steps, *shape). Currents with one step are held
                for the spec's steps.
            record: The names of the layers to keep, or "all". The default is the last layer.
            membranes: Whether to keep their membranes too.
            stream: Whether to run exactly the given steps, with no early stop, and to go on from
                the call before, until `reset` or a call without `stream`.

        Returns:
            The activity of the recorded layers.

        Raises:
            BackendError: The runner is closed.
            DataError: The inputs do not fit, or a stream changes its samples or what it records.
            SpecError: `record` names no layer.
        """
        if self._closed:
            raise BackendError("this runner is closed; call lower() again")
        names = recorded(self.spec, record)
        inputs = self._checked(inputs)
        named = self.spec.named
        traces = tuple(n for n in names if membranes and isinstance(named[n].layer, NeuronLayer))
        steps = inputs.shape[1]
        if stream:
            key = (len(inputs), names, membranes)
            if self._stream not in (None, key):
                raise DataError(
                    "a stream keeps its samples and what it records; call reset() first"
                )
            resume, self._stream = self._stream is not None, key
            return self._typed(inputs, Request(steps, names, traces, resume, keep=True))
        self.reset()
        held = steps == 1 and not self.spec.encoder.spiking
        request = Request(self.spec.steps if held else steps, names, traces)
        if self.rule:
            request = replace(
                request, spikes=recorded(self.spec, [*names, self.spec.output]), stop=True
            )
        parts = even_slices(len(inputs), self.chunk_size(request))
        return Activity.join([self._typed(inputs[part], request).only(names) for part in parts])

    def chunk_size(self, request: Request) -> int:
        """How many samples `run` hands to `simulate` at once.

        Args:
            request: What they are run for.

        Returns:
            The most samples in one call.
        """
        return max(1, self.chunk_values // (request.steps * self._width))

    def reset(self) -> None:
        """End a stream: the next call starts from rest."""
        self._stream = None

    def close(self) -> None:
        """Free what the backend holds. The runner cannot be used afterwards."""
        self._closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _typed(self, inputs: Spikes, request: Request) -> Activity:
        """`simulate`, with each output in the type of its signal."""
        found, named = self.simulate(inputs, request), self.spec.named
        raw: dict[str, Spikes] = {
            name: out
            if isinstance(out, SparseSpikes)
            else np.asarray(out, DTYPES[named[name].gives])
            for name, out in found.raw.items()
        }
        activity = Activity(raw, found.membranes)
        if not (request.stop and self.rule):
            return activity
        steps = self.rule.steps_of(raw[self.spec.output]) if found.steps is None else found.steps
        return activity.until(steps)

    @cached_property
    def rule(self) -> StoppingRule | None:
        """The rule by which the readout stops samples early, or None."""
        return StoppingRule.of(self.model)

    def _checked(self, inputs: Spikes) -> Spikes:
        spiking, shape = self.spec.encoder.spiking, self.spec.encoded_shape
        if not (spiking and isinstance(inputs, SparseSpikes)):
            inputs = np.asarray(inputs)
        if inputs.shape[2:] != shape or 0 in inputs.shape:
            raise DataError(
                f"the inputs have shape {inputs.shape}; this network needs (samples, steps, "
                f"{', '.join(map(str, shape))}), as encode(model, x) gives"
            )
        if isinstance(inputs, SparseSpikes):
            return inputs.checked()
        if spiking:
            return as_spikes(inputs)
        largest = max(float(inputs.max()), -float(inputs.min()))
        if not np.isfinite(largest):
            raise DataError("the inputs hold NaN or infinite values; remove or fill them")
        if largest > self._input_limit:
            raise DataError(
                f"an input current of {largest:.3g} is too large to sum exactly (the limit is "
                f"{self._input_limit:.3g}); scale the data as the training data was"
            )
        return snap(inputs if inputs.dtype == np.float32 else inputs.astype(np.float64, copy=False))

    @cached_property
    def _width(self) -> int:
        return values_per_step(self.spec)

    @cached_property
    def _input_limit(self) -> float:
        limit, unchanged = FLOAT64_EXACT, {INPUT}
        for node in (node for node in self.spec.nodes if node.inputs[0] in unchanged):
            if isinstance(node.layer, Flatten | Reshape | MaxPool | Delay | Dropout):
                unchanged.add(node.name)
            elif isinstance(node.layer, Synapse):
                finer = 2.0 ** (self.model.bits(node.name) - GRID_BITS)
                largest = largest_sum(*self.model.synapse(node.name)) * finer
                limit = min(limit, FLOAT64_EXACT / max(1.0, largest))
        return limit


def recorded(spec: Spec, record: Record) -> tuple[str, ...]:
    """The layer names that `record` stands for, in the network's order."""
    if record is None:
        return (spec.output,)
    names = [record] if isinstance(record, str) else list(record)
    for name in names:
        if name not in (*spec.shapes, "all"):
            raise SpecError(f"record: no spiking layer '{name}'; {choices(name, spec.shapes)}")
    return tuple(name for name in spec.shapes if name in names or "all" in names)


def values_per_step(spec: Spec) -> int:
    return prod(spec.encoded_shape) + sum(prod(node.shape) for node in spec.nodes)


def batches(spec: Spec, samples: int, record: Record = "all") -> list[slice]:
    """How a data set is cut up so that memory does not grow with it.

    A runner takes a batch in chunks of its own, so only the input and what is recorded count.
    """
    kept = sum(prod(spec.shapes[name]) for name in recorded(spec, record))
    width = min(values_per_step(spec), ENCODING_COPIES * prod(spec.encoded_shape) + 2 * kept)
    return even_slices(samples, max(1, BATCH_VALUES // (spec.steps * width)))
