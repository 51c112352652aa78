"""Stages that take and give `SparseSpikes`, and whose cost follows the number of spikes."""

from math import prod
from typing import Any

import numpy as np

from spikeorder.base.arrays import GRID, GRID_BITS, Array, aligned, largest_sum, snap
from spikeorder.base.spikes import SparseSpikes, Spikes
from spikeorder.engine.kernels.event_pool import pool_events
from spikeorder.engine.kernels.windows import reach
from spikeorder.engine.native.stages import Pass, Stage, as_2d
from spikeorder.spec.encoders import SpikeFrames
from spikeorder.spec.model import Model
from spikeorder.spec.network import Node, Spec
from spikeorder.spec.neurons.plain import Neuron
from spikeorder.spec.spatial import Conv, Extent, MaxPool

WIDEST = 31
#: An event-driven stage is reckoned to hold one in this many of its values.
SPARSITY = 32
#: With fewer maps, it is faster to advance all positions together.
RACING_MAPS = 64


def rests_at_zero(node: Node) -> bool:
    """Whether these are plain neurons that reset to 0, and stay there without input."""
    neuron = node.layer
    if type(neuron) is not Neuron:
        return False
    return (
        (neuron.rest, neuron.reset_potential, neuron.refractory) == (None, None, None)
        and neuron.start_potential is None
        and neuron.leak >= 0
        and (neuron.reset, neuron.max_spikes) == ("zero", 1)
        and neuron.weight_shapes(node.shape) == {"threshold": node.shape[:1]}
        and (neuron.floor == 0 or (neuron.leak == 0 and (neuron.floor or 0) <= 0))
    )


def event_driven(model: Model, node: Node, after: Node) -> bool:
    """Whether `EventConv` can run these two layers."""
    if not (isinstance(node.layer, Conv) and node.takes_spikes and rests_at_zero(after)):
        return False
    window, (weight, bias) = node.layer.window(), model.synapse(node.name)
    return (
        {*window.stride, *window.dilation} == {1}
        and all(pad < size <= WIDEST for pad, size in zip(window.padding, window.size, strict=True))
        and not bias.any()
        and model.bits(node.name) == GRID_BITS
        and largest_sum(weight) * GRID < 2**31
    )


