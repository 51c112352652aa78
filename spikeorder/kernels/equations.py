"""The neuron's arithmetic, on NumPy, torch and numba values alike."""

from typing import NamedTuple

import numpy as np

from spikeorder.arrays import Tensor
from spikeorder.kernels.jit import inline
from spikeorder.spec.layers import Neuron

ZERO, ONE = np.float32(0), np.float32(1)


class Rule(NamedTuple):
    """A `Neuron` as numbers that a kernel can take."""

    decay: np.float32
    leak: np.float32
    floor: np.float32
    inclusive: bool
    to_zero: bool
    subtract_late: bool
    once: bool

    @classmethod
    def of(cls, neuron: Neuron) -> "Rule":
        return cls(
            decay=np.float32(neuron.decay),
            leak=np.float32(neuron.leak),
            floor=np.float32(-np.inf if neuron.floor is None else neuron.floor),
            inclusive=neuron.compare == ">=",
            to_zero=neuron.reset == "zero",
            subtract_late=neuron.reset == "subtract-late",
            once=neuron.fire_once,
        )


@inline
def leaky_sum(v: Tensor, current: Tensor, decay: Tensor, leak: Tensor) -> Tensor:
    return decay * v + current - leak


@inline
def charge(
    v: Tensor, current: Tensor, last: Tensor, alive: Tensor, threshold: Tensor, rule: Rule
) -> Tensor:
    """The potential that meets the threshold. `last` is last step's spike."""
    u = leaky_sum(v, current, rule.decay, rule.leak)
    if rule.subtract_late:
        u = u - last * threshold
    if rule.floor > -np.inf:
        u = np.maximum(u, rule.floor)
    return u * alive if rule.once else u


@inline
def crosses(u: Tensor, threshold: Tensor, rule: Rule) -> Tensor:
    return u >= threshold if rule.inclusive else u > threshold


@inline
def reset(u: Tensor, spike: Tensor, threshold: Tensor, rule: Rule) -> Tensor:
    if rule.to_zero:
        return u * (ONE - spike)
    return u if rule.subtract_late else u - spike * threshold
