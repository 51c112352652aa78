"""The `lava` backend."""

from typing import Any

import numpy as np

from spikeorder.backend import Problem
from spikeorder.model import Model
from spikeorder.runner import Activity, Request, Runner, even_slices, values_per_step
from spikeorder.spec.network import Spec
from spikeorder.spikes import Spikes
from spikeorder_lava.buffers import Buffers, Layout, nameless_file
from spikeorder_lava.compat import require_lava
from spikeorder_lava.supervisor import Worker
from spikeorder_lava.tap import Tap

#: The values that one Lava step carries: enough to hide its fixed cost, few enough for the cache.
STEP_VALUES = 2**20
BUFFER_BYTES = 2**27


class LavaRunner(Runner):
    """Samples are folded into the ports' shapes. The worker and its graph last between calls."""

    factory = "spikeorder_lava.processes.graph:network_graph"

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._file = nameless_file()
        self.worker = Worker([self._file.fileno()])
        self._buffers: Buffers | None = None
        self._clock = 0

    def chunk_size(self, request: Request) -> int:
        return max(1, STEP_VALUES // values_per_step(self.spec))

    def simulate(self, inputs: Spikes, request: Request) -> Activity:
        buffers = self._graph_for(len(inputs), request)
        frames = np.asarray(inputs).swapaxes(0, 1)
        messages = np.empty((request.steps, buffers.layout.tap.size), np.uint8)
        for window in even_slices(request.steps, buffers.layout.steps):
            steps, fresh = window.stop - window.start, frames[window]
            buffers.inputs[: len(fresh), : len(inputs)] = fresh
            buffers.job[()] = (self._clock, len(fresh), window.start == 0 and not request.resume)
            self.worker.run(steps)
            self._clock += steps
            messages[window] = buffers.outputs[:steps]
        return buffers.layout.tap.unpack(messages, len(inputs))

    def close(self) -> None:
        super().close()
        self.worker.close()
        self._buffers = None
        self._file.close()

    def _graph_for(self, samples: int, request: Request) -> Buffers:
        """The running graph if its ports suit the job, else a new one."""
        if self._buffers is not None:
            tap = self._buffers.layout.tap
            spare = (tap.samples - samples) * values_per_step(self.spec)
            # Spare rows are run and dropped, which beats a rebuild while they are few.
            fits = spare >= 0 and (spare < STEP_VALUES // 16 or samples > tap.samples // 4)
            if fits and (tap.spikes, tap.membranes) == (request.spikes, request.membranes):
                return self._buffers
        layout = Layout(Tap(self.spec, samples, request.spikes, request.membranes), BUFFER_BYTES)
        self._file.truncate(0)
        self._file.truncate(layout.size)
        self._buffers, self._clock = Buffers(layout, self._file.fileno()), 0
        self.worker.build(self.factory, self.model, layout, self._file.fileno())
        return self._buffers


class LavaBackend:
    def __init__(self) -> None:
        require_lava()

    def check(self, spec: Spec) -> list[Problem]:
        return []

    def lower(self, model: Model) -> LavaRunner:
        return LavaRunner(model)

    def process(self, model: Model, samples: int | None, reset_interval: int | None) -> Any:
        from spikeorder_lava.processes.network import Network

        return Network(model, samples, reset_interval)