class EventStage(Stage):
    sparse = True

    @property
    def values(self) -> int:
        return -(-prod(self.node.shape) // SPARSITY)


class EventConv(EventStage):
    """A convolution and its neurons, as one stage."""

    def __init__(self, model: Model, conv: Node, node: Node) -> None:
        # They need numba, which is slow to load.
        from spikeorder.engine.kernels import event_conv, plain

        self.node, self.inputs, self.kernel = node, conv.inputs, event_conv.fire_on_events
        self.rule, self.limits = plain.Rule.of(node.layer), plain.limits
        window = conv.layer.window().as_2d()
        self.canvas = event_conv.Canvas.of(window, as_2d(conv.in_shape), as_2d(node.shape))
        self.sizes = (as_2d(conv.in_shape)[1:], window.size, window.padding, as_2d(node.shape)[1:])
        self.races = _races(node.layer, node.shape[0])
        self.load(model.own(conv.name)["weight"], model.own(node.name)["threshold"])

    def load(self, weight: Array, threshold: Array) -> None:
        self.weight = snap(weight).reshape(*weight.shape[:2], self.canvas.rows, -1)
        self.limit = self.limits(self.node.layer, threshold)
        # Each kernel has a layout of its own, which is made when it is first needed.
        self.layouts: dict[str, Any] = {}

    def __call__(self, spikes: SparseSpikes, run: Pass) -> SparseSpikes:
        return self.with_potentials(spikes, run)[0]

    def with_potentials(self, spikes: SparseSpikes, run: Pass) -> tuple[SparseSpikes, Array]:
        (samples, steps), name = spikes.shape[:2], self.node.name
        reuse = not (run.request.keep or run.request.resume)
        if reuse and self.races:
            starts, index, heights = self._raced(spikes)
        else:
            if name not in run.state:
                run.state[name] = self.canvas.state(1 if reuse else samples)
            starts, index, heights = self._stepped(spikes, run.state[name], reuse)
        return SparseSpikes((samples, steps, *self.node.shape), starts, index), heights

    def _stepped(self, spikes: SparseSpikes, state: Any, reuse: bool) -> tuple[Array, ...]:
        canvas = self.canvas
        if "steps" not in self.layouts:
            self.layouts["steps"] = (canvas.taps(self.weight), canvas.thresholds(self.limit))
        layer = (canvas, *self.layouts["steps"], self.rule)
        return self.kernel(spikes.starts, spikes.index, spikes.shape[1], *layer, state, reuse)

    def _raced(self, spikes: SparseSpikes) -> tuple[Array, ...]:
        from spikeorder.engine.kernels.race import Rivals, race

        if "race" not in self.layouts:
            self.layouts["race"] = Rivals.of(self.weight, self.limit)
        maps = self.layouts["race"]
        v = aligned(maps.limit.shape, np.float32)
        return race(spikes.starts, spikes.index, spikes.shape[1], self.sizes, maps, v)


def _races(neuron: Neuron, maps: int) -> bool:
    """Whether the kernel `race` gives these neurons' spikes, and is the faster one."""
    sums_up = (neuron.decay, neuron.leak, neuron.floor) == (1, 0, None)
    return sums_up and neuron.inhibition == "silence" and maps >= RACING_MAPS


class EventPool(EventStage):
    """Max-pool of spikes."""

    def __init__(self, node: Node) -> None:
        self.node, self.inputs = node, node.inputs
        window = node.layer.window(len(node.shape) - 1).as_2d()
        _, height, width = as_2d(node.shape)
        # Each row's and column's windows go first, so that the -1s after them can be dropped.
        rows, columns = (
            np.sort(table)[:, ::-1] for table in reach(window, as_2d(node.in_shape)[1:])
        )
        rows, columns = (table[:, : (table >= 0).sum(axis=1).max()] for table in (rows, columns))
        rows, columns = rows[:, None, :, None], columns[None, :, None, :]
        targets = np.where((rows >= 0) & (columns >= 0), rows * width + columns, -1)
        self.targets = targets.reshape(prod(targets.shape[:2]), -1).astype(np.int32)
        self.plane = height * width

    def __call__(self, spikes: SparseSpikes, run: Pass) -> SparseSpikes:
        name, size = self.node.name, prod(self.node.shape)
        if not (self.node.layer.fire_once and (run.request.keep or run.request.resume)):
            return self.with_sources(spikes)[0]
        if name not in run.state:
            run.state[name] = np.zeros((len(spikes), size), bool)
        pooled, _ = self.with_sources(spikes, run.state[name])
        run.state[name][pooled.rows() // pooled.shape[1], pooled.index] = True
        return pooled

    def with_sources(
        self, spikes: SparseSpikes, spent: Array | None = None
    ) -> tuple[SparseSpikes, Array]:
        """The pooled spikes, and for each the index of the input neuron that gave it."""
        spent = np.zeros((1, prod(self.node.shape)), bool) if spent is None else spent
        starts, index, sources = pool_events(
            spikes.starts,
            spikes.index,
            spikes.shape[1],
            self.targets,
            self.plane,
            spent,
            self.node.layer.fire_once,
        )
        return SparseSpikes((*spikes.shape[:2], *self.node.shape), starts, index), sources


def pool_with_indices(
    spikes: Spikes, size: Extent = 2, stride: Extent | None = None, fire_once: bool = False
) -> tuple[SparseSpikes, Array]:
    """Max-pool spikes, and say which input neuron each pooled spike came from.

    Args:
        spikes: Spikes of shape (samples, steps, maps, *extent).
        size: The side of a window, or its height and width.
        stride: The distance between windows. The default is `size`.
        fire_once: Whether a window passes on only its first spike.

    Returns:
        The pooled spikes, and for each of them, in the order of their `index`, the input neuron's
        number in C order. Of several inputs in one window and step, that is the first.

    Example:
        >>> spikes = np.array([0, 0, 0, 1], bool).reshape(1, 1, 1, 4)
        >>> pooled, sources = so.pool_with_indices(spikes)
        >>> pooled.index.tolist(), sources.tolist()
        ([1], [3])
    """
    sparse = SparseSpikes.of(spikes).checked()
    spec = Spec(
        [MaxPool(size, stride, fire_once), Neuron()],
        1,
        (1, *sparse.shape[2:]),
        encoder=SpikeFrames(),
    )
    return EventPool(spec.nodes[0]).with_sources(sparse)
