"""Tracing class spikes back through the network: the decoder, and HULK."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from math import prod

import numpy as np
from scipy import sparse

from spikeorder.arrays import Array, Shape
from spikeorder.errors import SpecError
from spikeorder.kernels.instances import causes
from spikeorder.model import Model
from spikeorder.native.event_stages import EventPool
from spikeorder.spec.layers import Conv2d, MaxPool, Neuron
from spikeorder.spec.network import Node, Spec
from spikeorder.spikes import SparseSpikes, Spikes

INPUT = "input"
#: HULK does not follow a weight below this share of its map's largest.
WEAK = 0.25


@dataclass(frozen=True, eq=False)
class Instances:
    """One for each class spike that leads back to any input."""

    #: The class spikes, and all input spikes, as rows of (step, map, row, column).
    spikes: Array
    inputs: Array
    #: (instances, inputs): which input spikes each one leads back to.
    pixels: sparse.csr_array
    #: As `ash` gives them. The features are the maps of every neuron layer, first layer first.
    hashes: Array
    boxes: Array


def hulk(model: Model, inputs: Spikes, spikes: Mapping[str, Spikes], since: int = 0) -> Instances:
    """Trace each spike of the last layer, from step `since` on, to the spikes that caused it.

    `inputs` and `spikes` (every layer's) are those of one sample. Each cause keeps its own time.
    """
    path = _Path(model, inputs, spikes, since)
    reached = sparse.eye_array(len(path.top), dtype=bool, format="csr")
    maps = [node.shape[0] for node in model.spec.nodes if isinstance(node.layer, Neuron)]
    active = np.zeros((len(path.top), sum(maps), inputs.shape[1]), bool)
    for fired, links in path.hops(WEAK):
        first_row, places = sum(maps[:-1]), reached.tocoo()
        active[places.row, first_row + fired[places.col, 1], fired[places.col, 0]] = True
        reached, maps = reached @ links.astype(bool), maps[:-1]
    kept = np.diff(reached.indptr) > 0
    pixels = reached[kept]
    corners = path.rows[INPUT][:, :1:-1].astype(np.int32)[pixels.indices]
    boxes = [edge.reduceat(corners, pixels.indptr[:-1]) for edge in (np.minimum, np.maximum)]
    return Instances(
        path.top[kept],
        path.rows[INPUT],
        pixels,
        np.packbits(active[kept], axis=-1),
        np.hstack(boxes),
    )


def saliency(model: Model, inputs: Spikes, spikes: Mapping[str, Spikes], since: int = 0) -> Array:
    """(height, width): the last layer's spikes, run back through the tied weights and the pools."""
    path = _Path(model, inputs, spikes, since)
    *upper, (fired, _) = path.hops(0)
    values = np.ones(len(path.top))
    for _, links in upper:
        values = values @ links
    conv = model.spec.nodes[0]
    kernels, (top, left) = model.synapse(conv.name)[0].sum(axis=1), conv.layer.window().padding
    image = np.zeros(np.add(conv.shape[1:], kernels.shape[1:]) - 1)
    for i, j in np.ndindex(kernels.shape[1:]):
        np.add.at(image, (fired[:, 2] + i, fired[:, 3] + j), values * kernels[fired[:, 1], i, j])
    return image[top : top + conv.in_shape[1], left : left + conv.in_shape[2]]


def blocks(spec: Spec) -> list[tuple[Node, Node, Node | None]]:
    """The network as (convolution, neurons, the pool before them or None), first to last."""
    nodes = spec.nodes
    kinds = "".join(
        "c"
        if isinstance(n.layer, Conv2d)
        and {*n.layer.window().stride, *n.layer.window().dilation} == {1}
        else "n"
        if isinstance(n.layer, Neuron)
        else "p"
        if isinstance(n.layer, MaxPool) and not n.layer.fire_once
        else "?"
        for n in nodes
    )
    if not (spec.encoder.spiking and re.fullmatch("cn(p?cn)*", kinds)):
        raise SpecError(
            "objects are traced through 2-D convolutions of spikes, each with its neurons and "
            "perhaps a pool between; train the preset 'spikeseg'"
        )
    return [
        (nodes[n], nodes[n + 1], nodes[n - 1] if kinds[n - 1] == "p" else None)
        for n, kind in enumerate(kinds)
        if kind == "c"
    ]


def memory(conv: Node, spec: Spec) -> int:
    """How many steps back a spike's causes are looked for."""
    return getattr(conv.layer, "memory", 0) or spec.steps


class _Path:
    """The links from the last layer's spikes down to the input."""

    def __init__(
        self, model: Model, inputs: Spikes, spikes: Mapping[str, Spikes], since: int
    ) -> None:
        self.model, self.blocks = model, blocks(model.spec)
        self.names = [INPUT, *(neuron.name for _, neuron, _ in self.blocks)]
        self.layers = {
            name: SparseSpikes.of({**spikes, INPUT: inputs}[name][:1]).checked()
            for name in self.names
        }
        self.rows = {
            name: _rows(layer.positions(), layer.shape) for name, layer in self.layers.items()
        }
        last = self.rows[self.names[-1]]
        self.top = last[last[:, 0] >= since]

    def hops(self, weak: float) -> list[tuple[Array, sparse.csr_array]]:
        """From the last layer down: its spikes that matter, and their weights from those below.

        The last matrix has a column for every input spike; the others, for the next hop's spikes.
        """
        fired, hops = self.top, []
        for (conv, _, pool), below in zip(self.blocks[::-1], self.names[-2::-1], strict=True):
            weight = self.model.synapse(conv.name)[0]
            weight[weight < weak * weight.max(axis=(1, 2, 3), keepdims=True)] = 0
            given = sources = self.rows[below]
            if pool is not None:
                pooled, index = _pool(pool).with_sources(self.layers[below])
                given = _rows(pooled.rows() * prod(pool.shape) + pooled.index, pooled.shape)
                sources = _rows(
                    pooled.rows() * prod(pool.in_shape) + index, self.layers[below].shape
                )
            geometry = (
                conv.layer.window().padding,
                conv.in_shape[1:],
                memory(conv, self.model.spec),
            )
            links = sparse.csr_array(
                causes(fired, given, weight, *geometry), (len(fired), len(given))
            )
            used = np.flatnonzero(np.bincount(links.indices, minlength=len(given)))
            hops.append((fired, links if below == INPUT else links[:, used]))
            fired = sources[used]
        return hops


_pool = lru_cache(8)(EventPool)


def _rows(positions: Array, shape: Shape) -> Array:
    return np.stack(np.unravel_index(positions, shape[1:]), axis=1)
