"""The time loop of a neuron layer as one numba kernel, forward and backward, on the CPU."""

from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spikeorder.arrays import Array
from spikeorder.kernels.equations import Rule
from spikeorder.kernels.scan import SURROGATES, at_rest, scan, scan_backward
from spikeorder.kernels.threads import shares, spread
from spikeorder_norse.cell import NeuronCell

#: Below this many values, a second thread costs more than it saves.
THREAD_VALUES = 2**19


class FusedScan(torch.autograd.Function):
    """Spikes (steps, batch, *shape) from currents of that shape, or of one step that is held."""

    @staticmethod
    def forward(ctx: Any, current: Tensor, cell: NeuronCell, rule: Rule, steps: int) -> Tensor:
        shape = current.shape[1:]
        size = prod(shape)
        threshold = np.empty(shape, np.float32)
        threshold[:] = cell.threshold.numpy()
        threshold = threshold.reshape(size)
        drive, state = _rows(current), at_rest(size)
        spikes = np.empty((steps, size), np.float32)
        trace = np.empty((steps if ctx.needs_input_grad[0] else 0, size), np.float32)
        parts = shares(size, THREAD_VALUES // steps)
        spread(lambda p: scan(drive, threshold, rule, state, spikes, trace, p.start, p.stop), parts)
        # Saved as a tensor, so that torch frees it after the backward pass.
        ctx.save_for_backward(torch.from_numpy(trace))
        ctx.job = (threshold, rule, cell.p, parts, current.shape)
        ctx.alive = spikes.cumsum(axis=0) == spikes if rule.once and len(trace) else None
        return torch.from_numpy(spikes.reshape(steps, *shape))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        threshold, rule, p, parts, shape = ctx.job
        trace = ctx.saved_tensors[0].numpy()
        pull = _rows(upstream) if ctx.alive is None else _rows(upstream) * ctx.alive
        result = np.empty((shape[0], len(threshold)), np.float32)
        job = (pull, trace, threshold, rule, SURROGATES.index(p.surrogate), np.float32(p.sharpness))
        spread(lambda part: scan_backward(*job, result, part.start, part.stop), parts)
        return torch.from_numpy(result.reshape(shape)), None, None, None


def _rows(tensor: Tensor) -> Array:
    return tensor.detach().contiguous().numpy().reshape(len(tensor), -1)
