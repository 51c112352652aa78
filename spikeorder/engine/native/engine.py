"""Runs the stages of a network, with the samples shared among the cores."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from spikeorder.base.arrays import even_slices
from spikeorder.base.spikes import Spikes
from spikeorder.base.threads import shares, spread
from spikeorder.coding.order.stopping import StoppingRule
from spikeorder.engine.activity import Activity, Request
from spikeorder.engine.native.early import Race
from spikeorder.engine.native.plan import advance, plan
from spikeorder.engine.native.stages import Stage
from spikeorder.engine.native.weight_stages import ConvStage
from spikeorder.spec.model import Model

#: Below this many values, handing work to a thread costs more than it saves.
THREAD_VALUES = 2**17
#: Samples are taken in blocks of about this many values, which stay in the cache.
BLOCK_VALUES = 2**20
#: Samples that may stop run step by step, in blocks that still fill a step when most have gone.
RACE_VALUES = 2**23
RACE = "the race"


class Engine:
    """A network and, between calls that ask for it, the state of its neurons."""

    def __init__(self, model: Model) -> None:
        self.model, self.rule = model, StoppingRule.of(model)
        self.plans: dict[Any, tuple[list[Stage], int]] = {}
        self.blocks: list[tuple[slice, dict[str, Any]]] = []

    def run(self, inputs: Spikes | None, request: Request) -> Activity:
        """Advance by `request.steps`. Without `inputs`, the last call's currents are held."""
        stops = request.stop and self.rule is not None
        recorded = (request.spikes, request.membranes, stops)
        if recorded not in self.plans:
            stages = plan(self.model, *recorded)
            self.plans[recorded] = (stages, sum(stage.values for stage in stages))
        stages, width = self.plans[recorded]
        if inputs is not None and not request.resume:
            values = request.steps * width
            size = max(1, RACE_VALUES // width if stops else BLOCK_VALUES // values)
            # Between the steps of a race Python runs, and threads would only wait for each other.
            least = BLOCK_VALUES // width if stops else THREAD_VALUES // values
            wanted = -(-len(inputs) // len(shares(len(inputs), least)))
            self.blocks = [(part, {}) for part in even_slices(len(inputs), min(size, wanted))]

        if len(self.blocks) == 1:
            # Beside convolutions the dense layers are small, and on a busy machine BLAS would spend
            # longer waiting for its threads than all the rest takes.
            if request.steps > 1 and any(isinstance(stage, ConvStage) for stage in stages):
                with serial_blas():
                    return self._advance(stages, inputs, request, self.blocks[0][1])
            return self._advance(stages, inputs, request, self.blocks[0][1])

        def work(share: slice) -> list[Activity]:
            return [
                self._advance(stages, None if inputs is None else inputs[part], request, state)
                for part, state in self.blocks[share]
            ]

        threads = shares(len(self.blocks))
        with serial_blas() if len(threads) > 1 else nullcontext():
            return Activity.join([part for parts in spread(work, threads) for part in parts])

    def _advance(
        self, stages: list[Stage], inputs: Spikes | None, request: Request, state: dict[str, Any]
    ) -> Activity:
        if not (request.stop and self.rule):
            return advance(stages, inputs, request, state)
        if inputs is not None and not request.resume:
            state[RACE] = Race(self.model.spec, stages, self.rule, len(inputs))
        return (state[RACE] if request.keep else state.pop(RACE)).run(inputs, request)


def serial_blas() -> AbstractContextManager[Any]:
    """BLAS threads would fight with ours for the cores."""
    return _controller().limit(limits=1)


@cache
def _controller() -> ThreadpoolController:
    # Asking an OpenMP library for its threads can hang where two of them are loaded.
    return ThreadpoolController().select(user_api="blas")
