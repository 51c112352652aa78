"""Runs the stages of a network, with the samples shared among the cores."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from spikeorder.arrays import Array
from spikeorder.kernels.threads import shares, spread
from spikeorder.model import Model
from spikeorder.native.stages import Pass, make_stage
from spikeorder.runner import Activity, Request, even_slices, values_per_step
from spikeorder.spec.layers import Neuron
from spikeorder.spikes import Spikes

#: Below this many values, handing work to a thread costs more than it saves.
THREAD_VALUES = 2**17
#: Samples are taken in blocks of about this many values, which stay in the cache.
BLOCK_VALUES = 2**20
HELD = "held input"


class Engine:
    """A network and, between calls that ask for it, the state of its neurons."""

    def __init__(self, model: Model) -> None:
        self.stages = [make_stage(model, node) for node in model.spec.nodes]
        self.values = values_per_step(model.spec)
        # Layers before the first neuron see a held input only once.
        self.front = next(n for n, s in enumerate(self.stages) if isinstance(s.node.layer, Neuron))
        self.blocks: list[tuple[slice, dict[str, Any]]] = []

    def run(self, inputs: Spikes | None, request: Request) -> Activity:
        """Advance by `request.steps`. Without `inputs`, the last call's are held."""
        values = self.values * request.steps
        if inputs is not None and not request.resume:
            size = max(1, BLOCK_VALUES // values)
            wanted = -(-len(inputs) // len(shares(len(inputs), THREAD_VALUES // values)))
            self.blocks = [(part, {}) for part in even_slices(len(inputs), min(size, wanted))]

        def work(share: slice) -> list[Activity]:
            return [
                self._advance(None if inputs is None else inputs[part], request, state)
                for part, state in self.blocks[share]
            ]

        threads = shares(len(self.blocks))
        with serial_blas() if len(threads) > 1 else nullcontext():
            return Activity.join([part for parts in spread(work, threads) for part in parts])

    def _advance(self, inputs: Spikes | None, request: Request, state: dict[str, Any]) -> Activity:
        run = Pass(request, state if request.keep or request.resume else {})
        signal = run.state[HELD] if inputs is None else np.asarray(inputs).swapaxes(0, 1)
        spikes: dict[str, Array] = {}
        for number in range(self.front if inputs is None else 0, len(self.stages)):
            if number == self.front:
                run.state[HELD] = signal
            stage = self.stages[number]
            signal = stage(signal, run)
            if stage.node.name in request.spikes:
                spikes[stage.node.name] = signal.swapaxes(0, 1)
        return Activity(spikes, {name: v.swapaxes(0, 1) for name, v in run.membranes.items()})


def serial_blas() -> AbstractContextManager[Any]:
    """BLAS threads would fight with ours for the cores."""
    return _controller().limit(limits=1, user_api="blas")


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()
